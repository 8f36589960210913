import itertools
import sys
import zlib

import pytest

from gpuseg import backends
from tests.emulator import emulation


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
