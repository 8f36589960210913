"""The code and the command of docs/remote-sensing.md."""

import re

import numpy as np
import pyogrio.raw
import rasterio
import shapely

from gpuseg.cli import main
from tests.test_examples import ROOT, run_page


def test_the_page_on_remote_sensing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bands = np.random.default_rng(0).integers(1, 5000, (6, 5, 6), np.uint16).repeat(16, 1).repeat(16, 2)
    bands[:, :, :16] = 0
    place = "EPSG:32633", rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)
    with rasterio.open("scene.tif", "w", "GTiff", 96, 80, 6, *place, "uint16", nodata=0) as file:
        file.write(bands)
    run_page("remote-sensing.md")
    command = re.search(r"gpuseg (hierarchy .*)", (ROOT / "docs/remote-sensing.md").read_text(encoding="utf-8"))
    assert main(command[1].split()) == 0
    for path, column in (("objects.gpkg", "ndvi_around"), ("out/scene.size-200.polygons.gpkg", "std_5")):
        about, _, shapes, _ = pyogrio.raw.read(path)
        assert about["crs"] == "EPSG:32633" and column in about["fields"] and len(shapes) == 80 * 80 / 200
        assert shapely.area(shapely.from_wkb(shapes)).sum() == 800 * 800
