"""TIFF, with the dialects of microscopes. What GDAL's tags mean is left to `gpuseg.io.images.geo`."""

from gpuseg.io.images.tiff.meaning import opened
from gpuseg.io.images.tiff.sets import companions

__all__ = ["companions", "opened"]
