"""Cuts by markers, from host memory to host memory."""

from dataclasses import replace
from functools import partial

import numpy as np

import gpuseg
from gpuseg.benchmark import timing


def scribbles(shape, strokes=40):
    """Straight strokes, 200 pixels long and 5 wide, of 10 values."""
    rng, markers = np.random.default_rng(0), np.zeros(shape, np.int32)
    for stroke in range(strokes):
        (y, x), (height, width) = rng.integers(0, shape), rng.permutation([5, 200])
        markers[y : y + height, x : x + width] = 1 + stroke % 10
    return markers


def test_a_cut_by_markers(photos, timed, figure):
    trees = [gpuseg.hierarchy(photo, backend="cpu") for photo in photos.values()]
    markers = scribbles(trees[0].basins.shape)
    seconds = timed(lambda tree: tree.cut(markers=markers), trees, 7)
    figure("cut by markers, cpu, 4K", seconds * 1e3, "ms", at_most=20)
    firsts = [timing.seconds(partial(replace(tree).cut, markers=markers)) for tree in trees]
    figure("cut by markers, cpu, 4K: a tree's first", np.multiply(firsts, 1e3), "ms")
