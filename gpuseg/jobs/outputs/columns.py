"""The columns that a file adds to the table of regions: its own coordinates, and its channels' names."""

import re
from collections.abc import Sequence

import numpy as np

from gpuseg.data.rings import Transform, place

Columns = dict[str, np.ndarray]

_OF_A_CHANNEL = re.compile(r"(?P<statistic>[a-z_]+)_(?P<channel>[0-9]+)")
_TAKEN = ("x", "y", "z")  # min_x is the bounding box's


def with_map_centroids(columns: Columns, transform: Transform | None) -> Columns:
    if transform is None:
        return columns
    centres = np.stack([columns["centroid_x"], columns["centroid_y"]], axis=1) + 0.5
    x, y = place(centres, transform).T
    return columns | {"map_centroid_x": x.copy(), "map_centroid_y": y.copy()}


def column_names(channel_names: Sequence[str | None]) -> list[str | None]:
    """What each channel's columns end in: letters, digits and underscores, and different even in a database's eyes.

    >>> column_names(["Near IR", None, "near-ir", "40", "X"])
    ['Near_IR', None, 'near_ir_2', 'band_40', 'X_2']
    """
    taken = set(_TAKEN)
    endings: list[str | None] = []
    for name in channel_names:
        wanted = re.sub(r"\W+", "_", name or "").strip("_")
        wanted = f"band_{wanted}" if wanted.isdecimal() else wanted  # a number alone counts the channels
        ending = wanted
        repeats = 1
        while ending.casefold() in taken:
            repeats += 1
            ending = f"{wanted}_{repeats}"
        if ending:
            taken.add(ending.casefold())
        endings.append(ending or None)
    return endings


def with_named_channels(columns: Columns, endings: Sequence[str | None]) -> Columns:
    """Each column of a named channel again, as `mean_nir` beside `mean_3`. `endings` are from `column_names`."""
    matches = filter(None, map(_OF_A_CHANNEL.fullmatch, columns))
    named = ((match, endings[int(match["channel"])]) for match in matches)
    return columns | {f"{match['statistic']}_{ending}": columns[match[0]] for match, ending in named if ending}


def without_extremes(columns: Columns) -> Columns:
    """Half of the channels' columns, for a format that cannot hold them all."""
    return {name: column for name, column in columns.items() if not re.fullmatch("(min|max)_[0-9]+", name)}
