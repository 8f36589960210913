"""How far the estimates of perimeter and surface lie from the truth, wherever a shape falls between the pixels."""

import math
from itertools import product

import numpy as np
import pytest

import gpuseg

POSITIONS = 100


def errors(shape, size, spacing):
    """In percent, for a ball of this radius or a box of this side. The first centres lie on the grid or halfway."""
    axes = len(spacing)
    truth = {"ball": 2 * (axes - 1) * math.pi, "box": 2 * axes}[shape] * size ** (axes - 1)
    lines = [np.arange(-math.ceil(size / step) - 1, math.ceil(size / step) + 2) for step in spacing]
    centres = [*product((0, 0.5), repeat=axes), *np.random.default_rng(0).random((POSITIONS - 2**axes, axes))]
    for centre in centres:
        offsets = np.ix_(*((line - middle) * step for line, middle, step in zip(lines, centre, spacing, strict=True)))
        if shape == "ball":
            inside = sum(offset**2 for offset in offsets) <= size**2
        else:
            inside = math.prod((-size / 2 <= offset) & (offset < size / 2) for offset in offsets)
        table = gpuseg.regions(inside, spacing=spacing)
        yield 100 * (table["physical_perimeter_estimate" if axes == 2 else "physical_surface_estimate"][0] / truth - 1)


@pytest.mark.parametrize(
    ("shape", "size", "spacing", "target"),
    [
        ("ball", 10, (1, 1), 3),
        ("ball", 10, (1, 0.25), 3),
        ("ball", 3, (1, 1), None),
        ("box", 10, (1, 1), None),
        ("box", 100, (1, 1), None),
        ("ball", 10, (1, 1, 1), 3),
        ("ball", 10, (2, 0.5, 0.5), 3),
        ("ball", 10, (5, 1, 1), None),
        ("ball", 3, (1, 1, 1), None),
        ("box", 10, (1, 1, 1), None),
        ("box", 40, (1, 1, 1), None),
    ],
)
def test_error(shape, size, spacing, target, figure):
    found = list(errors(shape, size, spacing))
    name = f"outline of a {shape} of {size}, spacing {spacing}"
    figure(f"{name}: lowest error", min(found), "%", at_least=target and -target)
    figure(f"{name}: highest error", max(found), "%", at_most=target)
