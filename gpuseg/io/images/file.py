"""An open picture file: its header now, and its time points one by one."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from math import prod

import numpy as np

from gpuseg.data import limits
from gpuseg.errors import InputError
from gpuseg.io.images import axes, colours
from gpuseg.io.images.layout import Layout


@dataclass(frozen=True)
class Frame:
    """One time point, as a viewer shows it."""

    pixels: np.ndarray  # (Y, X, C), or (Z, Y, X, C) for a volume
    mask: np.ndarray | None  # False where the file has nothing to show
    rgb: bool


class ImageFile:
    """A picture whose size has been checked, and whose pixels are decoded on demand.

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
    geometry : Geometry
        The voxel size and georeferencing.
    """

    def __init__(self, layout: Layout, axes_override: str | None = None, channels: tuple[int, ...] | None = None):
        self._roles = axes.assign(layout.shape, layout.axes, axes_override)
        self._layout = layout = _as_named(layout, self._roles)
        self.axes = "".join(dict.fromkeys(self._roles.replace("-", "")))
        self.times, depth, height, width, stored = (axes.length(layout.shape, self._roles, role) for role in axes.ORDER)
        self.geometry = layout.geometry
        if axes.is_sideways(layout.orientation):
            height, width = width, height
            if self.geometry.resolution:
                self.geometry = replace(self.geometry, resolution=self.geometry.resolution[::-1])
        self.shape = (depth, height, width) if depth > 1 else (height, width)
        if not prod(layout.shape):
            raise InputError("the picture has no pixels")
        limits.check_size(prod(self.shape), len(channels) if channels else stored)

        self._added = colours.added_channels(layout)
        count = stored + self._added
        alpha = None if layout.alpha is None else layout.alpha + self._added
        if channels and max(channels) >= count:
            raise InputError(f"--channels asks for channel {max(channels)}, but the picture has 0 to {count - 1}")
        self._chosen = channels is not None
        self.channels = list(channels or (channel for channel in range(count) if channel != alpha))
        self._alpha = None if alpha in self.channels else alpha

    def frames(self) -> Iterator[Frame]:
        for time in range(self.times):
            yield self._frame(time)

    def _frame(self, time: int) -> Frame:
        layout = self._layout
        with decoding():
            samples = layout.read(self._roles.index("T") if self.times > 1 else None, time)
        stored = axes.arranged(samples.values, self._roles)
        if stored.dtype.kind == "c":
            raise InputError("the samples are complex numbers; save their magnitude or their parts instead")
        stored = stored.astype(np.uint8 if stored.dtype == bool else stored.dtype.newbyteorder("="), copy=False)
        shown = colours.shown(stored, layout)
        pixels = _pick(shown, self.channels)
        masks = [samples.keep, self._opaque(shown)]
        if layout.nodata is not None:
            masks.append(colours.holds_data(stored if self._added else _pick(stored, self.channels), layout.nodata))
        return Frame(
            self._upright(pixels),
            self._combined([np.broadcast_to(mask, stored.shape[:3]) for mask in masks if mask is not None]),
            rgb=colours.is_rgb(layout) and sorted(self.channels) == [0, 1, 2],
        )

    def _opaque(self, shown: np.ndarray) -> np.ndarray | None:
        if self._alpha is None:
            return None
        alpha = shown[..., self._alpha]
        if self._layout.alpha_may_be_band and not colours.is_on_or_off(alpha):
            if self._chosen:
                return None
            others = ",".join(map(str, self.channels))
            raise InputError(
                f"channel {self._alpha} is tagged as alpha but is not just off and on, so it may be a band such as "
                f"infrared; use it with --channels 0-{shown.shape[-1] - 1}, or leave it out with --channels {others}"
            )
        return alpha != 0

    def _combined(self, masks: list[np.ndarray]) -> np.ndarray | None:
        hiding = [mask for mask in masks if not mask.all()]
        return self._upright(reduce(np.logical_and, hiding)) if hiding else None

    def _upright(self, values: np.ndarray) -> np.ndarray:
        values = axes.upright(values, self._layout.orientation)
        return values if len(self.shape) == 3 else values[0]


def _as_named(layout: Layout, roles: str) -> Layout:
    """A file's colour model holds only while its samples, and nothing else, are the channels."""
    channel_axes = [axis for axis, role in enumerate(roles) if role == "C" and layout.shape[axis] > 1]
    sample_axes = [axis for axis, name in enumerate(layout.axes) if name == "S" and layout.shape[axis] > 1]
    if channel_axes == sample_axes:
        return layout
    return replace(layout, colour="inverted" if layout.colour == "inverted" else "grey", alpha=None)


def _pick(values: np.ndarray, channels: list[int]) -> np.ndarray:
    start, stop = channels[0], channels[-1] + 1
    return values[..., start:stop] if channels == list(range(start, stop)) else values[..., channels]


@contextmanager
def decoding() -> Iterator[None]:
    """Decoders fail on a damaged file with every kind of exception. Only the system's own faults pass as they are."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a seek to a damaged offset
            raise
        raise InputError(f"the file is cut off, damaged or of a kind that cannot be decoded ({error})") from error
