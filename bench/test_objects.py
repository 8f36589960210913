"""Superpixels and cuts by markers, from host memory to host memory."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import gpuseg
from gpuseg.benchmark import cases, peers, timing


@pytest.mark.parametrize("count", [200, 600])
@pytest.mark.parametrize("size", ["481 × 321", "4K"])
def test_superpixels_against_seeds(size, count, photos, timed, figure):
    pytest.importorskip("cv2.ximgproc")
    inputs = [photo if size == "4K" else photo[::6, ::6][:321, :481].copy() for photo in photos.values()]
    rounds = 1 if size == "4K" else 15
    theirs = np.array([np.median(timing.latencies(partial(peers.seeds, photo, count), rounds)) for photo in inputs])
    ours = timed(partial(gpuseg.superpixels, regions=count, backend="cpu"), inputs, max(rounds, 3))
    figure(f"SEEDS, {count} at {size}", theirs * 1e3, "ms")
    figure(f"superpixels, cpu, {count} at {size}", ours * 1e3, "ms")
    figure(f"superpixels, cpu, {count} at {size}: share of SEEDS's time", ours / theirs, at_most=0.5)


def test_small_superpixels(backend, photos, timed, figure):
    seconds = timed(partial(gpuseg.superpixels, size=300, backend=backend), photos.values(), 1)
    figure(f"superpixels, {backend}, of 300 pixels at 4K", seconds * 1e3, "ms")


def test_memory_of_superpixels(photos, figure):
    peak = cases.bytes_per_pixel("superpixels", next(iter(photos.values())))
    figure("superpixels, cpu, memory at 4K", peak, "bytes a pixel", at_most=30)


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
