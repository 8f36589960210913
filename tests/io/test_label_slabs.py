"""Labels that are written slab by slab are the file of the whole, with overviews, or nothing at all."""

import errno
import resource
import signal
import tracemalloc

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr

from gpuseg.data.geometry import Geometry
from gpuseg.io.label_images import read_label_image
from gpuseg.io.labels import labels_writer, tiff, writer_bytes
from tests.io.rasters import PLACE

KINDS = {
    "plain": Geometry(spacing=(0.5, 0.25), unit="micrometer"),
    "map": Geometry(PLACE["transform"][:6], rasterio.CRS.from_string(PLACE["crs"]).to_wkt()),
    "nifti": Geometry(nifti=nibabel.Nifti1Header().binaryblock),
    "zarr": Geometry(ome_zarr={"zarr_format": 3, "axes": {}}),
}


def labels(*shape):
    coarse = np.random.default_rng(0).integers(0, 2**31, (*shape[:-1], -(-shape[-1] // 31)), np.int32)
    return coarse.repeat(31, -1)[..., : shape[-1]]


def write(path, frames, geometry, heights=(10**9,), pyramid=True):
    with labels_writer(path, frames.shape[1:], len(frames), geometry, pyramid=pyramid) as out:
        for frame in frames:
            start, rng = 0, np.random.default_rng(len(heights))
            while start < len(frame):
                slab = frame[start : start + rng.choice(heights)].copy()
                out.write(slab)
                start += len(slab)
                slab[:] = -1
    return path


def content(path):
    return [file.read_bytes() for file in sorted(path.rglob("*")) if file.is_file()] or path.read_bytes()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(1, 1100, 270), (2, 530, 9), (2, 19, 5, 515)])
def test_the_slabs_change_no_byte_and_the_labels_come_back(tmp_path, kind, shape):
    frames = labels(*shape)
    at_once = write(tmp_path / "whole", frames, KINDS[kind])
    assert content(write(tmp_path / "slabs", frames, KINDS[kind], (1, 2, 7, 300, 512))) == content(at_once)
    assert np.array_equal(read_label_image(at_once).reshape(shape), frames)


def test_a_map_gets_tiles_and_overviews_that_gdal_finds(tmp_path):
    (frame,) = frames = labels(1, 1030, 300)
    path = write(tmp_path / "a.tif", frames, KINDS["map"], (3, 255))
    with rasterio.open(path) as file:
        assert (file.block_shapes, file.overviews(1), file.nodata) == ([(256, 256)], [2, 4, 8], 0)
        assert (file.crs, file.transform) == (PLACE["crs"], PLACE["transform"])
        assert np.array_equal(file.read(1), frame)
    for level in range(3):
        with rasterio.open(path, overview_level=level) as file:
            assert np.array_equal(file.read(1), frame[:: 2 << level, :: 2 << level])


@pytest.mark.parametrize("shape", [(1, 600, 300), (2, 3, 300, 600)])
def test_other_pictures_get_an_ome_pyramid(tmp_path, shape):
    frames = labels(*shape)
    with tifffile.TiffFile(write(tmp_path / "a.tif", frames, KINDS["plain"], (3, 255))) as file:
        (series,) = file.series
        assert series.kind == "ome" and series.keyframe.is_tiled and len(series.keyframe.subifds) == 2
        assert 'PhysicalSizeX="0.25"' in file.ome_metadata
        for factor, level in zip((1, 2, 4), series.levels, strict=True):
            assert np.array_equal(level.asarray(), frames[..., ::factor, ::factor].squeeze())


def test_a_zarrs_overviews_pick_the_same_pixels(tmp_path):
    frames = labels(1, 1100, 40)
    group = zarr.open_group(write(tmp_path / "a", frames, KINDS["zarr"], (3, 511)), mode="r")
    for level in range(3):
        assert np.array_equal(group[str(level)], frames[0, :: 1 << level, :: 1 << level])


def test_size_alone_decides_on_tiles_and_bigtiff(tmp_path, monkeypatch):
    frames = labels(1, 600, 300)
    with tifffile.TiffFile(write(tmp_path / "a.tif", frames, None, pyramid=False)) as file:
        (page,) = file.pages
        assert not (page.is_tiled or file.is_bigtiff or file.is_ome)  # ImageJ reads none of those
        assert (page.compression, page.predictor) == (8, 1)
    monkeypatch.setattr(tiff, "LARGEST_STRIPED", frames.size - 1)
    monkeypatch.setattr(tiff, "_CLASSIC_BYTES", frames.nbytes)
    with tifffile.TiffFile(write(tmp_path / "a.tif", frames, None, pyramid=False)) as file:
        assert file.pages.first.is_tiled and file.is_bigtiff
        assert np.array_equal(file.asarray(), frames[0])


@pytest.mark.parametrize("kind", ["plain", "nifti", "zarr"])
def test_memory_does_not_grow_with_the_height(tmp_path, kind):
    slab, shape = np.ones((1000, 1000), np.int32), (16_000, 1000)
    tracemalloc.start()
    try:
        with labels_writer(tmp_path / "a", shape, 1, KINDS[kind], pyramid=True) as out:
            for _ in range(16):
                out.write(slab)
        assert tracemalloc.get_traced_memory()[1] < writer_bytes(shape, KINDS[kind]) + 2 * slab.nbytes < 48e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", ["interrupt", "too few", "too many", "too narrow"])
def test_a_fault_leaves_nothing(tmp_path, kind, fault):
    slab = labels(600, 20)
    with (
        pytest.raises((KeyboardInterrupt, ValueError)),
        labels_writer(tmp_path / "a", (1200, 20), 1, KINDS[kind]) as out,
    ):
        out.write(slab)
        if fault == "interrupt":
            raise KeyboardInterrupt
        if fault == "too narrow":
            out.write(slab[:, 1:])
        for _ in range(2 * (fault == "too many")):
            out.write(slab)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(1, 600, 300), (1, 1100, 1100)], ids=["when joined", "when spooled"])
def test_a_disk_that_takes_no_more_leaves_nothing(tmp_path, kind, shape):
    frames = np.random.default_rng(0).integers(0, 2**31, shape, np.int32)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            write(tmp_path / "a", frames, KINDS[kind])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(tmp_path / "a"))
    assert not list(tmp_path.iterdir())
