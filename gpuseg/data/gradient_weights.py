"""How edges are weighed by the gradient at their midpoints, which favours no direction.

A difference along one axis is zero along a border's tangent, so regions that grow by it creep along rows and columns,
and a soft disc comes out square. The gradient is taken after a slight blur, which would widen thin lines; so an edge
whose own step is much sharper than the blurred one weighs more. docs/srm.md defines the weights.
"""

from typing import NamedTuple

Spacing = tuple[float, float, float]  # a voxel's size along z, y and x, with 1 for the finest

USUAL_BLUR = 1  # passes along each axis, which make about σ = 0.7; a second costs small objects their shape
SUBSTEPS = 16  # blurred intensities are whole numbers of 1 / SUBSTEPS
LARGEST_ENERGY = 255**4 // 16  # greater ones weigh as much, which is 254
RIDGE_SLOPE = 32  # an edge map's value counts as a slope of half as many intensities a pixel


class GradientWeights(NamedTuple):
    blurs: tuple[int, int, int]  # along x, y and z: passes of the kernel [1, 2, 1] / 4
    keeps_zeros: bool = False  # an edge between equal pixels weighs 0, and any other at least 1

    @classmethod
    def with_spacing(cls, blurs: int, spacing: Spacing) -> "GradientWeights":
        """The blur is about as wide in space along each axis.

        Slopes still count by the step, not by its length: thick slices then cost an object less of its volume.
        """
        x, y, z = (int(blurs / step**2 + 0.5) for step in spacing[::-1])
        return cls((x, y, z))
