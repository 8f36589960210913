import itertools
import sys
import zlib

import numpy as np
import pytest

from gpuseg import backends
from tests.emulator import emulation


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow tests, and more random cases")


def pytest_collection_modifyitems(config, items):
    """Slabs under emulation are the slowest combination. A quick run keeps it only where the cases are random."""
    if config.getoption("--thorough"):
        return
    for item in items:
        has_both = "in slabs" in item.name and "emulated" in item.name
        if item.get_closest_marker("slow") or (has_both and "seeds" not in item.fixturenames):
            item.add_marker(pytest.mark.skip("it is slow; pass --thorough"))


@pytest.fixture
def emulator(request):
    """The stand-in for CuPy, in use by the CUDA back end. Each test has its own order of blocks and threads."""
    with emulation(itertools.count(zlib.crc32(request.node.nodeid.encode()) >> 2)) as cupy:
        yield cupy


def start(request):
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    elif request.param == "gpu" and not backends.status().usable:
        pytest.skip("no GPU")


@pytest.fixture(params=["cpu", "emulated", "gpu"])
def backend(request):
    """What to pass as `backend=`."""
    start(request)
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["emulated", "gpu"])
def cupy(request):
    """CuPy or its stand-in, for tests of device arrays."""
    start(request)
    return sys.modules["cupy"]


@pytest.fixture
def seeds(request):
    """`seeds(n)` is `range(n)`. Emulated launches are slow, so it is then every 5th, and in slabs every 11th.

    A quick run takes less than half of those. Every step is odd, so that cases which alternate all come up.
    """
    name = request.node.name
    is_emulated = "emulated" in name or "emulator" in request.fixturenames
    step = 1 if not is_emulated else 11 if "in slabs" in name else 5
    return lambda count: range(0, count, step if request.config.getoption("--thorough") else 2 * step + 1)


@pytest.fixture(params=["whole", "in slabs"])
def whole_and_in_slabs(request, monkeypatch, tmp_path):
    """Cut every picture that `srm` gets into slabs, of which one at least is one row high.

    Every other small picture on the CPU is cut into single rows.
    """
    if request.param == "whole":
        return
    from gpuseg.methods.srm.slabs import layout, segmenting

    rng = np.random.default_rng(zlib.crc32(request.node.nodeid.encode()))

    def lay_out(needs, _budget, _reserved, _workers, device_memory, _multiple):
        if device_memory is None and needs.height <= 50 and rng.random() < 0.5:
            return layout.Layout(layout.cut(needs.height, 1), 2)
        row, *others = rng.integers(0, needs.height, 1 if device_memory else 4).tolist()
        cuts = sorted({0, row, row + 1, *others, needs.height})
        spans = [layout.Span(a, b, layout.Halo(int(a > 0), int(b < needs.height))) for a, b in itertools.pairwise(cuts)]
        return layout.Layout(spans, 2)

    monkeypatch.setattr("gpuseg.methods.srm.SURELY_ONE_SLAB", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(segmenting, "is_one_slab", lambda *_: False)
    monkeypatch.setattr(segmenting, "lay_out", lay_out)
