"""Check the size of a pixel or voxel."""

from typing import Any

import numpy as np

from gpuseg.errors import InputError


def as_spacing(spacing: Any, axes: int) -> tuple[float, ...] | None:
    """One positive step for each spatial axis, in the array's order. A single number stands for them all."""
    if spacing is None:
        return None
    order = "(z, y, x)" if axes == 3 else "(y, x)"
    problem = f"spacing must be a positive number, or one for each axis as {order}, not {spacing!r}"
    try:
        steps = np.asarray(spacing)
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
    if steps.dtype.kind not in "iuf" or steps.shape not in ((), (axes,)) or not ((steps > 0) & (steps < np.inf)).all():
        raise InputError(problem)
    return tuple(np.broadcast_to(steps, axes).astype(float).tolist())
