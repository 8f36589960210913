"""Tell pictures from other files, and one format from another."""

import os
import re
from pathlib import Path

from gpuseg.errors import InputError

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
GZIP_SIGNATURE = b"\x1f\x8b"
SIGNATURE_LENGTH = 1024  # as much as GDAL looks at

# Pillow's name for each format that it may open for us, and the format's suffixes.
PILLOW_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png", ".apng"),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "JPEG2000": (".jp2", ".j2k", ".jpx"),
    "QOI": (".qoi",),
    "PSD": (".psd",),
    "TGA": (".tga",),
}
NAMES = ("TIFF", *PILLOW_FORMATS, "HEIC", "JPEG XL", "VRT", "NIfTI", "OME-Zarr")
_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs")
_OTHER_SUFFIXES = (".heic", ".heif", ".hif", ".jxl", ".vrt", ".nii")
_DOUBLE_SUFFIXES = (".nii.gz", ".ome.zarr")
_ZARR_HEADERS = ("zarr.json", ".zgroup", ".zarray")

_SUFFIXES = frozenset(_TIFF_SUFFIXES).union(_OTHER_SUFFIXES, *PILLOW_FORMATS.values())
_SIGNATURES = (*TIFF_SIGNATURES, b"\x89PNG", b"\xff\xd8\xff", b"GIF8")

# The formats that GDAL may open, by its drivers' names. None of them can send it to another address.
_GDAL_SIGNATURES = {
    "GTiff": b"|".join(map(re.escape, TIFF_SIGNATURES)),
    "JP2OpenJPEG": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "PNG": rb"\x89PNG\r\n\x1a\n\0",
    "JPEG": rb"\xff\xd8\xff",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM",
    "WEBP": rb"RIFF....WEBP",
    "PNM": rb"P[56]\s",
    "HFA": rb"EHFA_HEADER_TAG\0",
    "AAIGrid": rb"(?i:ncols)\s",
}


def is_picture(path: Path) -> bool:
    """Whether a file in a folder is meant as a picture: by its suffix, or by its first bytes if it has none."""
    if path.name.startswith("."):
        return False  # such as the ._NAME.jpg that macOS leaves beside each file
    if path.suffix:
        return path.suffix.lower() in _SUFFIXES or path.name.lower().endswith(".nii.gz")
    try:
        return path.is_file() and first_bytes(path).startswith(_SIGNATURES)
    except PermissionError:
        return False


def is_picture_folder(path: Path) -> bool:
    """Whether a folder is one picture, as a Zarr is."""
    return any(map(os.path.isfile, (f"{path}{os.sep}{name}" for name in _ZARR_HEADERS)))


def without_suffix(path: Path) -> Path:
    for suffix in _DOUBLE_SUFFIXES:
        if path.name.lower().endswith(suffix) and len(path.name) > len(suffix):
            return path.with_name(path.name[: -len(suffix)])
    return path.with_suffix("")


def first_bytes(path: Path) -> bytes:
    if path.exists() and not (path.is_file() or path.is_dir()):  # opening a pipe could wait for ever
        raise InputError("this is not an ordinary file")
    with path.open("rb") as file:
        return file.read(SIGNATURE_LENGTH)


def gdal_driver(path: Path | None, start: bytes) -> str | None:
    """The driver for a file that begins with `start`. A VRT names other files, so it must be called what it is."""
    driver = next((name for name, signature in _GDAL_SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)
    return driver or ("VRT" if path is not None and path.suffix.lower() == ".vrt" else None)


def is_nifti(start: bytes) -> bool:
    """A NIfTI-1 or NIfTI-2 file that holds its header and its voxels."""
    return start[344:348] == b"n+1\0" or start[4:8] == b"n+2\0"


def is_heic(start: bytes) -> bool:
    brands = start[8 : int.from_bytes(start[:4])]
    return start[4:8] == b"ftyp" and any(brand in brands for brand in (b"heic", b"heix", b"heim", b"heis", b"hevc"))


def is_jpeg_xl(start: bytes) -> bool:
    return start.startswith((b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"))
