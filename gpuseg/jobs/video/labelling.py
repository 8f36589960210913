"""Label a file's frames in order, by `follow` or by `srm`. Clips and time series both go this way."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuseg.analysis.tracking import Tracker
from gpuseg.data.picture import Picture
from gpuseg.inputs.settings import PAPERS_Q
from gpuseg.io.label_images import read_label_image
from gpuseg.methods.merging import Options
from gpuseg.methods.video.follow import Follower, check_options
from gpuseg.methods.video.stream import Stream
from gpuseg.runtime.pipeline import prefetched

State = dict[str, np.ndarray]
AnyFrame = TypeVar("AnyFrame")

LAST_LABELS = "last labels"  # a checkpoint adds them to the state that it restores


class Footage(NamedTuple):
    """What a method must know about a file's frames."""

    numbers: range  # in the file, of the frames that are labelled
    rgb: bool
    settings: Callable[[Any], dict[str, Any]]  # `q` and `value_range` for all the frames, given the option `q`
    markers: Path | None
    spacing: tuple[float, ...] | None = None


class Labeller(ABC):
    """A method at work on one file."""

    settings: dict[str, Any]  # that it chose for all the frames

    def label(
        self, frames: Iterator[AnyFrame], picture_of: Callable[[AnyFrame], Picture]
    ) -> Generator[tuple[AnyFrame, Any], None, None]:
        """Each frame with its labels, from `srm` as `LabelRuns`. An error comes after all the frames before it."""
        under_way: deque[AnyFrame] = deque()

        def pictures() -> Iterator[Picture]:
            for frame in frames:
                under_way.append(frame)
                yield replace(picture_of(frame), is_stable=True)

        with closing(self._in_order(pictures())) as results:
            for labels in results:
                yield under_way.popleft(), labels

    def report(self) -> dict[str, Any]:
        """What the job's report should say about the frames so far."""
        return self.settings

    @abstractmethod
    def state(self) -> State | None:
        """What `resume` needs to go on after the frame that came out last, or None if it cannot go on from there."""

    @abstractmethod
    def resume(self, state: State) -> None: ...

    @abstractmethod
    def _in_order(self, pictures: Iterator[Picture]) -> Generator[Any, None, None]: ...


@dataclass(frozen=True)
class Srm:
    """The options of `--method srm`."""

    options: Options
    track: bool

    def start(self, footage: Footage, backend: str) -> Labeller:
        return _SrmLabeller(self, footage, backend)


@dataclass(frozen=True)
class Follow:
    """The options of `--method follow`. Each input has its own markers."""

    level: float
    scale: float | None

    def __post_init__(self) -> None:
        check_options(self.level, self.scale)

    @property
    def track(self) -> bool:
        return True

    def start(self, footage: Footage, backend: str) -> Labeller:
        return _FollowLabeller(self, footage, backend)


class _SrmLabeller(Labeller):
    def __init__(self, method: Srm, footage: Footage, backend: str) -> None:
        chosen = footage.settings(method.options.q)
        self._options = method.options.with_choices(chosen)
        self.settings = self._options.reported | {"value_range": chosen["value_range"]}
        self._method = method
        self._backend = backend
        self._tracker = Tracker()

    def state(self) -> State:
        return {"last id": np.array(self._tracker.last_id)}

    def resume(self, state: State) -> None:
        self._tracker.go_on_from(state[LAST_LABELS], int(state["last id"]))

    def _in_order(self, pictures: Iterator[Picture]) -> Generator[Any, None, None]:
        label_frames = Stream(self._options, self.settings["value_range"], self._backend, as_runs=True).in_order(
            pictures
        )
        with closing(label_frames), prefetched(label_frames) as ready:  # so that tracking never holds up a GPU
            yield from map(self._tracker.follow_runs, ready) if self._method.track else ready


class _FollowLabeller(Labeller):
    def __init__(self, method: Follow, footage: Footage, backend: str) -> None:
        markers = read_label_image(footage.markers) if footage.markers else None
        self.settings = {"value_range": footage.settings(PAPERS_Q)["value_range"]}
        self._follower = Follower(
            method.level,
            markers,
            method.scale,
            color_space="ycbcr" if footage.rgb else "native",
            spacing=footage.spacing,
            value_range=self.settings["value_range"],
            backend=backend,
        )

    def state(self) -> State | None:
        return self._follower.state()

    def resume(self, state: State) -> None:
        self._follower.resume(state)

    def _in_order(self, pictures: Iterator[Picture]) -> Generator[Any, None, None]:
        return self._follower.in_order(pictures)
