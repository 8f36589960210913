"""Run every case that `gpuseg bench` was asked for."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import gpuseg
from gpuseg.benchmark import analyses, calls, cases, pictures
from gpuseg.benchmark.cases import Case, Result
from gpuseg.benchmark.peers import PEERS
from gpuseg.errors import BackendError

SLOWEST_PEER = 30  # seconds for one call


@dataclass(frozen=True)
class SweepPlan:
    pictures: Mapping[str, Callable[[int, int], np.ndarray]]  # each gives a picture of any height and width
    sizes: Sequence[tuple[int, int]]
    methods: Sequence[str]
    backends: Sequence[str]
    peers: Sequence[str]
    srm_options: dict[str, Any] = field(default_factory=dict)
    seconds: float = 1


@dataclass(frozen=True)
class Row:
    picture: str
    shape: tuple[int, ...]  # without channels
    method: str
    backend: str  # "peer" for another library
    result: Result | None
    note: str = ""  # why there is no result

    @property
    def megapixels(self) -> float:
        return math.prod(self.shape) / 1e6

    @property
    def limited_by(self) -> str | None:
        """The slowest stage of a whole job."""
        stages = self.result.stages if self.result and self.method in calls.WHOLE_JOBS else {}
        return max(stages, key=stages.__getitem__, default=None)


def run(plan: SweepPlan) -> Iterator[Row]:
    for name, make in plan.pictures.items():
        layout: dict[str, Any] = pictures.LAYOUTS.get(name, {})
        pace: dict[str, float] = {}  # each peer's seconds a megapixel, at the last size that it ran
        for size in sorted(plan.sizes, key=math.prod):
            picture = make(*size)
            shape = calls.pixels_shape(picture, layout)
            with cases.stored(picture) as file:
                if set(plan.methods) & set(analyses.ANALYSES):
                    np.save(
                        analyses.labels_beside(file), gpuseg.srm(picture, **layout, **plan.srm_options, backend="cpu")
                    )
                for method in plan.methods:
                    if method == "polygons" and len(shape) == 3:
                        continue
                    if method in calls.WHOLE_JOBS and (picture.dtype != np.uint8 or picture.shape != (*size, 3)):
                        continue  # H.264 and JPEG hold 8-bit colour
                    options = layout | plan.srm_options if method in (*calls.LIKE_SRM, *calls.WHOLE_JOBS) else layout
                    for backend in plan.backends:
                        yield Row(name, shape, method, backend, *_attempt(Case(method, backend, options), file, plan))
                if picture.dtype == np.uint8 and not layout:
                    yield from (_peer_row(peer, name, picture, file, pace, plan) for peer in plan.peers)


def _peer_row(peer: str, name: str, picture: np.ndarray, file: Path, pace: dict[str, float], plan: SweepPlan) -> Row:
    shape = picture.shape[:2]
    megapixels = math.prod(shape) / 1e6
    if not PEERS[peer].takes(*shape):
        return Row(name, shape, peer, "peer", None, "skipped: it cannot take this shape")
    if pace.get(peer, 0) * megapixels > SLOWEST_PEER:
        return Row(name, shape, peer, "peer", None, f"skipped: a call would take over {SLOWEST_PEER} s")
    with cases.stored(pictures.grey(picture)) if PEERS[peer].grey else nullcontext(file) as given:
        result, note = _attempt(Case(peer, "peer"), given, plan)
    if result:
        pace[peer] = result.median / megapixels
    return Row(name, shape, peer, "peer", result, note)


def _attempt(case: Case, file: Path, plan: SweepPlan) -> tuple[Result | None, str]:
    """A size that does not fit this machine must not cost the figures of those that do."""
    try:
        return cases.measure(case, file, plan.seconds), ""
    except BackendError as error:
        return None, f"failed: {error}"
    except (MemoryError, BrokenExecutor):
        return None, "failed: its process ran out of memory or was killed"


def comparisons(rows: Sequence[Row]) -> list[list[Row]]:
    """The groups of two or more rows that must have the same result."""
    groups: dict[tuple[str, tuple[int, ...], str], list[Row]] = {}
    for row in rows:
        if row.result and row.result.digest:
            job = "srm" if row.method in calls.LIKE_SRM else row.method
            groups.setdefault((row.picture, row.shape, job), []).append(row)
    return [group for group in groups.values() if len(group) > 1]


def agree(group: Sequence[Row]) -> bool:
    return len({row.result.digest for row in group if row.result}) == 1
