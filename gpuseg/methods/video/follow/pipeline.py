"""Run `follow` over the frames, with or without markers: their threads, the report, and the state to resume from."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from gpuseg.data.picture import Array, Picture
from gpuseg.methods.video.follow import records
from gpuseg.methods.video.follow.features import FeatureJob, FeatureSource
from gpuseg.methods.video.follow.options import FollowOptions
from gpuseg.methods.video.follow.report import Report
from gpuseg.methods.video.follow.state import FrameState
from gpuseg.methods.video.frames import FramePipeline

State = TypeVar("State", bound=FrameState)


class FollowPipeline(FramePipeline, Generic[State]):
    SAVED_TUPLES: ClassVar[tuple[type, ...]]

    def __init__(self, options: FollowOptions, features: FeatureSource, report: Report, first: State) -> None:
        """`first` stands for the frame before the clip."""
        super().__init__(options.choice)
        self.options = options
        self.features = features
        self.report = report
        self.added = 0  # frames
        self.last = first  # of the last job that was taken
        self._states: deque[State] = deque()

    @abstractmethod
    def job_for(self, picture: Picture) -> Callable[[State, State, FeatureJob, Picture], list[Array]]:
        """The work on the next frame, which takes the state of the frame before and fills its own."""

    def add(self, picture: Picture) -> None:
        before = self._states[-1] if self._states else self.last
        state = type(before)(f"{picture.values.shape} {picture.values.dtype}")
        job = self.job_for(picture)
        features, picture = self.features.job_for(picture)
        self.submit(picture, partial(job, before, state, features)).add_done_callback(state.abandon)
        self._states.append(state)
        self.added += 1

    def results(self, wait: bool) -> Generator[Array, None, None]:
        for labels in super().results(wait):
            self.last = self._states.popleft()
            yield labels

    def state(self) -> dict[str, np.ndarray] | None:
        """All that is needed to go on after the last result, if that is possible."""
        return records.to_arrays(self.saved()) if self.last.kind else None

    def resume(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a `state`, with the frame after it."""
        self.restore(records.from_arrays(state, self.SAVED_TUPLES))

    def saved(self) -> dict[str, Any]:
        parts = {name: part.result() for name, part in self.last.parts.items()}
        return {"kind": self.last.kind, "parts": parts, "frames": self.report.frames, "events": self.report.events}

    def restore(self, saved: dict[str, Any]) -> None:
        self.last = type(self.last)(saved["kind"])
        for name, part in self.last.parts.items():
            part.set_result(saved["parts"][name])
        self.added = self.report.frames = saved["frames"]
        self.report.events.update(saved["events"])

    def close(self) -> None:
        self._states.clear()
        self.last = type(self.last)()
        super().close()
