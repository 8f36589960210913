"""Find a TIFF's voxel size and georeferencing."""

from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from gpuseg.io.images.layout import Geometry

# Pixel scale, tie points, transformation, the three that hold the keys, and rational polynomial coefficients.
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_IMAGEJ_KEYS = ("spacing", "unit", "yunit", "zunit", "finterval", "tunit", "fps", "xorigin", "yorigin", "zorigin")


def read_geometry(tiff: TiffFile, series: TiffPageSeries) -> Geometry:
    page = series.keyframe
    x, y = page.tags.valueof("XResolution"), page.tags.valueof("YResolution")
    known = all(isinstance(fraction, tuple) and len(fraction) == 2 and all(fraction) for fraction in (x, y))
    unit = page.tags.valueof("ResolutionUnit", RESUNIT.INCH)
    described = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    calibration = {key: described[key] for key in _IMAGEJ_KEYS if key in described}
    return Geometry(
        resolution=(x, y) if known else None,
        resolution_unit=unit if unit in tuple(RESUNIT) else RESUNIT.NONE,
        imagej=calibration or None,
        ome=_ome_sizes(tiff, series) if series.kind == "ome" else None,
        geotiff=tuple(_copy(tiff, page, code) for code in _GEOTIFF_TAGS if code in page.tags),
    )


def _ome_sizes(tiff: TiffFile, series: TiffPageSeries) -> dict[str, str]:
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image")
    # tifffile leaves out the images whose files are absent, so a name says more than a position.
    named = [image for image in images if image.get("Name") == series.name]
    image = named[0] if len(named) == 1 else images[tiff.series.index(series)]
    attributes = image.findall("{*}Pixels")[0].attrib
    return {name: value for name, value in attributes.items() if name.startswith(("PhysicalSize", "TimeIncrement"))}


def _copy(tiff: TiffFile, page: TiffPage, code: int) -> tuple[int, int, int, Any]:
    tag = page.tags[code]
    value = tag.value
    if isinstance(value, str | bytes):  # the keys point into this text by byte, so it must not be decoded or trimmed
        tiff.filehandle.seek(tag.valueoffset)
        value = tiff.filehandle.read(tag.count)
    return code, int(tag.dtype), tag.count, value
