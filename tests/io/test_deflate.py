import zlib

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from gpuseg import backends
from gpuseg.data.flat_runs import find_runs
from gpuseg.io.labels import deflate, write_labels
from gpuseg.runtime import threads


def wavy(height, width, across):
    """Labels with borders that move from row to row, in runs of about `across` pixels."""
    y, x = np.mgrid[:height, :width]
    return ((x + 9 * np.sin(y / 5 + x / 23) + y + 9) // across + y // 40 * 300).astype(np.int32)


@pytest.mark.parametrize("shift", [0, 8, 16, 22, 29])
def test_zlib_reads_runs_of_any_label_and_length(shift):
    rng = np.random.default_rng(shift)
    for longest in (1, 3, 140, 3000) * 10:
        labels = (rng.integers(-(2**31), 2**31, rng.integers(1, 200)) >> shift).astype(np.int32)
        pixels = labels.repeat(rng.integers(1, longest + 1, len(labels)))
        pixels = np.insert(pixels, rng.integers(len(pixels)), np.full(deflate.FEWEST_PIXELS, labels[0]))
        (stream,) = deflate._from_runs(find_runs(pixels), len(pixels), [0, len(pixels)])
        assert zlib.decompress(stream) == pixels.tobytes()


def test_the_checksum_holds_at_the_greatest_size():
    pixels = np.full((1, deflate.MOST_PIXELS), -1, np.int32)
    assert int.from_bytes(deflate.compress(pixels)[-4:]) == zlib.adler32(pixels)


@pytest.mark.parametrize("across", [1, 20, 33, 60, 500])
@pytest.mark.parametrize("striped", [False, True])
def test_pixels_and_runs_give_one_stream_of_about_zlib_s_size(across, striped):
    labels = wavy(64, 2048, across)
    labels = np.tile(labels[:1] * 257, (64, 1)) if striped else labels
    stream = deflate.compress(labels)
    assert zlib.decompress(stream) == labels.tobytes()
    for rows in (64, 23):
        strips = [deflate.compress(labels[top : top + rows]) for top in range(0, 64, rows)]
        assert strips == deflate.compress_strips(find_runs(labels), 2048, rows)
    assert len(stream) <= 1.5 * len(imagecodecs.zlibng_encode(labels, level=2))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_other_readers_open_the_tiff(tmp_path):
    labels = wavy(600, 700, 150)
    write_labels(path := tmp_path / "a.tif", [labels], labels.shape)
    with rasterio.open(path) as by_gdal, Image.open(path) as by_pillow, tifffile.TiffFile(path) as tiff:
        assert all(np.array_equal(read, labels) for read in (by_gdal.read(1), by_pillow, tiff.asarray()))
        strip = labels[: tiff.pages.first.rowsperstrip]
    (stream,) = deflate._from_runs(find_runs(strip), 700, [0, strip.size])
    assert stream and stream in path.read_bytes()


def test_runs_do_not_depend_on_the_threads_and_can_be_cut_anywhere(monkeypatch):
    labels = wavy(30, 50, 17).ravel()
    monkeypatch.setattr(threads, "available", lambda _: 7)
    runs = backends.load_cpu().tracking.encode(labels)
    assert all(map(np.array_equal, runs, find_runs(labels)))
    for first, end in np.sort(np.random.default_rng(0).integers(0, labels.size, (50, 2))) + [0, 1]:  # noqa: RUF005
        assert all(map(np.array_equal, runs.between(first, end), find_runs(labels[first:end])))
