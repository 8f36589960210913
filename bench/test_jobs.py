"""A folder job's rate beside `stream`'s, its memory, and the cost of the label file's compression."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from io import BytesIO, TextIOBase
from itertools import cycle, islice

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from bench.test_stream import gpu_file_rate
from gpuseg.benchmark import memory, pictures
from gpuseg.cli import main
from gpuseg.io.images import read_image
from gpuseg.io.labels.tiff import compress_page, write_page
from gpuseg.runtime import threads

pytest.importorskip("imagecodecs")


@pytest.mark.parametrize(("height", "width", "per_core"), [(360, 640, 60), (1080, 1920, 10), (2160, 3840, 5)])
def test_folder_rate(photos, backend, timed, figure, tmp_path, capsys, height, width, per_core):
    (tmp_path / "in").mkdir()
    files = [tmp_path / "in" / f"{number}.jpg" for number in range(per_core * threads.cores())]
    jpegs = [_jpeg(pictures.fit(photo, height, width)) for photo in photos.values()]
    for path, jpeg in zip(files, cycle(jpegs)):
        path.write_bytes(jpeg)
    frames = list(islice(cycle(read_image(path).pixels for path in files[: len(jpegs)]), len(files)))

    def job(*options):
        folders = [str(tmp_path / "in"), "-o", str(tmp_path / "out")]
        assert main(["segment", *folders, "--backend", backend, *options]) == 0

    def stream():
        deque(gpuseg.stream(frames, backend=backend), 0)

    def decode():
        with ThreadPoolExecutor(threads.cores()) as pool:
            deque(pool.map(lambda path: read_image(path).rgb, files), 0)

    whole, stated, streamed, decoded = timed(lambda call: call(), [job, partial(job, "-q", "32"), stream, decode])
    capsys.readouterr()
    name = f"folder of {width} × {height} JPEGs, {backend}"
    target = gpu_file_rate(len(files) / decoded) if (backend, height) == ("cuda", 2160) else None
    figure(f"{name}, decoding included", len(files) / whole, "files/s", at_least=target)
    # With a GPU the job may be nothing but decoding, and the difference is then noise.
    rest = max(whole - decoded, streamed / 2)
    figure(f"{name}, less decoding: share of `stream`'s rate", 100 * streamed / rest, "%", at_least=70)
    figure(f"{name}, the same at `stream`'s Q of 32", 100 * streamed / max(stated - decoded, streamed / 2), "%")


def _jpeg(pixels):
    Image.fromarray(pixels).save(file := BytesIO(), "JPEG", quality=92)
    return file.getvalue()


class _MemoryAtEachLine(TextIOBase):
    def __init__(self):
        self.resident = []

    def write(self, _line):
        self.resident.append(memory.resident_bytes())


def _resident_bytes_by_file(folder):
    with redirect_stdout(_MemoryAtEachLine()) as watch:
        assert main(["segment", str(folder / "in"), "-o", str(folder / "out"), "--table", "--backend", "cpu"]) == 0
    return watch.resident


def test_memory_over_5000_files(benchmark, figure, tmp_path):
    (tmp_path / "in").mkdir()
    photo = pictures.photograph(256, 256)
    for number in range(5000):
        suffix = (".png", ".jpg", ".tif")[number % 3]
        Image.fromarray(photo[: 64 + number % 61, : 64 + number % 67]).save(tmp_path / "in" / f"{number}{suffix}")
    resident = np.array(benchmark.pedantic(memory.in_fresh_process, (_resident_bytes_by_file, tmp_path))) / 1e6
    early, late = resident[500:1000].max(), resident[4500:5000].max()
    figure("folder job: memory at file 1,000", early, "MB")
    figure("folder job: growth from file 1,000 to file 5,000", late - early, "MB", at_most=0.05 * early)


@pytest.mark.parametrize("scheme", ["gpuseg", "zlib", "lzw", "packbits", "zstd"])
def test_label_compression(photos, timed, figure, scheme):
    """gpuseg's own Deflate strips, beside tifffile's schemes. Fiji does not read zstd."""
    sizes = {}

    def write(labels):
        with tifffile.TiffWriter(file := BytesIO()) as tiff, threads.limit(1):
            if scheme == "gpuseg":
                write_page(tiff, compress_page(labels))
            else:
                tiff.write(labels, compression=scheme, maxworkers=1)
        sizes[id(labels)] = len(file.getvalue())

    seconds = timed(write, [gpuseg.srm(photo) for photo in photos.values()])
    figure(f"4K labels as {scheme}, one thread", 1e3 * seconds, "ms")
    figure(f"4K labels as {scheme}, size", np.array([*sizes.values()]) / 1e6, "MB")
