"""Units of length, which each format spells in its own way."""

from collections.abc import Sequence
from math import isfinite

from gpuseg.io.images.layout import Step

# OME-Zarr's name: the length in metres, OME-TIFF's symbol, and other spellings.
_UNITS = {
    "femtometer": (1e-15, "fm"),
    "picometer": (1e-12, "pm"),
    "angstrom": (1e-10, "Å", "Å", "a"),
    "nanometer": (1e-9, "nm"),
    "micrometer": (1e-6, "µm", "um", "micron", "\\u00b5m"),
    "millimeter": (1e-3, "mm"),
    "centimeter": (1e-2, "cm"),
    "decimeter": (0.1, "dm"),
    "inch": (0.0254, "in", "inches"),
    "foot": (0.3048, "ft", "feet"),
    "yard": (0.9144, "yd"),
    "meter": (1.0, "m"),
    "kilometer": (1e3, "km"),
    "mile": (1609.344, "mi"),
}
_METRES = {name: float(entry[0]) for name, entry in _UNITS.items()}
OME_SYMBOLS = {name: str(entry[1]) for name, entry in _UNITS.items()}
_NAMES = {
    str(spelling).casefold() + plural: name
    for name, entry in _UNITS.items()
    for spelling in (name, name.replace("meter", "metre"), *entry[1:])
    for plural in ("", "s")[: 1 + (len(str(spelling)) > 4)]
}


def step(size: object, unit: object) -> Step | None:
    """What a header says about one axis. A unit that is not in the table leaves only the pixel's proportions."""
    try:
        length = abs(float(str(size)))
    except ValueError:
        return None
    spelling = str(unit or "").strip()
    name = None if spelling == "Mm" else _NAMES.get(spelling.casefold())  # megametres are not millimetres
    is_physical = name is not None or not spelling
    return Step(length, name or spelling or None, is_physical) if length and isfinite(length) else None


def known(**steps: Step | None) -> dict[str, Step]:
    return {letter: found for letter, found in steps.items() if found is not None}


def in_one_unit(steps: Sequence[Step | None]) -> tuple[tuple[float, ...] | None, str | None]:
    """The sizes in the unit of the last, and that unit. Nothing, unless all are known."""
    found = [one for one in steps if one is not None]
    if len(found) < len(steps):
        return None, None
    unit = found[-1].unit
    if all(one.unit == unit for one in found):
        return tuple(one.size for one in found), unit
    if all(one.unit in _METRES for one in found):
        return tuple(one.size * (_METRES[str(one.unit)] / _METRES[str(unit)]) for one in found), unit
    return None, None
