"""Tell pictures from other files."""

from pathlib import Path

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SIGNATURE_LENGTH = 16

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
_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk", ".svs")
_UNREADABLE_SUFFIXES = (".heic", ".heif", ".jxl")  # a job reports these, or half a phone's photographs would vanish

_SUFFIXES = frozenset(_TIFF_SUFFIXES).union(_UNREADABLE_SUFFIXES, *PILLOW_FORMATS.values())
_SIGNATURES = (*TIFF_SIGNATURES, b"\x89PNG", b"\xff\xd8\xff", b"GIF8")


def is_picture_folder(path: Path) -> bool:
    """Whether `path` is one picture that is stored as a folder."""
    return path.suffix.lower() == ".zarr" and path.is_dir()


def without_suffix(path: Path) -> Path:
    double = path.name.lower().endswith((".nii.gz", ".ome.zarr"))
    return path.with_suffix("").with_suffix("") if double else path.with_suffix("")


def is_picture(path: Path) -> bool:
    """Whether a file in a folder is meant as a picture: by its suffix, or by its first bytes if it has none."""
    if path.name.startswith("."):
        return False  # such as the ._NAME.jpg that macOS leaves beside each file
    if path.suffix:
        return path.suffix.lower() in _SUFFIXES
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(SIGNATURE_LENGTH).startswith(_SIGNATURES)
    except PermissionError:
        return False
