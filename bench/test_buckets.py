"""A folder job in a bucket that answers after 30 ms, beside the same job on a disk."""

import multiprocessing
from io import BytesIO
from itertools import count, cycle

import psutil
import pytest
from PIL import Image

from gpuseg.benchmark import pictures
from gpuseg.cli import main
from tests import s3

pytest.importorskip("obstore")
pytest.importorskip("moto")

PHOTOGRAPHS = 200
LATENCY = 0.03


def _serve(folder, pipe):
    with s3.Server(LATENCY).running() as server:
        s3.Bucket(server, "photos").copy_in(folder)
        pipe.send(server.endpoint)
        pipe.recv()


@pytest.mark.parametrize(("height", "width", "target"), [(360, 640, None), (1080, 1920, 80)])
def test_bucket_rate(photos, backend, timed, figure, tmp_path, monkeypatch, height, width, target):
    """The server is a process of its own, but it takes its time from the same cores, which small files feel."""
    (folder := tmp_path / "in").mkdir()
    jpegs = []
    for photo in photos.values():
        Image.fromarray(pictures.fit(photo, height, width)).save(file := BytesIO(), "JPEG", quality=92)
        jpegs.append(file.getvalue())
    for number, jpeg in zip(range(PHOTOGRAPHS), cycle(jpegs)):
        (folder / f"{number}.jpg").write_bytes(jpeg)
    runs = count()

    def job(root):
        assert main(["segment", f"{root}/in", "-o", f"{root}/out{next(runs)}", "--backend", backend, "--quiet"]) == 0

    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=_serve, args=(folder, theirs), daemon=True)
    server.start()
    assert ours.poll(60)
    s3.use_only(ours.recv(), monkeypatch)
    before = sum(psutil.Process(server.pid).cpu_times()[:2])
    rounds = 2
    on_disk, in_bucket = timed(job, [tmp_path, "s3://photos"], rounds)
    served = sum(psutil.Process(server.pid).cpu_times()[:2]) - before
    ours.send("stop")
    name = f"{PHOTOGRAPHS} JPEGs of {width} × {height}, {backend}"
    figure(f"{name}, on a disk", PHOTOGRAPHS / on_disk, "files/s")
    figure(f"{name}, in a bucket", PHOTOGRAPHS / in_bucket, "files/s")
    figure(f"{name}, in a bucket: share of the disk's rate", 100 * on_disk / in_bucket, "%", at_least=target)
    figure(f"{name}, in a bucket: the server's own time a file", 1e3 * served / rounds / PHOTOGRAPHS, "ms")
