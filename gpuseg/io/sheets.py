"""Lay captioned pictures out on one sheet."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

COLUMNS = 4
NARROWEST = 380  # pixels, which the longest caption needs
CAPTION = 26  # pixels
GAP = 8  # pixels


def laid_out(tiles: dict[str, np.ndarray]) -> np.ndarray:
    """uint8 RGB, from uint8 tiles of one size under their captions."""
    rows, columns = next(iter(tiles.values())).shape[:2]
    height, width = rows + CAPTION + GAP, max(columns, NARROWEST) + GAP
    size = min(len(tiles), COLUMNS) * width + GAP, -(-len(tiles) // COLUMNS) * height + GAP
    sheet = Image.new("RGB", size, "gainsboro")
    font = ImageFont.load_default(15)
    for number, (caption, tile) in enumerate(tiles.items()):
        left, top = GAP + number % COLUMNS * width, GAP + number // COLUMNS * height
        ImageDraw.Draw(sheet).text((left, top + 3), caption, "black", font)
        sheet.paste(Image.fromarray(tile), (left, top + CAPTION))
    return np.asarray(sheet)
