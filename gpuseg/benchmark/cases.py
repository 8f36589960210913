"""Measure one method on one back end and one picture, in a process of its own."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np

import gpuseg
from gpuseg.benchmark import analyses, calls, memory, pictures, timing
from gpuseg.benchmark.peers import PEERS
from gpuseg.methods.merging import Options
from gpuseg.runtime import threads
from gpuseg.typing import BackendName

_FRAMES_A_CORE = 4  # in the shortest stream
_LOADING_PIXELS = 140_000  # enough to take the threaded paths, so that all code is loaded before memory is measured


@dataclass(frozen=True)
class Case:
    method: str  # one of `gpuseg bench`'s, or the name of a peer
    backend: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """Times are in seconds. What cannot be had for a peer is None."""

    cold_start: float
    median: float
    p95: float
    samples: int
    frames_per_second: float
    host_bytes: int | None = None
    device_bytes: int | None = None
    stages: dict[str, float] = field(default_factory=dict)
    regions: int | None = None
    digest: str | None = None


@contextmanager
def stored(picture: np.ndarray) -> Iterator[Path]:
    """A file from which fresh processes load the picture, with no garbage left for the measured call to reuse."""
    with TemporaryDirectory(prefix="gpuseg-bench-") as folder:
        np.save(Path(folder, "picture.npy"), picture)
        yield Path(folder, "picture.npy")


def measure(case: Case, picture: Path, at_least: float = 0, rounds: int = 3) -> Result:
    """Time the case, from host memory to host memory, for `rounds` calls or `at_least` seconds."""
    work = _measure
    if case.method in PEERS:
        work = _measure_peer
    elif case.method in analyses.ANALYSES:
        work = _measure_analysis
    elif case.method in calls.WHOLE_JOBS:
        work = _measure_job
    return memory.in_fresh_process(work, case, picture, at_least, rounds, time.time())


def bytes_per_pixel(method: str, picture: np.ndarray, **options: Any) -> float:
    """The peak memory of one call on the CPU, with its result and without its input."""
    with stored(picture) as file:
        peak = memory.in_fresh_process(_peak, Case(method, "cpu", options), file)
    return peak / math.prod(calls.pixels_shape(picture, options))


def _call(case: Case, picture: np.ndarray) -> Callable[[], Any]:
    return calls.prepared(case.method, picture, {"backend": case.backend, **case.options})


def _load_code(case: Case, picture: np.ndarray) -> None:
    axes = len(calls.pixels_shape(picture, case.options))
    _call(case, picture[(slice(round(_LOADING_PIXELS ** (1 / axes))),) * axes].copy())()


def _peak(case: Case, file: Path) -> int:
    picture = np.load(file)
    _load_code(case, picture)
    return memory.with_peak(_call(case, picture))[1]


def _load(file: Path, launched: float) -> tuple[np.ndarray, float]:
    """The picture, and the time of launch had loading it taken none."""
    start = time.time()
    return np.load(file), launched + time.time() - start


def _measure(case: Case, file: Path, at_least: float, rounds: int, launched: float) -> Result:
    picture, launched = _load(file, launched)
    _load_code(case, picture)
    call = _call(case, picture)
    idle = memory.resident_bytes()
    labels, host_bytes = memory.with_peak(call)
    cold_start = time.time() - launched
    regions = int(labels.max())
    digest = _digest(labels)
    del labels
    if case.method in ("stream", "follow"):
        frames = pictures.sway(picture) if case.method == "follow" else [picture]
        stream = partial(getattr(gpuseg, case.method), backend=case.backend, **case.options)
        count = _FRAMES_A_CORE * threads.cores()
        feed = partial(timing.throughput, stream, frames, count, warm_up=timing.WARM_UP_FRAMES[case.backend])
        host_bytes = memory.resident_bytes() - idle + memory.with_peak(feed)[1]
        rate, times = feed(at_least)
        stages = {}
        call = feed
    else:
        times = timing.latencies(call, rounds, at_least)
        rate = len(times) / sum(times)
        stages = timing.by_stage(call, rounds)
    return Result(cold_start, *_spread(times), rate, host_bytes, _device_peak(case, call), stages, regions, digest)


def _measure_job(case: Case, file: Path, at_least: float, rounds: int, launched: float) -> Result:
    """The times are a frame's share of the whole job's."""
    from gpuseg.benchmark.whole_jobs import JOBS  # the other cases' cold starts do not load the file formats

    picture, launched = _load(file, launched)
    with TemporaryDirectory(dir=file.parent) as folder:
        job = JOBS[case.method](picture, Path(folder), Options(**case.options), cast(BackendName, case.backend))
        launched += timing.seconds(job.write_input)
        job.run()
        cold_start = time.time() - launched
        labels = job.first_labels()
        times = [seconds / job.count for seconds in timing.latencies(job.run, rounds, at_least)]
        rate = len(times) / sum(times)
        return Result(cold_start, *_spread(times), rate, None, None, job.stages(), int(labels.max()), _digest(labels))


def _digest(labels: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(labels, "<i4").data).hexdigest()[:12]


def _device_peak(case: Case, call: Callable[[], Any]) -> int | None:
    return memory.device_bytes() + memory.with_peak(call, memory.device_bytes)[1] if case.backend == "cuda" else None


def _measure_analysis(case: Case, file: Path, at_least: float, rounds: int, launched: float) -> Result:
    picture, launched = _load(file, launched)
    labels, launched = _load(analyses.labels_beside(file), launched)
    analyses.analyse(case.method, case.backend, labels[:2], picture[:2])  # loads the code
    call = partial(analyses.analyse, case.method, case.backend, labels, picture)
    table, host_bytes = memory.with_peak(call)
    cold_start = time.time() - launched
    times = timing.latencies(call, rounds, at_least)
    peaks = host_bytes, _device_peak(case, call)
    rate = len(times) / sum(times)
    return Result(cold_start, *_spread(times), rate, *peaks, {}, int(labels.max()), analyses.digest(table))


def _measure_peer(case: Case, file: Path, at_least: float, rounds: int, launched: float) -> Result:
    picture, launched = _load(file, launched)
    peer = PEERS[case.method]
    call = partial(peer.segment, picture)
    if peer.rival_of in analyses.ANALYSES:
        labels, launched = _load(analyses.labels_beside(file), launched)
        call = partial(peer.segment, labels, picture)
    peer.installed()  # imports it, so that a slow peer's first call can stand as its only sample
    first = timing.seconds(call)
    cold_start = time.time() - launched
    times = [first] if first > at_least else timing.latencies(call, rounds, at_least)
    return Result(cold_start, *_spread(times), len(times) / sum(times))


def _spread(times: list[float]) -> tuple[float, float, int]:
    return float(np.median(times)), float(np.percentile(times, 95)), len(times)
