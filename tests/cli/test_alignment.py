"""The commands bring a mask, markers or a truth from another grid onto the picture's, and say so."""

import json
import pickle
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from affine import Affine
from numpy.testing import assert_array_equal
from PIL import Image

import gpuseg
from gpuseg.data.grids import Grid
from gpuseg.inputs.overlay_files import FileOnGrid
from gpuseg.io import overlays
from gpuseg.io.label_images import read_label_image
from gpuseg.jobs.outputs.measurements import Measurements
from gpuseg.jobs.tasks import slabs
from tests.commands import blocks, report_of

GREY = blocks(shape=(96, 128))
MASK = np.random.default_rng(0).random((12, 16)).repeat(8, 0).repeat(8, 1) < 0.7
PLACE = Affine(10, 0, 500_000, 0, -10, 4_000_000)


def save_raster(name, band, transform=PLACE, crs="EPSG:32633", **options):
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    profile = {"crs": crs, "transform": transform, "dtype": band.dtype, **tiles, **options}
    with rasterio.open(name, "w", "GTiff", *band.shape[::-1], 1, **profile) as file:
        file.write(band, 1)


@pytest.fixture(params=[(), ("--memory", "700kB")], ids=["whole", "in slabs"])
def budget(request, monkeypatch):
    monkeypatch.setattr(slabs, "writer_bytes", lambda *_: 0)
    monkeypatch.setattr(slabs, "GDAL_CACHE", 0)
    return request.param


def test_a_coarser_mask_of_part_of_a_scene(run, budget):
    save_raster("a.tif", GREY)
    east_and_south_up = PLACE * Affine.translation(64, 96) * Affine.scale(8, -8)
    save_raster("mask.tif", np.uint8(np.tile(MASK[::-8, 64::8], 2)), east_and_south_up)
    ran = run("segment", "a.tif", "-o", "out", "--mask", "mask.tif", "--report", "report.jsonl", *budget)
    assert "mask resampled to fit the picture (covering 50% of it)" in ran.out
    assert ("walking" in ran.out) == bool(budget)
    assert report_of(Path("report.jsonl"))[0]["aligned"] == {"mask": {"how": "resampled", "covered": 0.5}}
    assert_array_equal(tifffile.imread("out/a.labels.tif"), gpuseg.srm(GREY, mask=MASK & (np.arange(128) >= 64)))


def test_a_mask_of_another_place_is_refused(run):
    save_raster("a.tif", GREY)
    save_raster("mask.tif", np.uint8(MASK), crs="EPSG:32617")
    ran = run("segment", "a.tif", "-o", "out", "--mask", "mask.tif")
    assert ran.status == 2 and "mask.tif: the mask and the picture do not overlap" in ran.errors[0]


def test_a_thumbnail_serves_as_a_mask(run, budget):
    tifffile.imwrite("a.tif", GREY, tile=(16, 16))
    Image.fromarray(MASK[::8, ::8]).save("mask.png")
    assert "mask enlarged" in run("segment", "a.tif", "-o", "out", "--mask", "mask.png", *budget).out
    assert_array_equal(tifffile.imread("out/a.labels.tif") != 0, MASK)


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_a_mask_for_each_time_point(run, budget, axes):
    masks = np.stack([MASK, ~MASK, MASK[::-1], MASK[:, ::-1], MASK])
    tifffile.imwrite("a.tif", np.stack([GREY] * 5), tile=(16, 16), metadata={"axes": "TYX"})
    tifffile.imwrite("masks.tif", np.uint8(masks), metadata={"axes": axes})
    assert run("segment", "a.tif", "-o", "out", "--mask", "masks.tif", *budget).status == 0
    assert_array_equal(read_label_image(Path("out/a.labels.tif")) != 0, masks)

    tifffile.imwrite("masks.tif", np.uint8(masks[:2]), metadata={"axes": axes})
    assert "has 5 time points" in run("segment", "a.tif", "-o", "out", "--mask", "masks.tif").errors[0]


def test_a_mask_that_cannot_be_decoded_within_the_budget_is_refused_unread(run, monkeypatch):
    tifffile.imwrite("a.tif", GREY, tile=(16, 16))
    Image.new("RGB", (2000, 1500), "white").save("mask.png", compress_level=1)
    monkeypatch.setattr(overlays, "_decoded", None)
    ran = run("segment", "a.tif", "-o", "out", "--mask", "mask.png", "--memory", "20MB")
    assert ran.status == 2 and "mask.png: decoding it takes 36MB" in ran.errors[0]


