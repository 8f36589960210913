"""`follow` with markers: carry the masks of marked objects through a clip, and between its marked frames.

Frames are described in parallel (`describing.py`), as tables of superpixels. The masks are then propagated over those
tables, in order and on the host (`propagation.py`).
"""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.data.picture import Array, Picture
from gpuseg.errors import InputError
from gpuseg.methods.video.follow.features import FeatureJob, FeatureSource
from gpuseg.methods.video.follow.masks import propagation
from gpuseg.methods.video.follow.masks.appearance import Examples, Units
from gpuseg.methods.video.follow.masks.describing import Description, MaskState, describe
from gpuseg.methods.video.follow.masks.disk_stack import DiskStack
from gpuseg.methods.video.follow.masks.evidence import Odds
from gpuseg.methods.video.follow.masks.marks import Marks
from gpuseg.methods.video.follow.masks.objects import Background, MarkedObject, View
from gpuseg.methods.video.follow.masks.painting import Packed, packed, painted, painted_runs
from gpuseg.methods.video.follow.masks.propagation import Belief, Tracker
from gpuseg.methods.video.follow.optical_flow import Pyramid
from gpuseg.methods.video.follow.options import FollowOptions
from gpuseg.methods.video.follow.pipeline import FollowPipeline
from gpuseg.methods.video.follow.report import Report
from gpuseg.runtime.stages import stage


class MaskPipeline(FollowPipeline[MaskState]):
    SAVED_TUPLES = Pyramid, Description, Tracker, Background, MarkedObject, View, Examples, Units

    def __init__(
        self,
        options: FollowOptions,
        features: FeatureSource,
        report: Report,
        marks: Marks,
        exact: bool | None,
        scratch: str | os.PathLike[str] | None,
    ) -> None:
        super().__init__(options, features, report, MaskState())
        self.last.fineness.set_result(None)
        self._marks = marks
        self._exact = exact
        self._tracker: Tracker | None = None  # the forward pass; None before the first marked frame
        self._taken = 0  # frames whose description is there
        self._waiting = DiskStack(scratch, (Description, Packed))  # the latest on top
        self._revisited = DiskStack(scratch, (Description, Packed, Belief, Odds))  # the earliest on top

    def job_for(self, picture: Picture) -> Callable[[MaskState, MaskState, FeatureJob, Picture], list[Array]]:
        return partial(describe, self.options, self._marks.of(self.added, picture), self._exact)

    def in_order(self, pictures: Iterator[Picture]) -> Generator[Array, None, None]:
        with closing(self._waiting), closing(self._revisited), closing(self._described(pictures)) as described:
            for superpixels in described:
                if isinstance(superpixels, Exception):
                    yield from self._the_waiting(None)
                    raise superpixels
                yield from self._take(self.last.description.result(), superpixels)
            if self._tracker is None and self._taken:
                first = min(self._marks.numbers)
                raise InputError(f"the first marked frame is {first:,}, but the clip ends at frame {self._taken - 1:,}")
            yield from self._the_waiting(None)

    def _described(self, pictures: Iterator[Picture]) -> Generator[Array | Exception, None, None]:
        """Each frame's superpixels, and then the error that stopped them, if any."""
        try:
            yield from super().in_order(pictures)
        except Exception as error:
            yield error

    def _take(self, frame: Description, superpixels: Array) -> Iterator[Array]:
        self._taken += 1
        if frame.marked is not None:
            tracker = propagation.started(frame, frame.marked, self._tracker)
            yield from self._the_waiting(tracker)
            self._tracker = tracker
            yield self._result(frame, superpixels, frame.marked)
        elif self._taken <= self._marks.last:
            self._waiting.push((frame, packed(superpixels)))
        else:
            yield self._result(frame, superpixels, propagation.labels_of(self._forward(frame), len(frame.area)))

    def _the_waiting(self, ahead: Tracker | None) -> Iterator[Array]:
        """The results of the frames since the last marked one. `ahead` stands at the next, if that has come."""
        if self._tracker is None and ahead is None:
            return
        if self._tracker and ahead:
            self._tracker = self._tracker.knowing(ahead)
        steps = len(self._waiting) + 1
        backward = ahead
        while self._waiting:
            frame, superpixels = self._waiting.pop()
            belief = None
            if backward:
                with stage("propagation"):
                    backward, belief = propagation.advanced(backward, frame, backwards=True)
            self._revisited.push((frame, superpixels, belief))
        for step in range(1, steps):
            frame, superpixels, belief = self._revisited.pop()
            count = len(frame.area)
            if self._tracker:
                forward = self._forward(frame)
                belief = propagation.blended(forward, belief, step / steps, count) if belief else forward
            yield self._result(frame, superpixels, propagation.labels_of(belief, count), self._tracker or ahead)

    def _forward(self, frame: Description) -> Belief:
        assert self._tracker is not None
        with stage("propagation"):
            self._tracker, belief = propagation.advanced(self._tracker, frame)
        return belief

    def _result(
        self, frame: Description, superpixels: Array | Packed, labels: np.ndarray, tracker: Tracker | None = None
    ) -> Array:
        """`tracker` has the objects that should be in sight, if they are not the forward pass's."""
        tracker = tracker or self._tracker
        expected = {it.label for it in tracker.objects} if tracker and frame.marked is None else set()
        self.report.add_frame(frame.starts_shot, frame.rule, expected.difference(np.unique(labels).tolist()))
        if self.options.as_runs:
            return painted_runs(superpixels, labels)
        used = backends.last_used()
        result = painted(superpixels, labels, self.choice)
        backends.note_used(used)  # that which did the frame's real work
        return result

    def state(self) -> dict[str, np.ndarray] | None:
        return super().state() if self.report.frames == self._taken else None

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"tracker": self._tracker}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._tracker = saved["tracker"]
        self._taken = self.added
