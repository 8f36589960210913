"""Runs that overlap or are killed, and outputs that are folders."""

import errno
import fcntl
import multiprocessing
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from gpuseg import InputError
from gpuseg.cli import main
from gpuseg.io import staging
from gpuseg.jobs.outputs.fingerprints import Source
from gpuseg.jobs.outputs.transaction import Provenance, Transaction
from tests.commands import files_in, report_of, save_pictures

FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("input").write_text("pixels")


def transaction(name="a", recipe="", overwrite=False):
    return Transaction(Path("out", name), "segment", Provenance(Source(Path("input")), recipe=recipe), overwrite)


def killed(work):
    process = FORK.Process(target=work)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL


def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("inputs", [["in"], ["in/0.png"]], ids=str)
def test_two_copies_of_a_job_both_succeed(run, tmp_path, inputs):
    save_pictures(tmp_path / "in", [f"{number}.png" for number in range(20)])
    run("segment", "in/0.png", "-o", "loaded", "--table")
    together = FORK.Barrier(2)

    def job():
        together.wait(30)
        os._exit(main(["segment", *inputs, "-o", "out", "--table", "--report", "report", "--backend", "cpu"]))

    copies = [FORK.Process(target=job) for _ in range(2)]
    for step in (FORK.Process.start, FORK.Process.join):
        for copy in copies:
            step(copy)
    assert [copy.exitcode for copy in copies] == [0, 0]
    lines = report_of(Path("report"))
    assert len(lines) == (20 if inputs == ["in"] else 1) == len(files_in(Path("out"))) // 2


@pytest.mark.filterwarnings("ignore:waiting for another run")
def test_a_second_run_waits_and_then_finds_the_work_done():
    def second():
        with transaction() as late:
            return late.finished()

    with ThreadPoolExecutor(1) as pool:
        with transaction() as first:
            first.path(".txt").write_text("labels")
            waiting = pool.submit(second)
            assert not wait([waiting], timeout=0.2).done
            first.commit({"regions": 3})
        assert waiting.result(30).details == {"regions": 3}


@pytest.mark.filterwarnings("ignore:waiting for another run")
def test_only_one_of_many_runs_has_the_folder_at_a_time(monkeypatch):
    monkeypatch.setattr(staging, "_POLL_SECONDS", 0)

    def compete(_):
        with transaction() as run:
            run.path(".txt").write_text(mine := str(threading.get_ident()))
            return run.commit()[0].read_text() == mine

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(compete, range(100)))
    assert files_in(Path("out")) == ["a.txt"]


@pytest.mark.parametrize("step", [Transaction.finished, lambda run: run.path(".txt")], ids=["finished", "path"])
@pytest.mark.parametrize("looks", [1, 2, 3])
def test_another_run_may_take_an_output_away_between_two_looks_at_it(step, looks, monkeypatch):
    with transaction() as first:
        first.path(".txt").write_text("old")
        (output,) = first.commit()
    seen = []

    def vanishing(path, stat=os.stat, **options):
        status = stat(path, **options)
        if path in (output, str(output)):
            seen.append(path)
            if len(seen) == looks:
                output.unlink()
        return status

    with transaction() as second:
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", vanishing)
            step(second)
        second.path(".txt").write_text("new")
        second.commit()
    assert seen and output.read_text() == "new"


def test_scratch_goes_after_an_error_and_after_a_kill_but_not_while_in_use():
    with pytest.raises(KeyboardInterrupt), transaction() as interrupted:
        (interrupted.scratch() / "spill").touch()
        raise KeyboardInterrupt
    assert not list(Path("out").iterdir())

    killed(lambda: die((held := transaction("dead")), (held.scratch() / "spill").touch()))
    with transaction("live") as live:
        (spill := live.scratch() / "spill").touch()
        assert len(list(Path("out").rglob("spill"))) == 2
        staging.tidy(Path("out"))
        assert list(Path("out").rglob("spill")) == [spill]


def test_video_cleans_up_after_a_kill(run, tmp_path, monkeypatch):
    save_pictures(tmp_path / "clip", ["0.png"])
    run("video", "clip", "-o", "loaded")
    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "commit", die)
        killed(lambda: main(["video", "clip", "-o", "out", "--table"]))
    assert files_in(Path("out")) and not list(Path("out").glob("clip.*"))
    assert run("video", "clip", "-o", "out").status == 0
    assert files_in(Path("out")) == ["clip.labels.tif"]


def test_an_adopted_output_stays_where_it_is_until_the_commit():
    (kept := Path("checkpoint")).mkdir()
    (kept / "labels").write_text("labels")
    for commits in (False, True):
        with transaction() as run:
            run.adopt(".tif", kept / "labels")
            run.remove_on_commit(kept)
            if commits:
                run.commit()
        assert ((kept / "labels").exists(), kept.exists()) == (not commits, not commits)
    assert Path("out/a.tif").read_text() == "labels"


def test_a_folder_is_an_output_like_any_other():
    def write(chunk, **options):
        with transaction(**options) as run:
            (run.path(".zarr") / "0").mkdir(parents=True)
            (run.path(".zarr") / "0" / chunk).write_text("labels")
            run.commit()
        return files_in(Path("out"))

    assert write("first") == ["a.zarr/0/first"] and write("second") == ["a.zarr/0/second"]
    Path("out/a.zarr/.notes").write_text("mine")
    with pytest.raises(InputError, match="has been changed"):
        write("third")
    assert write("third", overwrite=True) == ["a.zarr/0/third"]
    Path("input").unlink()
    Path("input").symlink_to("out/a.zarr/0/third")
    with pytest.raises(InputError, match="would overwrite the input"):
        write("fourth", overwrite=True)


@pytest.fixture(params=[errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def no_locks(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_a_job_works_on_a_mount_without_locks(run, tmp_path, no_locks):
    save_pictures(tmp_path / "in", ["a.png", "b.png"])
    for summary in ("2 done", "2 skipped"):
        ran = run("segment", "in", "-o", "out", "--resume")
        assert (ran.status, ran.errors) == (0, []) and summary in ran.out
    assert sorted(path.name for path in Path("out").glob(".*")) == [".gpuseg"]


def test_without_locks_runs_keep_apart_and_a_killed_one_is_tidied_up(no_locks):
    killed(lambda: die((held := transaction()), (held.scratch() / "spill").touch()))
    with transaction() as first, transaction() as second:
        first.path(".txt").write_text("first")
        second.path(".txt").write_text("second")
        staging.tidy(Path("out"))
        assert not list(Path("out").rglob("spill"))
        assert first.commit()[0].read_text() == "first"
    assert files_in(Path("out")) == ["a.txt"]


def test_where_locks_bind_one_machine_another_s_live_folder_is_left_alone(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)  # each run sees only its own machine's locks
    with transaction() as live:
        (labels := live.path(".txt")).write_text("labels")
        monkeypatch.setattr("socket.gethostname", lambda: "another node")
        staging.tidy(Path("out"))
        assert labels.exists()
        for path in labels.parent.iterdir():
            os.utime(path, (0, 0))
        staging.tidy(Path("out"))
        assert not labels.exists()


def test_a_run_whose_folder_was_emptied_publishes_nothing():
    with transaction() as run, pytest.raises(OSError, match="unfinished files were removed"):
        (store := run.path(".zarr")).mkdir()
        shutil.rmtree(store.parent)
        store.mkdir(parents=True)  # as Zarr does for its next chunk
        (store / "last chunk").touch()
        run.commit()
    assert not list(Path("out").iterdir())
