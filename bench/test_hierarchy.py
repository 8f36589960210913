"""`hierarchy` and one cut, from host memory to host memory."""

from functools import partial

import numpy as np
import pytest
from scipy import ndimage

import gpuseg
from gpuseg.benchmark import cases, peers, pictures, timing

UHD = (2160, 3840)
ROUNDS = {"cpu": 3, "cuda": 9}


def tree_and_cut(picture, **options):
    return gpuseg.hierarchy(picture, **options).cut()


def test_default(backend, photos, timed, figure):
    call = partial(tree_and_cut, backend=backend)
    seconds = timed(call, photos.values(), ROUNDS[backend])
    figure(f"hierarchy, {backend}", seconds * 1e3, "ms", at_most=25 if backend == "cuda" else None)
    runs = [timing.by_stage(partial(call, photo)) for photo in photos.values()]
    for name in runs[0]:
        figure(f"hierarchy, {backend}, stage: {name}", [run.get(name, 0) * 1e3 for run in runs], "ms")


def test_the_serial_part(photos, serial_seconds, peer_seconds, figure):
    """The target is a third of what version 0.1.0 left."""
    seconds = np.array([serial_seconds(partial(gpuseg.hierarchy, photo, backend="cpu")) for photo in photos.values()])
    figure("hierarchy, 4K: the serial part", seconds * 1e3, "ms")
    figure("hierarchy, 4K: the serial part's speed over dpm_srm", peer_seconds("dpm_srm") / seconds, "×", at_least=72)


@pytest.mark.parametrize("size", [(321, 481), UHD], ids=["481x321", "4k"])
@pytest.mark.parametrize("guide", ["features", "edges", "scale"])
def test_guides(guide, size, backend, photos, timed, figure):
    """Features of DINOv2's shape, the network aside; a map of the picture's own gradient; and small objects."""
    cropped = [
        photo[:: UHD[0] // size[0], :: UHD[0] // size[0]][: size[0], : size[1]].copy() for photo in photos.values()
    ]
    features = np.random.default_rng(0).normal(size=(23, 34, 384)).astype(np.float32)
    maps = [np.uint8(ndimage.morphological_gradient(photo[..., 1], 3)) for photo in cropped]
    given = {"features": [features] * len(maps), "edges": maps, "scale": [20] * len(maps)}[guide]
    rounds = ROUNDS[backend] * (1 if size == UHD else 5)
    pairs = [pair for photo, one in zip(cropped, given, strict=True) for pair in ((photo, one), (photo, None))]
    times = timed(lambda pair: tree_and_cut(pair[0], backend=backend, **{guide: pair[1]}), pairs, rounds)
    guided, plain = times[::2], times[1::2]
    name = f"hierarchy, {backend}, {size[1]} × {size[0]}, with {guide}"
    figure(name, guided * 1e3, "ms")
    figure(f"{name}: time over the default's", guided / plain, "×", at_most=1.5 if guide == "features" else None)


def test_a_volume_of_thick_slices(backend, timed, figure):
    balls = ((np.indices((256, 256, 256), np.int16)[:, ::4] % 32 - 16) ** 2).sum(0) < 100
    volume = np.uint8(60 + 100 * balls + np.random.default_rng(0).integers(0, 30, balls.shape))
    seconds = timed(partial(tree_and_cut, volume=True, spacing=(4, 1, 1), backend=backend), [volume])
    figure(f"hierarchy, {backend}, 64 × 256 × 256, with spacing", seconds * 1e3, "ms")


def test_against_higra_at_4k(photos, peer_seconds, timed, figure):
    theirs, ours = peer_seconds("higra"), timed(partial(tree_and_cut, backend="cpu"), photos.values())
    figure("higra, 4K", theirs * 1e3, "ms")
    figure("hierarchy, cpu, 4K: speed over higra", theirs / ours, "×", at_least=12)


def test_against_higra_at_481_by_321(photos, timed, figure):
    pytest.importorskip("higra")
    small = [np.ascontiguousarray(photo[::6, ::6][:321, :481]) for photo in photos.values()]
    theirs = np.array([np.median(timing.latencies(partial(peers.higra, photo), 3)) for photo in small])
    ours = timed(partial(tree_and_cut, backend="cpu"), small, 15)
    figure("higra, 481 × 321", theirs * 1e3, "ms")
    figure("hierarchy, cpu, 481 × 321", ours * 1e3, "ms")
    figure("hierarchy, cpu, 481 × 321: speed over higra", theirs / ours, "×", at_least=5)


@pytest.mark.parametrize("model", ["iid", "markov"])
@pytest.mark.parametrize("criterion", ["kl", "bhattacharyya"])
def test_the_papers_criteria(criterion, model, backend, photos, timed, figure):
    seconds = timed(partial(tree_and_cut, criterion=criterion, model=model, backend=backend), photos.values(), 1)
    figure(f"hierarchy, {backend}, {criterion}, {model}", seconds * 1e3, "ms")


@pytest.mark.parametrize("criterion", ["contour", "kl"])
def test_one_region_that_touches_all_others(criterion, timed, figure):
    def dots(side):
        y, x = np.mgrid[: 4 * side, : 4 * side]
        regions = np.where((y % 4 < 3) & (x % 4 < 3), y // 4 * side + x // 4 + 1, 0)
        return np.random.default_rng(0).integers(0, 256, regions.shape, np.uint8), regions

    few, many = timed(
        lambda case: tree_and_cut(case[0], initial=case[1], criterion=criterion, backend="cpu"), [dots(70), dots(280)]
    )
    figure(f"hierarchy, cpu, {criterion}, 78,400 dots on one background", many * 1e3, "ms")
    figure(f"hierarchy, cpu, {criterion}: time for 16 times the dots", many / few, "×", at_most=48)


@pytest.mark.parametrize("kind", ["flat", "noise"])
def test_hard_pictures(kind, backend, timed, figure):
    picture = getattr(pictures, kind)(*UHD)
    figure(f"hierarchy, {backend}, {kind}", timed(partial(tree_and_cut, backend=backend), [picture]) * 1e3, "ms")


@pytest.mark.parametrize("tiles", [(1, 1), (5, 2)], ids=["4k", "ten-times-4k"])
def test_memory(tiles, photos, figure):
    picture = np.tile(next(iter(photos.values())), (*tiles, 1))
    name = f"hierarchy, cpu, memory at {picture.shape[1]} × {picture.shape[0]}"
    figure(name, cases.bytes_per_pixel("hierarchy", picture), "bytes a pixel", at_most=60)
