"""The code and the commands of docs/remote-sensing.md."""

import re
from pathlib import Path

import numpy as np
import pandas
import pyogrio
import rasterio

from bench.illustrate_remote_sensing import PAGE, TRANSFORM, farmland, follow_the_page, save_points, save_scene
from gpuseg.cli import main


def test_the_page_on_remote_sensing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bands, classes = farmland(120)
    save_scene(Path("scene"), bands)
    save_scene(Path("autumn"), bands // 2 * 2 + 100)
    save_points(Path("points.gpkg"), classes, 150)
    names = follow_the_page()
    with rasterio.open("cover.tif") as file:
        assert file.transform == TRANSFORM and (file.read(1) == classes).mean() > 0.8
    table = names["table"]
    assert np.corrcoef(table.ndvi, table.ndvi_around)[0, 1] > 0.5
    assert pyogrio.read_info("out/scene.size-50.polygons.gpkg")["features"] == len(table) == 120 * 120 / 50

    for command in re.findall(r"^gpuseg (.*)", PAGE.read_text(encoding="utf-8"), re.MULTILINE)[1:]:
        assert main(command.split()) == 0
    autumn = pandas.read_csv("out/autumn.regions.csv", index_col="label")
    assert (autumn.mean_B11 - table.mean_B11).between(99, 100).all()
    by_class = pandas.read_csv("classes/scene.regions.csv", index_col="label")
    assert by_class.mean_B08.sort_values().index.tolist() == [4, 1, 2, 3]
