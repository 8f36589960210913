"""`gpuseg explore`"""

import re

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import gpuseg
from gpuseg.io import sheets
from gpuseg.jobs import work
from tests.commands import files_in
from tests.pictures import noisy_nuclei


def tile(path, number, size):
    left = sheets.GAP + number % sheets.COLUMNS * (sheets.NARROWEST + sheets.GAP)
    top = sheets.GAP + sheets.CAPTION + number // sheets.COLUMNS * (size + sheets.CAPTION + sheets.GAP)
    return np.asarray(Image.open(path))[top : top + size, left : left + size]


def borders(picture):
    return (picture == 255).all(-1)


@pytest.mark.parametrize("rows", [work.SCANNED_AT_ONCE, 1], ids=["whole", "in slabs"])
def test_the_sheet_shows_the_crop_at_each_q_in_the_whole_pictures_range(run, tmp_path, monkeypatch, rows):
    monkeypatch.setattr(work, "SCANNED_AT_ONCE", rows)
    image = data.camera()[::2, ::2].astype(np.uint16) * 9
    tifffile.imwrite("a.tif", image, rowsperstrip=24)
    ran, chosen = run("explore", "a.tif", "--at", "50,250", "--size", 64), gpuseg.settings(image)
    assert (ran.status, files_in(tmp_path)) == (0, ["a.explore.png", "a.tif"])
    assert f"Q {chosen['q']}, range {image.min()},{image.max()}" in ran.out
    for number, q in [(1, 8), (8, 1024), (11, 8192)]:
        labels = gpuseg.srm(image[18:82, -64:], q, order="gradient", value_range=chosen["value_range"])
        assert borders(tile("a.explore.png", number, 64))[borders(gpuseg.render(labels, style="random"))].all()
    assert borders(tile("a.explore.png", 1, 64)).sum() < borders(tile("a.explore.png", 11, 64)).sum() < 2000


@pytest.mark.parametrize("given", [[], ["--delta", 1, "--min-size", 9], ["--order", "difference", "--rule", "srm"]])
def test_the_printed_options_give_each_panel(run, given):
    image = noisy_nuclei(1, 6)[0]
    tifffile.imwrite("a.tif", image)
    panels = re.findall(r"  (-q .*): ([\d,]+) region", run("explore", "a.tif", *given).out)
    assert len(panels) == 11 and ("--blur 4" in panels[0][0]) == (not given)
    assert int(panels[-1][0].split()[1]) >= gpuseg.settings(image)["q"] > 8192
    for options, count in panels[-3:]:
        assert f", {count} region" in run("segment", "a.tif", "-o", "out", *options.split()).out


def test_the_crop_avoids_an_empty_middle(run):
    image = np.zeros((200, 200), np.uint8)
    image[:32, -32:] = np.random.default_rng(0).integers(0, 256, (32, 32))
    Image.fromarray(image).save("a.png")
    assert run("explore", "a.png", "--size", 32).status == 0
    assert np.array_equal(tile("a.explore.png", 0, 32)[..., 0], image[:32, -32:])


def test_a_volume_is_shown_by_a_slice(run):
    volume = np.random.default_rng(0).integers(0, 256, (70, 20, 20), np.uint8)
    tifffile.imwrite("a.tif", volume, metadata={"axes": "ZYX"})
    assert run("explore", "a.tif", "--at", "40,0,0").status == 0
    assert np.array_equal(tile("a.explore.png", 0, 20)[..., 0], volume[40])


def test_it_keeps_a_file_that_is_not_its_own(run, tmp_path):
    Image.fromarray(data.coins()).save("a.png")
    (tmp_path / "a.explore.png").write_text("mine")
    ran = run("explore", "a.png", "--size", 16)
    assert ran.status == 2 and "--overwrite" in ran.errors[0] and (tmp_path / "a.explore.png").read_text() == "mine"


@pytest.mark.parametrize("centre", ["5", "-1,2", "1,2,3", "303,0", "a,b"])
def test_a_bad_centre_is_refused(run, tmp_path, centre):
    Image.fromarray(data.coins()).save("a.png")
    ran = run("explore", "a.png", "--at", centre)
    assert (ran.status, files_in(tmp_path)) == (2, ["a.png"]) and "--at" in ran.errors[0]
