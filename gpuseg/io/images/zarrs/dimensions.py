"""What the names of a Zarr's axes mean."""

from collections.abc import Sequence
from typing import Any

from gpuseg.io.images.axes import unknown_letter

_NAMES = {
    "T": "t time times frame frames valid_time",
    "Z": "z depth slice slices plane planes",
    "C": "c ch channel channels band bands wavelength wavelengths rgb rgba",
    "Y": "y row rows lat latitude rlat northing",
    "X": "x col cols column columns lon longitude rlon easting",
}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}


def names_of(array: Any) -> tuple[str | None, ...]:
    """Zarr 3 has a field for them, and in Zarr 2 xarray's attribute serves. None where an axis has no name."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS") or ()
    return tuple(names) if len(names) == array.ndim else (None,) * array.ndim


def letter_of(name: object) -> str | None:
    return _LETTERS.get(str(name).lower())


def spelled(letters: Sequence[str | None]) -> str:
    """As `FileLayout.axes`."""
    return "".join(letter or unknown_letter(axis) for axis, letter in enumerate(letters))
