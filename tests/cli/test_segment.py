"""`gpuseg segment` on single files."""

import csv
import re

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg import backends
from tests.commands import blocks, files_in, save_pictures


def table(path):
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, np.array(rows, float).reshape(-1, len(header)).T, strict=True))


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("", {}),
        ("--q 20 --delta 2", {"q": 20, "delta": 2}),
        ("-q 900 --rule srm --min-size 300", {"q": 900, "rule": "srm", "min_size": 300}),
        ("-q 900 --occlusion", {"q": 900, "occlusion": True}),
        ("--value-range 100,200", {"value_range": (100, 200)}),
        ("--value-range 0,9e3 --value-range 0,9e3 --value-range 0,255", {"value_range": [(0, 9e3)] * 2 + [(0, 255)]}),
    ],
)
def test_the_labels_are_the_librarys(run, tmp_path, arguments, options):
    pixels = save_pictures(tmp_path, ["a.png"])["a.png"]
    ran = run("segment", "a.png", "-o", "out", *arguments.split())
    expected = gpuseg.srm(pixels, **options)
    assert (ran.status, ran.errors, files_in(tmp_path / "out")) == (0, [], ["a.labels.tif"])
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), expected)
    assert np.array_equal(expected, gpuseg.srm(pixels)) == (not options)
    assert f"axes YXC, 48x64, {expected.max()} region" in ran.out


def test_the_back_end_is_the_one_asked_for(run, tmp_path, backend):
    pixels = save_pictures(tmp_path, ["a.png"])["a.png"]
    assert f"on {backend}" in run("segment", "a.png", "-o", "out", "--backend", backend).out
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), gpuseg.srm(pixels, backend="cpu"))


def test_preview_and_table(run, tmp_path):
    pixels = save_pictures(tmp_path, ["a.png"])["a.png"]
    assert run("segment", "a.png", "-o", "out", "--preview", "--table").status == 0
    labels = gpuseg.srm(pixels)
    assert np.array_equal(Image.open("out/a.preview.png"), gpuseg.render(labels, pixels))
    np.testing.assert_equal(table(tmp_path / "out/a.regions.csv"), gpuseg.regions(labels, pixels))
    run("segment", "a.png", "-o", "out", "--style", "random")
    assert np.array_equal(Image.open("out/a.preview.png"), gpuseg.render(labels, style="random"))


def test_each_time_point_has_its_own_labels(run, tmp_path):
    volumes = np.stack([blocks(seed, (32, 48, 6)).transpose(2, 0, 1) * np.uint16(1 + seed) for seed in range(2)])
    tifffile.imwrite("a.tif", volumes, imagej=True, metadata={"axes": "TZYX"})
    assert "axes TZYX, 2x6x32x48" in run("segment", "a.tif", "-o", "out", "--table", "--preview", "-q", 200).out
    shared = {"value_range": (0, volumes.max())}
    expected = np.stack([gpuseg.srm(volume, 200, volume=True, **shared) for volume in volumes])
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), expected)
    assert np.bincount(table(tmp_path / "out/a.regions.csv")["t"].astype(int)).tolist() == [*expected.max((1, 2, 3))]
    run("segment", "a.tif", "-o", "out", "--preview", "-q", 200, "--value-range", f"0,{volumes.max()}")
    assert np.array_equal(Image.open("out/a.preview.png"), gpuseg.render(expected[0, 3], volumes[0, 3], **shared))


def test_three_channels_share_a_range_only_if_the_file_calls_them_rgb(run):
    pixels = blocks().astype(np.uint16) * np.uint16([200, 1, 1])
    tifffile.imwrite("colour.tif", pixels, photometric="rgb")
    tifffile.imwrite("bands.tif", pixels, photometric="minisblack", planarconfig="contig")
    run("segment", "colour.tif", "bands.tif", "-o", "out")
    each = gpuseg.srm(pixels, value_range=[(0, 248 * 200), (0, 248), (0, 248)])
    assert np.array_equal(tifffile.imread("out/colour.labels.tif"), gpuseg.srm(pixels))
    assert np.array_equal(tifffile.imread("out/bands.labels.tif"), each)
    assert each.max() > gpuseg.srm(pixels).max()


