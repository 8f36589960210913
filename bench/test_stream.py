"""Frames a second through `stream`, from host memory to host memory, and its memory over a long run."""

from collections import deque
from functools import partial
from itertools import cycle, islice

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg.benchmark import memory, pictures, timing
from gpuseg.runtime import threads

FLAT_MEMORY = 5  # MB, which 4,000 frames would pass by keeping 1.3 kB each


def gpu_file_rate(decoded):
    """The target at 4K from file to file, given how many frames a second the decoder alone gives."""
    return min(150, 0.9 * decoded)


def frames_at(size, photos):
    return [np.array(Image.fromarray(photo).reduce({"4K": 1, "1080p": 2}[size])) for photo in photos.values()]


def one_thread_loop(frames):
    with threads.limit(1):
        yield from (gpuseg.srm(frame, 32, backend="cpu") for frame in frames)


@pytest.mark.parametrize(("size", "gpu_target"), [("4K", 350), ("1080p", 1200)])
def test_rate(backend, size, gpu_target, photos, benchmark, figure):
    frames, stream = frames_at(size, photos), partial(gpuseg.stream, backend=backend)
    count = 2 * gpu_target if backend == "cuda" else 20 * threads.cores()
    deque(stream(frames), maxlen=0)  # compiles
    rate, _ = benchmark.pedantic(timing.throughput, (stream, frames, count, 0, timing.WARM_UP_FRAMES[backend]))
    figure(f"stream, {backend}, {size}", rate, "frames/s", at_least=gpu_target if backend == "cuda" else None)
    if backend == "cpu":
        alone, _ = timing.throughput(one_thread_loop, frames, 10)
        figure(f"stream, cpu, {size}: speed over a one-thread loop", rate / alone, "×", at_least=1.7)


def growth(backend):
    """Megabytes of host and of device memory gained between frames 1,000 and 30,000."""
    wide = pictures.photograph(180, 640)
    frames = islice(cycle(wide[:, left : left + 320] for left in range(0, 320, 5)), 30_000)
    results = gpuseg.track(gpuseg.stream(frames, backend=backend))

    def after(count):
        deque(islice(results, count), maxlen=0)
        return np.array([memory.resident_bytes(), memory.device_bytes() if backend == "cuda" else 0]) / 1e6

    early = after(1000)
    return after(28_999) - early


def test_memory_is_flat(backend, figure):
    host, device = memory.in_fresh_process(growth, backend)
    name = f"stream and track, {backend}, frames 1,000 to 30,000"
    figure(f"{name}: growth in memory", host, "MB", at_most=FLAT_MEMORY)
    if backend == "cuda":
        figure(f"{name}: growth in device memory", device, "MB", at_most=FLAT_MEMORY)
