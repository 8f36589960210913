"""The name that gpuseg puts in its pictures and labels, by which a job knows them for results, and how to read it."""

from pathlib import Path
from typing import Any

from gpuseg.io import buckets

SOFTWARE = "gpuseg"


def is_own(path: Path) -> bool:
    return _header(path)[0] == SOFTWARE


def is_in_colour(path: Path) -> bool:
    return _header(path)[1] > 1


def _header(path: Path) -> tuple[str, int]:
    """The program that wrote a file, and a TIFF's samples a pixel."""
    import tifffile
    from PIL.PngImagePlugin import PngImageFile

    try:
        if path.suffix == ".png" and path.is_file():
            with buckets.open_file(path) as file, PngImageFile(file) as picture:
                return picture.info.get("Software", ""), 1
        if path.suffix == ".tif" and path.is_file():
            with buckets.open_file(path) as file, tifffile.TiffFile(file) as tiff:
                return tiff.pages.first.software, tiff.pages.first.samplesperpixel
        if path.name.endswith(".nii.gz") and path.is_file():
            import nibabel

            buckets.fetch(path)
            header: Any = nibabel.load(path).header
            return header["descrip"].item().decode(), 1
        if path.suffix == ".zarr":
            import zarr

            attributes: Any = zarr.open_group(path, mode="r").attrs
            return attributes.get("ome", attributes)["multiscales"][0]["name"], 1
    except Exception:  # whoever reads the file reports its damage
        pass
    return "", 1
