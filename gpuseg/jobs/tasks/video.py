"""The task behind `gpuseg video`: label a clip into its checkpoint, and write its outputs meanwhile."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any, ClassVar

from gpuseg import backends
from gpuseg.errors import InputError
from gpuseg.io.video.clip import Clip, readers
from gpuseg.io.video.stacks import read_pages
from gpuseg.jobs.outputs.transaction import recipe
from gpuseg.jobs.tasks.settings import clip_settings
from gpuseg.jobs.video.checkpoints import Checkpoint
from gpuseg.jobs.video.keyframes import Markers
from gpuseg.jobs.video.labelling import Follow, Footage, Labeller, Srm, State
from gpuseg.jobs.video.outputs import STACK, Labelled, Outputs
from gpuseg.jobs.video.reading import ClipWork
from gpuseg.runtime.pipeline import ahead


@dataclass(frozen=True)
class Video:
    name: ClassVar[str] = "video"

    method: Srm | Follow
    outputs: Outputs
    backend: str = "auto"

    def __call__(self, work: ClipWork) -> dict[str, Any]:
        """If the input fails after the first frame, the frames before are kept, and the report has a `fault`."""
        begun = perf_counter()
        with closing(Checkpoint(work.transaction, self._recipe_of_labels(work))) as checkpoint:
            state = checkpoint.restore(work.name) if work.resume else None
            resumed = checkpoint.progress.frames
            first_pass = _Pass(self, work, checkpoint)
            report = first_pass.run(state)
            if first_pass.outputs != self.outputs:
                report = _Pass(self, work, checkpoint).run(None)
            if report["fault"]:
                _check_nothing_better(work, report)
                report["fault"] += "; the frames up to there were kept"
            if STACK in self.outputs.suffixes:
                work.transaction.adopt(STACK, checkpoint.stack)
            checkpoint.retire_on_commit(is_complete=not report["fault"])
        return report | {"resumed_frames": resumed, "working_seconds": round(perf_counter() - begun, 6)}

    def _recipe_of_labels(self, work: ClipWork) -> str:
        """A checkpoint serves whichever outputs are asked for."""
        options = asdict(self.method) | asdict(work.reading) | {"markers": work.markers}
        return recipe(options, [path for path in (work.reading.mask, work.markers) if path])


class _Pass:
    """One reading of a clip: the frames whose labels the checkpoint holds, and then those that it lacks."""

    def __init__(self, task: Video, work: ClipWork, checkpoint: Checkpoint) -> None:
        self._task = task
        self._work = work
        self._checkpoint = checkpoint
        self._before = checkpoint.progress
        self.outputs = task.outputs  # those that it writes
        self._fault: InputError | None = None

    def run(self, state: State | None) -> dict[str, Any]:
        """Write the outputs, and give the report."""
        work = self._work
        before = self._before
        if before.report and not self.outputs.need_earlier_frames:
            return dict(before.report)
        skipped = 0 if self.outputs.need_earlier_frames else max(before.frames - 1, 0)
        chosen = work.reading.chosen[skipped : before.frames if before.report else None]
        with work.open_clip(chosen, self._task.backend) as clip, ExitStack() as stack:
            labeller = None if before.report else self._start(clip, state)
            if labeller and labeller.waits and self.outputs.need_pixels:
                self.outputs = Outputs()  # the pixels will be gone by then, so a second pass must write the files
            value_range = (labeller.settings if labeller else before.report or {})["value_range"]
            labelled = stack.enter_context(closing(self._labelled(clip, skipped, labeller)))
            prepare = partial(self.outputs.prepare, value_range, self._task.backend)
            prepared = stack.enter_context(closing(ahead(prepare, labelled, readers())))
            if (first := next(prepared, None)) is None:
                raise self._fault or InputError("there are no frames in the chosen range")
            for suffix in self._task.outputs.suffixes:
                work.transaction.path(suffix)  # which refuses an input's name
                work.transaction.warn_if_refused(suffix)
            write = stack.enter_context(
                self.outputs.writing(work.transaction.path, self._checkpoint, self._task.method.track)
            )
            for done, last in enumerate(chain([first], prepared), skipped + 1):
                write(last)
                work.progress(done, clip.count and skipped + clip.count)
        if labeller is None:
            return dict(before.report or {})
        place = f"frame {last.frame.number}, at {float(last.frame.time):.3f} s"
        report = {"backend": backends.last_used(), "frames": done, **labeller.report()}
        report["fault"] = self._fault and f"stopped after {place}: {self._fault}"
        self._checkpoint.save(done, {}, report)  # so that a refusal from here on loses no frame
        return dict(report)

    def _start(self, clip: Clip, state: State | None) -> Labeller:
        work = self._work
        markers = None
        if work.markers:
            markers = Markers(work.markers, work.on_grid, work.scratch, frame_files=work.frame_files)
        settings = partial(clip_settings, clip, value_range=work.reading.value_range)
        labeller = self._task.method.start(
            Footage(work.reading.chosen, clip.rgb, settings, markers), self._task.backend
        )
        if state is not None:
            labeller.resume(state)
        return labeller

    def _labelled(self, clip: Clip, skipped: int, labeller: Labeller | None) -> Generator[Labelled, None, None]:
        """It ends early where the input has a fault."""
        checkpoint = self._checkpoint
        if self._before.frames:
            kept = read_pages(checkpoint.stack, range(skipped, self._before.frames))
            for page, frame in zip(kept, clip.frames, strict=False):
                yield Labelled(frame, page, is_new=False)
        if labeller is None:
            return
        try:
            with closing(labeller.label(clip.frames, self._work.picture_of)) as results:
                for frame, labels in results:
                    state = labeller.state() if checkpoint.is_due() else None
                    if state is not None:
                        checkpoint.postpone()
                    yield Labelled(frame, labels, state)
        except InputError as error:
            self._fault = error


def _check_nothing_better(work: ClipWork, report: dict[str, Any]) -> None:
    """Part of a clip does not replace a result that went further, and that the inputs can no longer give."""
    earlier = work.transaction.irreplaceable_result()
    if earlier and not (
        earlier.details.get("fault") and earlier.details.get("frames", float("inf")) <= report["frames"]
    ):
        raise InputError(f"{report['fault']}; the earlier result stays, unless you pass --overwrite")
