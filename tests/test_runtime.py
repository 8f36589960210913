import time
from concurrent.futures import Future

import pytest

from gpuseg.runtime import jit, pipeline
from gpuseg.runtime.jit import caching


def test_python_cannot_call_what_has_no_entry_for_it():
    with pytest.raises(TypeError, match="only compiled code can call <lambda>"):
        jit.inline(lambda: 1)()


def test_the_stamp_follows_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "PACKAGE", tmp_path)
    (tmp_path / "inner").mkdir()
    (tmp_path / "a.py").write_text("from gpuseg.inner import (\n    b,\n)\n")
    (tmp_path / "inner/b.py").write_text("from gpuseg.c import SIZE\n")
    stamps = []
    for name, size in (("c", 1), ("unrelated", 2), ("c", 3)):
        (tmp_path / f"{name}.py").write_text(f"SIZE = {size}\n")
        caching._read.cache_clear()
        stamps.append(caching.stamp.__wrapped__(str(tmp_path / "a.py")))
    assert stamps[0] == stamps[1] != stamps[2]


@pytest.mark.parametrize("in_order", [True, False])
def test_a_backlog_hands_back_what_is_due(in_order):
    backlog, futures = pipeline.Backlog(in_order), [Future() for _ in range(3)]
    for future in futures:
        backlog.add(future)
    futures[1].set_result(1)
    assert list(backlog.due(3)) == ([] if in_order else [futures[1]])
    futures[0].set_result(0)
    assert list(backlog.due(3)) == (futures[:2] if in_order else futures[:1])
    assert len(backlog) == 1


def test_a_failure_behind_is_not_lost_when_caught():
    caught = pytest.raises(ZeroDivisionError)
    with pytest.raises(ZeroDivisionError), pipeline.behind(lambda divisor: 1 / divisor, 0) as submit, caught:
        submit(0)
    assert caught.excinfo.type is ZeroDivisionError


def test_ahead_keeps_the_order():
    assert list(pipeline.ahead(lambda k: time.sleep((5 - k) / 1000) or k, range(5), 3)) == [0, 1, 2, 3, 4]
