"""Compiling ahead, in other processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numba
import psutil
import pytest

from gpuseg.runtime import jit
from gpuseg.runtime.jit import caching, precompiling, signatures
from gpuseg.runtime.jit.precompiling import Workload, calls_of
from tests import precompiled_calls


def test_the_list_holds_what_the_methods_call():
    """If not, run `python -m tests.precompiled_calls`."""
    recorded = precompiled_calls.record()
    lines = [precompiled_calls.line_of(call, workloads) for call, workloads in recorded.items()]
    assert sorted(json.loads(precompiling.CALL_LIST.read_text()), key=str) == sorted(lines, key=str)
    wanted = {call for call, workloads in recorded.items() if "follow 2 3" in workloads}
    assert set(calls_of(Workload("follow", 2, 3, False), False)) == wanted


def test_other_kinds_get_the_calls_that_serve_them():
    def names(channels, on_gpu=False, is_generic=False):
        return {function.__name__ for function, _ in calls_of(Workload("srm", 2, channels, on_gpu), is_generic)}

    assert "_contract" in names(3) - names(7) and "_count" in names(7)
    assert "_walk_from" in names(3, on_gpu=True) and "_contract" not in names(3, on_gpu=True)
    assert names(7, is_generic=True) == names(3)
    volume, picture = ({*calls_of(Workload("srm", *kind, False), True)} for kind in [(3, 1), (2, 3)])
    # Generic code is the same for both, but whether a picture needs repairs depends on what it shows.
    assert {function.py_func.__module__ for function, _ in volume ^ picture} <= {"gpuseg.sequential.repairs"}


def one(value: int) -> int:
    return value


def other(value: int) -> int:
    return -value


def test_a_process_that_must_wait_compiles_another_call_meanwhile(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "folders", lambda: caching.Folders([tmp_path], tmp_path))
    monkeypatch.setattr(caching, "_LONGEST_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(precompiling, "_start_helpers", lambda *_: None)
    monkeypatch.setattr(precompiling, "_expected", Workload("srm", 2, 3, False))
    first, second, whole, real = jit.jit(one), jit.jit(other), (numba.int64,), (numba.float64,)
    monkeypatch.setattr(precompiling, "calls_of", lambda *_: [(first, whole), (first, real), (second, whole)])
    assert first(1) == 1 and not second.signatures
    with first._cache.waiting_lock(real, first.targetctx):  # as another process would
        assert not first.needs_compiling(real) and second.needs_compiling(whole)
        assert first(0.5) == 0.5 and second.signatures == [whole]


STARTS_HELPERS = """
import os, sys
from gpuseg.runtime.jit import caching
from gpuseg.runtime.jit import precompiling
from gpuseg.runtime import memory, threads
caching.folders()
os.chdir({data!r})
threads.cores, memory.available = lambda: 3, lambda: {free}
precompiling.expect("srm", 2, 3, on_gpu=True)
precompiling.join(precompiling.calls_of(precompiling._expected, False)[-1])
if not os.fork():
    sys.exit()
os.wait()
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(("gigabytes", "count"), [(0.5, 0), (1.5, 1), (100, 2)])
@pytest.mark.slow
def test_helpers_fit_the_machine_leave_code_and_end_with_the_program(gigabytes, count, tmp_path):
    """They outlive a forked child, and run nothing from the current folder."""
    (data := tmp_path / "data").mkdir()
    (data / "sitecustomize.py").write_text(f"open({str(data / 'ran')!r}, 'w')")
    command = [sys.executable, "-c", STARTS_HELPERS.format(free=int(gigabytes * 2**30), data=str(data))]
    environment, pipe = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}, subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, cwd=Path(__file__).parents[2]) as program:
        program.stdout.readline()
        helpers = psutil.Process(program.pid).children()
        deadline = time.monotonic() + 60
        while count == 2 and not (code := [*tmp_path.glob("gpuseg/[!.]*")]) and time.monotonic() < deadline:
            time.sleep(0.05)
    assert len(helpers) == count and (count < 2 or code) and not (data / "ran").exists()
    for helper in psutil.wait_procs(helpers, timeout=0.5)[1]:
        assert helper.status() == psutil.STATUS_ZOMBIE  # in a container, nobody may collect it


def test_only_marked_parameters_make_a_signature_generic():
    def function(a: signatures.Steps, b: signatures.Fields, size):
        pass

    def unmarked(steps, fields, size):
        pass

    specific = numba.typeof(((1, 2), (0, 0), 5)).types
    assert signatures.generic(unmarked, specific) == specific
    assert signatures.generic(function, specific) == (numba.int64[::1], numba.int8[::1], numba.int64)
    assert signatures.is_generic(function, signatures.generic(function, specific))
    assert not signatures.is_generic(function, specific) and not signatures.is_generic(one, specific[2:])
