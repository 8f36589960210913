"""A contact sheet: the picture, its contour map, and its most significant partitions."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg.analysis.rendering import render
from gpuseg.io.sheets import laid_out
from gpuseg.methods.hierarchy.dendrogram.tree import Tree

TILE = 480  # pixels
PARTITIONS = 5


def contact_sheet(tree: Tree, pixels: np.ndarray) -> np.ndarray:
    """uint8 RGB, from 8-bit `pixels` of shape (H, W, C). They may be subsampled; of a volume, its middle slice."""
    basins = tree.basins
    if basins.ndim == 3:
        basins = basins[len(basins) // 2]
    lengths = [max(round(length * TILE / max(basins.shape)), 1) for length in basins.shape]

    def reduced(array: np.ndarray) -> np.ndarray:
        return array[np.ix_(*(np.arange(new) * old // new for new, old in zip(lengths, array.shape, strict=False)))]

    small = replace(tree, basins=reduced(basins))
    pixels = reduced(pixels)

    def drawn(regions: int, **style: Any) -> np.ndarray:
        return render(small.cut(regions), pixels, **style)

    tiles: dict[str, Any] = {
        "the picture": drawn(tree.coarsest, style="image", borders=False),
        f"the contour map of {tree.finest:,} basins": np.uint8(255.5 - 255 * np.minimum(small.contours(), 1)),
        f"the automatic cut: {tree.automatic:,} regions": drawn(tree.automatic),
    }
    for regions, score in tree.significant(PARTITIONS):
        if score > 0:
            tiles[f"{regions} regions, significance {score:.3g}"] = drawn(regions)
    return laid_out(tiles)
