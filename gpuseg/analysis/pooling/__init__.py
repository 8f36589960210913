"""`mean_features`: pool a network's coarse grid of features over regions."""

import math
import sys
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.analysis.pooling.weights import pooling_weights
from gpuseg.backends.interface import Backend
from gpuseg.data.limits import MAX_COUNTERS
from gpuseg.data.picture import Array, Picture, device_of
from gpuseg.data.sparse import SparseRows
from gpuseg.errors import InputError
from gpuseg.inputs.arrays import as_array
from gpuseg.inputs.labels import as_label_image, where_they_lie
from gpuseg.inputs.samples import plain_type
from gpuseg.typing import BackendName


def mean_features(
    labels: Any, features: Any, *, channel_axis: int = -1, volume: bool = False, backend: BackendName = "auto"
) -> Any:
    """Average a grid of features over each region, as if the grid were first enlarged to the labels' size.

    The enlargement is bilinear, as PyTorch's `interpolate(mode="bilinear", align_corners=False)`, but it is never
    made: time and memory go with the labels and the grid, not with their product.

    Parameters
    ----------
    labels : integer array of shape (H, W), or a batch (B, H, W)
        Label 0 is left out.
    features : array or tensor of shape (h, w, D), or a batch (B, h, w, D)
        They span the labels, at any resolution.
    channel_axis : int
        Where the D features are. It is 1 for PyTorch's (B, D, h, w).
    volume : bool
        Labels of three axes are one volume, not a batch, and the features (d, h, w, D) are enlarged along all three.
    backend : {"auto", "cpu", "cuda"}
        "auto" works where the features lie. PyTorch itself sums a tensor's features, on its device.

    Returns
    -------
    array of shape (N, D), or (B, N, D) for a batch
        Row k − 1 is label k's mean, or zeros where the picture has no label k. N is the greatest label. It lies where
        the features do, and is float64 if they are, or else float32. A PyTorch tensor gives a tensor of its own
        floating type, through which gradients flow.

    Raises
    ------
    InputError
        If a label is negative, or the shapes do not go together.

    See Also
    --------
    superpixels : Regions of about one size, in a stated number.
    regions : Means and other measurements of a picture that has the labels' own size.

    Examples
    --------
    >>> mean_features([[1, 1, 2, 2]], [[[0.0], [8.0]]])  # enlarged, the features are 0, 2, 6, 8
    array([[1.],
           [7.]])
    """
    backends.check_choice(backend)
    values = as_label_image(labels).zeroed()
    if volume and values.ndim != 3:
        raise InputError(f"a volume's labels have three axes, but these have shape {values.shape}")
    batch = values.ndim == 3 and not volume
    grid = _as_grid(features, channel_axis, values.shape, batch)
    holder = backends.holding(values)
    with holder.working_on(values):
        weights = _weights_of(values, tuple(grid.shape), batch, holder)

    if _is_tensor(grid):
        means = _pooled_tensor(weights, grid)
    else:
        picture = Picture(grid, None, grid.shape[:3])
        means = backends.run(
            where_they_lie(picture, backend),
            picture,
            lambda it: backends.deliver(_pooled(weights, grid, it), picture, it),
        )
    return means.reshape(len(values), len(means) // len(values), means.shape[1]) if batch else means


def means_over(labels: Array, grid: Array, backend: Backend) -> Array:
    """`mean_features` within a back end, of labels with three axes and a grid with four."""
    return _pooled(_weights_of(labels, grid.shape, False, backend), grid, backend)


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def _as_grid(features: Any, channel_axis: int, shape: tuple[int, ...], batch: bool) -> Any:
    """A view (depth or batch, height, width, D). A tensor stays one, so that it keeps its gradients."""
    if isinstance(features, np.ma.MaskedArray) and np.ma.is_masked(features):
        raise InputError("features cannot be masked; give label 0 to the pixels that should not count")
    grid = features if _is_tensor(features) else as_array(features, "features")
    axes = list(range(grid.ndim))
    if len(axes) != len(shape) + 1 or 0 in grid.shape:
        wanted = "(B, h, w, D)" if batch else "(d, h, w, D)" if len(shape) == 3 else "(h, w, D)"
        raise InputError(f"labels of shape {shape} need features of shape {wanted}, not {tuple(grid.shape)}")
    if channel_axis not in range(-len(axes), len(axes)):
        raise InputError(f"channel_axis must be one of the features' {len(axes)} axes, not {channel_axis!r}")
    axes.append(axes.pop(int(channel_axis)))
    grid = grid.permute(axes) if _is_tensor(grid) else grid.transpose(axes)
    if batch and len(grid) != shape[0]:
        raise InputError(
            f"the batch has labels of {shape[0]} pictures, but features of {len(grid)}; for a volume, pass volume=True"
        )
    return grid if len(shape) == 3 else grid[None]


def _weights_of(labels: Array, grid_shape: tuple[int, ...], batch: bool, backend: Backend) -> SparseRows:
    """A batch is pooled as a volume whose slices neither mix nor share a row."""
    shape = (1, *labels.shape)[-3:]
    starts, run_labels = backend.regions.runs(backend.to_device(plain_type(labels)).reshape(-1, shape[2]))
    if run_labels.min() < 0:
        raise InputError(f"labels must not be negative, but one is {run_labels.min()}")
    count = int(run_labels.max())
    total = count * shape[0] if batch else count
    if total > labels.size and total * grid_shape[3] > MAX_COUNTERS:
        raise InputError(f"the labels run up to {count:,}, and each number would get a row; renumber them from 1")
    rows = run_labels.astype(np.int64) - 1
    if batch:
        rows += (rows >= 0) * (starts[:-1] // math.prod(shape[1:]) * count)
    return pooling_weights(starts, rows, total, shape, grid_shape[:3])


def _pooled(weights: SparseRows, grid: Array, backend: Backend) -> Array:
    dtype = np.float64 if grid.dtype.kind == "f" and grid.dtype.itemsize >= 8 else np.float32
    with device_of(grid):
        cells = backend.to_device(grid.astype(dtype, copy=False)).reshape(-1, grid.shape[3])
    return backend.pooling.weighted_sums(weights, cells)


def _pooled_tensor(weights: SparseRows, grid: Any) -> Any:
    import torch

    cells = grid.reshape(-1, grid.shape[3]).to(torch.promote_types(grid.dtype, torch.float32))
    means = torch.nn.functional.embedding_bag(
        torch.as_tensor(weights.columns, device=grid.device),
        cells,
        torch.as_tensor(weights.starts[:-1], device=grid.device),
        mode="sum",
        per_sample_weights=torch.as_tensor(weights.weights, dtype=cells.dtype, device=grid.device),
    )
    return means.to(grid.dtype) if grid.is_floating_point() else means
