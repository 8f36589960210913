"""`follow`'s rate beside `stream`'s, the part of a frame that waits for the one before, and memory over a long run."""

from collections import deque
from functools import partial
from itertools import cycle, islice
from time import thread_time

import numpy as np
import pytest

import gpuseg
from bench.test_stream import FLAT_MEMORY, frames_at
from gpuseg.benchmark import memory, pictures, timing
from gpuseg.methods.video.follow.regions import identities
from gpuseg.runtime import threads


@pytest.mark.parametrize("size", ["4K", "1080p"])
def test_rate(backend, size, photos, benchmark, figure):
    methods = [partial(method, backend=backend) for method in (gpuseg.follow, gpuseg.stream)]
    count, rates = 240 if backend == "cuda" else 4 * threads.cores(), []

    def alternately():
        for frames in map(pictures.sway, frames_at(size, photos)):
            rates.append([timing.throughput(it, frames, count, 0, timing.WARM_UP_FRAMES[backend])[0] for it in methods])

    for method in methods:  # compiles
        deque(method(pictures.sway(pictures.photograph(600, 800))), maxlen=0)
    benchmark.pedantic(alternately)
    following, streaming = np.transpose(rates)
    target = 120 if (backend, size) == ("cuda", "4K") else None
    figure(f"follow, {backend}, {size}", following, "frames/s", at_least=target)
    if backend == "cpu":
        figure(f"follow, cpu, {size}: rate over stream's", following / streaming, "×")


@pytest.mark.parametrize("size", [(480, 854), (2160, 3840)], ids=["480p", "4K"])
def test_marked_rate(backend, size, photos, figure):
    """An ellipse of a tenth of the frame is marked. The features are as large as DINOv2's, and cost nothing to make."""
    y, x = np.indices(size) / np.reshape(size, (2, 1, 1)) - 0.5
    mask = y**2 + x**2 < 0.032
    grid = np.random.default_rng(0).normal(size=(21, 37, 384)).astype(np.float32)
    frames = list(islice(cycle(pictures.sway(pictures.fit(next(iter(photos.values())), *size))), 21))
    cases = {
        "a mask": {"markers": mask},
        "a mask and features": {"markers": mask, "features": lambda _: grid},
        "a mask at every tenth frame": {"markers": dict.fromkeys((0, 10, 20), mask)},
    }

    def seconds(frames, **options):
        return timing.seconds(lambda: deque(gpuseg.follow(frames, backend=backend, **options), maxlen=0))

    for options in ({}, *cases.values()):  # compiles
        seconds(frames[:2], **options)
    unmarked = seconds(frames)
    for name, options in cases.items():
        ratio = unmarked / seconds(frames, **options)
        figure(f"follow, {backend}, {size[0]} rows, {name}: rate over unmarked", ratio, "×", at_least=0.5)


def test_the_part_that_waits(photos, monkeypatch, figure):
    def timed(*arguments, propagated=identities.propagated):
        start = thread_time()
        found = propagated(*arguments)
        times[-1].append(thread_time() - start)
        return found

    times = []
    monkeypatch.setattr(identities, "propagated", timed)
    for photo in photos.values():
        times.append([])
        deque(gpuseg.follow(pictures.sway(photo), backend="cpu"), maxlen=0)
    figure("follow, 4K: the part that waits for the last frame", np.median(times, axis=1) * 1e3, "ms", at_most=8)


def growth(backend):
    """Megabytes gained between frames 500 and 2,500."""
    wide = pictures.photograph(180, 640)
    frames = cycle(wide[:, left : left + 320] for left in range(0, 320, 5))
    results = gpuseg.follow(frames, 0.3, backend=backend)

    def after(count):
        deque(islice(results, count), maxlen=0)
        return memory.resident_bytes() / 1e6

    early = after(500)
    return after(2000) - early


def test_memory_is_flat(backend, figure):
    gained = memory.in_fresh_process(growth, backend)
    figure(f"follow, {backend}, frames 500 to 2,500: growth in memory", gained, "MB", at_most=FLAT_MEMORY)
