"""A table of regions."""

from typing import Any

from gpuseg import backends
from gpuseg.backends import beside
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array
from gpuseg.data.tallies import AREA, COORDINATE_SUMS, GREATEST, LEAST
from gpuseg.inputs.labels import as_labelled, to_slots, where_they_lie
from gpuseg.inputs.tones import plain_type


def regions(
    labels: Any, image: Any = None, *, channel_axis: int | None = None, backend: str = "auto"
) -> dict[str, Array]:
    """Measure each region.

    Parameters
    ----------
    labels : integer array of shape (H, W) or (D, H, W)
        Label 0 is left out. The others need not be consecutive.
    image : array or Pillow image, optional
        The picture whose values are averaged, in its own units.
    channel_axis : int, optional
        Where the image's channels are, if not last.
    backend : {"auto", "cpu", "cuda"}
        "auto" works where the labels lie.

    Returns
    -------
    dict of 1-D arrays, one row for each label that occurs
        `label`, `area`, `mean_0`, `mean_1`, ..., `centroid_y`, `centroid_x`, and the box `min_y`, `min_x`, `max_y`,
        `max_x`, which includes both ends. Volumes also have the `_z` columns. CuPy arrays for device labels.

    Examples
    --------
    >>> regions([[1, 1, 2]], [[10, 20, 40]])["mean_0"]
    array([15., 40.])
    """
    label_picture, picture = as_labelled(labels, image, channel_axis)
    axes = list(enumerate("zyx"))[-len(label_picture.shape) :]

    def work(backend: Backend) -> dict[str, Array]:
        slots = to_slots(label_picture, backend)
        values = None if picture is None else backend.to_device(plain_type(picture.values))
        geometry, sums = backend.regions.tally(slots.rows, len(slots.labels) - 1, values)
        rows = backend.xp.flatnonzero(geometry[1:, AREA]) + 1
        geometry, sums = geometry[rows].T.copy(), sums[rows].T
        table = {"label": slots.labels[rows], "area": geometry[AREA]}
        table |= {f"mean_{channel}": sums[channel] / geometry[AREA] for channel in range(len(sums))}
        table |= {f"centroid_{name}": geometry[COORDINATE_SUMS + axis] / geometry[AREA] for axis, name in axes}
        table |= {f"min_{name}": geometry[LEAST + axis] for axis, name in axes}
        table |= {f"max_{name}": geometry[GREATEST + axis] for axis, name in axes}
        return {name: beside(column, label_picture.values) for name, column in table.items()}

    return backends.run(where_they_lie(label_picture, backend), label_picture, work)
