"""`srm`: statistical region merging (Nielsen and Nock, CVPR 2003), of a whole picture or out of core."""

import os
from functools import partial
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array, Picture
from gpuseg.data.tallies import AREA
from gpuseg.inputs.intensities import intensities_and_choices, to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.samples import plain_type
from gpuseg.methods.merging import Options, clean_up, edge_map, merge, rule_for
from gpuseg.runtime.stages import stage
from gpuseg.typing import BackendName, DeviceArray, Labels, Order, RuleName

SURELY_ONE_SLAB = 1 << 20  # samples

_Out = TypeVar("_Out")


class _Keywords(TypedDict, total=False):
    """The keywords of `srm` on which the type of its result does not depend."""

    order: Order
    blur: int | Literal["auto"]
    delta: int
    rule: RuleName
    min_size: int
    occlusion: bool
    mask: Any
    channel_axis: int | None
    volume: bool
    value_range: Any
    backend: BackendName
    memory: int | str | None
    scratch: str | os.PathLike[str] | None


@overload
def srm(
    image: DeviceArray, q: float | Literal["auto"] = ..., *, out: None = ..., **keywords: Unpack[_Keywords]
) -> Array: ...
@overload
def srm(
    image: object, q: float | Literal["auto"] = ..., *, out: None = ..., **keywords: Unpack[_Keywords]
) -> Labels: ...
@overload
def srm(image: object, q: float | Literal["auto"] = ..., *, out: _Out, **keywords: Unpack[_Keywords]) -> _Out: ...
def srm(
    image: Any,
    q: float | Literal["auto"] = "auto",
    *,
    order: Order = "auto",
    blur: int | Literal["auto"] = "auto",
    delta: int = 0,
    rule: RuleName = "psis",
    min_size: int = 0,
    occlusion: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: BackendName = "auto",
    out: Any = None,
    memory: int | str | None = None,
    scratch: str | os.PathLike[str] | None = None,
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
    order : {"auto", "difference", "gradient"}
        The order in which edges are tested. "difference" is the paper's, by the difference between an edge's two
        pixels. "gradient" goes by the whole gradient between them, which keeps soft, round objects round. "auto" is
        "gradient" if `q` is "auto" and `delta` is 0, or if `blur` is given, and otherwise "difference".
    blur : int or "auto"
        For the gradient order: how often the picture is smoothed, by [1, 2, 1] / 4 along each axis, before the
        gradient is taken. "auto" is 1, or with an automatic Q up to 4 for a noisy picture.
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
        The values that become intensities 0 and 255. By default 0..255 for uint8, 0..1 for floats that were bytes, and
        otherwise a measured range that leaves out hot pixels and fill.
    backend : {"auto", "cpu", "cuda"}
        "auto" uses a GPU when one works and the picture is large enough to gain. "cuda" never falls back.
    out : array of the labels' shape, optional
        Where the labels go, and what is returned. Any array that takes slices, such as one of Zarr or HDF5.
    memory : int or str, optional
        The budget, in bytes or as text such as "4GB". By default, what the process can have. A picture that does not
        fit in it, or on the GPU, is segmented in slabs, with the same labels. `image` and `mask` are then read by
        slices, so they may be Zarr, Dask, HDF5, xarray or memory-mapped arrays. A Dask array uses the current client.
    scratch : path, optional
        A folder for the slabs' files. By default the one that holds `out`, or else the temporary folder.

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

    See Also
    --------
    settings : The Q, the blur and the range that `srm` would choose for a picture.
    hierarchy : Regions at every scale, which follow the objects in a photograph better.
    superpixels : Regions of about one size, in a stated number.
    stream : `srm` on each of many frames.
    regions : Measure the regions.

    References
    ----------
    .. [1] Nielsen and Nock, "On region merging: the statistical soundness of fast sorting, with applications", CVPR
       2003. This is "the paper" above.

    Examples
    --------
    >>> srm(np.repeat(np.uint8([[0, 255]]), 2, axis=1))
    array([[1, 1, 2, 2]], dtype=int32)
    """
    options = Options(q, delta, rule, min_size, occlusion, order, blur)
    return segment_array(image, options, mask, channel_axis, volume, value_range, backend, out, memory, scratch)


def segment_array(
    image: Any,
    options: Options,
    mask: Any,
    channel_axis: int | None,
    volume: bool,
    value_range: Any,
    backend: BackendName,
    out: Any = None,
    memory: int | str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    as_runs: bool = False,
) -> Array:
    """`srm`, with checked options. With `as_runs` and no `out`, it gives `HostLabels`."""
    whole = partial(segment, options=options, value_range=value_range, choice=backend, as_runs=as_runs)
    if out is None and memory is None and isinstance(image, np.ndarray) and image.size <= SURELY_ONE_SLAB:
        return whole(as_picture(image, mask, channel_axis, volume))
    from gpuseg.inputs.sources import ArraySource
    from gpuseg.methods.srm.slabs.arrays import label_array
    from gpuseg.methods.srm.slabs.layout import Needs
    from gpuseg.methods.srm.slabs.segmenting import in_slabs

    source = ArraySource(image, mask, channel_axis, volume)
    by_slabs = partial(in_slabs, source, options, value_range, backend)
    return label_array(source, Needs.of(source, options.reach), whole, by_slabs, backend, out, memory, scratch)


def segment(picture: Picture, options: Options, value_range: Any, choice: str, as_runs: bool = False) -> Array:
    """`srm`, on input that is already checked. With `as_runs`, it gives `HostLabels`."""

    def work(backend: Backend) -> Array:
        intensities, choices = intensities_and_choices(picture, options.q, value_range, backend)
        chosen = options.with_choices(choices) if options.q == "auto" else options
        labels = _label(intensities, edge_map(intensities, chosen, backend), chosen, backend)
        if as_runs:
            return backends.deliver_runs(labels, picture.shape, backend)
        return backends.deliver(labels, picture, backend).reshape(picture.shape)

    return backends.run(choice, picture, work, "srm")


def can_stack(picture: Picture, options: Options, value_range: Any) -> bool:
    """Whether `segment_stack` takes such frames: their Q, range and pixel count must not depend on what they show."""
    dtype = picture.values.dtype
    fixed_intensities = dtype == np.uint8 or (dtype.kind in "iu" and dtype.itemsize < 8 and value_range is not None)
    return (
        fixed_intensities
        and options.q != "auto"
        and len(picture.shape) == 2
        and picture.mask is None
        and not (picture.on_device or options.occlusion)
    )


def segment_stack(
    stack: list[Picture], options: Options, value_range: Any, choice: str, as_runs: bool = False
) -> list[Array]:
    """Each frame's own labels, from one pass over a tall picture with no edges between the frames."""

    def work(backend: Backend) -> list[Array]:
        with stage("upload"):
            samples = backend.all_to_device([plain_type(frame.values) for frame in stack])
        values = to_intensities(Picture(samples, None, samples.shape[:3]), value_range, backend).values
        frames, height, width, channels = values.shape
        maps = [edge_map(Intensities(values[k : k + 1], None, height * width), options, backend) for k in range(frames)]
        tall = Intensities(values.reshape(1, -1, width, channels), None, height * width)
        edges = backend.xp.concatenate(maps) if frames > 1 else maps[0]
        labels = _label(tall, edges, options, backend).reshape(frames, height, width)
        if frames > 1:
            labels = labels - (labels[:, :1, :1] - 1)
        if as_runs:
            return [backends.deliver_runs(labels[k], (height, width), backend) for k in range(frames)]
        return backend.all_to_host([labels[k] for k in range(frames)])

    return backends.run(choice, stack[0], work, "srm")


def _label(intensities: Intensities, edges: Array, options: Options, backend: Backend) -> Array:
    rule = rule_for(options, intensities.count, intensities.values.shape[-1])
    labels, count = merge(intensities, edges, rule, options.zero_merges, backend)

    def totals(width: int) -> np.ndarray:
        geometry, sums = backend.regions.tally(labels, count, intensities.values if width > 1 else None)
        return backend.to_host(backend.xp.concatenate([geometry[:, AREA, None], sums], axis=1))

    table = clean_up(totals, lambda small: [backend.phases.borders(labels, edges, small)], options, rule)
    return labels if table is None else backend.painting.look_up(labels, table, in_place=True)
