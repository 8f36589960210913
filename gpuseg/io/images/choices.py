"""The options by which a user overrides or narrows what a file says."""

from typing import NamedTuple


class Choices(NamedTuple):
    """`open_image` describes the fields."""

    axes: str | None = None
    channels: tuple[int, ...] | None = None
    series: int | None = None
    nodata: str | float | None = None
    palette_indices: bool = False
