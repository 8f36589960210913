"""Jobs from files to files, on a generated clip or folder, and each of their stages alone."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tifffile
from PIL import Image

from gpuseg import backends
from gpuseg.analysis.tracking import Tracker
from gpuseg.benchmark import pictures, timing
from gpuseg.data.flat_runs import HostLabels
from gpuseg.errors import BackendError
from gpuseg.inputs.pictures import as_picture
from gpuseg.io.images import read_image
from gpuseg.io.labels import write_labels
from gpuseg.io.labels.tiff import compress_page
from gpuseg.io.video import ClipFrame, open_clip
from gpuseg.io.video.clip import EVERY_FRAME
from gpuseg.io.video.previews import for_encoder, preview_writer
from gpuseg.io.video.stacks import stack_writer
from gpuseg.jobs.job import Outcome, Reader, Task, make_job
from gpuseg.jobs.plan import PICTURES, InputKind, plan
from gpuseg.jobs.scheduling.running import run_here
from gpuseg.jobs.tasks.segment import Segment
from gpuseg.jobs.tasks.video import Video
from gpuseg.jobs.video.finding import CLIPS
from gpuseg.jobs.video.labelling import Srm
from gpuseg.jobs.video.outputs import Outputs
from gpuseg.jobs.video.reading import ClipReading
from gpuseg.jobs.work import Reading, Work
from gpuseg.methods.merging import Options
from gpuseg.methods.video.stream import Stream
from gpuseg.runtime import threads
from gpuseg.runtime.pipeline import ahead
from gpuseg.typing import BackendName

FRAMES_A_CORE = 12
GPU_FRAMES = 256
JPEG_QUALITY = 92

_FRAME_TIME = Fraction(1, 25)


class WholeJob(ABC):
    """`srm` on a swaying picture, with its input and its outputs in `folder`."""

    def __init__(self, picture: np.ndarray, folder: Path, options: Options, backend: BackendName) -> None:
        self.count = GPU_FRAMES if backend == "cuda" else FRAMES_A_CORE * threads.cores()
        self._frames = pictures.sway(picture)
        self._folder = folder
        self._options = options
        self._backend = backend

    @abstractmethod
    def write_input(self) -> None: ...

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def stages(self) -> dict[str, float]:
        """Each stage's seconds a frame when it has all the cores to itself."""

    def first_labels(self) -> np.ndarray:
        return tifffile.imread(self._folder / "out" / "0.labels.tif", key=0)

    def _run(self, task: Task, reader: Reader, kind: InputKind, output: str = "out") -> None:
        outcomes: list[Outcome] = []
        items = plan([self._folder / "in"], self._folder / output, kind=kind).items
        run_here(make_job(task, reader, resume=False), items, None, outcomes.append)
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            raise BackendError(errors[0])

    def _repeated(self, items: Iterable[Any]) -> Iterable[Any]:
        return islice(cycle(items), self.count)

    def _segmented(self, frames: Iterable[np.ndarray]) -> Iterable[HostLabels]:
        pictures = (replace(as_picture(frame), is_stable=True) for frame in frames)
        return Stream(self._options, None, self._backend, as_runs=True).in_order(pictures)

    def _timed(self, stages: dict[str, Callable[[], Iterable[Any] | None]]) -> dict[str, float]:
        def seconds(stage: Callable[[], Iterable[Any] | None]) -> float:
            return timing.seconds(lambda: deque(stage() or (), 0))

        return {name: seconds(stage) / self.count for name, stage in stages.items()}


class ClipJob(WholeJob):
    """`gpuseg video --method srm`, from H.264."""

    def write_input(self) -> None:
        (self._folder / "in").mkdir()
        with preview_writer(self._folder / "in" / "0.mp4") as write:
            for number, pixels in enumerate(self._repeated(self._frames)):
                write(ClipFrame(number, number * _FRAME_TIME, _FRAME_TIME, pixels), for_encoder(pixels))

    def run(self) -> None:
        task = Video(Srm(self._options, track=True), Outputs(("tif",)), self._backend)
        self._run(task, ClipReading(EVERY_FRAME, 1 / _FRAME_TIME), CLIPS)

    def stages(self) -> dict[str, float]:
        def decoded() -> Iterable[ClipFrame]:
            allocate = partial(backends.empty_frame, self._backend)
            with open_clip(self._folder / "in" / "0.mp4", EVERY_FRAME, allocate=allocate) as clip:
                yield from clip.frames

        def write() -> None:
            with stack_writer(self._folder / "stack.tif") as add_page:
                for page in ahead(compress_page, self._repeated(labels), threads.cores()):
                    add_page(frames[0], page)

        frames = list(islice(decoded(), len(self._frames)))
        pixels = [frame.pixels for frame in frames]
        labels = list(self._segmented(pixels))
        return self._timed(
            {
                "decoding": decoded,
                "segmenting": lambda: self._segmented(self._repeated(pixels)),
                "tracking": lambda: map(Tracker().follow_runs, self._repeated(labels)),
                "writing": write,
            }
        )


class FolderJob(WholeJob):
    """`gpuseg segment`, from JPEG files."""

    def write_input(self) -> None:
        (self._folder / "in").mkdir()
        for number, pixels in enumerate(self._repeated(self._frames)):
            Image.fromarray(pixels).save(self._folder / "in" / f"{number}.jpg", quality=JPEG_QUALITY)

    def run(self) -> None:
        self._run(Segment(self._options, backend=self._backend), Reading(), PICTURES)

    def stages(self) -> dict[str, float]:
        def write(number: int) -> None:
            with threads.limit(1):
                write_labels(self._folder / f"{number}.tif", [labels], labels.shape)

        files = sorted((self._folder / "in").iterdir())
        pixels = [read_image(file).pixels for file in files[: len(self._frames)]]
        (labels,) = self._segmented(pixels[:1])
        return self._timed(
            {
                "decoding": lambda: ahead(read_image, files, threads.cores()),
                "segmenting": lambda: self._segmented(self._repeated(pixels)),
                "writing": lambda: ahead(write, range(self.count), threads.cores()),
                "bookkeeping": lambda: self._run(_Nothing(), Reading(), PICTURES, "nothing"),
            }
        )


@dataclass(frozen=True)
class _Nothing:
    """A task that leaves only what any file costs: its header, its checksum, a lock, a receipt and the renaming."""

    name: ClassVar[str] = "segment"

    backend: str = "cpu"

    def __call__(self, work: Work) -> dict[str, Any]:
        work.output(".labels.tif").write_bytes(b"0")
        return {}


JOBS: dict[str, type[WholeJob]] = {"clip": ClipJob, "folder": FolderJob}
