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
from gpuseg.methods.video.follow import identities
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
