"""Zarr: OME-Zarr, the data sets of xarray and GDAL, and plain arrays."""

from gpuseg.io.images.zarrs.choosing import describe
from gpuseg.io.images.zarrs.folders import files_of

__all__ = ["describe", "files_of"]
