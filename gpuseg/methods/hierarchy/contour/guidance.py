"""Add the user's `features` and `edges` to the basins' tallies, as more cues for the contour criterion.

Every matrix product here is of whole numbers, and so is exact in whatever order a library adds it up.
"""

import math

import numpy as np

from gpuseg.backends import load_cpu
from gpuseg.backends.interface import Backend
from gpuseg.data.picture import Array, is_on_device
from gpuseg.methods.hierarchy import tallies
from gpuseg.methods.hierarchy.contour.gradients import spread_evenly
from gpuseg.methods.hierarchy.graph import borders
from gpuseg.methods.hierarchy.graph.borders import FEATURE_STEP, FEATURE_STEP_UNIT, FINE, LENGTH, MAPPED, Borders
from gpuseg.methods.hierarchy.tallies import BasinTallies
from gpuseg.runtime.stages import stage

COMPONENTS = 16
SAMPLES = 512  # for the principal components
ITERATIONS = 1
FEATURE_STEPS = 1 << 14  # of the whole numbers that stand for features
AXIS_STEPS = 1 << 10  # and for their axes
CHUNK = 1 << 22  # numbers
INTENSITIES_PER_DEVIATION = 48
BLEND = 32  # the steps between two cells of the features


def guided(
    tallied: BasinTallies, basins: Array, features: Array | None, edges: Array | None, backend: Backend
) -> BasinTallies:
    """The tallies with what `features` (depth, height, width, D) and the values of `edges` say about the basins."""
    if features is None and edges is None:
        return tallied
    pairs, own = tallied.borders
    count = len(tallied.colours)
    sums = np.zeros((len(pairs), MAPPED + 1), np.int64)
    sums[:, :FEATURE_STEP] = own
    if edges is not None:
        faces = tallies.faces(tallied.view)[0]
        sums[:, MAPPED] = borders.between(basins, count, edges.repeat(3, axis=3), 1, backend, faces).sums[:, FINE]
    if features is not None:
        with stage("features"):
            means = _basin_means(
                _as_intensities(features, backend), basins, tallied.textures[:, 0].sum(axis=1), backend
            )
            gaps = np.square(means.take(pairs[:, 0] - 1, axis=0) - means.take(pairs[:, 1] - 1, axis=0)).sum(axis=1)
            sums[:, FEATURE_STEP] = np.rint(FEATURE_STEP_UNIT * np.sqrt(gaps)).astype(np.int64) * own[:, LENGTH]
        tallied = tallied._replace(features=means)
    return tallied._replace(borders=Borders(pairs, sums), mapped=edges is not None)


def _as_intensities(features: Array, backend: Backend) -> np.ndarray:
    """The principal components, about 128, with a total deviation of INTENSITIES_PER_DEVIATION.

    Features on a device stay there, and only these come to the host.
    """
    holder = backend if is_on_device(features) else load_cpu()
    rows = holder.to_device(features).reshape(-1, features.shape[3])
    low = rows.min(axis=0).astype(np.float64) / 2  # halves, whose differences cannot overflow
    step = float((rows.max(axis=0).astype(np.float64) / 2 - low).max()) / FEATURE_STEPS or 1.0

    def whole(some: Array) -> Array:
        numbers = some.astype(np.float64)
        numbers *= 0.5
        numbers -= low
        return holder.xp.rint(numbers / step)

    axes = np.eye(rows.shape[1])
    if rows.shape[1] > COMPONENTS:
        axes = _principal_axes(whole(rows[holder.to_device(spread_evenly(len(rows), SAMPLES))]), holder)
    chunk = max(CHUNK // rows.shape[1], 1)
    components = np.empty((len(rows), len(axes)), np.float32)
    for start in range(0, len(rows), chunk):
        components[start : start + chunk] = holder.to_host(
            whole(rows[start : start + chunk]) @ holder.to_device(axes.T)
        )
    components -= components.mean(axis=0, dtype=np.float64)
    deviation = math.sqrt(np.square(components).sum(dtype=np.float64) / len(rows))
    components *= INTENSITIES_PER_DEVIATION / (deviation or 1.0)
    components += 128.5
    return components.clip(1, 255, out=components).astype(np.uint8).reshape(*features.shape[:3], -1)


def _principal_axes(samples: Array, backend: Backend) -> np.ndarray:
    """By subspace iteration, from random mixtures of the samples."""

    def product(small: np.ndarray, large: Array) -> np.ndarray:
        return backend.to_host(backend.to_device(small) @ large)

    samples -= backend.xp.rint(samples.sum(axis=0) / len(samples))
    mixtures = np.random.PCG64(0).random_raw((COMPONENTS, len(samples))) % 2 * 2.0 - 1
    axes = _orthonormal(product(mixtures, samples))
    for _ in range(ITERATIONS):
        scores = product(axes, samples.T)
        axes = _orthonormal(product(np.rint(scores * (FEATURE_STEPS / (np.abs(scores).max() or 1.0))), samples))
    return axes


def _orthonormal(axes: np.ndarray) -> np.ndarray:
    """Gram–Schmidt, in whole numbers of AXIS_STEPS. An axis that adds nothing to those before it becomes 0."""
    least = 1e-6 * np.abs(axes).max()
    for number, axis in enumerate(axes):
        length = np.sqrt(np.square(axis).sum())
        axis *= 1 / length if length > least else 0.0
        axes[number + 1 :] -= (axes[number + 1 :] * axis).sum(axis=1, keepdims=True) * axis
    return np.rint(AXIS_STEPS * axes)


def _basin_means(grid: np.ndarray, basins: Array, sizes: np.ndarray, backend: Backend) -> np.ndarray:
    """Of the grid, stretched over the picture and interpolated linearly; then a column of zeros for their variance."""
    places = [
        np.clip(((2 * np.arange(pixels) + 1) * cells * BLEND // pixels - BLEND + 1) // 2, 0, (cells - 1) * BLEND)
        for pixels, cells in zip(basins.shape, grid.shape, strict=False)
    ]
    sums = backend.counting.interpolated(basins, len(sizes), backend.to_device(grid), np.concatenate(places), BLEND)
    means = np.zeros((len(sizes), grid.shape[3] + 1), np.float32)
    means[:, :-1] = (sums[:, 0] / (BLEND**3 * sizes[:, None]) - 128) / INTENSITIES_PER_DEVIATION
    return means
