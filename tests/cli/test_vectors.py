"""Masks and markers from a GeoPackage, a Shapefile or GeoJSON."""

import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import rasterio.warp
import shapely
import tifffile
from affine import Affine
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.crs import CRS

import gpuseg
from gpuseg.data.geometry import Geometry
from gpuseg.data.grids import Grid
from gpuseg.inputs.overlay_files import FileOnGrid
from gpuseg.io.grids import grid_of_file
from tests.commands import blocks, report_of

GREY = blocks(shape=(96, 128))
PLACE = Affine.translation(500_000, 4_000_000) * Affine.rotation(15) * Affine.scale(10, -10)
GRID = grid_of_file(GREY.shape, Geometry(transform=tuple(PLACE)[:6], crs=CRS.from_epsg(32633).to_wkt()))
RING = shapely.Point(50.3, 40.1).buffer(30) - shapely.Point(45.2, 44.3).buffer(9)
AREAS = shapely.MultiPolygon([RING, shapely.box(100.2, 70.2, 190, 300)])  # in pixels; the box sticks out
INSIDE = shapely.contains_xy(AREAS, *(np.indices(GREY.shape)[::-1] + 0.5))


def save_shapes(name, shapes, crs="EPSG:32633", stated=True, **fields):
    """`shapes` are in the pixels of a raster at PLACE."""

    def placed(points):
        return np.transpose(rasterio.warp.transform("EPSG:32633", crs, *(PLACE * points.T)))

    geometry = shapely.to_wkb(shapely.transform(shapely.segmentize(np.array(shapes), 20), placed))
    options = {"crs": crs if stated else None, "geometry_type": shapes[0].geom_type}
    pyogrio.raw.write(name, geometry, [np.array(values) for values in fields.values()], list(fields), **options)
    return Path(name)


def save_scene(name):
    with rasterio.open(name, "w", "GTiff", 128, 96, 1, "EPSG:32633", PLACE, "uint8") as file:
        file.write(GREY, 1)


def qupath(shape, name=None, **plane):
    geometry = shape.__geo_interface__ | ({"plane": {"c": -1, "z": 0, "t": 0} | plane} if plane else {})
    classified = {"classification": {"name": name, "color": [200, 0, 0]}} if name else {}
    return {
        "type": "Feature",
        "id": "5f0e",
        "geometry": geometry,
        "properties": {"objectType": "annotation"} | classified,
    }


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
@pytest.mark.parametrize(
    ("crs", "stated"), [("EPSG:32633", True), ("EPSG:32633", False), ("EPSG:4326", True), ("EPSG:3857", True)]
)
def test_a_mask_has_the_pixels_whose_centres_it_holds(tmp_path, suffix, crs, stated):
    mask = FileOnGrid(save_shapes(tmp_path / f"a.{suffix}", [AREAS], crs, stated), "mask", GRID)
    assert_array_equal(mask.read(), INSIDE)
    assert_array_equal(np.concatenate([mask.read(0, row, row + 7) for row in range(0, 96, 7)]), INSIDE)


def test_a_continent_is_cut_to_the_scene_before_it_is_reprojected(tmp_path):
    land = shapely.box(-170, -60, 170, 80).__geo_interface__
    (tmp_path / "land.geojson").write_text(json.dumps(land), encoding="utf-8-sig")
    assert FileOnGrid(tmp_path / "land.geojson", "mask", GRID).read().all()


POINTS = [shapely.Point(10.5, 20.5), shapely.Point(90.2, 8.9), shapely.Point(70.7, 80.1)]


@pytest.mark.parametrize(
    ("fields", "values", "classes"),
    [
        ({}, [1, 2, 3], None),
        ({"ID": [7, 8, 9], "Class": [5.0, 2.0, 5.0]}, [5, 2, 5], None),
        ({"cover": [4, 4, 6]}, [4, 4, 6], None),
        ({"id": [1, 2, 3], "class": ["wood", "crop", "wood"]}, [2, 1, 2], {"crop": 1, "wood": 2}),
        ({"label": ["wood", "crop", "wood"], "code": [3, 9, 3]}, [3, 9, 3], {"wood": 3, "crop": 9}),
        ({"value": [4, np.nan, 2]}, [4, 5, 2], None),
    ],
)
def test_the_values_of_markers(tmp_path, fields, values, classes):
    markers = FileOnGrid(save_shapes(tmp_path / "a.gpkg", POINTS, **fields), "markers", GRID)
    drawn = markers.read()
    assert drawn[[20, 8, 80], [10, 90, 70]].tolist() == values and np.count_nonzero(drawn) == 3
    assert markers.report.get("classes") == classes


