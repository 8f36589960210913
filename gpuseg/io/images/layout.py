"""What a reader says about a file before it decodes any pixel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Geometry:
    """Where a picture lies and how large its pixels are, in the TIFF terms that its labels inherit."""

    resolution: tuple[Any, Any] | None = None  # pixels per unit along x and y, as fractions
    resolution_unit: int | None = None
    imagej: Mapping[str, Any] | None = None
    ome: Mapping[str, Any] | None = None
    geotiff: tuple[tuple[int, int, int, Any], ...] = ()  # tags: code, type, count, value


@dataclass(frozen=True)
class Samples:
    """Decoded pixels, in the file's own order of axes."""

    values: np.ndarray
    keep: np.ndarray | None = None  # (Y, X), from a mask that the file stores beside its pixels


@dataclass(frozen=True)
class Layout:
    """The samples that a file stores, and what they mean.

    `axes` has one letter for each entry of `shape`: T, Z, Y and X, C for channels, S for the samples of one pixel,
    Q for an axis that the file does not label, and any other for one that gpuseg has no use for.
    `read(axis, index)` decodes one step along `axis` and keeps that axis; `read(None, 0)` decodes everything.
    The remaining fields describe the S axis.
    """

    shape: tuple[int, ...]
    axes: str
    read: Callable[[int | None, int], Samples]
    colour: str = "grey"  # or "inverted" (0 is white), "palette", "rgb", "cmyk"
    bits: int = 8
    palette: np.ndarray | None = None  # (entries, 3)
    alpha: int | None = None  # which sample is tagged as alpha
    alpha_may_be_band: bool = False
    nodata: np.generic | None = None  # in the samples' own type
    orientation: int = 1  # as in EXIF
    geometry: Geometry = field(default_factory=Geometry)
