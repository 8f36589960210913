"""What is done with labels, at 3840 × 2160 with few regions and with many; and the steps that must stay near linear."""

from functools import cache, partial
from statistics import median

import numpy as np
import pytest
from scipy import ndimage

import gpuseg
from gpuseg.benchmark import analyses, peers, timing

srm = partial(gpuseg.srm, backend="cpu")
ONE_PEER_EACH = {peer.rival_of: name for name, peer in peers.PEERS.items() if peer.rival_of in analyses.ANALYSES}


def warm_seconds(call):
    return median(timing.latencies(call, 4)[1:])


@pytest.fixture(scope="module")
def segmented(photos):
    """`segmented(q)` gives each photograph's labels with it, and `srm`'s times."""

    @cache
    def segment(q):
        seconds = [warm_seconds(partial(srm, photo, q)) for photo in photos.values()]
        return [(srm(photo, q), photo) for photo in photos.values()], np.array(seconds)

    return segment


@pytest.mark.parametrize("q", [32, 4096])
@pytest.mark.parametrize("method", analyses.ANALYSES)
def test_against_srm_and_a_peer(method, q, segmented, timed, figure):
    (pairs, segmenting), name = segmented(q), f"{method}, cpu, Q = {q}"
    seconds = timed(lambda pair: analyses.analyse(method, "cpu", *pair), pairs)
    figure(name, seconds * 1e3, "ms")
    figure(f"{name}: time over srm's", seconds / segmenting, "×", at_most=None if method == "polygons" else 0.5)
    peer = peers.PEERS[ONE_PEER_EACH[method]]
    if peer.installed():
        theirs = np.array([timing.seconds(partial(peer.segment, *pair)) for pair in pairs])
        target = 5 if method == "polygons" else None
        figure(f"{name}: speed over {ONE_PEER_EACH[method]}'s", theirs / seconds, "×", at_least=target)


@pytest.mark.parametrize("q", [32, 4096])
@pytest.mark.parametrize("spacing", [None, (3, 1, 1)])
def test_regions_of_a_volume(q, spacing, timed, figure):
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(64, 256, 256)), 4)
    volume = np.clip(128 + 60 * smooth / smooth.std() + rng.normal(0, 5, smooth.shape), 0, 255).astype(np.uint8)
    labels = srm(volume, q, volume=True)
    seconds = timed(partial(gpuseg.regions, image=volume, spacing=spacing, backend="cpu"), [labels])
    figure(f"regions, cpu, 64 × 256 × 256, Q = {q}, spacing {spacing}", seconds * 1e3, "ms")


def noise(side):
    return np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)


def matching(side):
    pair = np.random.default_rng(0).integers(0, side**2 // 4, (2, side, side))
    return partial(gpuseg.metrics.symmetric_distance, *pair)


def occluding(side):
    return partial(srm, noise(side), 65536, occlusion=True)


@pytest.mark.parametrize(
    ("name", "call_for", "sides"), [("occlusion", occluding, (256, 810)), ("symmetric_distance", matching, (810, 2560))]
)
def test_ten_times_the_regions(name, call_for, sides, figure):
    call_for(sides[0])()  # compiles
    small, large = (timing.seconds(call_for(side)) for side in sides)
    figure(f"{name}, noise of {sides[1]} × {sides[1]}", large, "s")
    figure(f"{name}: time over that of a tenth", large / small, "×", at_most=25)


def test_a_huge_delta(photos, timed, figure):
    seconds = timed(partial(srm, q=32, delta=2000), photos.values(), rounds=1)
    usual = np.array([warm_seconds(partial(srm, photo, 32)) for photo in photos.values()])
    figure("srm, cpu, delta=2000: time over that of delta=0", seconds / usual, "×")
