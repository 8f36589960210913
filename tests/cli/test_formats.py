"""The commands on maps, NIfTI and OME-Zarr."""

from pathlib import Path

import nibabel
import numpy as np
import rasterio

import gpuseg
from gpuseg.io.label_images import read_label_image
from tests.commands import blocks
from tests.io.rasters import PLACE, by_gdal, ome_zarr, source, vrt

GREY = blocks(shape=(48, 64))


def test_each_format_in_a_folder_gets_labels_in_its_own(run, tmp_path):
    (folder := tmp_path / "in").mkdir()
    nibabel.Nifti1Image(GREY.T, np.eye(4)).to_filename(folder / "a.nii.gz")
    ome_zarr(folder / "b.ome.zarr", GREY, "yx")
    by_gdal(tmp_path / "tile.tif", GREY[None])
    vrt(folder / "c.vrt", source("../tile.tif"), size=GREY.shape)
    for _ in range(2):  # the second run meets the first one's results
        assert run("segment", "in", "-o", "in", "-q", "64").status == 0
        names = sorted(path.name for path in folder.glob("*labels*"))
        assert names == ["a.labels.nii.gz", "b.labels.ome.zarr", "c.labels.tif"]
    for name in names:
        assert np.array_equal(read_label_image(folder / name), gpuseg.srm(GREY, 64))


def test_nodata_masks_and_must_be_a_number(run):
    values = np.where(np.tri(48, 64), 255, GREY).astype("u1")
    by_gdal(Path("a.tif"), values[None], nodata=0)
    assert run("segment", "a.tif", "-o", "out", "--nodata", "255").status == 0
    with rasterio.open("out/a.labels.tif") as labels:
        assert np.array_equal(labels.read(1) == 0, values == 255) and labels.crs == PLACE["crs"]
    ran = run("segment", "a.tif", "-o", "out", "--nodata", "white")
    assert ran.status == 2 and "must be a number" in ran.errors[0]


def test_features_may_be_a_zarr(run, tmp_path):
    ome_zarr(tmp_path / "picture.zarr", GREY, "yx")
    ome_zarr(tmp_path / "features.zarr", GREY, "yx")
    ran = run("hierarchy", "picture.zarr", "--features", "features.zarr", "--no-sheet", "--backend", "cpu", "-o", "out")
    assert ran.status == 0 and (tmp_path / "out/picture.tree.npz").is_file()
