"""Read picture files as a viewer shows them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from gpuseg.errors import InputError
from gpuseg.io.damage import naming_file
from gpuseg.io.images.choices import Choices
from gpuseg.io.images.file import ImageFile
from gpuseg.io.images.frame import Frame
from gpuseg.io.images.readers import dependencies, described
from gpuseg.io.images.source import ImageSource, Opener, stamp

__all__ = ["Frame", "ImageFile", "ImageSource", "dependencies", "open_image", "open_picture", "read_image"]


@contextmanager
def open_image(
    path: Path,
    *,
    axes: str | None = None,
    channels: tuple[int, ...] | None = None,
    series: int | None = None,
    nodata: str | float | None = None,
    palette_indices: bool = False,
) -> Iterator[ImageFile]:
    """Read and check a picture's header. `formats.FORMATS` says how its format is recognised.

    Parameters
    ----------
    path : Path
        The file, or the folder of a Zarr.
    axes : str, optional
        One of T, Z, Y, X and C for each of the file's axes, in place of what the file says.
    channels : tuple of int, optional
        The channels to keep, counted from 0.
    series : int, optional
        Which picture to read from a file that holds several, counted from 0.
    nodata : number or its text, optional
        The value of samples that hold no data, in place of the file's own.
    palette_indices : bool
        Give a palette's indices, and not their colours.

    Raises
    ------
    InputError
        If the file is not a still picture, is damaged, or is past the limits. The message does not name the file.
    """
    choices = Choices(axes, channels, series, nodata, palette_indices)
    place = path.absolute()
    opener = Opener(place, stamp(path), partial(open_image, place, **choices._asdict()))
    with described(path, choices) as layout:
        yield ImageFile(layout, choices, opener)


@contextmanager
def open_picture(path: Path, **choices: Any) -> Iterator[ImageFile]:
    """`open_image` for a file that must hold one picture or volume. Errors within the block name the file."""
    with naming_file(path), open_image(path, **choices) as image:
        if image.times > 1:
            raise InputError(f"it holds {image.times} time points, where one picture is needed")
        yield image


def read_image(path: Path, **choices: Any) -> Frame:
    """Decode a file that holds one picture or volume."""
    with open_picture(path, **choices) as image:
        return next(image.frames())
