"""Tell gpuseg's results from the pictures beside them, with or without their receipts."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from gpuseg.io.images.formats import is_picture, without_suffix
from gpuseg.jobs import receipts

SOFTWARE = "gpuseg"

_TIME = r"(?:\.t[0-9]+)?"
_FORMAT = r"\.(?:tif|ome\.zarr|nii\.gz)"
_LABELS = re.compile(rf"(?P<stem>.+)\.labels{_TIME}{_FORMAT}", re.DOTALL)
_MAP = re.compile(
    rf"(?P<stem>.+)\.(?:cut(?:-[0-9]+)?|(?:level|size)-[0-9.]+|seeded|contours){_TIME}{_FORMAT}", re.DOTALL
)
_PREVIEW = re.compile(rf"(?P<stem>.+)\.(?:preview|sheet){_TIME}\.png", re.DOTALL)
_OTHER = re.compile(rf"(?P<stem>.+)\.(?!ome\.)[a-z][a-z0-9-]*{_TIME}\.(?:tif|png)", re.DOTALL)


def results_among(folder: Path, names: Collection[str]) -> set[str]:
    """Those of the `names` in `folder` that are results.

    A result is listed in a receipt, or has a result's name and says that gpuseg wrote it. Labels that an editor has
    saved again no longer say so, nor do early previews. They are known by the files of the same stem beside them.
    """
    found = receipts.written_in(folder).intersection(names) if receipts.FOLDER in names else set()
    pictures = {without_suffix(Path(name)).name for name in names} | set(names)
    labelled = set()
    for name in names:
        if match := _LABELS.fullmatch(name) or _MAP.fullmatch(name):
            expected = match.re is _LABELS or match["stem"] in pictures
            if name in found or _is_own(folder / name) or (expected and not _is_in_colour(folder / name)):
                found.add(name)
                labelled.add(match["stem"])
    for name in set(names) - found:
        preview = _PREVIEW.fullmatch(name)
        if (preview and preview["stem"] in labelled) or (_OTHER.fullmatch(name) and _is_own(folder / name)):
            found.add(name)
    if "bench.json" in names:
        found.add("bench.png")
    return found


def pictures_in(folder: Path) -> list[Path]:
    """The pictures that lie directly in `folder`, results aside."""
    names = {path.name for path in folder.iterdir()}
    return [folder / name for name in sorted(names - results_among(folder, names)) if is_picture(folder / name)]


def _is_own(path: Path) -> bool:
    return _header(path)[0] == SOFTWARE


def _is_in_colour(path: Path) -> bool:
    return _header(path)[1] > 1


def _header(path: Path) -> tuple[str, int]:
    """The program that wrote a file, and a TIFF's samples a pixel."""
    import tifffile
    from PIL.PngImagePlugin import PngImageFile

    try:
        if path.suffix == ".png" and path.is_file():
            with PngImageFile(path) as picture:
                return picture.info.get("Software", ""), 1
        if path.suffix == ".tif" and path.is_file():
            with tifffile.TiffFile(path) as tiff:
                return tiff.pages.first.software, tiff.pages.first.samplesperpixel
        if path.name.endswith(".nii.gz") and path.is_file():
            import nibabel

            header: Any = nibabel.load(path).header
            return header["descrip"].item().decode(), 1
        if path.suffix == ".zarr":
            import zarr

            attributes: Any = zarr.open_group(path, mode="r").attrs
            return attributes.get("ome", attributes)["multiscales"][0]["name"], 1
    except Exception:  # whoever reads the file reports its damage
        pass
    return "", 1
