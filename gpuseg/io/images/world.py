"""World files: the six numbers, in NAME.tfw and its kin, that place a picture without GeoTIFF tags on a map."""

import os
from dataclasses import replace
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io.images.layout import Layout

_MODEL_TRANSFORMATION, _DOUBLE = 34264, 12


def placed(layout: Layout, picture: Path) -> Layout:
    """The layout, with the position that a world file beside the picture gives it."""
    world = None if layout.geometry.geotiff else find(picture)
    if world is None:
        return layout
    try:
        a, d, b, e, x, y = map(float, world.read_text("utf-8-sig").replace(",", ".").split())
    except ValueError:
        raise InputError(f"its world file, {world.name}, does not hold six numbers") from None
    # A world file places the first pixel's centre, and GeoTIFF its corner.
    matrix = (a, b, 0, x - (a + b) / 2, d, e, 0, y - (d + e) / 2, *[0] * 7, 1)
    geometry = replace(layout.geometry, geotiff=((_MODEL_TRANSFORMATION, _DOUBLE, 16, matrix),))
    return replace(layout, geometry=geometry, orientation=1)


def find(picture: Path) -> Path | None:
    suffix = picture.suffix.lower()
    if not suffix:
        return None
    names = (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld")
    stem = str(picture)[: -len(suffix)]  # as text, since this runs for every file of a job
    candidates = (stem + spelling for name in names for spelling in (name, name.upper()))
    return next(map(Path, filter(os.path.isfile, candidates)), None)
