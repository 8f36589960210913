"""`gpuseg measure`, `--stack`, and the columns that a file adds to a table."""

from pathlib import Path

import numpy as np
import pandas
import pyogrio
import pytest
import rasterio
import tifffile
from affine import Affine
from numpy.testing import assert_array_equal
from PIL import Image

import gpuseg
from gpuseg.jobs.tasks import measure
from gpuseg.jobs.tasks import slabs as slab_tasks
from tests.commands import blocks, files_in, report_of

PHOTO = blocks(shape=(96, 120, 3))
LABELS = gpuseg.srm(blocks(1, (96, 120)))
PLACE = Affine(10, 0, 500_000, 0, -10, 4_000_000)


def save_raster(name, values, transform=PLACE, names=(), **options):
    bands = np.moveaxis(np.atleast_3d(values), -1, 0)
    Path(name).parent.mkdir(exist_ok=True)
    options |= {"tiled": True, "blockxsize": 16, "blockysize": 16, "photometric": "minisblack"}
    shape = (*bands.shape[:0:-1], len(bands))
    with rasterio.open(name, "w", "GTiff", *shape, "EPSG:32633", transform, bands.dtype, **options) as file:
        file.write(bands)
        for band, description in enumerate(names, 1):
            file.set_band_description(band, description)


def assert_measures(name, labels, image, **options):
    table = pandas.read_csv(name, float_precision="round_trip")
    for column, values in gpuseg.regions(labels, image, **options).items():
        assert_array_equal(table[column], values, err_msg=column)
    return table


@pytest.fixture(params=[1 << 22, 600], ids=["whole", "in slabs"])
def slabs(request, monkeypatch):
    monkeypatch.setattr(measure, "SLAB_PIXELS", request.param)


@pytest.mark.usefixtures("slabs")
@pytest.mark.parametrize("kind", ["sparse", "floats", "npy", "colours", "scattered"])
def test_labels_from_any_tool(run, kind):
    labels = {"sparse": LABELS * np.int64(10**15), "scattered": LABELS % 4}.get(kind, LABELS)
    name = {"npy": "labels.npy", "colours": "labels.png"}.get(kind, "labels.tif")
    if kind == "npy":
        np.save(name, labels)
    elif kind == "colours":
        Image.fromarray(np.uint8(labels[..., None] * [0, 1, 0])).save(name)
        labels = labels * 256
    else:
        tifffile.imwrite(name, np.float32(labels) if kind == "floats" else labels, tile=(16, 16))
    image = np.where(PHOTO > 3, PHOTO / np.float32(7), np.nan)
    tifffile.imwrite("a.tif", image, tile=(16, 16))
    ran = run("measure", name, "a.tif")
    assert f"{len(assert_measures('a.regions.csv', labels, image))} regions" in ran.out


def test_one_channel_is_segmented_and_all_are_measured(run):
    series = np.stack([blocks(seed, (5, 32, 48, 2)) for seed in range(2)]).transpose(0, 1, 4, 2, 3)
    metadata = {"axes": "TZCYX", "Channel": {"Name": ["DAPI", "=GFP 488"]}}
    tifffile.imwrite("cells.ome.tif", series, metadata=metadata)
    run("segment", "cells.ome.tif", "-o", "out", "--channels", "0")
    assert run("measure", "out/cells.ome.labels.tif", "cells.ome.tif", "-o", "out").errors == []
    table = pandas.read_csv("out/cells.ome.regions.csv")
    labels = tifffile.imread("out/cells.ome.labels.tif")
    expected = gpuseg.regions(labels[1], series[1], channel_axis=1)
    assert table[table.t == 1].mean_GFP_488.to_numpy() == pytest.approx(expected["mean_1"])
    assert table.std_DAPI.equals(table.std_0)


@pytest.mark.usefixtures("slabs")
def test_pictures_on_other_grids(run):
    save_raster("labels.tif", LABELS, nodata=3)
    labels = np.where(LABELS == 3, 0, LABELS)
    save_raster("scenes/crop.tif", PHOTO[20:70, 30:], PLACE * Affine.translation(30, 20), nodata=8)
    save_raster("scenes/fine.tif", fine := blocks(2, (192, 240)), PLACE * Affine.scale(0.5))
    save_raster("scenes/coarse.tif", coarse := blocks(3, (4, 5)), PLACE * Affine.scale(24))
    save_raster("scenes/far.tif", PHOTO, PLACE * Affine.translation(500, 0))
    ran = run("measure", "labels.tif", "scenes", "-o", "out", "--polygons")
    assert ran.status == 2 and len(ran.errors) == 1 and "do not overlap" in ran.errors[0]
    assert_measures("out/crop.regions.csv", labels[20:70, 30:], np.ma.masked_equal(PHOTO[20:70, 30:], 8))
    assert_measures("out/fine.regions.csv", labels.repeat(2, 0).repeat(2, 1), fine)
    table = assert_measures("out/coarse.regions.csv", labels, coarse.repeat(24, 0).repeat(24, 1))  # no region is lost
    assert table.map_centroid_x.to_numpy() == pytest.approx(500_005 + 10 * table.centroid_x, rel=1e-12)
    assert table.map_centroid_y.to_numpy() == pytest.approx(3_999_995 - 10 * table.centroid_y, rel=1e-12)

    assert run("measure", "out/coarse.polygons.gpkg", "scenes/fine.tif", "-o", "by-shapes").status == 0
    assert Path("by-shapes/fine.regions.csv").read_text() == Path("out/fine.regions.csv").read_text()


