"""`--table`, `--polygons` and `--preview`"""

import json
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import rasterio
import shapely
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from pyogrio import raw
from rasterio.features import rasterize

import gpuseg
from gpuseg.data import rings
from gpuseg.data.geometry import Geometry
from gpuseg.io import polygons
from gpuseg.jobs.outputs.measurements import Measurements
from tests.commands import blocks, files_in, report_of, save_pictures

MAP = rasterio.Affine(10, 0, 500_000, 0, -20, 4_000_000)


def save_map(path, pixels, crs="EPSG:32633", transform=MAP, **options):
    height, width, bands = pixels.shape
    with rasterio.open(path, "w", "GTiff", width, height, bands, crs, transform, "uint8", **options) as file:
        file.write(np.moveaxis(pixels, -1, 0))


def read_table(path):
    return pandas.read_csv(path, float_precision="round_trip")


def read_package(path):
    about, _, shapes, columns = raw.read(path)
    return about["crs"], shapely.from_wkb(shapes), pandas.DataFrame(dict(zip(about["fields"], columns, strict=True)))


def test_a_map_gets_a_geopackage_in_its_own_coordinates(run, tmp_path):
    save_map("a.tif", blocks())
    assert run("segment", "a.tif", "-o", "out", "--polygons", "--table", "--report", "r.jsonl").status == 0
    assert files_in(tmp_path / "out") == ["a.labels.tif", "a.polygons.gpkg", "a.regions.csv"]
    labels, (crs, shapes, table) = tifffile.imread("out/a.labels.tif"), read_package("out/a.polygons.gpkg")
    assert crs == "EPSG:32633" and len(shapes) > 3
    assert_array_equal(rasterize(zip(shapes, table["label"], strict=True), labels.shape, transform=MAP), labels)
    placed = ["map_centroid_x", "map_centroid_y"]
    assert table.drop(columns=placed).equals(pandas.DataFrame(gpuseg.regions(labels, blocks(), spacing=(20, 10))))
    assert table[placed].to_numpy() == pytest.approx(shapely.get_coordinates(shapely.centroid(shapes)), rel=1e-10)
    assert table.equals(read_table("out/a.regions.csv"))
    assert_array_equal([shapely.area(shapes), shapely.length(shapes)], table[["physical_area", "physical_perimeter"]].T)
    (line,) = report_of(tmp_path / "r.jsonl")
    assert (line["spacing"], line["unit"]) == ([20, 10], "meter")


def test_a_geopackage_is_the_same_under_any_path_and_at_any_time(run, tmp_path):
    save_map("a.tif", blocks())
    for folder in ("out", "wow!x;y"):
        assert run("segment", "a.tif", "-o", folder, "--polygons").status == 0
    assert (tmp_path / "out/a.polygons.gpkg").read_bytes() == (tmp_path / "wow!x;y/a.polygons.gpkg").read_bytes()


def test_a_map_with_no_regions_and_no_coordinate_system(run):
    save_map("a.tif", np.zeros((9, 9, 3), np.uint8), None, nodata=0)
    assert run("segment", "a.tif", "-o", "out", "--polygons")[::2] == (0, [])
    crs, shapes, table = read_package("out/a.polygons.gpkg")
    assert crs is None and not len(shapes) and "mean_2" in table


def test_a_geopackage_of_hundreds_of_bands_leaves_their_extremes_to_the_table(run):
    save_map("a.tif", np.full((4, 5, 600), 7, np.uint8))
    tifffile.imwrite("labels.tif", np.ones((4, 5), np.uint8))
    assert run("measure", "labels.tif", "a.tif", "-o", "out", "--polygons").status == 0
    table = read_table("out/a.regions.csv")
    attributes = read_package("out/a.polygons.gpkg")[2]
    assert set(table) - set(attributes) == {f"{name}_{band}" for name in ("min", "max") for band in range(600)}
    assert attributes.equals(table[attributes.columns])


def test_degrees_give_no_physical_columns(run):
    save_map("a.tif", blocks(), "EPSG:4326", rasterio.Affine(0.01, 0, 10, 0, -0.01, 60))
    run("segment", "a.tif", "-o", "out", "--table")
    assert read_table("out/a.regions.csv").filter(like="physical").empty


