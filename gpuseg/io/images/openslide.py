"""Slides whose tiles overlap or lie in several files. OpenSlide stitches them, and gives 8-bit RGB."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.data.geometry import Geometry
from gpuseg.errors import InputError
from gpuseg.io.images import units
from gpuseg.io.images.extras import bio
from gpuseg.io.images.layout import FileLayout, StoredSamples, Window, extent

# Tiles may lie at fractions of a pixel. So that no value depends on the window, the same blocks are always read.
_BLOCK = (256, 4096)


@contextmanager
def opened(path: Path, format_name: str) -> Iterator[FileLayout]:
    """The slide at full size, in OpenSlide's coordinates. What was not scanned is transparent."""
    openslide = bio("openslide", format_name)
    try:
        slide = openslide.OpenSlide(path)
    except openslide.OpenSlideUnsupportedFormatError:
        raise InputError(
            "OpenSlide finds no slide in it: it is another kind of picture, or lacks the other files of its slide. "
            "Convert it to OME-TIFF or OME-Zarr"
        ) from None
    with closing(slide):
        sizes = {axis: slide.properties.get(f"openslide.mpp-{axis.lower()}") for axis in "YX"}
        steps = units.known(**{axis: units.step(size, "micrometer") for axis, size in sizes.items()})
        width, height = slide.dimensions
        yield FileLayout(
            (height, width, 4),
            "YXS",
            np.dtype(np.uint8),
            lambda window: StoredSamples(_read(slide, window)),
            chunks=(_BLOCK[0], width, 4),
            colour="rgb",
            alpha=3,
            steps=steps,
            geometry=Geometry(ome={f"PhysicalSize{axis}": step.size for axis, step in steps.items()} or None),
        )


def _read(slide: Any, window: Window) -> np.ndarray:
    rows, columns, samples = window
    values = np.empty((*extent((rows, columns)), 4), np.uint8)
    spans = zip((rows, columns), _BLOCK, strict=True)
    starts = (range(span.start - span.start % step, span.stop, step) for span, step in spans)
    for top, left in product(*starts):
        width = min(_BLOCK[1], slide.dimensions[0] - left)
        block = np.asarray(slide.read_region((left, top), 0, (width, _BLOCK[0])))
        wanted = block[max(rows.start - top, 0) : rows.stop - top, max(columns.start - left, 0) : columns.stop - left]
        y, x = max(top - rows.start, 0), max(left - columns.start, 0)
        values[y : y + wanted.shape[0], x : x + wanted.shape[1]] = wanted
    return values[..., samples]


def companions(path: Path) -> list[Path]:
    """The other files that may belong to the slide."""
    match path.suffix.lower():
        case ".mrxs":
            others = list(path.with_suffix("").glob("*"))
        case ".vms" | ".vmu":
            names = re.findall(r"File[^=\n]*= *(.+?)\s*$", path.read_text("utf-8", "replace"), re.MULTILINE)
            others = [path.parent / name for name in names]
        case ".dcm":
            others = [other for other in path.parent.iterdir() if other.suffix.lower() == ".dcm"]
        case _:
            others = []
    return sorted(other for other in others if other != path and other.is_file())