def test_resuming_notices_new_labels(run):
    tifffile.imwrite("a.tif", PHOTO)
    for labels, word in ((LABELS, "regions,"), (None, "skipped"), (LABELS // 2, "regions,")):
        if labels is not None:
            tifffile.imwrite("labels.tif", labels)
        assert word in run("measure", "labels.tif", "a.tif", "--resume").out


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (-LABELS, (), "must not be negative"),
        (LABELS / 2, (), "whole numbers"),
        (LABELS[:50], (), "labels has shape (50, 120)"),
        (np.uint16(PHOTO), (), "one channel"),
        (LABELS, ("--memory", "10kB"), "of memory"),
    ],
)
def test_bad_labels_leave_nothing(run, labels, options, message):
    tifffile.imwrite("a.tif", PHOTO)
    tifffile.imwrite("labels.tif", labels)
    ran = run("measure", "labels.tif", "a.tif", "-o", "out", *options)
    assert ran.status == 2 and message in ran.errors[0] and not files_in(Path("out"))


@pytest.fixture
def scene(run):
    """As Sentinel-2's files are, with the coarse band first; and the picture that they make."""
    coarse = np.int16(blocks(5, (48, 60))) * 9
    coarse[:4] = -1
    save_raster("S2/T33_B1_x.tif", coarse, PLACE * Affine.scale(2), nodata=-1)
    save_raster("S2/T33_B2_x.tif", PHOTO[..., 0])
    save_raster("S2/T33_B10_x.tif", PHOTO[:, :100, 1], names=["cirrus"])
    picture = np.ma.dstack([np.ma.masked_less(coarse, 0).repeat(2, 0).repeat(2, 1), PHOTO[..., 0], PHOTO[..., 1]])
    picture[:, 100:, 2] = np.ma.masked
    return picture


BANDS = ["S2/T33_B1_x.tif", "S2/T33_B2_x.tif", "S2/T33_B10_x.tif"]


@pytest.mark.parametrize("budget", [(), ("--memory", "900kB")], ids=["whole", "in slabs"])
def test_a_stack_is_segmented_as_one_file_of_its_bands(run, scene, budget, monkeypatch):
    monkeypatch.setattr(slab_tasks, "writer_bytes", lambda *_: 0)
    monkeypatch.setattr(slab_tasks, "GDAL_CACHE", 0)
    save_raster("one.tif", scene.filled(-1), nodata=-1)
    run("segment", "one.tif", "-o", "out")
    ran = run("segment", *BANDS, "--stack", "-o", "out", "--table", "--polygons", "--report", "report.jsonl", *budget)
    assert "a stack of 3 files" in ran.out and ("walking" in ran.out) == bool(budget)
    with rasterio.open("out/T33.labels.tif") as file:
        assert file.transform == PLACE
        assert_array_equal(labels := file.read(1), tifffile.imread("out/one.labels.tif"))
    table = assert_measures("out/T33.regions.csv", labels, scene)
    assert table.mean_B1.equals(table.mean_0) and table.mean_cirrus.equals(table.mean_2)
    assert {"mean_B2", "map_centroid_x"} <= set(pyogrio.read_info("out/T33.polygons.gpkg")["fields"])
    (line,) = report_of(Path("report.jsonl"))
    assert line["stack"] == BANDS and list(line["aligned"]) == ["T33_B1_x.tif", "T33_B10_x.tif"]


def test_a_folder_is_a_stack_even_with_its_results_in_it(run, scene):
    job = "hierarchy", "S2", "--stack", "-o", "S2", "--channels", "2,1", "--table", "--no-sheet", "--resume"
    assert run(*job).status == 0
    labels = tifffile.imread("S2/S2.cut.tif")
    assert labels[:, :100].all() and not labels[:, 100:].any()  # the band with no-data is not in use
    assert_measures("S2/S2.cut.regions.csv", labels, scene[..., [2, 1]])
    assert "skipped" in run(*job).out
    save_raster("S2/T33_B2_x.tif", PHOTO[..., 2])
    assert "skipped" not in run(*job).out

    save_raster("labels.tif", LABELS)
    run("measure", "labels.tif", "S2", "--stack", "--channels", "0")
    assert_measures("S2.regions.csv", LABELS, scene[..., 0])


def test_bands_without_a_position_go_by_their_proportions(run):
    Image.fromarray(PHOTO[::2, ::2, 0]).save("dapi.png")
    Image.fromarray(PHOTO[..., 1]).save("gfp.png")
    assert "dapi.png enlarged" in run("segment", "dapi.png", "gfp.png", "--stack", "-o", "out", "--table").out
    assert "mean_gfp" in pandas.read_csv("out/stack.regions.csv")
    Image.fromarray(PHOTO[:50, :, 0]).save("dapi.png")
    assert "dapi.png: the pixels have shape" in run("segment", "dapi.png", "gfp.png", "--stack", "-o", "out").errors[0]
    assert "gone.png" in run("segment", "gone.png", "gfp.png", "--stack", "-o", "out").errors[0]
