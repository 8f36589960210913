"""The ellipse or ellipsoid that has the same covariance as a region's pixels, by scikit-image's conventions."""

import math

import numpy as np

from gpuseg.runtime.jit import inline, tight

MOST_SWEEPS = 12  # four are usual
NEGLIGIBLE = 1e-13  # a covariance of two axes, over the total variance


def ellipse_columns(covariances: np.ndarray) -> dict[str, np.ndarray]:
    """From (2, 2, regions) covariances."""
    (yy, yx), (_, xx) = covariances
    mean = (yy + xx) / 2
    excess = (yy - xx) / 2
    spread = np.sqrt(excess * excess + yx * yx)
    return {
        "axis_major_length": 4 * np.sqrt(mean + spread),
        "axis_minor_length": 4 * np.sqrt(np.maximum(mean - spread, 0)),
        "orientation": np.where(spread == 0, -math.pi / 4, np.arctan2(yx, excess) / 2),
    }


def ellipsoid_columns(covariances: np.ndarray) -> dict[str, np.ndarray]:
    """From (3, 3, regions) covariances."""
    variances, directions = np.empty((2, *covariances.shape[1:]))
    _principal_axes(np.ascontiguousarray(covariances), variances, directions)
    lengths = np.sqrt(20 * np.maximum(variances, 0))
    names = "axis_major_length", "axis_middle_length", "axis_minor_length"
    return dict(zip((*names, "orientation_z", "orientation_y", "orientation_x"), (*lengths, *directions), strict=True))


@tight
def _principal_axes(covariances: np.ndarray, variances: np.ndarray, directions: np.ndarray) -> None:
    """Each region's eigenvalues in falling order, and the first one's eigenvector, by Jacobi's rotations.

    LAPACK takes ten times as long over matrices this small.
    """
    for region in range(covariances.shape[2]):
        # Three axes a, b and c, each with its variance and direction, turn until they are uncorrelated.
        a = covariances[0, 0, region], 1.0, 0.0, 0.0
        b = covariances[1, 1, region], 0.0, 1.0, 0.0
        c = covariances[2, 2, region], 0.0, 0.0, 1.0
        ab = covariances[0, 1, region]
        ac = covariances[0, 2, region]
        bc = covariances[1, 2, region]
        negligible = NEGLIGIBLE * (a[0] + b[0] + c[0])
        for _ in range(3 * MOST_SWEEPS):
            if abs(ab) > negligible:
                a, b, ac, bc = _rotate(a, b, ab, ac, bc)
            elif max(abs(ac), abs(bc)) <= negligible:
                break
            a, b, c = b, c, a
            ab, ac, bc = bc, 0.0, ac
        if b[0] > a[0]:
            a, b = b, a
        if c[0] > a[0]:
            a, c = c, a
        variances[0, region] = a[0]
        variances[1, region] = max(b[0], c[0])
        variances[2, region] = min(b[0], c[0])
        _, z, y, x = a
        sign = math.copysign(1.0, z if z else y if y else x)
        directions[0, region] = sign * z + 0.0  # adding 0 turns −0 into 0
        directions[1, region] = sign * y + 0.0
        directions[2, region] = sign * x + 0.0


@inline
def _rotate(a: tuple, b: tuple, ab: float, ac: float, bc: float) -> tuple[tuple, tuple, float, float]:
    """Turn two axes until their covariance `ab` is 0. Return them, and their covariances with the third."""
    gap = (b[0] - a[0]) / 2
    tangent = ab / (gap + math.copysign(math.sqrt(gap * gap + ab * ab), gap))
    cos = 1 / math.sqrt(1 + tangent * tangent)
    sin = tangent * cos
    turned_a = a[0] - tangent * ab, cos * a[1] - sin * b[1], cos * a[2] - sin * b[2], cos * a[3] - sin * b[3]
    turned_b = b[0] + tangent * ab, sin * a[1] + cos * b[1], sin * a[2] + cos * b[2], sin * a[3] + cos * b[3]
    return turned_a, turned_b, cos * ac - sin * bc, sin * ac + cos * bc
