"""Give each file to its reader."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io.damage import decoding
from gpuseg.io.images import axes, formats, heic, jpegxl, nifti, ome_zarr, pillow_formats, tiff
from gpuseg.io.images.choices import Choices
from gpuseg.io.images.geo import sidecars
from gpuseg.io.images.geo.linked_files import linked_files
from gpuseg.io.images.layout import FileLayout

_ONLY_GDAL_READS = ("VRT", "HFA", "AAIGrid")


@contextmanager
def described(path: Path, choices: Choices) -> Iterator[FileLayout]:
    with ExitStack() as stack:
        with decoding():
            layout = _describe(path, choices, stack)
        yield layout


def _describe(path: Path, choices: Choices, stack: ExitStack) -> FileLayout:
    if formats.is_picture_folder(path):
        return ome_zarr.describe(path, choices.series)
    start = formats.first_bytes(path)
    if not start:
        raise InputError("the file is empty")
    plain = None
    if start.startswith(formats.TIFF_SIGNATURES):
        # Someone who names the axes may be calling the positions depth or time.
        split_positions = choices.axes is None or choices.series is not None
        plain = stack.enter_context(tiff.opened(path, choices.series, split_positions=split_positions))
    else:
        axes.choose_picture([path], choices.series)
        gzipped = start.startswith(formats.GZIP_SIGNATURE) and nifti.is_gzipped_nifti(path)
        if gzipped or formats.is_nifti(start):
            return stack.enter_context(nifti.opened(path, gzipped))
        if formats.gdal_driver(path, start) not in _ONLY_GDAL_READS:
            reader = heic if formats.is_heic(start) else jpegxl if formats.is_jpeg_xl(start) else pillow_formats
            plain = reader.describe(stack.enter_context(path.open("rb")))
    return stack.enter_context(with_gdal(plain, path, start))


def with_gdal(plain: FileLayout | None, source: Path | bytes, start: bytes) -> AbstractContextManager[FileLayout]:
    """What another reader made of a file, after GDAL has had its say, if anything suggests that it has one."""
    path = source if isinstance(source, Path) else None
    driver = formats.gdal_driver(path, start)
    if plain is not None:
        is_marked = driver == "JP2OpenJPEG" or (plain.directory is not None and plain.directory.has_gdal_tags)
        if not (is_marked or (path and sidecars.beside(path))):
            return nullcontext(plain)
    from gpuseg.io.images.geo import rasters

    return rasters.opened(source, driver, plain)


def dependencies(path: Path) -> list[Path]:
    """Every file that reading a picture depends on, in a fixed order and the picture first. No pixel is decoded.

    These are its sidecars, a VRT's sources and theirs, the other files of a microscope's set, or all of a Zarr.
    """
    if formats.is_picture_folder(path):
        return sorted(file for file in path.rglob("*") if file.is_file())
    start = formats.first_bytes(path)
    others = sidecars.beside(path)
    with decoding():
        driver = formats.gdal_driver(path, start)
        if driver == "VRT" or (driver and others):
            others = list(linked_files(path))[:-1]
        if driver == "GTiff":
            others += tiff.companions(path)
    return [path, *dict.fromkeys(others)]
