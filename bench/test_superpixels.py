"""Superpixels: one picture and a batch, the share that runs on one thread, and what a GPU is asked to do."""

import itertools
from functools import partial

import numpy as np
import pytest

import gpuseg
from gpuseg import backends
from gpuseg.benchmark import cases, peers, timing


@pytest.fixture
def crops(photos):
    """256 pictures of 224 × 224."""
    rng, pictures = np.random.default_rng(0), itertools.cycle(photos.values())
    corners = rng.integers(0, (2160 - 224, 3840 - 224), (256, 2))
    return np.stack([next(pictures)[y : y + 224, x : x + 224] for y, x in corners])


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
    seconds = timed(partial(gpuseg.superpixels, size=300, backend=backend), photos.values())
    figure(f"superpixels, {backend}, of 300 pixels at 4K", seconds * 1e3, "ms")


def test_memory_of_superpixels(photos, figure):
    peak = cases.bytes_per_pixel("superpixels", next(iter(photos.values())))
    figure("superpixels, cpu, memory at 4K", peak, "bytes a pixel", at_most=30)


def test_the_share_on_one_thread(photos, serial_seconds, figure):
    calls = [partial(gpuseg.superpixels, photo, size=300, backend="cpu") for photo in photos.values()]
    shares = [serial_seconds(call) / np.median(timing.latencies(call, 5)) for call in calls]
    figure("superpixels, cpu, of 300 pixels at 4K: the share on one thread", shares, at_most=0.1)


def test_a_batch_against_a_loop(backend, crops, timed, figure):
    divide = partial(gpuseg.superpixels, regions=196, backend=backend)
    batch = backends.load_cuda().to_device(crops) if backend == "cuda" else crops
    (together,) = timed(lambda batch: backends.wait_for(divide(batch, batch=True)), [batch], 5)
    apart = np.median(timing.latencies(lambda: [backends.wait_for(divide(crop)) for crop in batch], 3))
    figure(f"superpixels, {backend}, 256 pictures of 224 × 224: a batch", together * 1e3, "ms")
    figure(f"superpixels, {backend}, 256 pictures of 224 × 224: a loop", apart * 1e3, "ms")
    figure(f"superpixels, {backend}, 256 pictures of 224 × 224: the batch's speed-up", apart / together, at_least=2)


@pytest.mark.parametrize("case", ["size=300 at 480 × 270", "a Ward tree at 480 × 270", "4 pictures of 224 × 224"])
def test_what_a_gpu_is_asked_to_do(case, request, photos, crops, figure):
    """From device memory to device memory. Only the number of rounds grows with the picture, and slowly."""
    if not request.config.getoption("--emulate"):
        pytest.skip("needs --emulate")
    from tests.emulator import emulation
    from tests.emulator.traffic import counting

    small = next(iter(photos.values()))[::8, ::8]
    pixels, call = {
        "size=300 at 480 × 270": (small, partial(gpuseg.superpixels, size=300)),
        "a Ward tree at 480 × 270": (small, lambda image: gpuseg.hierarchy(image, criterion="ward")),
        "4 pictures of 224 × 224": (crops[:4], partial(gpuseg.superpixels, regions=196, batch=True)),
    }[case]
    with emulation(itertools.count()) as cupy:
        backends.load_cuda()  # which probes the device
        with counting() as traffic:
            call(cupy.asarray(np.ascontiguousarray(pixels)))
    figure(f"{case}, emulated: rounds", traffic.rounds)
    figure(f"{case}, emulated: launches", traffic.launches)
    figure(f"{case}, emulated: waits", traffic.waits)
    figure(f"{case}, emulated: waits a round", traffic.waits / traffic.rounds, at_most=1)
    figure(f"{case}, emulated: downloaded", traffic.downloaded_bytes, "bytes")
