"""`follow`: segment each frame knowing the one before, into regions (`regions/`) or marked objects (`masks/`)."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from gpuseg.data.picture import Array, Picture
from gpuseg.errors import InputError
from gpuseg.methods.video.follow.features import FeatureSource
from gpuseg.methods.video.follow.masks import MaskPipeline
from gpuseg.methods.video.follow.masks.marks import Marks, waits_for_later_frames
from gpuseg.methods.video.follow.options import FollowOptions, check_options
from gpuseg.methods.video.follow.regions import RegionPipeline
from gpuseg.methods.video.follow.report import Report
from gpuseg.methods.video.frames import pictures_of
from gpuseg.typing import BackendName, ColorSpace, Labels, device_aware

__all__ = ["Follower", "check_options", "follow", "waits_for_later_frames"]


@device_aware
def follow(
    frames: Iterable[Any],
    level: float = 0.5,
    *,
    markers: Any = None,
    exact: bool | None = None,
    features: Any = None,
    report: dict[str, Any] | None = None,
    scratch: str | os.PathLike[str] | None = None,
    scale: float | None = None,
    basin: int | None = None,
    color_space: ColorSpace = "ycbcr",
    spacing: Any = None,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: BackendName = "auto",
) -> Generator[Labels, None, None]:
    """Yield each frame's regions with ids that follow them, or the masks of the objects that are marked.

    Without markers, each frame is cut by the contour criterion, which also weighs the last frame's ids, moved along
    the optical flow. An id survives a brief occlusion, new objects get new ids, and a scene cut starts afresh.

    With markers, each object is remembered by its looks and carried from frame to frame, so that it is found again
    after it was hidden. After a scene cut all is 0, until an object is recognised or marked again.

    Every back end gives the same ids. No frame's depend on a later one, unless a later one is marked. Frames are read,
    and errors raised, as by `stream`.

    Parameters
    ----------
    frames : iterable of arrays
        Pictures or volumes, as for `srm`. A change of shape or type counts as a scene cut.
    level : float
        As for `Tree.cut`, from 0 to 1. Higher levels give fewer regions. With markers, it only says how far clicks
        and strokes spread where the background has none.
    markers : integer array of the first frame's shape, or a mapping from frame numbers to such arrays, optional
        Masks of the objects on a background of 0, or clicks and strokes as for `Tree.cut`. The results then hold only
        these values, and 0. Whatever is new in the scene joins the background. A frame between two marked ones uses
        both, and those before the first are filled backwards. Frames count from 0.
    exact : bool, optional
        Whether markers are masks, which come back as drawn, or clicks and strokes, which spread. By default they are
        masks if they leave no pixel 0, are wider than a stroke, or have an outline on the picture's edges.
    features : str, path or function, optional
        A network's features as more cues: "dinov2" or another model as for `hierarchy`, or a function that takes each
        frame as it was given and returns an array (h, w, D) that spans it. Features on a GPU stay there.
    report : dict, optional
        It is filled as results come out: "markers" with each marked `frame` and its `rule`, "exact" or "strokes";
        "scene_cuts" with the first frame of each new shot; and "lost" with the `label`, `first` and `last` of each run
        of frames in which a marked object has no pixel.
    scratch : path, optional
        The folder in which frames wait for the next marked one. The default is the system's temporary folder.
    scale, color_space, spacing
        As for `hierarchy`. A scale that is measured holds through a shot.
    basin : int, optional
        As for `hierarchy`, but the default is 24, or a 15,000th of a large frame, and less for small objects. With
        markers it is also the superpixels' mean size, which is otherwise about a 3,000th of the frame.
    mask, channel_axis, volume, value_range, backend
        As for `srm`. A range that is measured holds through a shot.

    Yields
    ------
    int32 array of the frame's shape
        Ids from 1, or the markers' values, and 0 where masked. A CuPy array for a device frame.

    See Also
    --------
    stream : Segment each frame alone.
    track : Give lasting ids to labels that exist already.
    hierarchy : The contour criterion on one picture.

    Examples
    --------
    >>> import numpy as np
    >>> frames = np.zeros((3, 48, 96), np.uint8)
    >>> for time in range(3):
    ...     frames[time, 12:36, 10 + 20 * time : 34 + 20 * time] = 200
    >>> [ids[24, 5::20].tolist() for ids in follow(frames)]
    [[1, 2, 1, 1, 1], [1, 1, 2, 1, 1], [1, 1, 1, 2, 1]]
    >>> [ids[24, 5::20].tolist() for ids in follow(frames, markers={1: frames[1] > 0})]
    [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]
    """
    follower = Follower(
        level,
        markers,
        scale,
        basin,
        color_space,
        spacing,
        value_range,
        backend,
        exact=exact,
        features=features,
        scratch=scratch,
        report=report,
    )
    return follower.in_order(pictures_of(follower.features.watched(frames), mask, channel_axis, volume))


class Follower:
    """`follow` for pictures that have been checked, with a state from which another process can go on."""

    def __init__(
        self,
        level: float = 0.5,
        markers: Any = None,
        scale: float | None = None,
        basin: int | None = None,
        color_space: str = "ycbcr",
        spacing: Any = None,
        value_range: Any = None,
        backend: str = "auto",
        *,
        exact: bool | None = None,
        features: Any = None,
        scratch: str | os.PathLike[str] | None = None,
        report: dict[str, Any] | None = None,
        as_runs: bool = False,
    ) -> None:
        tree = check_options(level, scale, basin, color_space)
        if not (exact is None or isinstance(exact, bool | np.bool_)):
            raise InputError(f"exact must be True, False or None, not {exact!r}")
        if exact is not None and markers is None:
            raise InputError("exact says how to read markers, and there are none")
        if not (report is None or isinstance(report, dict)):
            raise InputError(f"report must be a dict to fill, not a {type(report).__name__}")
        self.features = FeatureSource(features, color_space)
        self.report = {} if report is None else report
        options = FollowOptions(float(level), tree, spacing, value_range, backend, as_runs)
        shared = options, self.features, Report(self.report)
        self._pipeline = (
            RegionPipeline(*shared) if markers is None else MaskPipeline(*shared, Marks(markers), exact, scratch)
        )

    def in_order(self, pictures: Iterator[Picture]) -> Generator[Array, None, None]:
        return self._pipeline.in_order(pictures)

    def state(self) -> dict[str, np.ndarray] | None:
        """All that is needed to go on after the last result, or None between two marked frames."""
        return self._pipeline.state()

    def resume(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a `state`. The first picture is then the one after it."""
        self._pipeline.resume(state)