@pytest.mark.parametrize("name", ["mask.tif", "mask.png"])
def test_a_mask_travels_to_a_worker_and_gives_its_rows(tmp_path, name):
    Image.fromarray(np.uint8(MASK)).save(tmp_path / name, compression="tiff_lzw", strip_size=1000)
    for shape, expected in (((96, 128), MASK[3:8]), ((9, 96, 128), [MASK] * 5)):
        mask = pickle.loads(pickle.dumps(FileOnGrid(tmp_path / name, "mask", Grid(shape))))
        assert_array_equal(mask.read(0, 3, 8), expected)


def test_scans_stored_the_other_way_round(run):
    volume = np.stack([GREY[:32, :48]] * 6, axis=-1)
    inside = np.random.default_rng(0).random(volume.shape) < 0.9
    affine, other_way = np.diag([1.0, 1, 2, 1]), [[2, -1], [0, 1], [1, -1]]
    nibabel.Nifti1Image(volume, affine).to_filename("a.nii.gz")
    nibabel.Nifti1Image(np.uint8(inside), affine).as_reoriented(other_way).to_filename("mask.nii.gz")
    assert "mask reordered" in run("segment", "a.nii.gz", "-o", "out", "--mask", "mask.nii.gz").out
    labels = nibabel.load("out/a.labels.nii.gz")
    assert_array_equal(labels.get_fdata() != 0, inside)

    labels.as_reoriented(other_way).to_filename("truth.nii")
    ran = run("score", "out/a.labels.nii.gz", "truth.nii", "--json")
    assert json.loads(ran.out)["covering"] == 1 and "truth.nii was reordered" in ran.errors[0]


def save_ome_zarr(name, values, scale, translation):
    axes = [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "zyx"[-values.ndim :]]
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]
    image = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": steps}]}
    group = zarr.create_group(name, attributes={"ome": {"version": "0.5", "multiscales": [image]}})
    group.create_array("0", data=values)


@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_a_flat_ome_zarr_mask_of_part_of_a_stack(run, axes):
    save_ome_zarr("a.ome.zarr", np.stack([GREY] * 5), [2, 0.5, 0.5], [0, 100, 200])
    save_ome_zarr("mask.ome.zarr", np.uint8(MASK[::8, 64::8]), [4, 4], [101.75, 233.75])
    assert run("segment", "a.ome.zarr", "-o", "out", "--mask", "mask.ome.zarr", "--axes", axes).status == 0
    assert_array_equal(read_label_image(Path("out/a.labels.ome.zarr")) != 0, [MASK & (np.arange(128) >= 64)] * 5)


def test_a_plain_zarr_has_no_position(run):
    zarr.create_array("a.zarr", data=np.stack([GREY] * 5))
    save_ome_zarr("mask.ome.zarr", np.uint8(MASK), [4, 4], [100, 200])
    assert run("segment", "a.zarr", "-o", "out", "--mask", "mask.ome.zarr", "--axes", "TYX").status == 0
    assert_array_equal(read_label_image(Path("out/a.labels.ome.zarr")) != 0, [MASK] * 5)


def test_markers_from_a_crop_with_no_data(run):
    markers = np.zeros(GREY.shape, np.uint8)
    markers[[20, 40, 70], [100, 30, 60]] = 1, 2, 7
    crop = markers[10:80, 20:110].copy()
    crop[:5] = 255
    save_raster("a.tif", GREY)
    save_raster("seeds.tif", crop, PLACE * Affine.translation(20, 10), nodata=255)
    ran = run("hierarchy", "a.tif", "-o", "out", "--markers", "seeds.tif", "--no-sheet")
    assert "markers resampled" in ran.out
    assert_array_equal(tifffile.imread("out/a.seeded.tif"), gpuseg.hierarchy(GREY).cut(markers=markers))


@pytest.mark.parametrize("option", ["--initial", "--edges", "--features"])
def test_what_a_guide_does_not_cover_is_masked(run, option):
    save_raster("a.tif", GREY)
    save_raster("guide.tif", GREY[:, 64:], PLACE * Affine.translation(64, 0))
    assert run("hierarchy", "a.tif", "-o", "out", option, "guide.tif", "--no-sheet").status == 0
    labels = tifffile.imread("out/a.cut.tif")
    assert labels[:, 64:].all() and not labels[:, :64].any()


def test_a_file_that_runs_out_of_memory_whole_goes_on_in_slabs(run, monkeypatch):
    def no_memory(*_):
        raise MemoryError

    nibabel.Nifti1Image(GREY, np.eye(4)).to_filename("a.nii")
    job = "segment", "a.nii", "--table", "--preview"
    run(*job, "-o", "whole")
    monkeypatch.setattr(Measurements, "add", no_memory)
    ran = run(*job, "-o", "slabs")
    assert ran.status == 0 and "walking" in ran.out
    for name in ("a.labels.nii.gz", "a.regions.csv"):
        assert Path("slabs", name).read_bytes() == Path("whole", name).read_bytes()
