"""Read videos, animations and folders of frames; write label stacks and previews."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io.video.animations import SIGNATURE_LENGTH, is_animation, open_animation
from gpuseg.io.video.clip import Clip, ClipFrame
from gpuseg.io.video.folders import open_folder

__all__ = ["Clip", "ClipFrame", "open_clip"]


@contextmanager
def open_clip(
    path: Path, chosen: range, *, rate: Fraction = Fraction(25), skip: Collection[Path] = ()
) -> Iterator[Clip]:
    """Open a clip for reading once, from its start.

    Parameters
    ----------
    path : Path
        A video, an animation, or a folder of numbered pictures.
    chosen : range
        The numbers of the frames to read. It may run past the end.
    rate : Fraction
        A folder's frames a second.
    skip : collection of Path
        Files that are not frames even if they lie in the folder.

    Raises
    ------
    InputError
        If no frame can be read. The message does not name the clip.
    """
    from gpuseg.io.video.decoding import open_video  # FFmpeg loads slowly, and jobs on pictures use this package too

    if path.is_dir():
        opening = open_folder(path, chosen, rate, skip)
    else:
        opening = open_animation(path, chosen) if is_animation(_first_bytes(path)) else open_video(path, chosen)
    with opening as clip:
        yield clip


def _first_bytes(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError("this is not an ordinary file")
    with path.open("rb") as file:
        start = file.read(SIGNATURE_LENGTH)
    if not start:
        raise InputError("the file is empty")
    return start
