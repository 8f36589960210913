"""`srm` and `render` at 3840 × 2160, from host memory to host memory."""

import itertools
from contextlib import nullcontext
from functools import cache, partial
from statistics import median

import numpy as np
import pytest

import gpuseg
from gpuseg import backends
from gpuseg.benchmark import pictures, timing
from gpuseg.methods import merging
from gpuseg.sequential.walk import walk

UHD = (2160, 3840)
ROUNDS = {"cpu": 3, "cuda": 15}


def on(backend, **options):
    return partial(gpuseg.srm, backend=backend, **options)


def warm_seconds(call, *arguments):
    return median(timing.latencies(partial(call, *arguments), 4)[1:])


@pytest.fixture(scope="session")
def default_seconds(photos):
    """`default_seconds(backend)` gives the default call's time on each photograph."""
    return cache(lambda backend: np.array([warm_seconds(on(backend), photo) for photo in photos.values()]))


def test_default(backend, photos, timed, figure):
    seconds = timed(on(backend), photos.values(), ROUNDS[backend])
    figure(f"srm, {backend}", seconds * 1e3, "ms", at_most=12 if backend == "cuda" else None)
    runs = [timing.by_stage(partial(on(backend), photo)) for photo in photos.values()]
    for name in runs[0]:
        figure(f"srm, {backend}, stage: {name}", [run.get(name, 0) * 1e3 for run in runs], "ms")


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_the_settings(backend, photos, dtype, figure):
    """The stage's time. On a GPU that includes the wait for its kernels, so it bounds the host's share from above."""
    calls = [partial(on(backend), photo.astype(dtype)) for photo in photos.values()]
    calls[0]()
    runs = [[timing.by_stage(call) for _ in range(3)] for call in calls]
    seconds = np.median([[run["settings"] for run in each] for each in runs], axis=1)
    whole = np.median([[sum(run.values()) for run in each] for each in runs], axis=1)
    name = f"the settings, {backend}, {np.dtype(dtype)}"
    figure(name, seconds * 1e3, "ms", at_most=0.5 if backend == "cuda" else None)
    figure(f"{name}, of the call", 100 * seconds / whole, "%", at_most=3 if backend == "cpu" else None)


FIJI = {"rule": "srm", "q": 250}


@pytest.mark.parametrize(("options", "speed"), [({"q": 32}, 12), (FIJI, 9)], ids=["q=32", "fiji"])
def test_grey_against_dpm_srm(options, speed, greys, peer_seconds, timed, figure):
    theirs, ours = peer_seconds("dpm_srm"), timed(on("cpu", **options), greys.values())
    name = "grey, rule='srm', q=250" if options is FIJI else "grey, q=32"
    figure(f"srm, cpu, {name}", ours * 1e3, "ms")
    figure(f"srm, cpu, {name}: speed over dpm_srm", theirs / ours, "×", at_least=speed)
    figure(f"srm, cpu, {name}: least speed over dpm_srm", min(theirs / ours), "×", at_least=6)
    if options is not FIJI:
        figure("dpm_srm, Q = 25", theirs * 1e3, "ms")


@pytest.mark.parametrize(("options", "share"), [({"q": 4096}, 43), (FIJI, 52)], ids=["q=4096", "fiji"])
def test_serial_part(options, share, photos, peer_seconds, serial_seconds, figure):
    """What a call in colour leaves to one thread. The targets are half of what version 0.1.0 left."""
    seconds = np.array([serial_seconds(partial(on("cpu", **options), photo)) for photo in photos.values()])
    name = "the serial part, " + ("rule='srm', q=250" if options is FIJI else "q=4096")
    figure(name, seconds * 1e3, "ms")
    figure(f"{name}: speed over dpm_srm", peer_seconds("dpm_srm") / seconds, "×", at_least=share)


def test_colour_against_opencv(photos, peer_seconds, timed, figure):
    theirs, ours = peer_seconds("opencv"), timed(on("cpu"), photos.values())
    figure("OpenCV's graph segmentation", theirs * 1e3, "ms")
    figure("srm, cpu: speed over OpenCV", theirs / ours, "×", at_least=12)


def ellipse(height, width):
    return np.add.outer(np.linspace(-1, 1, height) ** 2, np.linspace(-1, 1, width) ** 2) < 1


OPTIONS = {
    "q=256": lambda: {"q": 256},
    "q=1024": lambda: {"q": 1024},
    "delta=8": lambda: {"delta": 8},
    "min_size=500": lambda: {"min_size": 500},
    "occlusion": lambda: {"occlusion": True},
    "rule=srm": lambda: {"rule": "srm"},
    "mask": lambda: {"mask": ellipse(*UHD)},
    "float32": dict,
}


