"""Segment each frame of a clip knowing the one before, so that regions and their ids hold still."""

from collections import deque
from collections.abc import Generator, Iterable
from functools import partial
from typing import Any

from gpuseg.data.grids import Grid
from gpuseg.data.picture import Array, Picture, device_of, on_host
from gpuseg.inputs.labels import as_label_image, label_overlay
from gpuseg.inputs.samples import plain_type
from gpuseg.methods.hierarchy.options import TreeOptions, check_level
from gpuseg.methods.video.follow import one_frame
from gpuseg.methods.video.follow.identities import NO_IDENTITIES
from gpuseg.methods.video.follow.one_frame import FollowOptions
from gpuseg.methods.video.follow.state import FrameState
from gpuseg.methods.video.frames import FramePipeline, pictures_of
from gpuseg.typing import BackendName, ColorSpace, Labels, device_aware


@device_aware
def follow(
    frames: Iterable[Any],
    level: float = 0.5,
    *,
    markers: Any = None,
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
    """Yield each frame's regions, with ids that follow them.

    Each frame is cut by the contour criterion, which also weighs the last frame's ids, moved along the motion. An id
    survives a brief occlusion, new objects get new ids, and a scene cut starts afresh. Every back end gives the same
    ids, and no frame's depend on a later one. Frames are read, and errors raised, as by `stream`.

    Parameters
    ----------
    frames : iterable of arrays
        Pictures or volumes, as for `srm`. A change of shape or type counts as a scene cut.
    level : float
        As for `Tree.cut`, from 0 to 1. Higher levels give fewer regions.
    markers : integer array of the first frame's shape, optional
        As for `Tree.cut`. The results then hold only these values. Whatever is new in the scene joins the background:
        the marker that covered most, or 0 if only objects were marked. After a scene cut, all is 0.
    scale, color_space, spacing
        As for `hierarchy`. A scale that is measured holds through a shot.
    basin : int, optional
        As for `hierarchy`, but the default is 24, or a 15,000th of a large frame, and less for small objects.
    mask, channel_axis, volume, value_range, backend
        As for `srm`. A range that is measured holds through a shot.

    Yields
    ------
    int32 array of the frame's shape
        Ids from 1, and 0 where masked. A CuPy array for a device frame.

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
    """
    follower = Follower(level, markers, scale, basin, color_space, spacing, value_range, backend)
    return follower.in_order(pictures_of(frames, mask, channel_axis, volume))


class Follower(FramePipeline):
    """The frames in progress. `last` is the state of the last that came out, or of the one to go on from."""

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
    ) -> None:
        tree = check_options(level, scale, basin, color_space)
        super().__init__(backend)
        self._options = FollowOptions(float(level), tree, spacing, value_range, backend, markers is not None)
        # Markers that say where they lie are kept as they are, to be lined up with the first frame.
        is_plain = markers is not None and label_overlay(markers, "markers").grid.is_plain
        self._markers = _own_copy(markers) if is_plain else markers
        self._states: deque[FrameState] = deque()
        self.last = FrameState()
        self.last.identities.set_result(NO_IDENTITIES)

    def add(self, picture: Picture) -> None:
        before = self._states[-1] if self._states else self.last
        markers = None if before.kind or self._markers is None else _own_copy(self._markers, picture.grid)
        state = FrameState(f"{picture.values.shape} {picture.values.dtype}")
        self.submit(picture, partial(one_frame.label, self._options, before, state, markers)).add_done_callback(
            state.abandon
        )
        self._states.append(state)

    def results(self, wait: bool) -> Generator[Array, None, None]:
        for ids in super().results(wait):
            self.last = self._states.popleft()
            yield ids

    def close(self) -> None:
        self._states.clear()
        self.last = FrameState()
        super().close()


def check_options(
    level: float, scale: float | None, basin: int | None = None, color_space: str = "ycbcr"
) -> TreeOptions:
    check_level(level)
    return TreeOptions(basin=basin, scale=scale, color_space=color_space)


def _own_copy(markers: Any, grid: Grid | None = None) -> Array:
    """Another thread reads them, later."""
    labels = as_label_image(markers, "markers", grid=grid)
    with device_of(labels.values):
        return on_host(plain_type(labels.zeroed())).copy()
