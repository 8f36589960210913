"""`follow` without markers: divide every frame into regions that hold still, with ids that last."""

from collections.abc import Callable, Generator
from functools import partial

from gpuseg.data.picture import Array, Picture
from gpuseg.methods.video.follow.features import FeatureJob, FeatureSource
from gpuseg.methods.video.follow.optical_flow import Pyramid
from gpuseg.methods.video.follow.options import FollowOptions
from gpuseg.methods.video.follow.pipeline import FollowPipeline
from gpuseg.methods.video.follow.regions.identities import NO_IDENTITIES, Identities
from gpuseg.methods.video.follow.regions.one_frame import RegionState, label
from gpuseg.methods.video.follow.regions.shots import Shot
from gpuseg.methods.video.follow.regions.tracks import Tracks
from gpuseg.methods.video.follow.report import Report


class RegionPipeline(FollowPipeline[RegionState]):
    SAVED_TUPLES = Pyramid, Shot, Identities, Tracks

    def __init__(self, options: FollowOptions, features: FeatureSource, report: Report) -> None:
        super().__init__(options, features, report, RegionState())
        self.last.identities.set_result(NO_IDENTITIES)

    def job_for(self, picture: Picture) -> Callable[[RegionState, RegionState, FeatureJob, Picture], list[Array]]:
        return partial(label, self.options)

    def results(self, wait: bool) -> Generator[Array, None, None]:
        for ids in super().results(wait):
            self.report.add_frame(starts_shot=self.last.shot.result().age == 0)
            yield ids
