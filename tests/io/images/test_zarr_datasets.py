"""A Zarr from xarray, rioxarray or GDAL gives the values, no-data and position that its maker reads from it."""

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
import zarr

from gpuseg import InputError
from gpuseg.io.images import dependencies, formats, read_image
from tests.io.rasters import PLACE, by_gdal, labels_for, noise, whole

HOLE = np.indices((8, 6))[0] < 2
both_formats = pytest.mark.parametrize("version", [2, 3])


def saved(data, path, version=3, **options):
    data.to_zarr(path, zarr_format=version, consolidated=False, **options)
    return path


@both_formats
@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"dtype": "i2", "_FillValue": -9999},
        {"dtype": "u1", "_FillValue": 0},
        {"dtype": "f4", "_FillValue": -1e30},
        {"dtype": "f4", "missing_value": -1.0},
        {"dtype": "i2", "_FillValue": -32768, "scale_factor": 0.25, "add_offset": 100.0},
    ],
    ids=str,
)
def test_values_and_no_data_are_xarrays(tmp_path, version, encoding):
    data = xarray.Dataset({"v": (("time", "y", "x"), np.where(HOLE, np.nan, noise(2, 8, 6)))})
    path = saved(data, tmp_path / "a.zarr", version, encoding={"v": encoding})
    expected = xarray.open_zarr(path, consolidated=False, chunks=None)["v"].values
    for named in (path, path / "v"):
        image, pixels = whole(named)
        assert image.axes == "TYX" and np.array_equal(pixels[:, ~HOLE, 0], expected[:, ~HOLE])
        frame = read_image(named, axes="ZYX")
        holds_data = np.isfinite(frame.pixels[..., 0]) if frame.mask is None else frame.mask
        assert np.array_equal(holds_data, np.isfinite(expected))


@both_formats
def test_zero_is_a_value_unless_the_file_says_otherwise(tmp_path, version):
    values = np.where(HOLE, 0, noise(8, 6))
    path = saved(xarray.Dataset({"v": (("Y", "X"), values)}), tmp_path / "a.zarr", version)
    zarr.create_array(tmp_path / "b", data=values, zarr_format=version, attributes={"_ARRAY_DIMENSIONS": ["y", "x"]})
    assert read_image(path).mask is None and read_image(tmp_path / "b").mask is None


@both_formats
@pytest.mark.parametrize("transform", [PLACE["transform"], rasterio.Affine(8, 6, 500_000, 6, -8, 4_000_000)])
def test_a_scene_from_rioxarray_keeps_its_bands_and_its_place(tmp_path, version, transform):
    bands = np.where(HOLE, -9999, noise(5, 8, 6, dtype="i2"))
    with rasterio.open(by_gdal(tmp_path / "a.tif", bands, nodata=-9999, transform=transform), "r+") as file:
        file.descriptions = names = ("blue", "green", "red", "nir", "swir")
    assert whole(tmp_path / "a.tif")[0].channel_names == names
    with rioxarray.open_rasterio(tmp_path / "a.tif") as scene:
        left = 0 if transform.b else 2  # a crop leaves the stored transform as it was
        path = saved(scene[:, :, left:].to_dataset(name="v"), tmp_path / "a.zarr", version)
    image, pixels = whole(path)
    assert np.array_equal(pixels[0], np.moveaxis(bands[:, :, left:], 0, -1))
    assert np.array_equal(read_image(path).mask, ~HOLE[:, left:])
    assert (image.channel_names, image.geometry.physical_spacing) == (names, (10, 10))
    with rasterio.open(labels_for(path / "v")) as labels:
        assert labels.crs == PLACE["crs"]
        assert labels.transform[:6] == pytest.approx((*transform[:2], transform.c + 10 * left, *transform[3:6]))
    assert any(file.parent.name == "spatial_ref" for file in dependencies(path / "v"))


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (5, {}),
        (5, {"INTERLEAVE": "PIXEL"}),
        (1, {"nodata": 0}),
        (1, {"nodata": 0, "FORMAT": "ZARR_V3"}),
        (1, {"FORMAT": "ZARR_V3"}),
        (5, {"FORMAT": "ZARR_V3"}),
    ],
    ids=str,
)
def test_a_raster_from_gdal_keeps_its_bands_and_its_place(tmp_path, count, options):
    bands = np.where(HOLE, 0, noise(count, 8, 6, dtype="i2"))
    path = by_gdal(tmp_path / "a.zarr", bands, driver="Zarr", **options)
    assert formats.is_picture_folder(path)
    frame = read_image(path)
    assert np.array_equal(frame.pixels, np.moveaxis(bands, 0, -1))
    assert np.array_equal(frame.mask, ~HOLE) if "nodata" in options else frame.mask is None
    with rasterio.open(labels_for(path)) as labels:
        assert (labels.crs, labels.transform) == (PLACE["crs"], PLACE["transform"])


def test_series_chooses_among_variables_and_coordinates_are_none(tmp_path):
    variables = {f"b{number}": (("y", "x"), noise(8, 6, seed=number)) for number in (10, 2)}
    path = saved(xarray.Dataset(variables, {"height": (("y", "x"), noise(8, 6))}), tmp_path / "a.zarr")
    with pytest.raises(InputError, match=r"2 separate pictures, b2, b10.*--series"):
        read_image(path)
    assert np.array_equal(read_image(path, series=1).pixels[..., 0], noise(8, 6, seed=10))


def test_an_axis_of_unknown_meaning_is_refused_by_name(tmp_path):
    data = xarray.Dataset({"v": (("month", "lat", "lon"), noise(12, 8, 6))}, {"lat": range(8), "lon": range(6)})
    path = saved(data, tmp_path / "a.zarr")
    with pytest.raises(InputError, match=r"meant by 'month'.*--axes"):
        whole(path)
    image, _ = whole(path, axes="TYX")
    assert (image.times, image.geometry.transform) == (12, (1, 0, -0.5, 0, 1, -0.5))
    assert image.geometry.physical_spacing is None


@pytest.mark.filterwarnings("ignore:.*Zarr V3 specification")
def test_coordinates_give_a_microscopes_pixel_size_and_stains(tmp_path):
    def coordinates(values):
        places = {"y": ("y", 0.5 * np.arange(8), {"units": "um"}), "x": ("x", values, {"units": "um"})}
        return xarray.Dataset({"v": (("channel", "y", "x"), noise(2, 8, 6))}, {"channel": ["DAPI", "GFP"], **places})

    image, _ = whole(saved(coordinates(0.25 * np.arange(6)), tmp_path / "a.zarr"))
    assert (image.geometry.physical_spacing, image.geometry.unit) == ((0.5, 0.25), "micrometer")
    assert image.channel_names == ("DAPI", "GFP")
    assert whole(labels_for(tmp_path / "a.zarr"))[0].geometry.physical_spacing == (0.5, 0.25)
    assert whole(saved(coordinates(np.arange(6) ** 2), tmp_path / "uneven.zarr"))[0].geometry.spacing is None


def test_a_stale_transform_does_not_place_rows_that_were_picked_unevenly(tmp_path):
    with rioxarray.open_rasterio(by_gdal(tmp_path / "a.tif", noise(1, 8, 6))) as scene:
        geometry = whole(saved(scene[:, [0, 1, 5]].to_dataset(name="v"), tmp_path / "a.zarr"))[0].geometry
    assert (geometry.transform, geometry.spacing) == (None, None)
