"""Read videos, animations and folders of frames; write label stacks and previews."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images.formats import first_bytes
from gpuseg.io.video.animations import is_animation, open_animation
from gpuseg.io.video.clip import Allocate, Clip, ClipFrame, pageable
from gpuseg.io.video.folders import open_folder

__all__ = ["Clip", "ClipFrame", "open_clip"]


@contextmanager
def open_clip(
    path: Path,
    chosen: range,
    *,
    rate: Fraction = Fraction(25),
    files: Iterable[Path] | None = None,
    nodata: str | None = None,
    allocate: Allocate = pageable,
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
    files : iterable of Path, optional
        Those of a folder's files that may be frames, if not all.
    nodata : str, optional
        As for `open_image`, for a folder's pictures.
    allocate : callable
        Gives the memory into which a video's frames are converted to 8-bit RGB.

    Raises
    ------
    InputError
        If no frame can be read. The message does not name the clip.
    """
    from gpuseg.io.video.decoding import open_video  # FFmpeg loads slowly, and jobs on pictures use this package too

    if path.is_dir():
        opening = open_folder(path.iterdir() if files is None else files, chosen, rate, nodata)
    elif start := first_bytes(path):
        buckets.fetch(path)
        opening = open_animation(path, chosen) if is_animation(start) else open_video(path, chosen, allocate)
    else:
        raise InputError("the file is empty")
    with opening as clip:
        yield clip
