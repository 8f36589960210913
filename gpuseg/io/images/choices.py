"""What a user can say about how a file is read."""

from typing import NamedTuple


class Choices(NamedTuple):
    """`open_image` describes the fields."""

    axes: str | None = None
    channels: tuple[int, ...] | None = None
    series: int | None = None
    nodata: str | float | None = None
    palette_indices: bool = False
