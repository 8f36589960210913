"""Fixtures for the benchmark suite, and the table of figures and targets that ends a run."""

from functools import cache
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import pytest
from rich import box
from rich.console import Console
from rich.table import Table

from gpuseg import backends
from gpuseg.benchmark import machine, peers, pictures, timing
from gpuseg.runtime import threads

UHD = (2160, 3840)
FIGURES = []


def pytest_addoption(parser):
    parser.addoption("--photos", type=Path, metavar="FOLDER", help="photographs to use in place of generated ones")
    parser.addoption("--clips", type=Path, metavar="FOLDER", help="videos to use in place of a generated one")
    parser.addoption("--tissue", type=Path, metavar="FILE", help="stained tissue to use in place of scikit-image's")
    parser.addoption("--huge", action="store_true", help="also run pictures of billions of pixels, for some minutes")
    parser.addoption("--emulate", action="store_true", help="take the host's share of the CUDA path from emulation")


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    """Each back end's name. `-k cuda` and `-k "not cuda"` select by it."""
    if request.param == "cuda" and not backends.status().usable:
        pytest.skip(backends.status().reason)
    return request.param


@pytest.fixture(scope="session")
def photos(request):
    """Name → 2160 × 3840 RGB array."""
    folder = request.config.getoption("--photos")
    if folder is None:
        return {"generated": pictures.photograph(*UHD)}
    return {name: pictures.fit(photo, *UHD) for name, photo in pictures.read_photographs([folder]).items()}


@pytest.fixture(scope="session")
def greys(photos):
    return {name: pictures.grey(photo) for name, photo in photos.items()}


@pytest.fixture(scope="session")
def peer_seconds(photos, greys):
    """`peer_seconds(name)` gives that peer's time on each photograph, measured once a run, or skips the test."""

    @cache
    def measure(name):
        peer = peers.PEERS[name]
        if not peer.installed():
            pytest.skip(f"{name} is not installed")
        inputs = (greys if peer.grey else photos).values()
        return np.array([timing.seconds(lambda photo=photo: peer.segment(photo)) for photo in inputs])

    return measure


@pytest.fixture
def timed(benchmark):
    """`timed(call, inputs)` gives the median seconds of `call(x)` for each x. A test may use it once.

    In pytest-benchmark's own table, a round is one call on every input.
    """

    def measure(call, inputs, rounds=3):
        inputs, times = list(inputs), []
        call(inputs[0])  # compiles, and fills the memory pools
        benchmark.pedantic(lambda: times.append([timing.seconds(lambda x=x: call(x)) for x in inputs]), rounds=rounds)
        return np.median(times, axis=0)

    return measure


@pytest.fixture
def serial_seconds(monkeypatch):
    """`serial_seconds(call)` gives its median time outside the work that threads share."""
    if threads.cores() == 1:
        pytest.skip("needs two cores")
    each, shared = threads.each, []

    def watched(work, items):
        start, results = perf_counter(), each(work, items)
        shared.append((perf_counter() - start) * (len(items) > 1))
        return results

    def once(call):
        shared.clear()
        return timing.seconds(call) - sum(shared)

    monkeypatch.setattr(threads, "each", watched)
    return lambda call: median([once(call) for _ in range(6)][1:])


@pytest.fixture
def figure(request):
    """`figure(name, values, unit, at_most=, at_least=)` records one value, or one for each photograph.

    The target applies to their median, or with `every=True` to each. A miss fails the test, once it has ended.
    """

    def record(name, values, unit="", *, at_most=None, at_least=None, every=False):
        values = np.atleast_1d(values).astype(float).tolist()
        judged = values if every else [median(values)]
        met, target = None, ""
        if at_most is not None:
            met, target = max(judged) <= at_most, f"≤ {at_most:.3g}"
        if at_least is not None:
            met, target = min(judged) >= at_least, f"≥ {at_least:.3g}"
        row = {"name": name, "values": values, "unit": unit, "target": target, "met": met}
        FIGURES.append({"test": request.node.nodeid, **row})

    return record


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    missed = [row["name"] for row in FIGURES if row["test"] == item.nodeid and row["met"] is False]
    if missed:
        pytest.fail("missed: " + "; ".join(missed), pytrace=False)
    return result


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info["gpuseg"] = machine.describe()


def pytest_benchmark_update_json(config, benchmarks, output_json):
    output_json["figures"] = FIGURES


def pytest_terminal_summary(terminalreporter, config):
    if not FIGURES:
        return
    table = Table("figure", "median", "range", "target", "", box=box.MARKDOWN)
    for row in FIGURES:
        values, verdict = row["values"], {None: "", True: "met", False: "MISSED"}[row["met"]]
        spread = f"{_rounded(min(values))} to {_rounded(max(values))}" if len(values) > 1 else ""
        table.add_row(row["name"], f"{_rounded(median(values))} {row['unit']}", spread, row["target"], verdict)
    console = Console(width=160, markup=False, color_system=None)
    with console.capture() as text:
        console.print(table)
    source = "your photographs" if config.getoption("--photos") else "generated pictures"
    terminalreporter.section(f"{machine.summary(machine.describe())}; {source}")
    terminalreporter.write(text.get())


def _rounded(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
