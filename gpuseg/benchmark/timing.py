"""Wall-clock times of calls and of streams."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from statistics import median
from time import perf_counter
from typing import Any

from gpuseg.runtime import stages

# A stream allocates its device and pinned buffers during its first frames, and frees them when it ends.
WARM_UP_FRAMES = {"cpu": 0, "cuda": 50}


def seconds(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def latencies(call: Callable[[], object], rounds: int = 3, at_least: float = 0) -> list[float]:
    """The seconds that each call takes, over `rounds` calls or `at_least` seconds, whichever is longer."""
    times: list[float] = []
    deadline = perf_counter() + at_least
    while len(times) < rounds or perf_counter() < deadline:
        times.append(seconds(call))
    return times


def by_stage(call: Callable[[], object], rounds: int = 3) -> dict[str, float]:
    """The median seconds of each stage. These runs wait for the device between stages, so time the whole apart."""
    runs = []
    for _ in range(rounds):
        with stages.record() as run:
            call()
        runs.append(dict(run))
    return {name: median(run.get(name, 0) for run in runs) for name in runs[0]}


def throughput(
    pipeline: Callable[[Iterator[Any]], Iterable[Any]],
    frames: Iterable[Any],
    count: int,
    at_least: float = 0,
    warm_up: int = 0,
) -> tuple[float, list[float]]:
    """Feed `frames` round and round, `count` times or for `at_least` seconds, whichever is longer.

    Gives the frames a second, and each frame's seconds from going in to coming out. The clock starts once `warm_up`
    more frames have gone in, and stops when the last has come out.
    """
    entered: deque[float] = deque()
    waits: list[float] = []
    start = perf_counter()

    def feed() -> Iterator[Any]:
        nonlocal start
        for fed, frame in enumerate(cycle(frames), -warm_up):
            if fed == 0:
                start = perf_counter()
                waits.clear()
            if fed >= count and perf_counter() >= start + at_least:
                return
            entered.append(perf_counter())
            yield frame

    for _ in pipeline(feed()):
        waits.append(perf_counter() - entered.popleft())
    return len(waits) / (perf_counter() - start), waits
