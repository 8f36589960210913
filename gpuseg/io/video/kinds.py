"""Tell the clips in a folder from its other files."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.damage import decoding

_VIDEO_SUFFIX = re.compile(
    r"\.(?:h?26[45]|3g[2p]|asf|avi|dv|f[4l]v|hevc|ivf|m2ts|m[24]v|mj2|mjpe?g|mkv|mov|mp4|mpe?g|m?ts|mxf|nut|ogv|qt|vob"
    r"|webm|wmv|y4m)"
)
_ANIMATION_SUFFIXES = frozenset((".apng", ".avif", ".avifs", ".gif", ".png", ".webp"))  # which stills have too


def prepare_to_tell(paths: Iterable[Path]) -> None:
    """Where `is_clip_file` will look into many objects of a bucket, ask for them together."""
    buckets.fetch_starts([path for path in paths if path.suffix.lower() in _ANIMATION_SUFFIXES])


def is_clip_file(path: Path) -> bool:
    """Whether a file is a video, by its suffix, or a picture of several frames."""
    suffix = path.suffix.lower()
    if suffix in _ANIMATION_SUFFIXES:
        with suppress(InputError, OSError), decoding():  # whoever reads it as a frame reports its damage
            if path.is_file():
                with buckets.open_file(path) as file, Image.open(file) as image:
                    return bool(getattr(image, "is_animated", False))
    return _VIDEO_SUFFIX.fullmatch(suffix) is not None
