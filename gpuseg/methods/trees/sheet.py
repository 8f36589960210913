"""A contact sheet: the picture, its contour map, and its most significant partitions."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpuseg.analysis.rendering import render
from gpuseg.methods.trees.tree import Tree

TILE, NARROWEST, CAPTION, GAP, COLUMNS = 480, 260, 26, 8, 4  # in pixels, but for the last
PARTITIONS = 5


def contact_sheet(tree: Tree, pixels: np.ndarray, value_range: Any = None) -> np.ndarray:
    """uint8 RGB, from host `pixels` that have their channels last. A volume is shown by its middle slice."""
    basins = tree.basins
    if basins.ndim == 3:
        basins, pixels = basins[len(basins) // 2], pixels[len(basins) // 2]
    lengths = [max(round(length * TILE / max(basins.shape)), 1) for length in basins.shape]
    rows, columns = (np.arange(new) * old // new for new, old in zip(lengths, basins.shape, strict=True))
    small, pixels = replace(tree, basins=basins[np.ix_(rows, columns)]), pixels[np.ix_(rows, columns)]

    def drawn(regions: int, **style: Any) -> np.ndarray:
        return render(small.cut(regions), pixels, channel_axis=-1, value_range=value_range, **style)

    tiles = {
        "the picture": drawn(tree.coarsest, style="image", borders=False),
        f"the contour map of {tree.finest:,} basins": np.uint8(255.5 - 255 * np.minimum(small.contours(), 1)),
        f"the automatic cut: {tree.automatic:,} regions": drawn(tree.automatic),
    }
    for regions, score in tree.significant(PARTITIONS):
        if score > 0:
            tiles[f"{regions} regions, significance {score:.3g}"] = drawn(regions)
    return _laid_out(tiles, lengths[0] + CAPTION + GAP, max(lengths[1], NARROWEST) + GAP)


def _laid_out(tiles: dict[str, Any], height: int, width: int) -> np.ndarray:
    size = min(len(tiles), COLUMNS) * width + GAP, -(-len(tiles) // COLUMNS) * height + GAP
    sheet, font = Image.new("RGB", size, "gainsboro"), ImageFont.load_default(15)
    for number, (caption, tile) in enumerate(tiles.items()):
        left, top = GAP + number % COLUMNS * width, GAP + number // COLUMNS * height
        ImageDraw.Draw(sheet).text((left, top + 3), caption, "black", font)
        sheet.paste(Image.fromarray(tile), (left, top + CAPTION))
    return np.asarray(sheet)
