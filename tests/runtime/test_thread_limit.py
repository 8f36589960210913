"""The user's limit on threads."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import gpuseg
from gpuseg.benchmark.pictures import photograph
from gpuseg.runtime import thread_limit, threads
from gpuseg.runtime.pool import Pool
from tests.clips import write_clip
from tests.commands import COMMAND

PICTURE = photograph(400, 600)
CALLS = {
    "srm": lambda: [gpuseg.srm(PICTURE)],
    "slabs": lambda: [gpuseg.srm(PICTURE, memory=PICTURE.size * 20)],
    "hierarchy": lambda: [gpuseg.hierarchy(PICTURE).cut()],
    "stream": lambda: list(gpuseg.stream([PICTURE] * 6)),
    "follow": lambda: list(gpuseg.follow([PICTURE[:200, :200]] * 6)),
}


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(thread_limit, "_cores", lambda: 8)
    monkeypatch.setattr(thread_limit, "_limit", None)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)


def threads_started_by(call, monkeypatch):
    started = []
    start = threading.Thread.start
    threads._pool.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", lambda thread: (started.append(thread.name), start(thread)))
        return call(), started


@pytest.mark.parametrize("name", CALLS)
def test_one_thread_means_the_callers_and_gives_the_same_labels(name, monkeypatch):
    expected, started = threads_started_by(CALLS[name], monkeypatch)
    assert started
    gpuseg.set_num_threads(1)
    labels, started = threads_started_by(CALLS[name], monkeypatch)
    assert not started and np.array_equal(labels, expected)


@pytest.mark.parametrize("name", ["srm", "stream", "follow"])
def test_a_higher_limit_holds(name, monkeypatch):
    gpuseg.set_num_threads(2)
    assert 1 <= len(threads_started_by(CALLS[name], monkeypatch)[1]) <= 2


def test_the_call_overrides_the_variable_and_neither_adds_cores(monkeypatch):
    for variable, expected in [("3", 3), ("99", 8), ("", 8), ("0", 8), ("many", 8), ("3", 3)]:
        monkeypatch.setenv("NUMBA_NUM_THREADS", variable)
        assert gpuseg.get_num_threads() == expected
    for count, expected in [(5, 5), (np.int64(99), 8), (None, 3)]:
        gpuseg.set_num_threads(count)
        assert gpuseg.get_num_threads() == expected
    with threads.limit(6):
        assert threads.allowed() == 3


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "2"])
def test_a_limit_is_a_whole_number(count):
    with pytest.raises(gpuseg.InputError, match="number of threads"):
        gpuseg.set_num_threads(count)


def test_without_threads_a_failure_waits_in_its_future_but_ctrl_c_does_not():
    def interrupt():
        raise KeyboardInterrupt

    gpuseg.set_num_threads(1)
    with Pool(4, "test") as pool:
        assert isinstance(pool.submit(int, "x").exception(), ValueError)
        with pytest.raises(KeyboardInterrupt):
            pool.submit(interrupt)


COUNTS_HELPERS = """
from gpuseg.runtime import memory, thread_limit
from gpuseg.runtime.jit import precompiling
thread_limit._cores = lambda: 8
memory.available = lambda: 1 << 40
precompiling.expect("srm", 2, 3, on_gpu=True)
precompiling.join(precompiling.calls_of(precompiling._expected, False)[-1])
print(len(precompiling._helpers))
"""


@pytest.mark.parametrize("count", [1, 2])
def test_helper_processes_count_against_the_limit(count, tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": str(count)}
    command = [sys.executable, "-c", COUNTS_HELPERS]
    assert int(subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[2])) == count - 1


def test_at_one_thread_the_video_command_and_its_codecs_start_none(tmp_path):
    write_clip(tmp_path / "clip.mp4", [PICTURE[:96, shift : shift + 128] for shift in range(12)])
    command = [*COMMAND, "video", tmp_path / "clip.mp4", "-o", tmp_path / "out", "--preview", "--backend", "cpu"]
    most = 0
    with psutil.Popen(command, env={**os.environ, "NUMBA_NUM_THREADS": "1"}, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            most = max(most, process.num_threads())
            time.sleep(0.005)
    assert (process.returncode, most) == (0, 2)  # the second only waits for signals


def test_the_docs_data_loader_has_one_thread_in_each_worker():
    torch = pytest.importorskip("torch")
    page = (Path(__file__).parents[2] / "docs" / "other-libraries.md").read_text(encoding="utf-8")
    names = {"images": [PICTURE.copy(), PICTURE[::-1].copy()] * 2}
    exec(page.split("```python\n")[1].split("```")[0], names)
    expected = gpuseg.superpixels(PICTURE, 200)

    def collate(items):
        return items[0][1], gpuseg.get_num_threads(), [thread.name for thread in threading.enumerate()]

    assert isinstance(next(iter(names["loader"]))[1], torch.Tensor)
    names["loader"].collate_fn = collate
    batches = list(names["loader"])
    assert len(batches) == 2 and gpuseg.get_num_threads() == 8
    for labels, limit, started in batches:
        assert np.array_equal(labels, expected) and limit == 1 and not any("gpuseg" in name for name in started)
