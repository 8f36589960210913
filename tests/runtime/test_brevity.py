"""General code for brief jobs, and the process that helps to compile it."""

import subprocess

import numpy as np
import pytest

import gpuseg
from gpuseg.jobs import rehearsal
from gpuseg.runtime import brevity, caching, jit, memory, threads
from tests import reference
from tests.commands import blocks


@jit.jit
def width_times_axes(lanes, steps):
    return len(lanes) * len(steps)


@pytest.fixture
def general_only(monkeypatch):
    """As after installing: no specific code is at hand. Gives the types that each function is then called with."""
    calls = set()

    def call(self, *arguments):
        names = self.py_func.__code__.co_varnames
        arguments = [*map(jit._general, names, arguments)] if "lanes" in names[: len(arguments)] else arguments
        calls.add((self.py_func.__module__, self.__name__, *map(self.typeof_pyval, arguments)))
        return jit.CPUDispatcher.__call__(self, *arguments)

    monkeypatch.setattr(jit._Entry, "__call__", call)
    return calls


def test_brief_work_compiles_one_signature_unless_the_specific_one_is_at_hand(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "folders", lambda: caching.Folders([tmp_path], tmp_path))
    assert jit.jit(width_times_axes.py_func)((0, 0), (1, 2)) == 4  # as another process would
    started = []
    with brevity.expecting(2, lambda: started.append(True)):
        brevity.note(brevity.MOST_PIXELS // 2)
        assert width_times_axes((0, 0), (1, 2)) == 4 and not started
        assert [width_times_axes((0,) * n, (1, 2, 3)) for n in (1, 3, 4)] == [3, 9, 12]
        assert len(width_times_axes.signatures) == 2 and started == [True]
        brevity.note(brevity.MOST_PIXELS // 2 + 1)
        assert width_times_axes((0,), (1, 2, 3)) == 3 and len(width_times_axes.signatures) == 3
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("shape", [(40, 50, 1), (150, 130, 3), (33, 21, 2), (6, 30, 20, 1), (5, 9, 11, 3)], ids=str)
@pytest.mark.parametrize("q", [32, 2000])
def test_general_code_gives_the_reference_s_labels(general_only, shape, q):
    image, options = blocks(q, shape), {"channel_axis": -1, "volume": len(shape) == 4, "backend": "cpu"}
    assert np.array_equal(gpuseg.srm(image, q, **options), reference.srm(image, q, volume=len(shape) == 4))


def test_the_rehearsal_compiles_only_what_a_job_calls_and_most_of_that(general_only):
    gpuseg.srm(blocks(), 32, backend="cpu")
    job = general_only.copy()
    general_only.clear()
    rehearsal.rehearse()
    assert {call[1] for call in general_only - job} <= {"_tabulate"} and len(general_only) > len(job) / 2


def test_the_second_process_does_not_outlive_the_job(monkeypatch):
    processes, start = [], subprocess.Popen
    monkeypatch.setattr(threads, "cores", lambda: 2)
    monkeypatch.setattr(memory, "available", lambda: 1 << 40)
    monkeypatch.setattr(subprocess, "Popen", lambda *it, **named: processes.append(start(*it, **named)) or processes[0])
    with rehearsal.on_another_core() as begin:
        begin()
        assert processes[0].poll() is None
    assert processes[0].poll() is not None
