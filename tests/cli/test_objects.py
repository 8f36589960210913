"""`gpuseg objects`"""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.jobs.tasks import objects as task
from gpuseg.jobs.tasks.objects import preview
from gpuseg.methods.objects import tiles
from tests.commands import files_in, report_of
from tests.objects.pictures import balls, f1

SETTINGS = "bright", "scale", "min_size", "max_size", "value_range"


@pytest.fixture(params=["whole", "in slabs"])
def way(request, monkeypatch):
    if request.param == "in slabs":
        monkeypatch.setattr(task, "MOST_WHOLE", 0)
    return request.param


def table_of(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def settings_in(path):
    (line,) = report_of(path)
    return {name: line[name] for name in SETTINGS}


def test_it_writes_the_library_s_labels_and_says_what_it_chose(run, tmp_path, way):
    pixels = balls((120, 150), 8)[0].astype(np.uint16) * 16
    tifffile.imwrite("a.tif", pixels)
    ran = run("objects", "a.tif", "-o", "out", "--table", "--report", "report.jsonl")
    assert ran.status == 0
    assert ("finding objects" in ran.out) == (way == "in slabs")
    labels = gpuseg.objects(pixels)
    chosen = gpuseg.object_settings(pixels)
    np.testing.assert_array_equal(tifffile.imread("out/a.labels.tif"), labels)
    assert settings_in(tmp_path / "report.jsonl") == json.loads(json.dumps(chosen))
    assert (
        "{} objects, bright, scale {scale:g}, sizes {min_size} to {max_size}".format(labels.max(), **chosen) in ran.out
    )
    np.testing.assert_array_equal(table_of("out/a.regions.csv")["area"], np.bincount(labels.ravel())[1:])
    assert files_in(tmp_path / "out") == ["a.labels.tif", "a.regions.csv"]


def test_the_options_and_the_mask_reach_the_library(run, way):
    pixels = 255 - balls((120, 150), 8)[0]
    mask = np.indices(pixels.shape)[1] < 100
    Image.fromarray(pixels).save("a.png")
    Image.fromarray(mask).save("mask.png")
    options = "--dark", "--scale", 15, "--min-size", 150, "--max-size", 400, "--mask", "mask.png"
    assert "dark, scale 15, sizes 150 to 400" in run("objects", "a.png", "-o", "out", *options).out
    expected = gpuseg.objects(pixels, bright=False, scale=15, min_size=150, max_size=400, mask=mask)
    assert expected.any()
    np.testing.assert_array_equal(tifffile.imread("out/a.labels.tif"), expected)


@pytest.mark.parametrize("options", [("--scale", 1), ("--scale", "nan"), ("--min-size", 9, "--max-size", 3)])
def test_a_wrong_option_is_told_once(run, tmp_path, options):
    ran = run("objects", "missing.png", "-o", "out", *options)
    assert (ran.status, len(ran.errors)) == (2, 1)
    assert "must be" in ran.errors[0]
    assert not (tmp_path / "out").exists()


def test_a_volume_s_spacing_comes_from_its_file(run, way):
    pixels = balls((44, 48, 48), 8)[0][::2]
    metadata = {"axes": "ZYX", "spacing": 1.0, "unit": "um"}
    tifffile.imwrite("v.tif", pixels, imagej=True, resolution=(2, 2), metadata=metadata)
    assert run("objects", "v.tif", "-o", "out", "--table", "--preview").status == 0
    labels = tifffile.imread("out/v.labels.tif")
    np.testing.assert_array_equal(labels, gpuseg.objects(pixels, volume=True, spacing=(2, 1, 1)))
    table = table_of("out/v.regions.csv")
    assert len(table) > 2
    np.testing.assert_allclose(table["physical_volume"], table["area"] / 4)
    assert Image.open("out/v.preview.png").size == (48, 48)


def test_only_channels_that_the_file_calls_rgb_are_taken_for_a_stain(run):
    first, truth = balls((120, 150), 8)
    left = np.indices(truth.shape)[1] < 75
    channels = 255 - np.stack([np.where(left, first, 40), np.where(left, 40, first), np.full_like(first, 40)])
    tifffile.imwrite("stain.tif", np.moveaxis(channels, 0, -1), photometric="rgb")
    tifffile.imwrite("channels.tif", channels, imagej=True, metadata={"axes": "CYX"})
    assert run("objects", "stain.tif", "channels.tif", "-o", "out", "--dark", "--scale", 16).status == 0
    right = (truth > 0) & ~left
    assert (tifffile.imread("out/stain.labels.tif")[right] > 0).mean() < 0.1  # nuclear stains show in the red channel
    assert (tifffile.imread("out/channels.labels.tif")[right] > 0).mean() > 0.8


@pytest.mark.parametrize("options", [(), ("--scale", 16)])
def test_a_series_that_starts_empty_gets_one_choice(run, tmp_path, way, options):
    fields, truths = zip(*(balls((96, 110), 8, seed=seed) for seed in (1, 2)), strict=True)
    empty = np.random.default_rng(0).normal(40, 3, fields[0].shape)
    frames = 4000 - 8 * np.array([empty, *fields]).astype(np.uint16)
    tifffile.imwrite("s.tif", frames, imagej=True, metadata={"axes": "TYX"})
    assert run("objects", "s.tif", "-o", "out", "--table", "--preview", "--report", "r.jsonl", *options).status == 0
    chosen = settings_in(tmp_path / "r.jsonl")
    assert chosen["bright"] is False
    assert chosen["scale"] == pytest.approx(16, abs=1)
    labels = tifffile.imread("out/s.labels.tif")
    np.testing.assert_array_equal(labels, [gpuseg.objects(frame, **chosen) for frame in frames])
    assert not labels[0].any()
    assert min(map(f1, labels[1:], truths)) > 0.95
    assert set(table_of("out/s.regions.csv")["t"]) == {1, 2}
    outlines = (np.asarray(Image.open("out/s.preview.png")) == preview.ON_A_BRIGHT_GROUND).all(-1)
    assert set(labels[1][outlines]) == set(range(1, labels[1].max() + 1))


def test_noise_gives_empty_outputs(run, way):
    Image.fromarray(np.random.default_rng(0).normal(90, 9, (80, 90)).astype(np.uint8)).save("a.png")
    ran = run("objects", "a.png", "-o", "out", "--table", "--preview")
    assert "0 objects, nothing but noise" in ran.out
    assert not tifffile.imread("out/a.labels.tif").any()
    assert not table_of("out/a.regions.csv").size
    np.testing.assert_array_equal(np.asarray(Image.open("out/a.preview.png"))[..., 0], Image.open("a.png"))


@pytest.mark.parametrize("style", ["image", "mean", "random"])
def test_the_preview_outlines_the_objects_and_leaves_the_ground(run, style):
    pixels = balls((90, 100), 8)[0]
    Image.fromarray(pixels).save("a.png")
    assert (
        run("objects", "a.png", "-o", "out", *(["--preview"] if style == "image" else ["--style", style])).status == 0
    )
    labels = tifffile.imread("out/a.labels.tif")
    picture = np.asarray(Image.open("out/a.preview.png"))
    is_outline = (picture == preview.ON_A_DARK_GROUND).all(-1)
    is_as_it_was = (picture == pixels[..., None]).all(-1)
    assert is_as_it_was[labels == 0].all()
    assert is_as_it_was[~is_outline].all() == (style == "image")
    assert 0.15 < is_outline[labels > 0].mean() < 0.3


def test_slabs_give_the_same_files_as_the_whole(run, tmp_path, monkeypatch):
    pytest.importorskip("pyogrio")
    monkeypatch.setitem(tiles.SIDES, 2, 64)
    monkeypatch.setattr(tiles, "MARGINS_A_CORE", 2)
    tifffile.imwrite("a.tif", np.tile(balls((100, 120), 6)[0], (5, 2)), tile=(32, 32))
    job = "objects", "a.tif", "--table", "--polygons", "--preview"
    assert "finding objects" not in run(*job, "-o", "whole").out
    assert "finding objects" in run(*job, "-o", "slabs", "--memory", "15MB").out
    whole, slabs = tmp_path / "whole", tmp_path / "slabs"
    assert files_in(whole) == files_in(slabs)
    np.testing.assert_array_equal(*(tifffile.imread(folder / "a.labels.tif") for folder in (whole, slabs)))
    for name in ("a.regions.csv", "a.preview.png"):
        assert (whole / name).read_bytes() == (slabs / name).read_bytes()
    features = [json.loads((folder / "a.polygons.geojson").read_text())["features"] for folder in (whole, slabs)]
    assert sorted(map(json.dumps, features[0])) == sorted(map(json.dumps, features[1]))

    refused = run(*job, "-o", "less", "--memory", "1MB")
    assert refused.status == 2
    assert "memory" in refused.errors[0]
    assert not files_in(tmp_path / "less")


def test_a_folder_in_shards_resumes_and_takes_other_formats(run, tmp_path):
    (tmp_path / "in").mkdir()
    for seed in range(2):
        Image.fromarray(balls((70, 80), 8, seed=seed)[0]).save(f"in/{seed}.png")
    job = "objects", "in", "-o", "out", "--format", "png", "--format", "coco", "--resume"
    assert "1 done" in run(*job, "--shard", "1/2").out
    assert "1 done, 1 skipped" in run(*job).out
    assert "2 done" in run(*job, "--scale", 17).out
    labels = np.asarray(Image.open("out/0.labels.png"))
    np.testing.assert_array_equal(labels, gpuseg.objects(Image.open("in/0.png"), scale=17))
    assert len(json.loads((tmp_path / "out/0.coco.json").read_text())["annotations"]) == labels.max()


def test_it_replaces_segment_s_labels_and_their_table(run, tmp_path):
    Image.fromarray(balls((70, 80), 8)[0]).save("a.png")
    assert run("segment", "a.png", "-o", "out", "--table").status == 0
    assert run("objects", "a.png", "-o", "out").status == 0
    assert files_in(tmp_path / "out") == ["a.labels.tif"]