def test_markers_and_a_mask_in_the_commands(run):
    save_scene("a.tif")
    save_shapes("seeds.shp", POINTS, "EPSG:4326", label=["wood", "crop", "wood"])
    ran = run("hierarchy", "a.tif", "-o", "out", "--markers", "seeds.shp", "--no-sheet")
    assert "markers rasterized to fit the picture (1 = crop, 2 = wood)" in ran.out
    markers = np.zeros(GREY.shape, int)
    markers[[20, 8, 80], [10, 90, 70]] = 2, 1, 2
    assert_array_equal(tifffile.imread("out/a.seeded.tif"), gpuseg.hierarchy(GREY).cut(markers=markers))

    save_shapes("mask.shp", [AREAS])
    Path("odd!name").mkdir()
    for part in Path().glob("mask.*"):
        part.rename("odd!name" / part)
    job = "segment", "a.tif", "-o", "out", "--mask", "odd!name/mask.shp", "--resume", "--report", "report.jsonl"
    run(*job)
    assert_array_equal(tifffile.imread("out/a.labels.tif") != 0, INSIDE)
    assert "skipped" in run(*job).out
    Path("odd!name/mask.prj").write_text(CRS.from_epsg(32617).to_wkt())
    assert run(*job).status == 2 and "do not overlap" in report_of(Path("report.jsonl"))[0]["error"]


def test_qupaths_annotations(tmp_path):
    path = tmp_path / "a.geojson"
    speck = shapely.Point(100.9, 10.9).buffer(0.05)
    stroke = shapely.LineString([(3.5, 90.5), (9.5, 90.5)])
    path.write_text(json.dumps([qupath(RING, "Tumor"), qupath(speck, "Stroma"), qupath(stroke)]))
    expected = 2 * shapely.contains_xy(RING, *(np.indices(GREY.shape)[::-1] + 0.5))
    expected[10, 100], expected[90, 3:10] = 1, 3
    for grid in (Grid(GREY.shape), GRID):
        assert_array_equal(FileOnGrid(path, "markers", grid).read(), expected)

    features = [qupath(AREAS), qupath(AREAS, z=2, t=1)]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    mask = FileOnGrid(path, "mask", Grid((3, *GREY.shape)), times=2)
    assert_array_equal(
        [mask.read(0), mask.read(1)], [[INSIDE, INSIDE & False, INSIDE & False], [INSIDE & False] * 2 + [INSIDE]]
    )


def test_our_own_polygons_give_their_labels_back(run):
    save_scene("a.tif")
    Image.fromarray(GREY).save("b.png")
    run("segment", "a.tif", "b.png", "-o", "out", "--polygons")
    for name, grid in (("a.polygons.gpkg", GRID), ("b.polygons.geojson", Grid(GREY.shape))):
        assert_array_equal(FileOnGrid(Path("out", name), "markers", grid).read(), gpuseg.srm(GREY))


def two_layers(name):
    for layer in ("roads", "lakes"):
        wkb = shapely.to_wkb(POINTS)
        pyogrio.raw.write(name, wkb, [], [], layer=layer, geometry_type="Point", crs="EPSG:32633")


@pytest.mark.parametrize(
    ("name", "write", "picture", "message"),
    [
        ("a.gpkg", lambda name: save_shapes(name, POINTS), "b.png", "picture has no transform"),
        ("a.gpkg", lambda name: save_shapes(name, POINTS, value=[0, 1, 2]), "a.tif", "numbers from 1"),
        ("a.gpkg", lambda name: save_shapes(name, [shapely.Point(900, 900)]), "a.tif", "do not overlap"),
        ("a.gpkg", two_layers, "a.tif", "2 layers of shapes (roads, lakes)"),
        ("a.shp", lambda name: Path(name).write_text("text"), "a.tif", "not the Shapefile"),
        ("a.geojson", lambda name: Path(name).write_text('{"type": "Feat'), "a.tif", "cut off"),
        ("a.geojson", lambda name: Path(name).write_text("[]"), "a.tif", "no shapes"),
        ("a.json", lambda name: Path(name).write_text('{"images": []}'), "a.tif", "not GeoJSON"),
    ],
)
def test_a_bad_file_gets_one_line(run, name, write, picture, message):
    save_scene("a.tif")
    Image.fromarray(GREY).save("b.png")
    write(name)
    ran = run("hierarchy", picture, "-o", "out", "--markers", name)
    assert (ran.status, len(ran.errors)) == (2, 1) and name in ran.errors[0] and message in ran.errors[0]


def test_a_shapefile_that_is_cut_off_is_refused(run):
    save_scene("a.tif")
    path = save_shapes("a.shp", POINTS * 20)
    path.write_bytes(path.read_bytes()[:900])
    ran = run("hierarchy", "a.tif", "-o", "out", "--markers", path)
    assert ran.status == 2 and "cut off" in ran.errors[0]
