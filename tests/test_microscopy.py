"""The code and the commands of docs/microscopy.md."""

import json
import re
from pathlib import Path

import numpy as np
import pandas
import pytest
import tifffile
from scipy import ndimage

from bench.illustrate_microscopy import nuclei
from gpuseg.cli import main
from tests.objects.pictures import balls, f1

PAGE = Path(__file__).parents[1] / "docs/microscopy.md"


def save_inputs(dapi, truth, stack, slide):
    """The GFP is twice as bright in the nuclei as in the cytoplasm, over a ground of 100."""
    gfp = 100 + 200 * (truth > 0) + 200 * (ndimage.distance_transform_edt(truth == 0) <= 6)
    in_microns = {"imagej": True, "resolution": (2.5, 2.5)}
    channels = {"axes": "CYX", "unit": "um", "Labels": ["DAPI", "GFP"]}
    tifffile.imwrite("cells.tif", np.uint16([dapi, gfp]), **in_microns, metadata=channels)
    tifffile.imwrite("film.tif", np.stack([dapi[:, 2:], dapi[:, :-2]]), imagej=True, metadata={"axes": "TYX"})
    slices = {"axes": "ZYX", "unit": "um", "spacing": 0.29}
    tifffile.imwrite("stack.tif", stack, imagej=True, resolution=(1 / 0.26,) * 2, metadata=slices)
    tifffile.imwrite("slide.tif", slide, tile=(64, 64))
    np.savetxt("clicks.csv", ndimage.center_of_mass(truth, truth, np.unique(truth)[1:]), "%.0f", ",")


def follow_the_page():
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^gpuseg (.*)", code, re.MULTILINE):
            assert main(command.split()) == 0
    return names


def test_the_page_on_microscopy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dapi, truth = nuclei()
    stack, truth_in_depth = balls((30, 50, 50), 7)
    stain, truth_in_tissue = balls((130, 150), 8)
    save_inputs(dapi, truth, stack, np.uint8((240, 200, 220) - stain[..., None] * (1, 0.9, 0.5)))
    names = follow_the_page()

    assert f1(names["labels"], truth) > 0.95
    assert f1(names["seeded"], truth) == 1
    table = names["table"]
    written = pandas.read_csv("out/cells.regions.csv")
    np.testing.assert_allclose(written[["mean_GFP", "physical_area"]], table[["mean_0", "physical_area"]], 1e-5)
    assert len(names["whole"]) > 20
    assert table.ratio.median() == pytest.approx(2, rel=0.15)
    assert f1(names["in_depth"], truth_in_depth) == 1
    np.testing.assert_allclose(pandas.read_csv("out/stack.regions.csv").physical_volume, names["volumes"], 1e-4)
    first, second = names["ids"]
    assert f1(first[:, :-2], second[:, 2:]) > 0.95
    assert (first[:, :-2] == second[:, 2:])[first[:, :-2] > 0].mean() > 0.9
    assert len(json.loads(Path("out/slide.polygons.geojson").read_text())["features"]) == truth_in_tissue.max()