def test_axes_and_channels_reach_the_reader(run):
    pixels = blocks(shape=(48, 64, 5))
    tifffile.imwrite("a.tif", pixels.transpose(2, 0, 1))
    assert "axes CYX" in run("segment", "a.tif", "-o", "out", "--axes", "cyx", "--channels", "0,3-4").out
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), gpuseg.srm(pixels[..., [0, 3, 4]]))


def test_each_series_has_an_output_of_its_own(run):
    pictures = [blocks(0), blocks(1, (32, 48))]
    for picture in pictures:
        tifffile.imwrite("a.tif", picture, append=True)
    for series in range(2):
        run("segment", "a.tif", "-o", "out", "--series", series)
    for series, picture in enumerate(pictures):
        assert np.array_equal(tifffile.imread(f"out/a.series-{series}.labels.tif"), gpuseg.srm(picture))


def test_a_mask_adds_to_the_files_transparency(run):
    pixels, opaque, chosen = blocks(), blocks(1)[..., 0] > 99, blocks(2)[..., 0] > 99
    Image.fromarray(np.dstack([pixels, opaque * np.uint8(7)])).save("a.png")
    Image.fromarray(chosen).save("mask.png")
    run("segment", "a.png", "-o", "out", "--mask", "mask.png")
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), gpuseg.srm(pixels, mask=opaque & chosen))


def test_a_picture_with_nothing_to_show(run, tmp_path):
    Image.new("RGBA", (5, 4)).save("a.png")
    assert "0 regions" in run("segment", "a.png", "-o", "out", "--table", "--preview").out
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), np.zeros((4, 5)))
    assert table(tmp_path / "out/a.regions.csv")["label"].size == 0


def test_labels_past_16_bits_are_not_wrapped(run):
    Image.fromarray(np.indices((300, 300)).sum(0) % 2 == 0).save("a.png")
    run("segment", "a.png", "-o", "out", "-q", "1e6")
    assert np.array_equal(tifffile.imread("out/a.labels.tif").ravel(), np.arange(90_000) + 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.png", "missing.png: No such file"),
        ("empty.png", "empty.png: the file is empty"),
        ("cut.png --table --preview", "cut.png: the file is cut off"),
        ("nothing", "no pictures in nothing"),
        ("a.png --q 0", "q must be"),
        ("a.png --q many", "--q.*valid number"),
        ("a.png --min-size -1", "min_size"),
        ("a.png --rule other", "--rule"),
        ("a.png --colour", "No such option"),
        ("a.png --axes XYQ", "--axes takes"),
        ("a.png --channels 2-1", "--channels takes"),
        ("a.png --channels 1,1", "twice"),
        ("a.png --channels 0-999999999", "limit"),
        ("a.png --channels 3", "has 0 to 2"),
        ("a.png --value-range 5", "--value-range takes two"),
        ("a.png --value-range 5,nan", "--value-range takes two finite"),
        ("a.png --value-range 0,1 --value-range 0,2", "each of the 3 channels"),
        ("a.png --mask missing.png", "missing.png: No such file"),
        ("a.png --mask small.png", r"small.png: .*\(48, 64\).*mask has shape \(3, 2\)"),
        ("a.png --shard 2/2", "from 0 to N - 1"),
        ("a.png --workers 0", "--workers"),
        ("a.png -o small.png", "needs a folder"),
        ("a.png -o small.png/out", "Not a directory"),
        ("a.png --report a.png", "would overwrite the input"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(run, tmp_path, arguments, cause):
    save_pictures(tmp_path, ["a.png"])
    Image.new("L", (2, 3)).save("small.png")
    (tmp_path / "nothing").mkdir()
    (tmp_path / "empty.png").touch()
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:900])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    ran = run("segment", "-o", "out", *arguments.split())
    assert (ran.status, ran.out, len(ran.errors)) == (2, "", 1)
    assert re.search(f"^gpuseg: error: .*{cause}", ran.errors[0])
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_cuda_without_a_gpu_fails_before_the_first_file(run, tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "status", lambda: backends.Status(False, "no driver"))
    save_pictures(tmp_path / "in", ["a.png", "b.png"])
    ran = run("segment", "in", "-o", "out", "--backend", "cuda")
    assert (ran.status, ran.errors) == (75, ["gpuseg: error: --backend cuda cannot run: no driver"])
    assert not (tmp_path / "out").exists()
