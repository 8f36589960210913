"""`hierarchy` and one cut, from host memory to host memory."""

from functools import partial

import numpy as np
import pytest

import gpuseg
from gpuseg.benchmark import cases, peers, pictures, timing

UHD = (2160, 3840)
ROUNDS = {"cpu": 3, "cuda": 9}


def tree_and_cut(picture, **options):
    return gpuseg.hierarchy(picture, **options).cut()


def test_default(backend, photos, timed, figure):
    call = partial(tree_and_cut, backend=backend)
    seconds = timed(call, photos.values(), ROUNDS[backend])
    figure(f"hierarchy, {backend}", seconds * 1e3, "ms", at_most=100 if backend == "cuda" else None)
    runs = [timing.by_stage(partial(call, photo)) for photo in photos.values()]
    for name in runs[0]:
        figure(f"hierarchy, {backend}, stage: {name}", [run.get(name, 0) * 1e3 for run in runs], "ms")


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
