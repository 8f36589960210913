"""The two ways to label a clip. Each yields a frame's labels and, when one is due, the state to go on from."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

import gpuseg
from gpuseg.analysis.tracking import Tracker
from gpuseg.inputs.settings import PAPERS_Q
from gpuseg.io.video.clip import Clip
from gpuseg.jobs.tasks.settings import clip_settings
from gpuseg.jobs.video.checkpoints import Resumed, State
from gpuseg.methods.merging import Options
from gpuseg.methods.video.follow import Follower, check_options, saving
from gpuseg.methods.video.frames import pictures_of
from gpuseg.runtime.pipeline import prefetched

LabelsAndStates = Generator[tuple[np.ndarray, State | None], None, None]


@dataclass(frozen=True)
class Srm:
    options: Options
    track: bool

    def settings(self, clip: Clip, value_range: Any) -> dict[str, Any]:
        """The keywords that are chosen for the whole clip."""
        return clip_settings(clip, self.options.q, value_range)

    def label(
        self,
        pictures: Iterator[np.ndarray],
        keywords: dict[str, Any],
        is_due: Callable[[], bool],
        resumed: Resumed | None,
    ) -> LabelsAndStates:
        tracker = Tracker()
        if resumed:
            tracker.go_on_from(resumed.labels, int(resumed.state["last id"]))
        label_frames = gpuseg.stream(pictures, channel_axis=-1, **asdict(self.options) | keywords)
        with closing(label_frames), prefetched(label_frames) as ready:  # so that tracking never holds up a GPU
            for labels in ready:
                ids = tracker.follow(labels) if self.track else labels
                yield ids, {"last id": np.array(tracker.last_id)} if is_due() else None


@dataclass(frozen=True)
class Follow:
    level: float
    scale: float | None
    markers: np.ndarray | None = field(repr=False)  # a receipt knows them by their file

    def __post_init__(self) -> None:
        check_options(self.level, self.scale)

    def settings(self, clip: Clip, value_range: Any) -> dict[str, Any]:
        ranges = clip_settings(clip, PAPERS_Q, value_range)["value_range"]
        return {"value_range": ranges, "color_space": "ycbcr" if clip.rgb else "native"}

    def label(
        self,
        pictures: Iterator[np.ndarray],
        keywords: dict[str, Any],
        is_due: Callable[[], bool],
        resumed: Resumed | None,
    ) -> LabelsAndStates:
        mask = keywords.pop("mask")
        follower = Follower(self.level, self.markers, self.scale, **keywords)
        if resumed:
            follower.last = saving.from_arrays(resumed.state)
        with closing(follower.in_order(pictures_of(pictures, mask, -1, False))) as results:
            for ids in results:
                yield ids, saving.to_arrays(follower.last) if is_due() else None
