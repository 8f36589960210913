"""The one table of formats, by which a file is recognised, found in a folder, and given to its reader."""

import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images.zarrs.folders import is_picture_folder

__all__ = ["FORMATS", "first_bytes", "identify", "is_picture", "is_picture_folder", "without_suffix"]

SIGNATURE_LENGTH = 1024  # as much as GDAL looks at


class Format(NamedTuple):
    """A row of `FORMATS`.

    Attributes
    ----------
    reader : str or None
        None for a file that is refused, since it begins like a picture but only its preview could be read.
    signature : bytes or None
        A pattern for the first bytes. A format without one is known by its suffix.
    suffixes : str
        Those that a folder search finds, with spaces between them.
    pillow, gdal : str, optional
        That library's name for the format, if it may open it. None of these drivers can send GDAL to another address.
    confirm : callable, optional
        What a folder search also asks of a file, where other kinds of file have the same suffix.
    needs_no_suffix : bool
        Whether the signature is telling enough for a folder search to find a file without a suffix.
    """

    name: str
    reader: Literal["tiff", "pillow", "gdal", "nifti", "heic", "jpegxl", "openslide"] | None
    signature: bytes | None
    suffixes: str = ""
    pillow: str | None = None
    gdal: str | None = None
    confirm: Callable[[Path], bool] | None = None
    needs_no_suffix: bool = False

    def begins(self, start: bytes) -> bool:
        return self.signature is not None and re.match(self.signature, start, re.DOTALL) is not None

    def names(self, path: Path) -> bool:
        return path.name.lower().endswith(tuple(self.suffixes.split()))


def _is_full_size_dicom_slide(path: Path) -> bool:
    """Each level of a slide is a file, and so are its label and overview. Any of them opens the whole slide."""
    start = first_bytes(path)
    return b"1.2.840.10008.5.1.4.1.1.77.1.6" in start and b"\\VOLUME\\NONE" in start


def _is_colour_czi(path: Path) -> bool:
    """OpenSlide reads Zeiss's bright-field slides, and not its fluorescence pictures."""
    with buckets.open_file(path) as file:
        try:
            (directory,) = struct.unpack_from("<Q", file.read(SIGNATURE_LENGTH), 84)
            file.seek(min(directory, path.stat().st_size))
            (pixel_type,) = struct.unpack_from("<i", file.read(SIGNATURE_LENGTH), 162)
        except struct.error:
            return True  # whoever reads it reports the damage
    return pixel_type in (3, 4)  # 8 and 16 bits of blue, green and red


def _is_tiff(path: Path) -> bool:
    return TIFF.begins(first_bytes(path))


_TIFF_SIGNATURE = rb"II[*+]\0|MM\0[*+]"
_TIFF_SUFFIXES = ".tif .tiff .btf .tf2 .tf8 .ptif .lsm .stk .svs .ndpi .qptiff .bif"
TIFF = Format("TIFF", "tiff", _TIFF_SIGNATURE, _TIFF_SUFFIXES, gdal="GTiff", needs_no_suffix=True)
VRT = Format("VRT", "gdal", None, ".vrt", gdal="VRT")  # it names other files, so it must be called what it is

