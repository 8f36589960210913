"""What the release at 5a866c2 wrote opens whole. Its labels and polygons are of pictures of four flat quarters."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely
from pyogrio import raw

from gpuseg.io.authorship import is_own
from gpuseg.io.images import open_image
from gpuseg.io.label_images import read_label_image

STORED = Path(__file__).with_name("5a866c2")
QUARTERS = np.array([[1, 2], [3, 4]]).repeat(8, 0).repeat(12, 1)
CORNERS = [(0, 0), (12, 0), (0, 8), (12, 8)]


@pytest.mark.parametrize(
    ("name", "outer", "spacing", "unit"),
    [
        ("zarr2.labels.ome.zarr", (), (0.5, 0.25), "micrometer"),
        ("zarr3.labels.ome.zarr", (2, 3), (2, 0.5, 0.25), "micrometer"),
        ("scan.labels.nii.gz", (3,), (2, 0.5, 0.25), "millimeter"),
    ],
)
def test_labels(name, outer, spacing, unit):
    assert np.array_equal(read_label_image(STORED / name), np.broadcast_to(QUARTERS, (*outer, 16, 24)))
    assert is_own(STORED / name)
    with open_image(STORED / name) as image:
        assert (image.geometry.spacing, image.geometry.unit) == (spacing, unit)
        if image.geometry.ome_zarr:
            assert [image.geometry.ome_zarr["axes"][letter]["translation"] for letter in "YX"] == [2, 3]


def test_a_geopackage():
    about, _, shapes, columns = raw.read(STORED / "placed.polygons.gpkg")
    table = dict(zip(about["fields"], columns, strict=True))
    assert about["crs"] == "EPSG:32633" and sorted(table["label"]) == [1, 2, 3, 4]
    for label, mean, area, shape in zip(table["label"], table["mean_0"], table["physical_area"], shapes, strict=True):
        x, y = np.multiply(CORNERS[label - 1], (10, -10)) + np.array([500_000, 4_000_000])
        assert shapely.from_wkb(shape).equals(shapely.box(x, y - 80, x + 120, y))
        assert (mean, area) == (60 * label - 30, 9600)


def test_geojson():
    features = json.loads((STORED / "plain.polygons.geojson").read_text())["features"]
    outlines = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert len(outlines) == 4
    assert all(any(outline.equals(shapely.box(x, y, x + 12, y + 8)) for outline in outlines) for x, y in CORNERS)