@pytest.mark.parametrize("name", OPTIONS)
def test_option(backend, name, photos, default_seconds, timed, figure):
    inputs = [photo / np.float32(255) for photo in photos.values()] if name == "float32" else photos.values()
    seconds = timed(on(backend, **OPTIONS[name]()), inputs)
    figure(f"srm, {backend}, {name}", seconds * 1e3, "ms", at_most=20 if (backend, name) == ("cuda", "q=256") else None)
    if backend == "cpu":
        figure(f"srm, cpu, {name}: time over the default's", seconds / default_seconds("cpu"), "×", at_most=2)


def test_render(photos, default_seconds, timed, figure):
    seconds = timed(lambda pair: gpuseg.render(*pair), [(on("cpu")(photo), photo) for photo in photos.values()])
    figure("render, cpu", seconds * 1e3, "ms")
    figure("render, cpu: time over srm's", seconds / default_seconds("cpu"), "×", at_most=0.5)


def test_small_picture(photos, timed, figure):
    scaled = [np.ascontiguousarray(photo[:2112:33, ::60]) for photo in photos.values()]
    seconds = timed(lambda case: gpuseg.srm(*case), [(photo, q) for q in (32, "auto") for photo in scaled], rounds=300)
    figure("srm, 64 × 64, q=32", seconds[: len(scaled)] * 1e3, "ms", at_most=0.28)
    figure("srm, 64 × 64", seconds[len(scaled) :] * 1e3, "ms")


@pytest.mark.parametrize("name", pictures.GENERATED)
def test_any_picture(backend, name, default_seconds, timed, figure):
    picture, layout = pictures.GENERATED[name](*UHD), pictures.LAYOUTS.get(name, {})
    seconds = timed(on(backend, **layout), [picture])
    figure(f"srm, {backend}, generated {name}", seconds * 1e3, "ms")
    if backend == "cuda":
        ratio = seconds / warm_seconds(on("cpu", **layout), picture)
        figure(f"srm, cuda, generated {name}: time over the CPU's", ratio, "×", at_most=1.2)
        assert np.array_equal(on("cuda", **layout)(picture), on("cpu", **layout)(picture))
    else:
        limit = None if layout else 3  # a volume has more edges than a photograph, and sixteen bands more samples
        ratio = seconds / np.median(default_seconds("cpu"))
        figure(f"srm, cpu, generated {name}: time over a photograph's", ratio, "×", at_most=limit)


@pytest.mark.parametrize(("q", "share"), [(32, 220), (256, 110)], ids=["cuda-default", "cuda-q=256"])
def test_host_share(q, share, request, photos, monkeypatch, figure):
    """What the CUDA path leaves to the host. The lists are the same under emulation, which takes minutes."""
    emulated = request.config.getoption("--emulate")
    if not emulated and not backends.status().usable:
        pytest.skip("needs a GPU, or --emulate")
    from tests.emulator import emulation

    edges, pieces, seconds = [], [], []
    with emulation(itertools.count()) if emulated else nullcontext():

        def watched(contraction, rule):
            edges.append(len(contraction.lists.edge_ids))
            pieces.append(len(contraction.lists.piece_ids))
            again = partial(walk, contraction._replace(fetch_maps=cache(contraction.fetch_maps)), rule)
            seconds.append(timing.by_stage(again, 9)["host"])
            return again()

        monkeypatch.setattr(merging, "walk", watched)
        on("cuda", q=q)(next(iter(photos.values()))[:512, :512])  # compiles
        del edges[:], pieces[:], seconds[:]
        for photo in photos.values():
            labels = on("cuda", q=q)(photo)
            with monkeypatch.context() as unwatched:
                unwatched.setattr(merging, "walk", walk)
                assert np.array_equal(labels, on("cpu", q=q)(photo))

    name, limits = f"the host's share of cuda, q={q}", (3, 2) if q == 32 else (None, None)
    figure(f"{name}: edges", np.divide(edges, 1e6), "M", at_most=limits[0], every=True)
    figure(f"{name}: pieces", np.divide(pieces, 1e6), "M", at_most=limits[1], every=True)
    figure(name, np.multiply(seconds, 1e3), "ms")
    theirs = request.getfixturevalue("peer_seconds")("dpm_srm")
    figure(f"{name}: speed over dpm_srm", theirs / seconds, "×", at_least=share)
