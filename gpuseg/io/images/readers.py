"""Give each file to the reader that the table of formats names, and list the files that it will open."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.damage import decoding
from gpuseg.io.images import axes, formats, heic, in_buckets, jpegxl, nifti, openslide, pillow_formats, tiff, zarrs
from gpuseg.io.images.choices import Choices
from gpuseg.io.images.geo import sidecars
from gpuseg.io.images.geo.linked_files import linked_files
from gpuseg.io.images.layout import FileLayout


@contextmanager
def described(path: Path, choices: Choices) -> Iterator[FileLayout]:
    with ExitStack() as stack:
        with decoding():
            layout = _describe(path, choices, stack)
        yield layout


def _describe(path: Path, choices: Choices, stack: ExitStack) -> FileLayout:
    by_ranges = in_buckets.prepare(path)
    if formats.is_picture_folder(path):
        return zarrs.describe(path, choices.series)
    start = formats.first_bytes(path)
    if not start:
        raise InputError("the file is empty")
    kind = formats.identify(path, start)
    if kind.reader != "tiff":
        axes.choose_picture([path], choices.series)
    plain = None
    match kind.reader:
        case "tiff":
            # Someone who names the axes may be calling the positions depth or time.
            split_positions = choices.axes is None or choices.series is not None
            source = stack.enter_context(buckets.open_file(path)) if by_ranges else path
            plain = stack.enter_context(tiff.opened(source, choices.series, split_positions=split_positions))
        case "pillow":
            plain = pillow_formats.describe(stack.enter_context(path.open("rb")))
        case "heic":
            plain = heic.describe(stack.enter_context(path.open("rb")))
        case "jpegxl":
            plain = jpegxl.describe(stack.enter_context(path.open("rb")))
        case "nifti":
            return stack.enter_context(nifti.opened(path))
        case "openslide":
            return stack.enter_context(openslide.opened(path, kind.name))
        case None:
            raise InputError(f"gpuseg does not read {kind.name} files; convert it to TIFF or OME-TIFF")
    return stack.enter_context(with_gdal(plain, path, start, by_ranges))


def with_gdal(
    plain: FileLayout | None, source: Path | bytes, start: bytes, by_ranges: bool = False
) -> AbstractContextManager[FileLayout]:
    """What another reader made of a file, after GDAL has had its say, if anything suggests that it has one."""
    path = source if isinstance(source, Path) else None
    driver = formats.identify(path, start).gdal
    if plain is not None:
        is_marked = driver == "JP2OpenJPEG" or (plain.directory is not None and plain.directory.has_gdal_tags)
        if not (is_marked or (path and sidecars.beside(path))):
            return nullcontext(plain)
    from gpuseg.io.images.geo import rasters

    return rasters.opened(source, driver, plain, by_ranges)


def dependencies(path: Path) -> list[Path]:
    """Every file that reading a picture depends on, in a fixed order and the picture first. No pixel is decoded.

    These are its sidecars, a VRT's sources and theirs, the other files of a microscope's set or a slide, or a Zarr's.
    """
    if in_buckets.stands_alone(path) or in_buckets.prepare(path):
        return [path]
    if formats.is_picture_folder(path):
        return zarrs.files_of(path)
    kind = formats.identify(path, formats.first_bytes(path))
    others = sidecars.beside(path)
    with decoding():
        if kind.gdal == "VRT" or (kind.gdal and others):
            others = list(linked_files(path))[:-1]
        if kind.reader == "tiff":
            others += tiff.companions(path)
        if kind.reader == "openslide":
            others = openslide.companions(path)
    return [path, *dict.fromkeys(others)]
