"""Bring an *overlay*, such as a mask, markers or a truth, onto its picture's grid. docs/alignment.md has the rule.

`rule` decides how the two grids match, `locating` finds one grid's pixels in another from their positions, and
`resampling` reads an overlay by windows of the picture.
"""

from gpuseg.inputs.alignment.resampling import Aligned
from gpuseg.inputs.alignment.rule import Change, Sizes, is_finer, is_same_grid

__all__ = ["Aligned", "Change", "Sizes", "is_finer", "is_same_grid"]
