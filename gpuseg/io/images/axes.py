"""Decide which of a file's axes are time, depth, rows, columns and channels."""

from collections.abc import Sequence
from math import prod

import numpy as np

from gpuseg.data.limits import MOST_IMPLICIT_CHANNELS
from gpuseg.errors import InputError

ORDER = "TZYXC"


def checked(axes: str) -> str:
    """Validate what the user gave as `--axes`. S, tifffile's letter for the samples of a pixel, is a channel axis."""
    letters = axes.upper()
    if not {"Y", "X"} <= set(letters) <= {*ORDER, "S"} or len(set(letters)) < len(letters):
        raise InputError(f"--axes takes Y, X and any of T, Z and C, each once, such as ZYX or TCYX, not {axes!r}")
    return letters


def choose_picture(pictures: Sequence[object], series: int | None) -> int:
    """Which of a file's pictures is meant. Each is given as its shape or its name."""
    if series is None and len(pictures) > 1:
        some = ", ".join(map(str, pictures[:4])) + ", ..." * (len(pictures) > 4)
        raise InputError(f"the file holds {len(pictures)} separate pictures, {some}; choose one with --series, from 0")
    if series is not None and not 0 <= series < len(pictures):
        held = f"has 0 to {len(pictures) - 1}" if len(pictures) > 1 else "holds only picture 0"
        raise InputError(f"--series asks for picture {series}, but the file {held}")
    return series or 0


def unlabelled(shape: tuple[int, ...]) -> str:
    """The letters of a bare array's axes. A short last axis is channels, as in the library."""
    last = "YXC" if len(shape) > 2 and shape[-1] <= MOST_IMPLICIT_CHANNELS else "YX"
    return last.rjust(len(shape), "Q")


def unknown_letter(axis: int) -> str:
    """The letter of an axis whose meaning is not known. Each has its own."""
    return chr(ord("a") + axis)


def assign(shape: tuple[int, ...], stored: str, override: str | None, names: Sequence[str | None] = ()) -> str:
    """One of T, Z, Y, X and C for each axis, or a dash for an axis of length 1 that plays no part."""
    present = [axis for axis, size in enumerate(shape) if size > 1 or stored[axis] in "YX"]
    lengths = tuple(shape[axis] for axis in present)
    letters = "".join(stored[axis] for axis in present)
    if override is not None:
        if len(override) == len(shape):
            present = list(range(len(shape)))
        elif len(override) != len(present):
            raise InputError(f"--axes {override} names {len(override)} axes, but the picture's shape is {lengths}")
        named = checked(override).replace("S", "C")
    else:
        named = letters.replace("S", "C").replace("Q", "Z")
        spatial = named.replace("C", "")
        if not {"Y", "X"} <= set(spatial) <= set(ORDER) or len(set(spatial)) < len(spatial):
            called = [str(names[axis] or "unnamed") if names else stored[axis] for axis in present]
            unknown = [repr(name) for name, role in zip(called, named, strict=True) if role not in ORDER]
            doubt = f"what is meant by {' and '.join(unknown)}" if unknown else "which are time, depth and channels"
            raise InputError(
                f"its shape is {lengths}, with the axes {', '.join(called)}, and it does not say {doubt}; "
                "name each axis with --axes, using T, Z, C, Y and X"
            )
    roles = dict(zip(present, named, strict=True))
    return "".join(roles.get(axis, "-") for axis in range(len(shape)))


def length(shape: tuple[int, ...], roles: str, role: str) -> int:
    return prod(size for size, own in zip(shape, roles, strict=True) if own == role)


def arranged(values: np.ndarray, roles: str) -> np.ndarray:
    """One time point as (Z, Y, X, C)."""
    order = sorted(range(len(roles)), key=lambda axis: ORDER.find(roles[axis]))
    return values.transpose(order).reshape([length(values.shape, roles, role) for role in "ZYXC"])


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation to (Z, Y, X, ...) values."""
    if is_mirrored(orientation, "Y"):
        values = values[:, ::-1]
    if is_mirrored(orientation, "X"):
        values = values[:, :, ::-1]
    return values.swapaxes(1, 2) if is_sideways(orientation) else values


def is_mirrored(orientation: int, role: str) -> bool:
    """Whether the stored axis runs against the upright picture's."""
    return orientation in {"Y": (3, 4, 6, 7), "X": (2, 3, 7, 8)}.get(role, ())


def is_sideways(orientation: int) -> bool:
    return orientation in (5, 6, 7, 8)
