"""Statistical region merging (Nielsen and Nock, CVPR 2003)."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array, Picture
from gpuseg.data.tallies import AREA
from gpuseg.data.tones import Tones
from gpuseg.errors import InputError
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.tones import to_tones, tones_and_q
from gpuseg.methods.merging import merge
from gpuseg.runtime.stages import stage
from gpuseg.sequential.rule import statistical_rule

RULES = ("psis", "srm")


@dataclass(frozen=True)
class Options:
    q: float | Literal["auto"] = "auto"
    delta: int = 0
    rule: str = "psis"
    min_size: int = 0
    occlusion: bool = False

    def __post_init__(self) -> None:
        automatic = isinstance(self.q, str) and self.q == "auto"
        if not automatic and (isinstance(self.q, bool) or not isinstance(self.q, Real) or not 0 < self.q < math.inf):
            raise InputError(f"q must be a positive number or 'auto', not {self.q!r}")
        for name, value in (("delta", self.delta), ("min_size", self.min_size)):
            if isinstance(value, bool) or not isinstance(value, Integral) or value < 0:
                raise InputError(f"{name} must be a whole number, 0 or more, not {value!r}")
        if not isinstance(self.rule, str) or self.rule not in RULES:
            raise InputError(f"rule must be 'psis' or 'srm', not {self.rule!r}")
        if self.occlusion not in (True, False):
            raise InputError(f"occlusion must be True or False, not {self.occlusion!r}")


def srm(
    image: Any,
    q: float | Literal["auto"] = "auto",
    *,
    delta: int = 0,
    rule: str = "psis",
    min_size: int = 0,
    occlusion: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: str = "auto",
) -> Array:
    """Segment a picture or a volume by statistical region merging.

    Every back end gives exactly the labels of the sequential algorithm.

    Parameters
    ----------
    image : array or Pillow image
        (H, W), or (H, W, C) with C ≤ 4; see `channel_axis` and `volume` for other shapes. Any real type.
        A CuPy array or another CUDA tensor stays on its device.
    q : float or "auto"
        The paper's Q. Higher values give more, smaller regions. By default it comes from the picture: the paper's 32
        for most photographs, and more for dim pictures and small objects. `settings` returns the choice.
    delta : int
        The paper's Δ. Edges are ordered by averages over this Manhattan distance, which resists noise.
    rule : {"psis", "srm"}
        The paper's merge test, or that of the authors' later code and of Fiji.
    min_size : int
        Regions with fewer pixels are merged into a neighbour afterwards.
    occlusion : bool
        Finally merge similar regions even where they do not touch.
    mask : bool array, optional
        True for the pixels to segment. Pixels that are NaN, infinite or hidden by a masked array are left out too.
    channel_axis : int, optional
        Where the channels are, if they are not last or there are more than four.
    volume : bool
        The image has three spatial axes, (D, H, W).
    value_range : (low, high) or one such pair for each channel, optional
        The values that become tones 0 and 255. By default 0..255 for uint8, 0..1 for floats that were bytes, and
        otherwise a measured range that leaves out hot pixels and fill.
    backend : {"auto", "cpu", "cuda"}
        "auto" uses a GPU when one works and the picture is large enough to gain. "cuda" never falls back.

    Returns
    -------
    int32 array of shape (H, W) or (D, H, W)
        Labels 1..N in raster order of each region's first pixel, and 0 where masked. A CuPy array for device input.

    Raises
    ------
    InputError
        If the image or an option is invalid.
    BackendError
        If `backend="cuda"` cannot run.

    Examples
    --------
    >>> srm(np.repeat(np.uint8([[0, 255]]), 2, axis=1))
    array([[1, 1, 2, 2]], dtype=int32)
    """
    options = Options(q, delta, rule, min_size, occlusion)
    return segment(as_picture(image, mask, channel_axis, volume), options, value_range, backend)


def segment(picture: Picture, options: Options, value_range: Any, choice: str) -> Array:
    """`srm`, on input that is already checked."""

    def work(backend: Backend) -> Array:
        tones, q = tones_and_q(picture, options.q, value_range, backend)
        labels = _label(tones, _edge_map(tones, options, backend), q, options, backend)
        return backends.deliver(labels, picture, backend)

    return backends.run(choice, picture, work).reshape(picture.shape)


def can_stack(picture: Picture, options: Options, value_range: Any) -> bool:
    """Whether `segment_stack` takes such frames: their Q, range and pixel count must not depend on what they show."""
    dtype = picture.values.dtype
    fixed_tones = dtype == np.uint8 or (dtype.kind in "iu" and dtype.itemsize < 8 and value_range is not None)
    return (
        fixed_tones
        and options.q != "auto"
        and len(picture.shape) == 2
        and picture.mask is None
        and not (picture.on_device or options.occlusion)
    )


def segment_stack(stack: Picture, options: Options, value_range: Any, choice: str) -> list[np.ndarray]:
    """Each frame's own labels, from one pass over a tall picture with no edges between the frames."""

    def work(backend: Backend) -> list[np.ndarray]:
        values = to_tones(stack, value_range, backend).values
        frames, height, width, channels = values.shape
        maps = [_edge_map(Tones(values[k : k + 1], None, height * width), options, backend) for k in range(frames)]
        tall = Tones(values.reshape(1, -1, width, channels), None, height * width)
        edges = backend.xp.concatenate(maps) if frames > 1 else maps[0]
        labels = _label(tall, edges, float(options.q), options, backend).reshape(frames, height, width)
        if frames > 1:
            labels = labels - (labels[:, :1, :1] - 1)
        return backend.all_to_host([labels[k] for k in range(frames)])

    return backends.run(choice, stack, work)


def _edge_map(tones: Tones, options: Options, backend: Backend) -> Array:
    return backend.edges.edge_map(tones, min(int(options.delta), sum(tones.values.shape[:3])))


def _label(tones: Tones, edges: Array, q: float, options: Options, backend: Backend) -> Array:
    rule = statistical_rule(options.rule, float(q), max(tones.count, 1), tones.values.shape[-1])
    labels, count = merge(tones, edges, rule, options.delta == 0, backend)

    if options.min_size > 1:
        from gpuseg.sequential.cleanup import absorb_small

        with stage("min_size"):
            sizes = backend.to_host(backend.regions.tally(labels, count).geometry[:, AREA].copy())
            smallest = min(int(options.min_size), tones.count)
            table = absorb_small(sizes, backend.phases.borders(labels, edges, sizes < smallest), smallest)
            labels, count = backend.painting.look_up(labels, table, in_place=True), int(table.max())
    if options.occlusion and count > 1:
        from gpuseg.sequential.occlusion import merge_occluded

        with stage("occlusion"):
            geometry, sums = backend.regions.tally(labels, count, tones.values)
            totals = backend.to_host(backend.xp.concatenate([geometry[:, AREA, None], sums], axis=1))
            labels = backend.painting.look_up(labels, merge_occluded(totals[1:], rule), in_place=True)
    return labels
