"""Read picture files as a viewer shows them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io.images import formats, ordinary, tiff, world
from gpuseg.io.images.file import Frame, ImageFile, decoding

__all__ = ["Frame", "ImageFile", "dependencies", "open_image", "read_image"]


@contextmanager
def open_image(
    path: Path, *, axes: str | None = None, channels: tuple[int, ...] | None = None, series: int | None = None
) -> Iterator[ImageFile]:
    """Read and check a picture's header. The content decides the format, whatever the file is called.

    Parameters
    ----------
    path : Path
        The file.
    axes : str, optional
        One of T, Z, Y, X and C for each of the file's axes, in place of what the file says.
    channels : tuple of int, optional
        The channels to keep, counted from 0.
    series : int, optional
        Which picture to read from a TIFF that holds several, counted from 0.

    Raises
    ------
    InputError
        If the file is not a still picture, is damaged, or is past the limits. The message does not name the file.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):  # opening a pipe could wait for ever
        raise InputError("this is not an ordinary file")
    with path.open("rb") as file, ExitStack() as stack:
        start = file.read(formats.SIGNATURE_LENGTH)
        file.seek(0)
        if not start:
            raise InputError("the file is empty")
        with decoding():
            if start.startswith(formats.TIFF_SIGNATURES):
                layout = stack.enter_context(tiff.opened(path, series))
            elif series:
                raise InputError(f"--series asks for picture {series}, but the file holds only picture 0")
            else:
                layout = ordinary.describe(file)
        yield ImageFile(world.placed(layout, path), axes, channels)


def dependencies(path: Path) -> list[Path]:
    """The files that the picture's result depends on, itself first."""
    return [path, *filter(None, [world.find(path)])]


def read_image(path: Path, *, axes: str | None = None, channels: tuple[int, ...] | None = None) -> Frame:
    """Decode a file that holds one picture or volume. Unlike those of `open_image`, its errors name the file."""
    try:
        with open_image(path, axes=axes, channels=channels) as image:
            if image.times > 1:
                raise InputError(f"it holds {image.times} time points, where one picture is needed")
            return next(image.frames())
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
