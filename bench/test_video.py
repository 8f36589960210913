"""`track` and `gpuseg video`, on the clips in `--clips` or on a generated pan."""

import subprocess
import sys
import time
from collections import deque
from functools import partial
from itertools import pairwise
from statistics import median

import numpy as np
import psutil
import pytest
import tifffile

import gpuseg
from bench.test_stream import FLAT_MEMORY, gpu_file_rate
from gpuseg import backends
from gpuseg.benchmark import pictures, timing
from gpuseg.cli import main
from gpuseg.io.video import open_clip
from tests.clips import greedy_overlap, same_partition, write_clip


def pan(count, height, width):
    wide = pictures.photograph(height, 2 * width)
    return [wide[:, left : left + width] for left in np.abs(np.arange(count) * 2 % (2 * width) - width)]


def drain(results):
    deque(results, maxlen=0)


def frames_of(path):
    """As the command reads them, which for untagged HD is not as PyAV does."""
    with open_clip(path, range(sys.maxsize)) as clip:
        return [frame.pixels for frame in clip.frames]


@pytest.fixture(scope="module")
def clips(request, tmp_path_factory):
    """Path → decoded frames."""
    pytest.importorskip("av")
    folder = request.config.getoption("--clips")
    if folder is None:
        folder = tmp_path_factory.mktemp("clips")
        write_clip(folder / "pan.mp4", pan(100, 720, 1280))
    return {path: frames_of(path) for path in sorted(folder.iterdir())}


def test_command(backend, clips, tmp_path, benchmark, figure):
    def command(path):
        assert main(["video", str(path), "-o", str(tmp_path), "--q", "32", "--backend", backend]) == 0

    def read(path):
        with open_clip(path, range(sys.maxsize)) as clip:
            drain(clip.frames)

    def stream(path):
        drain(gpuseg.stream(clips[path], backend=backend))

    def in_turn():
        """The three take turns, so that a drift in the machine's speed slows them alike."""
        rounds.append([[timing.seconds(partial(step, path)) for step in (command, read, stream)] for path in clips])

    rounds = []
    benchmark.pedantic(in_turn, rounds=3)
    seconds, decoding, streaming = np.median(rounds, axis=0).T
    figure(f"gpuseg video, {backend}", [len(frames) for frames in clips.values()] / seconds, "frames/s")
    share = 100 * np.divide(streaming, np.maximum(seconds - decoding, streaming))
    figure(f"gpuseg video, {backend}, less decoding: share of stream's rate", share, "%", at_least=70, every=True)
    for path, frames in clips.items():
        with tifffile.TiffFile(tmp_path / f"{path.stem}.labels.tif") as tiff:
            expected = gpuseg.stream(frames, backend=backend)
            assert all(
                same_partition(page.asarray(), labels) for page, labels in zip(tiff.pages, expected, strict=True)
            )


def test_command_at_4k(backend, photos, tmp_path, timed, figure):
    photo, count = next(iter(photos.values())), 600 if backend == "cuda" else 30
    wide = np.hstack([photo, photo[:, ::-1]])
    clip = write_clip(tmp_path / "pan.mp4", [wide[:, 4 * step :][:, : photo.shape[1]] for step in range(count)])

    def command():
        assert main(["video", str(clip), "-o", str(tmp_path), "--method", "srm", "--backend", backend]) == 0

    def read():
        with open_clip(clip, range(sys.maxsize)) as opened:
            drain(opened.frames)

    rate, decoded = count / timed(lambda call: call(), [command, read], rounds=1)
    target = gpu_file_rate(decoded) if backend == "cuda" else None
    figure(f"gpuseg video --method srm, {backend}, 4K, file to file", rate, "frames/s", at_least=target)
    figure("decoding that clip alone", decoded, "frames/s")


def test_command_memory_is_flat(tmp_path, figure):
    pytest.importorskip("av")
    clip = write_clip(tmp_path / "long.mp4", pan(5000, 144, 256))

    def peak(frames):
        options = ["--preview", "--table", "--backend", "cpu", "--stop", str(frames)]
        process, most = psutil.Popen([sys.executable, "-m", "gpuseg", "video", clip, "-o", tmp_path, *options]), 0
        while process.poll() is None:
            most = max(most, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return most / 1e6

    peak(2)  # compiles
    figure(
        "gpuseg video, all outputs, 5,000 frames over 1,000: peak memory",
        peak(5000) - peak(1000),
        "MB",
        at_most=FLAT_MEMORY,
    )


def test_track_on_clips(clips, timed, figure):
    labels = [list(gpuseg.stream(frames, backend="cpu")) for frames in clips.values()]
    seconds = timed(lambda frames: drain(gpuseg.track(frames)), labels)
    streaming = [timing.seconds(partial(drain, gpuseg.stream(frames, backend="cpu"))) for frames in clips.values()]
    figure("track, cpu, clips: time over stream's", seconds / streaming, "×", at_most=0.25, every=True)
    gains = []
    for frames in labels:
        kept = sum(np.count_nonzero(before == after) for before, after in pairwise(gpuseg.track(frames)))
        gains.append(100 * (kept / sum(greedy_overlap(*pair) for pair in pairwise(frames)) - 1))
    figure("track, clips: more pixels keep their id than by greedy matching", gains, "%", at_least=0, every=True)


def test_track_on_a_pan(backend, photos, timed, figure):
    """4K labels where that back end leaves them, so device labels for CUDA."""
    place = backends.load_cuda().to_device if backend == "cuda" else np.asarray

    def finished(results):
        drain(results)
        if backend == "cuda":
            backends.load_cuda().runtime.synchronize()

    labels, segmenting = [], []
    for photo in photos.values():
        frames = [place(np.roll(photo, 8 * step, axis=1)) for step in range(3)]
        labels.append([gpuseg.srm(frame, 32, backend=backend) for frame in frames] * 3)
        segmenting.append(
            median(timing.latencies(lambda it=frames[0]: finished([gpuseg.srm(it, 32, backend=backend)])))
        )
    seconds = timed(lambda frames: finished(gpuseg.track(frames)), labels) / 9
    figure(f"track, {backend}, 4K", seconds * 1e3, "ms")
    figure(f"track, {backend}, 4K: time over srm's", seconds / segmenting, "×", at_most=0.25)
