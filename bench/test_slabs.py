"""Pictures in slabs: time, memory and scratch space. `--huge` adds 50,000 × 50,000, which needs 30 GB of disk."""

import filecmp
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from time import perf_counter

import numpy as np
import psutil
import pytest
import tifffile

import gpuseg
from gpuseg.benchmark import pictures, timing
from gpuseg.benchmark.memory import resident_bytes
from gpuseg.io.images import open_image

HUGE = 50_000


class Mosaic:
    """Photographs side by side, made as they are read."""

    dtype = np.dtype(np.uint8)

    def __init__(self, photos, height, width):
        self.photos, self.shape = list(photos), (height, width, 3)

    def __getitem__(self, key):
        (start, stop, _), (tall, wide, _) = key[0].indices(self.shape[0]), self.photos[0].shape
        rows = np.empty((stop - start, *self.shape[1:]), np.uint8)
        for top in range(start - start % tall, stop, tall):
            for left in range(0, self.shape[1], wide):
                photo = self.photos[(top // tall + left // wide) % len(self.photos)]
                part = photo[max(start - top, 0) : stop - top, : self.shape[1] - left]
                rows[max(top - start, 0) :][: len(part), left : left + wide] = part
        return rows


class Corner:
    """An array of zeros, or one that takes labels, of which only the far corner is kept."""

    def __init__(self, corner, side):
        self.corner, self.dtype, self.shape = corner, corner.dtype, (side, side, *corner.shape[2:])

    def _overlap(self, key):
        (start, stop, _), top = key[0].indices(self.shape[0]), self.shape[0] - len(self.corner)
        return (
            stop - start,
            slice(max(start - top, 0), max(stop - top, 0)),
            np.s_[max(top - start, 0) :, -self.corner.shape[1] :],
        )

    def __getitem__(self, key):
        height, own, place = self._overlap(key)
        rows = np.zeros((height, *self.shape[1:]), self.dtype)
        rows[place] = self.corner[own]
        return rows

    def __setitem__(self, key, rows):
        _, own, place = self._overlap(key)
        self.corner[own] = rows[place]


@pytest.fixture
def huge(request):
    if not request.config.getoption("--huge"):
        pytest.skip("needs --huge")


def size_of(folder):
    try:
        return sum(path.stat().st_size for path in folder.rglob("*"))
    except FileNotFoundError:
        return 0


def command(*arguments):
    """Its seconds, and its peak resident memory."""
    start, peak = perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "gpuseg", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        psutil.wait_procs([process], 0.02)
    assert not process.wait()
    return perf_counter() - start, peak


def save_mosaic(path, photos, side):
    tifffile.imwrite(path, Mosaic(photos.values(), side, side)[:,], tile=(512, 512), compression="zstd")
    return path


def test_400_million_pixels_in_a_gigabyte(photos, tmp_path, figure):
    options = ["-q", 256, "--delta", 1, "--min-size", 20, "--table", "--backend", "cpu"]
    small = save_mosaic(tmp_path / "small.tif", photos, 6000)
    for budget in ("300MB", "100GB"):  # compiles
        command("segment", small, *options, "--memory", budget, "-o", tmp_path / budget)
    job = ["segment", save_mosaic(tmp_path / "a.tif", photos, 20_000), *options]
    whole, _ = command(*job, "-o", tmp_path / "whole")
    seconds, peak = command(*job, "-o", tmp_path / "slabs", "--memory", "1GB")
    assert filecmp.cmp(tmp_path / "whole/a.regions.csv", tmp_path / "slabs/a.regions.csv", shallow=False)
    with open_image(tmp_path / "whole/a.labels.tif") as one, open_image(tmp_path / "slabs/a.labels.tif") as other:
        for top in range(0, 20_000, 2048):
            assert np.array_equal(one.read(0, top, top + 2048).pixels, other.read(0, top, top + 2048).pixels)
    figure("400 M pixels in 1 GB, file to file", seconds, "s")
    figure("400 M pixels in 1 GB, over the whole picture's time", seconds / whole, "×", at_most=2)
    figure("400 M pixels in 1 GB: peak resident memory", peak / 1e9, "GB", at_most=1.3)


@pytest.mark.usefixtures("huge")
@pytest.mark.parametrize("q", [32, 4096])
def test_50_000_squared_in_4_gigabytes(photos, tmp_path, figure, q):
    segment, used = partial(gpuseg.srm, q=q, backend="cpu"), []
    segment(next(iter(photos.values())), memory="200MB")  # compiles
    usual = np.mean([min(timing.seconds(partial(segment, it)) for _ in range(3)) for it in photos.values()])

    out, before, start = Corner(np.zeros((1, 1), np.int32), HUGE), resident_bytes(), perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(segment, Mosaic(photos.values(), HUGE, HUGE), out=out, memory="4GB", scratch=tmp_path)
        while not wait([running], 0.2).done:  # seldom, so as to take no time from the work
            used.append((resident_bytes() - before, size_of(tmp_path)))
    seconds, name, (memory, scratch) = perf_counter() - start, f"50,000² in 4 GB, q={q}", np.max(used, axis=0)
    assert running.result().corner[0, 0] > 0
    figure(name, seconds, "s")
    figure(f"{name}: time a pixel, over 4K's", seconds / HUGE**2 / (usual / (3840 * 2160)), "×", at_most=2.5)
    figure(f"{name}: memory added", memory / 1e9, "GB", at_most=4)
    figure(f"{name}: scratch", scratch / HUGE**2, "B a pixel", at_most=12)


@pytest.mark.usefixtures("huge")
def test_a_photograph_in_the_far_corner(photos, tmp_path, figure):
    photo = next(iter(photos.values()))
    mask, out = Corner(np.ones(photo.shape[:2], bool), HUGE), Corner(np.zeros(photo.shape[:2], np.int32), HUGE)
    start = perf_counter()
    gpuseg.srm(Corner(photo, HUGE), mask=mask, out=out, memory="4GB", scratch=tmp_path)
    figure("a photograph in the corner of 50,000²", perf_counter() - start, "s")
    assert np.array_equal(out.corner, gpuseg.srm(photo))


def test_two_workers_over_one(photos, tmp_path, figure):
    from distributed import LocalCluster

    from gpuseg.cli import main

    path, seconds = save_mosaic(tmp_path / "a.tif", photos, 14_000), {}
    small = save_mosaic(tmp_path / "small.tif", photos, 6000)
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster:
            options = ["--scheduler", cluster.scheduler_address, "--memory", f"{workers}GB", "--backend", "cpu"]
            for file in (small, path):  # the first loads the compiled code
                start = perf_counter()
                assert not main(["segment", str(file), "-o", str(tmp_path / str(workers)), *options])
                seconds[workers] = perf_counter() - start
    figure("196 M pixels on two Dask workers, file to file", seconds[2], "s")
    figure("two Dask workers over one", seconds[1] / seconds[2], "×", at_least=1.6)


@pytest.mark.usefixtures("huge")
@pytest.mark.parametrize("backend", ["cuda"], indirect=True)
def test_1024_cubed_in_8_gigabytes_of_device_memory(backend, tmp_path, figure):
    import cupy

    volume, labels, seconds = np.tile(pictures.volume(4096, 4096)[:256, :256, :256], (4, 4, 4)), {}, {}
    cupy.get_default_memory_pool().set_limit(8 * 10**9)
    try:
        for name in ("cpu", backend):
            gpuseg.srm(volume[:64], 32, volume=True, backend=name, memory="2GB", scratch=tmp_path)  # compiles
            start = perf_counter()
            labels[name] = gpuseg.srm(volume, 32, volume=True, backend=name, scratch=tmp_path)
            seconds[name] = perf_counter() - start
    finally:
        cupy.get_default_memory_pool().set_limit(0)
    assert np.array_equal(*labels.values())
    figure("1024³ in 8 GB of device memory, over the CPU's time", seconds[backend] / seconds["cpu"], "×", at_most=1 / 3)
