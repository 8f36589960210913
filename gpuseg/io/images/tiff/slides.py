"""What slide scanners say in their TIFFs: which series are scans, and how large their pixels are."""

import re
from xml.etree import ElementTree

from tifffile import TiffFile, TiffPageSeries

# tifffile's names for the formats whose first series is the one scan. The others are its label and overviews.
_ONE_SCAN = ("svs", "ndpi", "qpi", "philips", "avs", "huron", "indica", "mikroscan", "motic")
KINDS = (*_ONE_SCAN, "scn")


def stitched_format(tiff: TiffFile) -> str | None:
    """The name of a slide's format, if its tiles overlap. tifffile would lay them side by side."""
    page = tiff.pages.first
    if page.is_bif:
        return "a Ventana slide"
    return "a Trestle slide" if page.software.startswith("MedScan") and "OverlapsXY" in page.description else None


def scans(tiff: TiffFile) -> list[TiffPageSeries]:
    """The series of a slide that show tissue at full size."""
    if tiff.series[0].kind != "scn":
        return [tiff.series[0]]
    found = [series for series in tiff.series if not _is_whole_glass(*_leica_image(tiff, series))]
    return found or list(tiff.series)


def micrometres(tiff: TiffFile, series: TiffPageSeries) -> dict[str, float]:
    """A pixel's size along Y and X, where the scanner states it in a header of its own."""
    description = tiff.pages.first.description
    if series.kind == "scn":
        view = _leica_image(tiff, series)[1].find("{*}view")
        pixels = {"Y": series.keyframe.imagelength, "X": series.keyframe.imagewidth}
        nanometres = {} if view is None else {axis: view.get(f"size{axis}") for axis in "YX"}
        return {axis: float(size) / 1000 / pixels[axis] for axis, size in nanometres.items() if size}
    if tiff.is_philips:
        level = ElementTree.fromstring(description).findtext(
            './/DataObject[@ObjectType="PixelDataRepresentation"]/Attribute[@Name="DICOM_PIXEL_SPACING"]', ""
        )
        return {axis: 1000 * float(mm) for axis, mm in zip("YX", level.replace('"', " ").split(), strict=False)}
    aperio = re.search(r"\| ?MPP ?= ?([0-9]+([.,][0-9]+)?)", description)
    return dict.fromkeys("YX", float(aperio[1].replace(",", "."))) if aperio else {}


def channel_names(tiff: TiffFile, series: TiffPageSeries) -> list[str | None]:
    if series.kind == "scn":
        return [channel.get("name") for channel in _leica_image(tiff, series)[1].iterfind(".//{*}channel")]
    if series.kind == "qpi":
        descriptions = (page.aspage().description for page in series if page is not None)
        return [found and found[1] for found in (re.search("<Name>([^<]*)</Name>", text) for text in descriptions)]
    return []


def _leica_image(tiff: TiffFile, series: TiffPageSeries) -> tuple[ElementTree.Element, ElementTree.Element]:
    """The collection, which is the glass, and the image in it that lists the series' first page."""
    first_page = f'{{*}}pixels/{{*}}dimension[@ifd="{series.keyframe.index}"]'
    return next(
        (collection, image)
        for collection in ElementTree.fromstring(tiff.pages.first.description).iterfind("{*}collection")
        for image in collection.iterfind("{*}image")
        if image.find(first_page) is not None
    )


def _is_whole_glass(collection: ElementTree.Element, image: ElementTree.Element) -> bool:
    view = image.find("{*}view")
    return view is not None and all(view.get(size) == collection.get(size) for size in ("sizeX", "sizeY"))
