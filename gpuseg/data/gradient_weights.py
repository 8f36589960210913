"""How edges are weighed by the gradient at their midpoints, which favours no direction.

A difference along one axis is zero along a border's tangent, so regions that grow by it creep along rows and columns,
and a soft disc comes out square. The gradient is taken after a slight blur, which would widen thin lines; so an edge
whose own step is much sharper than the blurred one weighs more. docs/srm.md defines the weights.
"""

from typing import NamedTuple

SUBSTEPS = 16  # blurred intensities are whole numbers of 1 / SUBSTEPS
FULL_SHARE = 16
LARGEST_ENERGY = 255**4 // 16  # greater ones weigh as much, which is 254
RIDGE_SLOPE = 32  # an edge map's value counts as a slope of half as many intensities a pixel


class GradientWeights(NamedTuple):
    """Tuples are by direction: along x, y and z."""

    blurs: tuple[int, int, int]  # passes of the kernel [1, 2, 1] / 4
    shares: tuple[int, int, int] = (FULL_SHARE,) * 3  # how much the slope along an axis adds to the edges across it
    keeps_zeros: bool = False  # an edge between equal pixels weighs 0, and any other at least 1

    @classmethod
    def with_spacing(cls, blurs: int, spacing: tuple[float, float, float]) -> "GradientWeights":
        """For voxels of this size along z, y and x, with 1 for the finest. The blur is about as wide along each."""
        x, y, z = (int(blurs / step**2 + 0.5) for step in spacing[::-1])
        x_share, y_share, z_share = (round(FULL_SHARE / step) for step in spacing[::-1])
        return cls((x, y, z), (x_share, y_share, z_share))
