"""`render`: draw a segmentation in its regions' mean colours, in random ones, or over the image."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.flat_runs import HostLabels, LabelRuns
from gpuseg.data.picture import Array, Picture
from gpuseg.data.tallies import AREA
from gpuseg.errors import InputError
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.labels import as_labelled, to_slots, where_they_lie
from gpuseg.inputs.pictures import within
from gpuseg.typing import BackendName, Style, device_aware

STYLES = get_args(Style)


@device_aware
def render(
    labels: Any,
    image: Any = None,
    *,
    style: Style = "mean",
    borders: bool = True,
    channel_axis: int | None = None,
    value_range: Any = None,
    backend: BackendName = "auto",
) -> NDArray[np.uint8]:
    """Draw a segmentation.

    Parameters
    ----------
    labels : integer array of shape (H, W) or (D, H, W)
        Label 0 is drawn black.
    image : array or Pillow image
        Its first three channels are shown as RGB, or its first as grey if it has fewer. "random" does not need it.
    style : {"mean", "random", "image"}
        Fill each region with its mean colour, as in the paper; with a colour that depends on its label alone;
        or with the image itself.
    borders : bool
        Whiten the pixels whose right or lower neighbour has another label.
    channel_axis, value_range
        As for `srm`.
    backend : {"auto", "cpu", "cuda"}
        "auto" works where the labels lie.

    Returns
    -------
    uint8 array of shape `labels.shape + (3,)`
        A CuPy array for device labels.

    See Also
    --------
    regions : The mean colours as numbers.
    polygons : The borders as shapes.
    """
    if not isinstance(style, str) or style not in STYLES:
        raise InputError(f"style must be 'mean', 'random' or 'image', not {style!r}")
    if image is None and style != "random":
        raise InputError(f"style {style!r} needs the image; without one, pass style='random'")
    label_picture, picture = as_labelled(labels, None if style == "random" else image, channel_axis)

    def work(backend: Backend) -> Array:
        xp, slots = backend.xp, to_slots(label_picture, backend)
        if picture is None:
            colours = _colours_of(slots.labels, xp)
        else:
            # Label 0 is what `srm` was told to leave out, so it must not stretch the measured range.
            measured = value_range is None and picture.values.dtype != np.uint8
            intensities = to_intensities(
                within(picture, slots.rows != 0) if measured else picture, value_range, backend
            )
            colours = intensities.values
            if style == "mean":
                counted = slots.rows if intensities.mask is None else slots.rows * intensities.mask
                geometry, sums = backend.regions.tally(counted, len(slots.labels) - 1, colours)
                areas = xp.maximum(geometry[:, AREA, None], 1)
                colours = ((2 * sums + areas) // (2 * areas)).astype(np.uint8)
            colours = colours[..., :3] if colours.shape[-1] >= 3 else xp.repeat(colours[..., :1], 3, axis=-1)
        if style != "image":
            colours[0] = 0
        drawn = backend.regions.colour(slots.rows, xp.ascontiguousarray(colours), style != "image", bool(borders))
        return backends.deliver(drawn, label_picture, backend).reshape(*label_picture.shape, 3)

    return backends.run(where_they_lie(label_picture, backend), label_picture, work)


def draw_on(choice: str, labels: HostLabels, draw: Callable[[Array], Array]) -> np.ndarray:
    """What `draw` makes of the labels' pixels. Runs are painted on the chosen back end, so that a GPU does the rest."""
    if not isinstance(labels, LabelRuns):
        return draw(labels)

    def work(backend: Backend) -> np.ndarray:
        return backend.to_host(draw(backend.painting.from_runs(labels.runs).reshape(labels.shape)))

    return backends.run(choice, Picture(labels.runs.label, None, labels.shape), work)


def _colours_of(labels: Array, xp: ModuleType) -> Array:
    """Scattered colours that stay clear of the borders' white and the mask's black."""
    mixed = labels.astype(np.uint32) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA77)
    return xp.stack([32 + ((mixed >> shift) & 255) * 3 // 4 for shift in (24, 16, 8)], axis=1).astype(np.uint8)
