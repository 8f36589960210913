"""`track`: give each frame's regions the ids of those that they overlap in the frame before."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.analysis.tracking.matching import assign_new_ids, inherit, summed
from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.data.flat_runs import HostLabels, LabelRuns
from gpuseg.data.picture import Array, Picture, device_of, on_host
from gpuseg.errors import InputError
from gpuseg.inputs.labels import as_label_image
from gpuseg.runtime.stages import stage
from gpuseg.typing import Labels, device_aware

_INT32 = np.iinfo(np.int32)


@device_aware
def track(label_frames: Iterable[Any]) -> Iterator[Labels]:
    """Rename each frame's regions so that they keep their ids while they move.

    Regions are matched one to one with those of the frame before, so that as many pixels as possible keep their id.
    A region left without a partner gets an id that has never been used. No partition changes.

    Parameters
    ----------
    label_frames : iterable of integer arrays
        Labels of pictures or volumes, such as `stream` yields. 0 is no region, and stays 0. Frames are read one at
        a time, and never changed. When their shape changes, every region is new. CUDA arrays stay on their device.

    Yields
    ------
    int32 array
        The frame with ids for labels. A CuPy array for device input.

    Raises
    ------
    InputError
        If a frame is not an array of integers, or the ids no longer fit in `int32`.

    See Also
    --------
    follow : Segment frames so that the regions themselves hold still, with optical flow.

    Examples
    --------
    >>> [ids.tolist() for ids in track([[[1, 1, 2, 2]], [[3, 2, 1, 1]], [[1, 1, 1, 1]]])]
    [[[1, 1, 2, 2]], [[3, 1, 2, 2]], [[2, 2, 2, 2]]]
    """
    if not isinstance(label_frames, Iterable):
        raise InputError(f"label_frames must be an iterable of label arrays, not a {type(label_frames).__name__}")
    tracker = Tracker()
    return (tracker.follow(frame) for frame in label_frames)


class Tracker:
    def __init__(self) -> None:
        self._previous: Any = None  # the last frame's ids, in its back end's own form
        self._shape: tuple[int, ...] = ()
        self._on_device = False
        self.last_id = 0

    def go_on_from(self, ids: np.ndarray, last_id: int) -> None:
        """As if `ids` had been the last result."""
        self._previous = backends.load_cpu().tracking.encode(np.ascontiguousarray(ids).reshape(-1))
        self._shape = ids.shape
        self.last_id = last_id

    def follow(self, frame: Any) -> Array:
        labels = _as_labels(frame)
        picture = Picture(labels, None, labels.shape)
        if self._previous is not None and picture.on_device != self._on_device:
            raise InputError("the label frames must lie all on the host or all on the device")
        if labels.shape != self._shape:
            self._previous = None
        self._shape = labels.shape
        self._on_device = picture.on_device
        return backends.run("cuda" if picture.on_device else "cpu", picture, lambda it: self._rename(labels, it))

    def follow_runs(self, frame: HostLabels) -> HostLabels:
        """`follow` for labels of 0..N. If they come as runs, no pixel is read or painted."""
        if not isinstance(frame, LabelRuns):
            return self.follow(frame)
        if frame.shape != self._shape:
            self._previous = None
        self._shape = frame.shape
        distinct, ids = self._match(frame.runs, backends.load_cpu())
        by_label = np.zeros(distinct[-1] + 1, np.int32)
        by_label[distinct] = ids
        self._previous = frame.runs._replace(label=by_label.take(frame.runs.label))
        return LabelRuns(frame.shape, self._previous)

    def _rename(self, labels: Array, backend: Backend) -> Array:
        with stage("overlaps"):
            current = backend.tracking.encode(backend.to_device(labels).reshape(-1))
        distinct, ids = self._match(current, backend)
        with stage("relabel"):
            frame, self._previous = backend.tracking.relabel(current, distinct, ids)
        return frame.reshape(labels.shape)

    def _match(self, current: Any, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
        """The frame's labels, sorted, and the id of each."""
        with stage("overlaps"):
            keys, counts = backend.tracking.overlaps(current, self._previous)
        with stage("matching"):
            distinct, ids = inherit(*summed(keys, counts))
            self.last_id = assign_new_ids(ids, self.last_id, distinct != 0)
        return distinct, ids


def _as_labels(frame: Any) -> Array:
    """`frame` as `int32`, with the same partition and the same zeros."""
    labels = as_label_image(frame, "a label frame").zeroed()
    with device_of(labels):
        if labels.dtype.itemsize == 8 and not _INT32.min <= int(labels.min()) <= int(labels.max()) <= _INT32.max:
            host = on_host(labels)
            ranks = np.unique(host, return_inverse=True)[1].reshape(host.shape) + 1
            labels = beside(np.where(host != 0, ranks, 0), labels)
        return labels if labels.dtype == np.int32 else labels.astype(np.int32)
