"""Several files as the channels of one picture, as satellite scenes are delivered with one file for each band."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import accumulate, takewhile
from pathlib import Path

import numpy as np

from gpuseg.data.geometry import Geometry
from gpuseg.data.grids import Block, Window
from gpuseg.inputs.alignment import Aligned, Change, is_finer
from gpuseg.io.damage import naming_file
from gpuseg.io.grids import grid_of_file
from gpuseg.io.images import ImageFile, open_image
from gpuseg.io.images.choices import Choices
from gpuseg.io.images.formats import without_suffix
from gpuseg.io.images.layout import FileLayout, StoredSamples, extent
from gpuseg.io.images.source import Opener, stamp

Place = tuple[tuple[int, ...], Geometry]  # a picture's shape, and where it lies


class _Member:
    """One open file of a stack, as an `Overlay`."""

    reads_whole_rows = True

    def __init__(self, path: Path, image: ImageFile) -> None:
        self.path = path
        self.image = image
        self.frame_grid = grid_of_file(image.shape, image.geometry)
        self.grid = grid_of_file(image.shape, image.geometry, image.times)
        self.chunk_height = image.chunk_height

    def read(self, window: Window) -> Block:
        """Of one time point."""
        rows, *others = window[self.grid.is_series :]
        with naming_file(self.path):
            frame = self.image.read(window[0].start if self.grid.is_series else 0, rows.start, rows.stop)
        taken = (*[None] * self.grid.is_series, slice(None), *others)
        return Block(frame.pixels[taken], None if frame.mask is None else frame.mask[taken])


class Stack(ImageFile):
    """The files' channels in order, on the grid of the one with the smallest pixels. `open_stack` makes one.

    Attributes
    ----------
    changes : dict
        By a file's name, what brought it onto that grid, if anything did.
    """

    def __init__(
        self, members: Sequence[_Member], place: Place, chosen: tuple[int, ...] | None, opener: Opener
    ) -> None:
        shape, geometry = place
        times = max(member.image.times for member in members)
        self._aligned = []
        self.changes: dict[str, Change] = {}
        for member in members:
            with naming_file(member.path):
                self._aligned.append(Aligned(member, grid_of_file(shape, geometry), "this file", "mask", times))
            if (change := self._aligned[-1].change) is not None:
                self.changes[member.path.name] = change
        self._firsts = [0, *accumulate(len(member.image.channels) for member in members)]
        self._sample_type = np.result_type(*(member.image.dtype for member in members))
        in_parts = [member.chunk_height for member in members if len(member.image.shape) == len(shape)]
        layout = FileLayout(
            (times, *shape, self._firsts[-1]),
            "T" + "ZYX"[-len(shape) :] + "C",
            self._sample_type,
            self._read_members,
            chunks=(1, max(in_parts, default=1), *shape[1:], 1),
            channel_names=_channel_names(members),
        )
        super().__init__(layout, Choices(channels=chosen), opener)
        self.geometry = geometry

    def _read_members(self, window: Window) -> StoredSamples:
        time, *spatial, channels = window
        values = np.empty(extent(window), self._sample_type)
        valid = None
        for aligned, first, stop in zip(self._aligned, self._firsts, self._firsts[1:], strict=False):
            wanted = range(max(first, channels.start), min(stop, channels.stop))
            if not wanted:
                continue
            own, keep = aligned.read(tuple(spatial), time.start)
            into = slice(wanted.start - channels.start, wanted.stop - channels.start)
            values[..., into] = own[..., wanted.start - first : wanted.stop - first]
            if keep is not None:
                valid = np.ones(values.shape, bool) if valid is None else valid
                valid[..., into] = keep[..., None]
        return StoredSamples(values, valid=valid)


@contextmanager
def open_stack(paths: Sequence[Path], choices: Choices, place: Place | None = None) -> Iterator[Stack]:
    """`choices.channels` count through all the files, and the other choices apply to each.

    With `place`, the stack lies on that grid instead.
    """
    with ExitStack() as files:
        members = []
        for path in paths:
            with naming_file(path):
                image = files.enter_context(open_image(path, **choices._replace(channels=None)._asdict()))
            members.append(_Member(path, image))
        if place is None:
            finest = members[0]
            for member in members[1:]:
                with naming_file(member.path):
                    finest = member if is_finer(member.frame_grid, finest.frame_grid, "this file") else finest
            place = finest.image.shape, finest.image.geometry
        absolute = [path.absolute() for path in paths]
        opener = Opener(absolute[0], stamp(absolute[0]), partial(open_stack, absolute, choices, place))
        yield Stack(members, place, choices.channels, opener)


def split_names(paths: Sequence[Path]) -> tuple[str, list[str]]:
    """The words that the files' names begin with, and those that tell each from the others.

    >>> split_names([Path("T33UUP_B04_10m.jp2"), Path("T33UUP_B08_10m.jp2")])
    ('T33UUP', ['B04', 'B08'])
    """
    words = [re.split(r"(?<=[_. -])", without_suffix(path).name) for path in paths]

    def shared(lists: Sequence[Sequence[str]]) -> int:
        same = takewhile(lambda column: len(set(column)) == 1, zip(*lists, strict=False))
        return min(len(list(same)), min(map(len, lists)) - 1)

    start = shared(words)
    end = shared([own[start:][::-1] for own in words])
    return "".join(words[0][:start]).rstrip("_. -"), [
        "".join(own[start : len(own) - end]).rstrip("_. -") for own in words
    ]


def _channel_names(members: Sequence[_Member]) -> tuple[str | None, ...]:
    """A channel that its file does not name is called after the file, unless that is the only one."""
    if len(members) == 1:
        return members[0].image.channel_names
    _, labels = split_names([member.path for member in members])
    return tuple(
        name or (label if len(member.image.channels) == 1 else f"{label}_{number}")
        for member, label in zip(members, labels, strict=True)
        for number, name in enumerate(member.image.channel_names)
    )