# The first row that fits a file counts.
FORMATS = (
    # These begin as a JPEG or a TIFF, which is only their preview.
    Format("MIRAX", "openslide", None, ".mrxs"),
    Format("Olympus VSI", None, None, ".vsi"),
    Format("camera raw", None, None, ".3fr .arw .cr2 .dng .erf .iiq .nef .nrw .pef .sr2 .srw"),
    TIFF,
    TIFF._replace(suffixes=".scn .avs", confirm=_is_tiff),
    Format("JPEG", "pillow", rb"\xff\xd8\xff", ".jpg .jpeg .jpe .jfif .mpo", "JPEG", "JPEG", needs_no_suffix=True),
    Format("PNG", "pillow", rb"\x89PNG\r\n\x1a\n\0", ".png .apng", "PNG", "PNG", needs_no_suffix=True),
    Format("GIF", "pillow", rb"GIF8[79]a", ".gif", "GIF", "GIF", needs_no_suffix=True),
    Format("NIfTI", "nifti", rb".{344}n\+1\0|....n\+2\0|\x1f\x8b", ".nii .nii.gz"),
    Format("DICOM slides", "openslide", rb".{128}DICM", ".dcm", confirm=_is_full_size_dicom_slide),
    Format("BMP", "pillow", rb"BM", ".bmp", "BMP", "BMP"),
    Format("PNM", "pillow", rb"P[56]\s", ".pgm .ppm .pnm", "PPM", "PNM"),
    Format("PNM", "pillow", rb"P[0-6fy]", ".pbm .pfm", "PPM"),
    Format("WebP", "pillow", rb"RIFF....WEBP", ".webp", "WEBP", "WEBP"),
    Format("HEIC", "heic", rb"....ftyp(....){0,8}?(hei[cxms]|hevc)", ".heic .heif .hif"),
    Format("AVIF", "pillow", rb"....ftyp(avif|avis|mif1|msf1)", ".avif", "AVIF"),
    Format("JPEG 2000", "pillow", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", ".jp2 .j2k .jpx", "JPEG2000", "JP2OpenJPEG"),
    Format("JPEG XL", "jpegxl", rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n", ".jxl"),
    Format("QOI", "pillow", rb"qoif", ".qoi", "QOI"),
    Format("PSD", "pillow", rb"8BPS", ".psd", "PSD"),
    Format("Erdas Imagine", "gdal", rb"EHFA_HEADER_TAG\0", gdal="HFA"),
    Format("ASCII grids", "gdal", rb"(?i:ncols)\s", gdal="AAIGrid"),
    Format("CZI slides", "openslide", rb"ZISRAWFILE", ".czi", confirm=_is_colour_czi),
    Format("Hamamatsu VMS", "openslide", None, ".vms .vmu"),
    Format("Sakura", "openslide", None, ".svslide"),
    VRT,
    TGA := Format("TGA", "pillow", None, ".tga", "TGA"),
)
_FOLLOWING_NAMES = ("MIRAX", "Hamamatsu VMS", "Erdas Imagine")  # their libraries open files that gpuseg cannot check
_DOUBLE_SUFFIXES = (".nii.gz", ".ome.zarr")
_SEARCHED = {suffix: row for row in FORMATS if row.reader for suffix in row.suffixes.split()}


def identify(path: Path | None, start: bytes) -> Format:
    """The format of a file that begins with `start`. TGA has no signature, so it is what remains to be tried."""
    fits = (row for row in FORMATS if (row.begins(start) if row.signature else path is not None and row.names(path)))
    return next(fits, TGA)


def check_in_bucket(path: Path, kind: Format) -> None:
    if kind.name in _FOLLOWING_NAMES and buckets.holds(path):
        raise InputError(f"{kind.name} files can name others, so they are not read from a bucket; copy it to a disk")


def not_a_picture() -> InputError:
    names = ", ".join(dict.fromkeys(row.name for row in FORMATS if row.reader))
    return InputError(
        f"this is not a picture in a format that gpuseg reads ({names}, Zarr); for a clip, use `gpuseg video`"
    )


def is_picture(path: Path) -> bool:
    """Whether a file in a folder is meant as a picture: by its suffix, or by its first bytes if it has none."""
    if path.name.startswith("."):
        return False  # such as the ._NAME.jpg that macOS leaves beside each file
    try:
        if not path.suffix:
            return path.is_file() and identify(path, first_bytes(path)).needs_no_suffix
        row = _SEARCHED.get(_suffix(path).lower())
        return row is not None and (row.confirm is None or (path.is_file() and row.confirm(path)))
    except PermissionError:
        return bool(path.suffix)  # so that it is reported


def _suffix(path: Path) -> str:
    doubles = (path.name[-len(double) :] for double in _DOUBLE_SUFFIXES if path.name[1:].lower().endswith(double))
    return next(doubles, path.suffix)


def without_suffix(path: Path) -> Path:
    return path.with_name(path.name.removesuffix(_suffix(path)))


def first_bytes(path: Path) -> bytes:
    if not path.is_file() and path.exists() and not path.is_dir():  # opening a pipe could wait for ever
        raise InputError("this is not an ordinary file")
    with buckets.open_file(path) as file:
        return file.read(SIGNATURE_LENGTH)
