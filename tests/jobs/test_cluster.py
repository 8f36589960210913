"""`--scheduler`, on a real cluster of processes on this machine."""

import os
import signal
import socket
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile

import gpuseg
from gpuseg import backends
from gpuseg.jobs.job import make_job
from gpuseg.jobs.plan import plan
from gpuseg.jobs.work import Reading
from gpuseg.methods.video.frames import GPU_WORKERS
from tests.commands import files_in, report_of, save_pictures
from tests.objects.pictures import balls

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


@pytest.fixture(scope="module")
def cluster():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as local,
    ):
        yield local


def die_while_writing(name, marker):
    """Run on each worker: the first to have written the labels of `name` is killed before they take their place."""
    from gpuseg.jobs.outputs.transaction import Transaction

    commit = Transaction.commit

    def die_first(transaction, *arguments):
        if transaction.record.name.startswith(f"{name}.") and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return commit(transaction, *arguments)

    Transaction.commit = die_first


@pytest.mark.slow
def test_clips_get_the_files_that_they_get_here(run, tmp_path, cluster):
    save_pictures(tmp_path / "in", ["a/0.png", "a/1.png", "b/0.png"])
    Path("marks").mkdir()
    for name, label in (("a", 1), ("b", 2)):
        np.save(f"marks/{name}.npy", np.pad(np.full((16, 16), label), ((16, 16), (16, 32))))
    job = ["video", "in", "--markers", "marks", "--format", "png", "--backend", "cpu", "--report", os.devnull]
    assert (
        run(*job, "-o", "here").status == run(*job, "-o", "out", "--scheduler", cluster.scheduler_address).status == 0
    )
    assert len(written := files_in(Path("out"))) == 3
    assert all(Path("out", name).read_bytes() == Path("here", name).read_bytes() for name in written)
    assert "2 skipped" in run(*job, "-o", "out", "--resume").out


def test_a_worker_finds_the_objects_that_are_found_here(run, cluster):
    tifffile.imwrite("a.tif", balls((70, 80), 8)[0])
    job = "objects", "a.tif", "--table", "--backend", "cpu"
    assert run(*job, "-o", "here").status == 0
    assert run(*job, "-o", "out", "--scheduler", cluster.scheduler_address).status == 0
    assert len(written := files_in(Path("out"))) == 2
    assert all(Path("out", name).read_bytes() == Path("here", name).read_bytes() for name in written)


def test_a_job_outlives_a_killed_worker(run, tmp_path, cluster):
    pictures = save_pictures(tmp_path / "in", [f"{number:02}.png" for number in range(16)])
    Path("in/bad.png").touch()
    with distributed.Client(cluster) as client:
        client.run(die_while_writing, "07", tmp_path / "killed")
    job = ["segment", "in", "-o", "out", "--backend", "cpu", "--scheduler", cluster.scheduler_address]
    ran = run(*job)
    assert (tmp_path / "killed").exists()
    assert (ran.status, len(ran.errors)) == (2, 1)
    assert [line["status"] for line in report_of(tmp_path / "out/report.jsonl")] == ["done"] * 16 + ["refused"]
    assert len(files_in(tmp_path / "out")) == 17
    for name, pixels in pictures.items():
        assert np.array_equal(tifffile.imread(f"out/{name[:2]}.labels.tif"), gpuseg.srm(pixels))
    assert "16 skipped" in run(*job, "--resume").out


def test_workers_find_files_that_were_named_from_another_folder(run, tmp_path, cluster):
    save_pictures(tmp_path, ["a.png"])
    tifffile.imwrite("start.tif", np.arange(48 * 64, dtype=np.int32).reshape(48, 64) // 1024 + 1)
    job = ["hierarchy", "a.png", "-o", "out", "--initial", "start.tif", "--mask", "start.tif", "-n", 3, "--no-sheet"]
    assert run(*job).status == 0  # which compiles for the workers too
    Path("out/a.cut-3.tif").unlink()
    assert run(*job, "--scheduler", cluster.scheduler_address).status == 0
    assert np.array_equal(tifffile.imread("out/a.cut-3.tif"), tifffile.imread("start.tif"))


@pytest.mark.parametrize(("backend", "most"), [("auto", GPU_WORKERS[1]), ("cpu", 64)])
def test_a_worker_of_many_threads_limits_the_files_on_its_gpu(monkeypatch, backend, most):
    from gpuseg.jobs.scheduling import cluster

    monkeypatch.setattr(backends, "status", lambda: SimpleNamespace(usable=True))
    worker = SimpleNamespace(state=SimpleNamespace(nthreads=64), memory_manager=SimpleNamespace(memory_limit=None))
    monkeypatch.setattr(cluster, "get_worker", lambda: worker)
    monkeypatch.setattr(cluster, "Slots", lambda _cores, _side_by_side, computing, _budget: computing)
    monkeypatch.setattr(cluster, "_slots", cluster._slots.__wrapped__)
    monkeypatch.setattr(cluster, "process", lambda _job, _item, slots: slots)
    share = cluster.Share(None, None, cluster.SHARED_FROM)
    assert cluster.segment_file(make_job(Lethal(backend), Reading(), False), None, share) == most


def test_a_worker_of_another_version_refuses_its_files(monkeypatch):
    from gpuseg.jobs.scheduling import cluster

    monkeypatch.setattr(cluster, "_LOADED_VERSION", "0.0.9")
    with pytest.raises(gpuseg.InputError, match=r"a worker runs gpuseg 0\.0\.9"):
        cluster.segment_file(make_job(Lethal(), Reading(), False), None, None)


@dataclass(frozen=True)
class Lethal:
    name = "lethal"
    backend: str = "cpu"

    def __call__(self, work):
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.slow
def test_a_file_that_kills_every_worker_fails_in_the_end(tmp_path, cluster):
    from gpuseg.jobs.scheduling.cluster import run_on_cluster

    save_pictures(tmp_path, ["a.png"])
    outcomes, items = [], plan([tmp_path / "a.png"], tmp_path / "out").items
    run_on_cluster(make_job(Lethal(), Reading(), False), items, cluster.scheduler_address, outcomes.append)
    assert [(outcome.status, outcome.error.split(":")[0]) for outcome in outcomes] == [("failed", "KilledWorker")]


def test_a_scheduler_that_does_not_answer_is_worth_retrying_and_a_bad_address_is_not(run, tmp_path):
    save_pictures(tmp_path, ["a.png"])
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        for address, status in [(f"tcp://127.0.0.1:{silent.getsockname()[1]}", 75), ("nonsense://", 2)]:
            ran = run("segment", "a.png", "-o", "out", "--scheduler", address)
            assert (ran.status, len(ran.errors)) == (status, 1)


def test_a_lost_scheduler_ends_the_job_with_one_line(run, tmp_path):
    class Vanish(distributed.SchedulerPlugin):
        def update_graph(self, scheduler, **_):
            scheduler.loop.add_callback(scheduler.close)

    save_pictures(tmp_path / "in", ["a.png", "b.png"])
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        distributed.LocalCluster(n_workers=0, **LOCAL) as empty,
    ):
        empty.scheduler.add_plugin(Vanish())
        ran = run("segment", "in", "-o", "out", "--scheduler", empty.scheduler_address)
    assert ran.status == 75
    assert "waiting for a worker" in ran.errors[0]
    assert "is gone" in ran.errors[-1]
