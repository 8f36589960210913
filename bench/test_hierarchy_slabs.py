"""`gpuseg hierarchy` within a budget, from file to file. The two large cases need `--huge`, and 15 GB of disk."""

import numpy as np
import pytest

from bench.test_slabs import Mosaic, command, huge, save_mosaic
from gpuseg.io.images import open_image

__all__ = ["huge"]

TILE_SIDE = 10_980  # of a Sentinel-2 tile


def save_scene(path, photos, side):
    """Ten bands of 16 bits, mixed from the photographs' channels, with noise."""
    import rasterio

    rng, mosaic = np.random.default_rng(0), Mosaic(photos.values(), side, side)
    mixing = rng.uniform(0, 12, (10, 3)).astype(np.float32)
    noise = rng.integers(200, 260, (10, 512, side), np.uint16)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
    layout = {
        "tiled": True,
        "blockxsize": 512,
        "blockysize": 512,
        "compress": "zstd",
        "zstd_level": 1,
        "bigtiff": "yes",
    }
    with rasterio.open(path, "w", "GTiff", side, side, 10, dtype="uint16", **place, **layout) as file:
        for top in range(0, side, 512):
            bands = np.tensordot(mixing, mosaic[top : top + 512,], (1, 2)).astype(np.uint16)
            file.write(bands + noise[:, : bands.shape[1]], window=((top, top + bands.shape[1]), (0, side)))
    return path


def assert_same_labels(one_path, other_path):
    with open_image(one_path) as one, open_image(other_path) as other:
        for top in range(0, one.shape[0], 2048):
            assert np.array_equal(one.read(0, top, top + 2048).pixels, other.read(0, top, top + 2048).pixels)


def warm_up(small, options, folder):
    """Compile both ways. Gives the resident memory of the interpreter and its libraries, which no budget covers."""
    for budget in ("250MB", "100GB"):
        command("hierarchy", small, *options, "--memory", budget, "-o", folder / budget)
    return command("hierarchy", small, *options, "--memory", "250MB", "-o", folder / "again")[1]


def test_small_superpixels_keep_to_the_budget(photos, tmp_path, figure):
    options = ["--criterion", "ward", "--size", 20, "--backend", "cpu"]
    idle = warm_up(save_mosaic(tmp_path / "small.tif", photos, 1200), options, tmp_path)
    job = ["hierarchy", save_mosaic(tmp_path / "a.tif", photos, 5000), *options]
    _, whole = command(*job, "-o", tmp_path / "whole")
    _, peak = command(*job, "-o", tmp_path / "slabs", "--memory", "500MB")
    assert_same_labels(tmp_path / "whole/a.size-20.tif", tmp_path / "slabs/a.size-20.tif")
    figure("Ward at size 20, 25 M pixels: peak resident memory of a small picture", idle / 1e9, "GB")
    figure("Ward at size 20, 25 M pixels: peak resident memory, whole", whole / 1e9, "GB")
    figure("Ward at size 20, 25 M pixels in 500 MB: beyond the small picture's", (peak - idle) / 1e9, "GB", at_most=0.5)


def test_a_contour_graph_that_outgrows_the_budget_keeps_to_it(photos, tmp_path, figure):
    options = ["--scale", 12, "--basin", 8, "--no-contours", "--no-sheet", "--backend", "cpu"]
    idle = warm_up(save_mosaic(tmp_path / "small.tif", photos, 1200), options, tmp_path)
    job = ["hierarchy", save_mosaic(tmp_path / "a.tif", photos, 6000), *options]
    whole_seconds, whole = command(*job, "-o", tmp_path / "whole")
    seconds, peak = command(*job, "-o", tmp_path / "slabs", "--memory", "500MB")
    assert_same_labels(tmp_path / "whole/a.cut.tif", tmp_path / "slabs/a.cut.tif")
    figure("contour at scale 12, 36 M pixels: peak resident memory, whole", whole / 1e9, "GB")
    figure("contour at scale 12, in 500 MB: beyond the small picture's", (peak - idle) / 1e9, "GB", at_most=0.5)
    figure("contour at scale 12, in 500 MB: time over the whole picture's", seconds / whole_seconds, "×")


@pytest.mark.usefixtures("huge")
def test_a_satellite_tile_in_2_gigabytes(photos, tmp_path, figure):
    options = ["--criterion", "ward", "--size", 200, "--polygons", "--backend", "cpu"]
    warm_up(save_scene(tmp_path / "small.tif", photos, 1200), options, tmp_path)
    job = ["hierarchy", save_scene(tmp_path / "a.tif", photos, TILE_SIDE), *options]
    whole, whole_peak = command(*job, "-o", tmp_path / "whole", "--memory", "100GB")
    seconds, peak = command(*job, "-o", tmp_path / "slabs", "--memory", "2GB")
    assert_same_labels(tmp_path / "whole/a.size-200.tif", tmp_path / "slabs/a.size-200.tif")
    figure("10,980² × 10, Ward with polygons, whole", whole, "s")
    figure("10,980² × 10, Ward with polygons, whole: peak resident memory", whole_peak / 1e9, "GB")
    figure("10,980² × 10, Ward with polygons in 2 GB", seconds, "s")
    figure("10,980² × 10, Ward with polygons in 2 GB: over the whole's time", seconds / whole, "×", at_most=2)
    figure("10,980² × 10, Ward with polygons in 2 GB: peak resident memory", peak / 1e9, "GB", at_most=2)


@pytest.mark.usefixtures("huge")
def test_400_million_pixels_in_3_gigabytes(photos, tmp_path, figure):
    options = ["--backend", "cpu"]
    warm_up(save_mosaic(tmp_path / "small.tif", photos, 1200), options, tmp_path)
    job = ["hierarchy", save_mosaic(tmp_path / "a.tif", photos, 20_000), *options]
    seconds, peak = command(*job, "-o", tmp_path / "slabs", "--memory", "3GB")
    figure("400 M pixels, the default hierarchy in 3 GB", seconds, "s")
    figure("400 M pixels, the default hierarchy in 3 GB: peak resident memory", peak / 1e9, "GB", at_most=3)
