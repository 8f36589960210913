"""TIFF, with the dialects of microscopes. What GDAL's tags mean is left to `gpuseg.io.images.geo`."""

from gpuseg.io.images.tiff.describing import opened
from gpuseg.io.images.tiff.file_sets import companions

__all__ = ["companions", "opened"]