def test_other_pictures_get_geojson_for_qupath(run, tmp_path):
    frames = np.stack([blocks(seed)[..., 0] for seed in (1, 2)])
    tifffile.imwrite("a.tif", frames, imagej=True, resolution=(2, 2), metadata={"axes": "TYX", "unit": "um"})
    assert run("segment", "a.tif", "-o", "out", "--polygons").status == 0
    features = json.loads((tmp_path / "out/a.polygons.geojson").read_text())["features"]
    for time, labels in enumerate(tifffile.imread("out/a.labels.tif")):
        own = [feature for feature in features if feature["geometry"]["plane"]["t"] == time]
        painted = rasterize([(one["geometry"], one["properties"]["label"]) for one in own], labels.shape)
        assert_array_equal(painted, labels)
        table = pandas.DataFrame([one["properties"]["measurements"] for one in own])
        assert table.equals(pandas.DataFrame({"t": time, **gpuseg.regions(labels, frames[time], spacing=0.5)}))
    assert {feature["properties"]["objectType"] for feature in features} == {"detection"}


@pytest.mark.parametrize("command", ["segment", "hierarchy"])
def test_a_volume_has_a_table_in_its_units_but_no_polygons(run, tmp_path, command):
    volume = blocks()[..., 0][None].repeat(5, 0)
    tifffile.imwrite(
        "a.tif", volume, imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "unit": "um", "spacing": 3}
    )
    refused = run(command, "a.tif", "-o", "out", "--polygons")
    assert refused.status == 2 and "volume" in refused.errors[0] and not list(tmp_path.glob("out/a.*"))
    if command == "segment":
        run(command, "a.tif", "-o", "out", "--table")
        assert read_table("out/a.regions.csv")["physical_volume"].sum() == volume.size * 0.75


def test_each_cut_gets_its_own_outputs(run, tmp_path):
    (pixels,) = save_pictures(tmp_path, ["a.png"]).values()
    options = "-n", 2, "-n", 5, "--no-contours", "--no-tree", "--no-sheet", "--table", "--preview", "--polygons"
    assert run("hierarchy", "a.png", "-o", "out", *options).status == 0
    kinds = "polygons.geojson", "preview.png", "regions.csv", "tif"
    assert files_in(tmp_path / "out") == [f"a.cut-{count}.{kind}" for count in (2, 5) for kind in kinds]
    labels = tifffile.imread("out/a.cut-5.tif")
    assert read_table("out/a.cut-5.regions.csv").equals(pandas.DataFrame(gpuseg.regions(labels, pixels)))
    assert_array_equal(Image.open("out/a.cut-5.preview.png"), gpuseg.render(labels, pixels))


def test_a_missing_extra_is_told_before_any_work(run, tmp_path, monkeypatch):
    save_pictures(tmp_path, ["a.png", "b.png"])
    monkeypatch.setattr("gpuseg.jobs.outputs.measurements.find_spec", lambda name: None)
    ran = run("segment", ".", "-o", "out", "--polygons")
    assert ran.status == 2 and len(ran.errors) == 1 and "geo extra" in ran.errors[0]


@pytest.mark.parametrize("occlusion", [False, True])
def test_slabs_write_what_the_whole_picture_does(tmp_path, monkeypatch, occlusion):
    monkeypatch.setattr(polygons, "_NUMBERS_AT_ONCE", 300)
    monkeypatch.setattr(rings, "REGIONS_AT_ONCE", 4)
    pixels = blocks(3, (90, 100, 3))
    labels = gpuseg.srm(pixels, 300, occlusion=occlusion)
    geometry = Geometry(MAP[:6], rasterio.CRS.from_epsg(32633).wkt, spacing=(20, 10))
    image = SimpleNamespace(shape=labels.shape, channels=range(3), channel_names=[None] * 3, times=1, geometry=geometry)
    work = SimpleNamespace(image=image, output=lambda suffix: tmp_path / f"a{suffix}")
    with Measurements(work, True, True, ".whole") as measurements:
        measurements.add(labels, pixels)
    with Measurements(work, True, True, ".slabs") as measurements:
        add = measurements.in_slabs(labels.max(), not occlusion)
        for top in range(0, 90, 7):
            add(labels[top : top + 7], pixels[top : top + 7])
    assert (tmp_path / "a.slabs.regions.csv").read_bytes() == (tmp_path / "a.whole.regions.csv").read_bytes()
    whole, slabs = (read_package(tmp_path / f"a.{way}.polygons.gpkg") for way in ("whole", "slabs"))
    order = np.argsort(slabs[2]["label"].to_numpy())
    assert whole[2].equals(slabs[2].iloc[order].reset_index(drop=True))
    assert shapely.equals_exact(whole[1], slabs[1][order]).all() and len(order) > 9
