"""An open picture file: its header now, and its pixels by time point or by rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, reduce
from math import prod
from typing import Any

import numpy as np

from gpuseg.data import limits, nodata
from gpuseg.data.geometry import Geometry
from gpuseg.errors import InputError
from gpuseg.io.damage import decoding
from gpuseg.io.images import axes, colours, units
from gpuseg.io.images.choices import Choices
from gpuseg.io.images.frame import Frame
from gpuseg.io.images.layout import FileLayout, StoredSamples, Window
from gpuseg.io.images.source import ImageSource, Opener

_COPIES = 3  # of a picture and its mask, that exist while it is decoded and turned upright
_PROBED_PIXELS = 1 << 22  # a larger picture's alpha is judged by a sample of about this size
_PROBES = 8  # the runs of rows in that sample


class ImageFile:
    """A picture whose size has been checked, and whose pixels are decoded on demand, by one thread at a time.

    Attributes
    ----------
    axes : str
        The part that each of the file's axes plays, in the file's order, such as "TZCYX".
    times : int
        How many frames there are.
    shape : tuple of int
        The (Y, X) or (Z, Y, X) of each frame, upright.
    channels : sequence of int
        Which of the file's channels a frame holds.
    channel_names : tuple of str or None
        What the file calls each of those, or None where it does not say.
    rgb : bool
        Whether the file calls those red, green and blue.
    chunk_height : int
        How many rows, or slices of a volume, the file stores together.
    in_parts : bool
        Whether some of them can be read without the rest.
    geometry : Geometry
        The voxel size and georeferencing.
    """

    def __init__(self, layout: FileLayout, choices: Choices | None = None, opener: Opener | None = None):
        choices = choices or Choices()
        self._roles = axes.assign(layout.shape, layout.axes, choices.axes, layout.axis_names)
        self._layout = layout = _as_named(layout, self._roles, choices.palette_indices)
        self._opener = opener
        self._nodata = layout.nodata if choices.nodata is None else nodata.parse(choices.nodata)
        self.axes = "".join(dict.fromkeys(self._roles.replace("-", "")))
        lengths = {role: axes.length(layout.shape, self._roles, role) for role in axes.ORDER}
        self.times = lengths["T"]
        if not prod(layout.shape):
            raise InputError("the picture has no pixels")
        spatial = "Z" * (lengths["Z"] > 1) + ("XY" if axes.is_sideways(layout.orientation) else "YX")
        self.shape = tuple(lengths[role] for role in spatial)
        self.geometry = _upright_geometry(layout, self._roles, spatial)

        self._slab_axis = self._roles.index(spatial[0])
        self.chunk_height = min((layout.chunks or layout.shape)[self._slab_axis], self.shape[0])
        self.in_parts = self.chunk_height < self.shape[0]
        channels_in_use = len(choices.channels) if choices.channels else lengths["C"]
        limits.check_size(self.chunk_height * prod(self.shape[1:]), channels_in_use)
        limits.check_size_in_slabs(prod(self.shape))
        self._choose_channels(lengths["C"], choices.channels)
        self.rgb = colours.is_rgb(layout) and sorted(self.channels) == [0, 1, 2]
        self._alpha_verdicts: dict[int, bool] = {}

    def _choose_channels(self, stored: int, chosen: tuple[int, ...] | None) -> None:
        layout = self._layout
        added = colours.added_channels(layout)
        count = stored + added
        alpha = None if layout.alpha is None else layout.alpha + added
        if chosen and max(chosen) >= count:
            raise InputError(f"--channels asks for channel {max(chosen)}, but the picture has 0 to {count - 1}")
        self._chosen = chosen is not None
        self.channels = list(chosen or (channel for channel in range(count) if channel != alpha))
        names = layout.channel_names if len(layout.channel_names) == count else (None,) * count
        self.channel_names = tuple(str(names[channel] or "").strip() or None for channel in self.channels)
        self._alpha = None if alpha in self.channels else alpha
        # Channels that stand alone need not be decoded unless they are used.
        self._channel_axis = None
        self._picked = self.channels
        if self._roles.count("C") == 1 and not colours.is_rgb(layout) and alpha is None:
            self._channel_axis = self._roles.index("C")
            self._picked = [channel - min(self.channels) for channel in self.channels]

    @cached_property
    def dtype(self) -> np.dtype:
        """That of a frame's pixels. AVIF and JPEG 2000 must be decoded to tell."""
        if self._layout.dtype is None:
            return self.read(0, 0, 1).pixels.dtype
        if self._layout.colour == "palette":
            return np.dtype(np.uint8)
        return colours.shown(_native(np.zeros((1, 5), self._layout.dtype)), self._layout).dtype

    @property
    def sample_bytes(self) -> int:
        """At most, from the header alone."""
        return 2 if self._layout.dtype is None else self.dtype.itemsize

    @property
    def decoding_bytes(self) -> int:
        """The most memory that decoding `chunk_height` rows or slices takes, before they are handed over."""
        channels = len(self.channels) if self.in_parts else axes.length(self._layout.shape, self._roles, "C")
        channels = max(channels, len(self.channels))  # a palette gives three
        pixel_bytes = _COPIES * (channels * self.sample_bytes + 1) + channels * self._layout.decoder_bytes
        return self.chunk_height * prod(self.shape[1:]) * pixel_bytes

    def frames(self) -> Iterator[Frame]:
        for time in range(self.times):
            yield self.read(time, 0, self.shape[0])

    def source(self, time: int = 0) -> ImageSource:
        """One time point, for other threads and processes. It outlives this object."""
        assert self._opener is not None
        return ImageSource(self._opener, time, self.shape, len(self.channels), self.dtype, self.rgb, self.chunk_height)

    def read(self, time: int, start: int, stop: int) -> Frame:
        """Rows `start` to `stop` of one time point, or those slices of a volume."""
        stop = min(stop, self.shape[0])
        if not (0 <= start < stop and 0 <= time < self.times):
            raise IndexError(f"there are no rows {start} to {stop} at time {time}")
        limits.check_size((stop - start) * prod(self.shape[1:]), 1)
        stored, keep, valid = self._samples(time, start, stop)
        with decoding():  # a palette is read when it is first needed
            shown = colours.shown(stored, self._layout)
        masks = [None if keep is None else keep.all(axis=-1), self._holds_data(stored, valid)]
        if self._alpha is not None:
            masks.append(self._opaque(shown[..., self._alpha], time, is_whole=stop - start == self.shape[0]))
        hiding = [np.broadcast_to(mask, stored.shape[:3]) for mask in masks if mask is not None and not mask.all()]
        mask = self._upright(reduce(np.logical_and, hiding)) if hiding else None
        return Frame(self._upright(_pick(shown, self._picked)), mask, self.rgb)

    def _samples(self, time: int, start: int, stop: int) -> StoredSamples:
        """As (Z, Y, X, C), and not yet upright."""
        with decoding():
            values, *masks = self._layout.read(self._window(time, start, stop))
        keep, valid = (None if mask is None else axes.arranged(mask, self._roles) for mask in masks)
        return StoredSamples(_native(axes.arranged(values, self._roles)), keep, valid)

    def _window(self, time: int, start: int, stop: int) -> Window:
        window = [slice(0, size) for size in self._layout.shape]
        if self.times > 1:
            window[self._roles.index("T")] = slice(time, time + 1)
        if self._channel_axis is not None:
            window[self._channel_axis] = slice(min(self.channels), max(self.channels) + 1)
        if axes.is_mirrored(self._layout.orientation, self._roles[self._slab_axis]):
            start, stop = self.shape[0] - stop, self.shape[0] - start
        window[self._slab_axis] = slice(start, stop)
        return tuple(window)

    def _holds_data(self, stored: np.ndarray, valid: np.ndarray | None) -> np.ndarray | None:
        if self._nodata is not None:
            valid = nodata.differs(stored, self._nodata)
        if valid is None:
            return None
        added = colours.added_channels(self._layout)
        if added:  # each of red, green and blue is made from all of a palette's or CMYK's samples
            return nodata.holds_data(valid, [0 if at < 3 else at - added for at in self._picked], 3 - added)
        is_8_bit_rgb = self._layout.colour == "rgb" and stored.dtype == np.uint8
        return nodata.holds_data(valid, self._picked, 3 * is_8_bit_rgb)

    def _opaque(self, alpha: np.ndarray, time: int, is_whole: bool) -> np.ndarray | None:
        if not self._layout.alpha_may_be_channel:
            return alpha != 0
        if self._chosen:
            at_hand = is_whole and self._probes() == [(0, self.shape[0])]
            is_channel = not colours.is_on_or_off(alpha, self._layout) if at_hand else self._alpha_is_channel(time)
            return None if is_channel else alpha != 0
        if not colours.is_on_or_off(alpha, self._layout):
            others = ",".join(map(str, self.channels))
            raise InputError(
                f"channel {self._alpha} is tagged as alpha but is not just off and on, so it may be a band such as "
                f"infrared, or a stain; use it with --channels 0-{len(self.channels)}, "
                f"or leave it out with --channels {others}"
            )
        return alpha != 0

    def _probes(self) -> list[tuple[int, int]]:
        """The same rows whatever is being read, so that a window and the whole agree."""
        if not self.in_parts or prod(self.shape) <= _PROBED_PIXELS:
            return [(0, self.shape[0])]
        height = max(self.chunk_height, _PROBED_PIXELS // _PROBES // prod(self.shape[1:]))
        starts = {self.shape[0] * (2 * probe + 1) // (2 * _PROBES) // height * height for probe in range(_PROBES)}
        return [(start, min(start + height, self.shape[0])) for start in sorted(starts)]

    def _alpha_is_channel(self, time: int) -> bool:
        if time not in self._alpha_verdicts:
            alphas = (self._samples(time, *rows).values[..., self._layout.alpha] for rows in self._probes())
            self._alpha_verdicts[time] = not all(colours.is_on_or_off(alpha, self._layout) for alpha in alphas)
        return self._alpha_verdicts[time]

    def _upright(self, values: np.ndarray) -> np.ndarray:
        values = axes.upright(values, self._layout.orientation)
        return values if len(self.shape) == 3 else values[0]


def _as_named(layout: FileLayout, roles: str, palette_indices: bool) -> FileLayout:
    """A file's colour model holds only while its samples, and nothing else, are the channels."""
    if palette_indices and layout.colour == "palette":
        return replace(layout, colour="grey", bits=8)
    channel_axes = [axis for axis, role in enumerate(roles) if role == "C" and layout.shape[axis] > 1]
    sample_axes = [axis for axis, name in enumerate(layout.axes) if name == "S" and layout.shape[axis] > 1]
    if channel_axes == sample_axes:
        return layout
    return replace(layout, colour="inverted" if layout.colour == "inverted" else "grey", alpha=None)


def _upright_geometry(layout: FileLayout, roles: str, spatial: str) -> Geometry:
    geometry = layout.geometry
    stored = "".join(layout.axes[roles.index(role)] for role in spatial).replace("Q", "Z")
    is_placed = geometry.is_georeferenced or geometry.nifti or (geometry.ome_zarr and layout.steps)
    if is_placed and {"Y", "X"} <= set(layout.axes) and stored[-2:] != "YX":
        own = "".join(letter for letter, size in zip(layout.axes, layout.shape, strict=True) if size > 1)
        raise InputError(
            f"--axes cannot move Y and X, or the labels would lose their position; the file's axes are {own}"
        )
    steps = [layout.steps.get(letter) for letter in stored]
    spacing, unit = units.in_one_unit(steps)
    is_physical = all(step.is_physical for step in steps if step)
    resolution = geometry.resolution[::-1] if geometry.resolution and spatial.endswith("XY") else geometry.resolution
    ome_zarr = geometry.ome_zarr and _zarr_axes_by_role(geometry.ome_zarr, layout.axes, roles)
    return replace(
        geometry, spacing=spacing, unit=unit, is_physical=is_physical, resolution=resolution, ome_zarr=ome_zarr
    )


def _zarr_axes_by_role(zarr: Mapping[str, Any], letters: str, roles: str) -> Mapping[str, Any]:
    """An axis that `--axes` gives another meaning keeps its scale and translation, and loses its name and unit."""
    by_role: dict[str, Any] = {}
    is_renamed = False
    for letter, role in zip(letters, roles, strict=True):
        axis = zarr["axes"].get(letter)
        own = letter.replace("S", "C")
        if role == "-" and axis is not None and own not in roles:
            by_role[own] = axis
        elif role == own:
            by_role[role] = axis or {}
        elif role != "-":
            by_role[role] = {key: value for key, value in (axis or {}).items() if key in ("scale", "translation")}
            is_renamed = True
    further = None if is_renamed or len(by_role) < len(letters) else zarr.get("further")
    unplaced = {"unit": None, "scale": 1.0, "translation": 0.0}
    return {**zarr, "axes": {role: unplaced | axis for role, axis in by_role.items()}, "further": further}


def _native(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        raise InputError("the samples are complex numbers; save their magnitude or their parts instead")
    return values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("="), copy=False)


def _pick(values: np.ndarray, channels: list[int]) -> np.ndarray:
    start, stop = channels[0], channels[-1] + 1
    return values[..., start:stop] if channels == list(range(start, stop)) else values[..., channels]
