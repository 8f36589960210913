"""Where a picture lies, and how large its pixels are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Geometry:
    """A picture's place in the world. What the file does not say is None.

    Attributes
    ----------
    transform : (a, b, c, d, e, f)
        From the corners of pixels to the map: x = a·column + b·row + c, and y = d·column + e·row + f.
    crs : str
        The coordinate system of `transform` or of `control_points`, as WKT.
    control_points : tuple of (row, column, x, y, z)
    rpcs : mapping
        A satellite's rational polynomial coefficients, under GDAL's names.
    spacing : tuple of float
        The size of a pixel along (y, x), or of a voxel along (z, y, x).
    unit : str
        That of `spacing`, by its name in OME-Zarr, such as "micrometer".
    is_physical : bool
        False if `spacing` gives only a pixel's proportions: its unit is no known length, or it is a projection's and
        does not hold on the ground.
    """

    transform: tuple[float, ...] | None = None
    crs: str | None = None
    control_points: tuple[tuple[float, ...], ...] = ()
    rpcs: Mapping[str, str] | None = None
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    is_physical: bool = True

    # What each format says in its own terms, so that labels in that format can repeat it.
    resolution: tuple[Any, Any] | None = None  # a TIFF's pixels per unit along x and y, as fractions
    resolution_unit: int | None = None
    imagej: Mapping[str, Any] | None = None
    ome: Mapping[str, Any] | None = None
    nifti: bytes | None = None  # the header
    # "zarr_format"; "axes": each one's name, type, unit, scale and translation, by its letter and in the file's order;
    # and "further", where there are other coordinate systems.
    ome_zarr: Mapping[str, Any] | None = None

    @property
    def physical_spacing(self) -> tuple[float, ...] | None:
        """The `spacing` that lengths and areas may be measured with."""
        return self.spacing if self.is_physical else None

    @property
    def is_georeferenced(self) -> bool:
        return bool(self.transform or self.crs or self.control_points or self.rpcs)
