"""Label a file's frames in order, by `follow` or by `srm`. Clips and time series both go this way."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuseg import backends
from gpuseg.analysis.tracking import Tracker
from gpuseg.data.flat_runs import HostLabels
from gpuseg.data.picture import Picture
from gpuseg.inputs.settings import PAPERS_Q
from gpuseg.io.images import Frame
from gpuseg.io.video.clip import ClipFrame
from gpuseg.jobs.video.keyframes import Keyframes, Markers
from gpuseg.methods.merging import Options
from gpuseg.methods.video.follow import Follower, check_options, waits_for_later_frames
from gpuseg.methods.video.stream import Stream
from gpuseg.runtime.pipeline import prefetched

State = dict[str, np.ndarray]
AnyFrame = TypeVar("AnyFrame", ClipFrame, Frame)

LAST_LABELS = "last labels"  # a checkpoint adds them to the state that it restores


class Footage(NamedTuple):
    """What a method must know about a file's frames."""

    numbers: range  # in the file, of the frames that are labelled
    rgb: bool
    settings: Callable[[Any], dict[str, Any]]  # `q` and `value_range` for all the frames, given the option `q`
    markers: Markers | None
    spacing: tuple[float, ...] | None = None


class Labeller(ABC):
    """A method at work on one file."""

    settings: dict[str, Any]  # that it chose for all the frames
    waits = False  # whether a frame's labels may come only after any number of later frames

    def label(
        self, frames: Iterator[AnyFrame], picture_of: Callable[[AnyFrame], Picture]
    ) -> Generator[tuple[AnyFrame, HostLabels], None, None]:
        """Each frame with its labels. An error comes after all the frames before it.

        If the method `waits`, the frames come back without their pixels, so that memory does not grow.
        """
        under_way: deque[AnyFrame] = deque()

        def pictures() -> Iterator[Picture]:
            for frame in frames:
                under_way.append(frame.without_pixels() if self.waits else frame)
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
    def _in_order(self, pictures: Iterator[Picture]) -> Generator[HostLabels, None, None]: ...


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
    exact: bool | None = None
    features: str | None = None  # a model's name or folder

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

    def _in_order(self, pictures: Iterator[Picture]) -> Generator[HostLabels, None, None]:
        stream = Stream(self._options, self.settings["value_range"], self._backend, as_runs=True)
        label_frames = stream.in_order(pictures)
        with_backend = ((labels, backends.last_used()) for labels in label_frames)
        with closing(label_frames), prefetched(with_backend) as ready:  # so that tracking never holds up a GPU
            for labels, used in ready:
                tracked = self._tracker.follow_runs(labels) if self._method.track else labels
                backends.note_used(used)
                yield tracked


class _FollowLabeller(Labeller):
    def __init__(self, method: Follow, footage: Footage, backend: str) -> None:
        self._numbers = footage.numbers
        self._keyframes = Keyframes(footage.markers, footage.numbers) if footage.markers else None
        self.waits = waits_for_later_frames(self._keyframes)
        self.settings = {"value_range": footage.settings(PAPERS_Q)["value_range"]}
        self._follower = Follower(
            method.level,
            self._keyframes,
            method.scale,
            color_space="ycbcr" if footage.rgb else "native",
            spacing=footage.spacing,
            value_range=self.settings["value_range"],
            backend=backend,
            exact=method.exact,
            features=method.features,
            scratch=footage.markers.scratch() if footage.markers and self.waits else None,
            as_runs=True,
        )

    def report(self) -> dict[str, Any]:
        """The follower counts the frames that it is fed, and the report those of the file."""
        told = self._follower.report
        numbers = self._numbers
        found = self.settings | {"scene_cuts": [numbers[place] for place in told["scene_cuts"]]}
        if self._keyframes is not None:
            found["markers"] = [mark | {"frame": numbers[mark["frame"]]} for mark in told["markers"]]
            found["lost"] = [run | {end: numbers[run[end]] for end in ("first", "last")} for run in told["lost"]]
        return found

    def state(self) -> State | None:
        return self._follower.state()

    def resume(self, state: State) -> None:
        self._follower.resume(state)

    def _in_order(self, pictures: Iterator[Picture]) -> Generator[HostLabels, None, None]:
        yield from self._follower.in_order(pictures)
        if self._keyframes is not None:
            self._keyframes.warn_of_those_after(self._follower.report["markers"][-1]["frame"])
