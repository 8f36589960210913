"""Find a TIFF's voxel size."""

from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPageSeries

from gpuseg.data.geometry import Geometry
from gpuseg.io.images import units
from gpuseg.io.images.layout import Step
from gpuseg.io.images.tiff import slides

_IMAGEJ_KEYS = ("spacing", "unit", "yunit", "zunit", "finterval", "tunit", "fps", "xorigin", "yorigin", "zorigin")
# Dots per inch are for printers.
_RESOLUTION_UNITS: dict[int | None, str] = {
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}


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
        ome=_ome_sizes(tiff, series) if series.kind == "ome" else _makers_sizes(tiff, series),
    )


def steps(geometry: Geometry) -> dict[str, Step]:
    """From the most telling of the headers that the file has."""
    ome = geometry.ome or {}
    imagej = geometry.imagej or {}
    if "PhysicalSizeX" in ome:
        sizes = {axis: (ome.get(f"PhysicalSize{axis}"), ome.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "ZYX"}
        return units.known(**{axis: units.step(*size) for axis, size in sizes.items()})
    unit = imagej.get("unit") or _RESOLUTION_UNITS.get(geometry.resolution_unit)
    if unit is None and "spacing" not in imagej:
        return {}
    if geometry.resolution is None and not imagej:
        return {}
    x, y = (length / pixels for pixels, length in geometry.resolution or ((1, 1), (1, 1)))
    return units.known(
        Z=units.step(imagej.get("spacing", 1 if imagej else None), imagej.get("zunit", unit)),  # ImageJ omits a 1
        Y=units.step(y, imagej.get("yunit", unit)),
        X=units.step(x, unit),
    )


def ome_pixels(tiff: TiffFile, series: TiffPageSeries) -> ElementTree.Element:
    """The element of the OME metadata that describes a series."""
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image")
    # tifffile leaves out the images whose files are absent, so a name says more than a position.
    named = [image for image in images if image.get("Name") == series.name]
    image = named[0] if len(named) == 1 else images[tiff.series.index(series)]
    return image.findall("{*}Pixels")[0]


def _ome_sizes(tiff: TiffFile, series: TiffPageSeries) -> dict[str, str]:
    attributes = ome_pixels(tiff, series).attrib
    return {name: value for name, value in attributes.items() if name.startswith(("PhysicalSize", "TimeIncrement"))}


def _makers_sizes(tiff: TiffFile, series: TiffPageSeries) -> Mapping[str, Any] | None:
    """What Zeiss and the slide scanners say in headers of their own, in OME's terms."""
    if tiff.is_lsm and tiff.lsm_metadata:
        micrometres = {axis: 1e6 * (tiff.lsm_metadata.get(f"VoxelSize{axis}") or 0) for axis in "XYZ"}
    else:
        micrometres = slides.micrometres(tiff, series)
    return {f"PhysicalSize{axis}": size for axis, size in micrometres.items() if size} or None
