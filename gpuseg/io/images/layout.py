"""What a reader says about a file before it decodes any pixel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuseg.data.geometry import Geometry

Window: TypeAlias = tuple[slice, ...]  # a start and a stop along each of the file's axes


class StoredSamples(NamedTuple):
    """Decoded pixels, in the file's own order of axes."""

    values: np.ndarray
    keep: np.ndarray | None = None  # from a mask that the file stores; it has all the axes, some of length 1
    valid: np.ndarray | None = None  # False at each sample of no-data


class Step(NamedTuple):
    """The distance between neighbours along an axis."""

    size: float
    unit: str | None
    is_physical: bool = True  # as in `Geometry`


class Directory(NamedTuple):
    """A TIFF's page, as GDAL would see it."""

    number: int
    is_whole_picture: bool  # and has no meaning that GDAL would miss
    has_gdal_tags: bool
    stand_in: bytes | None  # a TIFF of one pixel with those tags, for a compression that GDAL would refuse


@dataclass(frozen=True)
class FileLayout:
    """The samples that a file stores, and what they mean.

    `axes` has one letter for each entry of `shape`: T, Z, Y and X, C for channels, S for the samples of one pixel,
    Q for plain pages or an axis of a bare array, and any other for one whose meaning gpuseg does not know.
    The fields from `colour` to `alpha_may_be_channel` describe the S axis.
    """

    shape: tuple[int, ...]
    axes: str
    dtype: np.dtype | None  # None where only decoding tells
    read: Callable[[Window], StoredSamples]
    chunks: tuple[int, ...] | None = None  # the least that `read` decodes, if that is not everything
    decoder_bytes: int = 0  # for each sample, that its decoder holds in buffers of a wider type
    colour: str = "grey"  # or "inverted" (0 is white), "palette", "rgb", "cmyk"
    bits: int = 8
    palette: Callable[[], np.ndarray] | None = None  # gives (entries, 3); Pillow decodes the pixels to find it
    alpha: int | None = None  # which sample is tagged as alpha
    alpha_may_be_channel: bool = False
    nodata: Decimal | None = None  # for a reader that leaves `StoredSamples.valid` to others
    orientation: int = 1  # as in EXIF
    axis_names: tuple[str | None, ...] = ()  # what the file calls its axes, for messages
    channel_names: tuple[str | None, ...] = ()
    steps: Mapping[str, Step] = field(default_factory=dict)  # by the axis's letter
    geometry: Geometry = field(default_factory=Geometry)
    directory: Directory | None = None


def at_once(decode: Callable[[], StoredSamples]) -> Callable[[Window], StoredSamples]:
    """A `FileLayout.read` for a file that can only be decoded whole. It keeps the samples for the next window."""
    whole = cache(decode)

    def cut(part: np.ndarray, window: Window) -> np.ndarray:
        return part[tuple(span if size > 1 else slice(None) for span, size in zip(window, part.shape, strict=True))]

    def read(window: Window) -> StoredSamples:
        values, keep, _ = whole()
        return StoredSamples(cut(values, window), None if keep is None else cut(keep, window))

    return read


def extent(window: Window) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in window)
