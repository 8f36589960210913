"""Fetch what a reader will need of a picture that is in a bucket. A Zarr's chunks are fetched as they are read."""

from pathlib import Path
from typing import Literal

from tifffile import TiffFile

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.damage import decoding
from gpuseg.io.images import formats, openslide
from gpuseg.io.images.geo import sidecars
from gpuseg.io.images.tiff import slides
from gpuseg.io.images.tiff.quiet import quietly
from gpuseg.io.images.zarrs.folders import header_of

WHOLE_UP_TO = 8 << 20  # bytes, for which one request is faster than several ranges


def prepare(path: Path) -> bool:
    """Whether the file is a TIFF to read by ranges. Any other is fetched whole, with its sidecars."""
    if not buckets.holds(path):
        return False
    if path.is_dir():
        _check_zarr(path)
        return False
    beside = sidecars.beside(path)
    if path.stat().st_size > WHOLE_UP_TO and not beside and _tiff_kind(path) == "tiled":
        return True
    buckets.fetch(path, *beside)
    kind = formats.identify(path, formats.first_bytes(path))
    formats.check_in_bucket(path, kind)
    if kind.reader == "openslide":
        buckets.fetch_named(path, openslide.companions(path))
    return False


def stands_alone(path: Path) -> bool:
    """Whether this is an object that depends on no other, if that shows without a download, as `--resume` wants."""
    if not buckets.holds(path) or path.is_dir() or sidecars.beside(path):
        return False
    if any(row.names(path) for row in formats.FORMATS if row.reader in ("pillow", "heic", "jpegxl", "nifti")):
        return True
    return _tiff_kind(path) in ("tiled", "in strips")


def _check_zarr(path: Path) -> None:
    header = header_of(path)
    if header and header.is_array and path.suffix.lower() != ".zarr":
        for group in path.parents:
            if group.suffix.lower() == ".zarr" and buckets.holds(group) and not header_of(group):
                raise InputError(f"its axes and position are in {group}; name that, and choose with --series")


def _tiff_kind(path: Path) -> Literal["tiled", "in strips", "of a set"] | None:
    """A COG is tiled. The files of microscopes and scanners may belong to sets, which are opened by their paths."""
    if formats.identify(path, formats.first_bytes(path)).reader != "tiff":
        return None
    with decoding(), buckets.open_file(path) as file, quietly(), TiffFile(file) as tiff:
        if tiff.is_ome or tiff.is_micromanager or tiff.is_ndtiff or slides.stitched_format(tiff):
            return "of a set"
        return "tiled" if tiff.pages.first.is_tiled else "in strips"
