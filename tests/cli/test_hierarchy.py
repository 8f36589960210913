"""`gpuseg hierarchy`"""

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from tests.commands import blocks, files_in, report_of, save_pictures
from tests.hierarchy import pictures

ONLY_CUTS = ("--no-contours", "--no-tree", "--no-sheet")


def test_the_default_outputs(run, tmp_path):
    (pixels,) = save_pictures(tmp_path, ["a.png"]).values()
    ran, tree, out = run("hierarchy", "a.png", "-o", "out"), gpuseg.hierarchy(pixels), tmp_path / "out"
    assert ran.status == 0 and f"{tree.automatic} regions" in ran.out
    assert files_in(out) == ["a.contours.tif", "a.cut.tif", "a.sheet.png", "a.tree.npz"]
    assert np.array_equal(tifffile.imread(out / "a.cut.tif"), tree.cut())
    assert np.array_equal(tifffile.imread(out / "a.contours.tif"), tree.contours().astype(np.float32))
    np.testing.assert_equal(vars(gpuseg.Tree.load(out / "a.tree.npz")), vars(tree))
    sheet = np.asarray(Image.open(out / "a.sheet.png"))
    assert np.array_equal(sheet[34:394:15, 8:488:15], pixels[::2, ::2])  # the first tile, 7.5 times as large


def test_chosen_cuts_and_options(run, tmp_path):
    (pixels,) = save_pictures(tmp_path, ["a.png"]).values()
    options = [
        "--criterion",
        "kl",
        "--model",
        "markov",
        "--unweighted",
        "--alpha",
        "0.3",
        "--bins",
        "6",
        "--basin",
        "20",
        "--color-space",
        "native",
    ]
    assert run("hierarchy", "a.png", "-o", "out", "-n", 3, "-n", 7, "--level", 0.25, *options, *ONLY_CUTS).status == 0
    tree = gpuseg.hierarchy(
        pixels, criterion="kl", model="markov", weighted=False, alpha=0.3, bins=6, basin=20, color_space="native"
    )
    expected = {"a.cut-3.tif": tree.cut(3), "a.cut-7.tif": tree.cut(7), "a.level-0.25.tif": tree.cut(level=0.25)}
    np.testing.assert_equal({name: tifffile.imread(f"out/{name}") for name in files_in(tmp_path / "out")}, expected)


def test_it_starts_from_the_labels_of_segment(run, tmp_path):
    save_pictures(tmp_path, ["a.png"])
    run("segment", "a.png", "-o", "out")
    assert run("hierarchy", "a.png", "-o", "out", "--initial", "out/a.labels.tif", "--level", 0).status == 0
    assert np.array_equal(tifffile.imread("out/a.level-0.tif"), tifffile.imread("out/a.labels.tif"))


def test_markers_and_sizes(run, tmp_path):
    (pixels,) = save_pictures(tmp_path, ["in/a.png"]).values()
    tree, markers = gpuseg.hierarchy(pixels), np.zeros(pixels.shape[:2], np.uint32)
    markers[3, 2:9], markers[-4, -20:] = 70_000, 5
    tifffile.imwrite("in/seeds.tif", markers)
    ran = run("hierarchy", "in", "-o", "out", "--markers", "in/seeds.tif", *ONLY_CUTS)
    assert ran.status == 0 and files_in(tmp_path / "out") == ["a.seeded.tif", "report.jsonl"]
    assert np.array_equal(tifffile.imread("out/a.seeded.tif"), tree.cut(markers=markers))
    assert report_of(tmp_path / "out/report.jsonl")[0]["regions"] == 2
    assert run("hierarchy", "in/a.png", "-o", "out", "--size", 800, *ONLY_CUTS).status == 0
    assert np.array_equal(tifffile.imread("out/a.size-800.tif"), tree.cut(round(markers.size / 800)))


def test_ward_takes_many_bands_and_its_basins_shrink_to_suit_the_cuts(run, tmp_path):
    bands = np.random.default_rng(0).integers(0, 256, (6, 80, 90), np.uint8)
    tifffile.imwrite("a.tif", bands, imagej=True, metadata={"axes": "CYX"})
    ward = "hierarchy", "a.tif", "-o", "out", "--criterion", "ward", "--compactness", 3
    assert run(*ward, "--size", 300).status == 0
    expected = gpuseg.hierarchy(bands, channel_axis=0, criterion="ward", compactness=3).cut(size=300)
    assert np.array_equal(tifffile.imread("out/a.size-300.tif"), expected)
    assert run(*ward, "--size", 4, "-n", 900, "-n", 24, *ONLY_CUTS).status == 0
    assert np.array_equal(tifffile.imread("out/a.cut-24.tif"), expected)  # whichever finer cuts are asked for
    assert [tifffile.imread(f"out/a.{name}.tif").max() for name in ("size-4", "cut-900")] == [1800, 900]


def test_each_time_point_of_a_masked_volume_has_its_own_tree(run, tmp_path):
    stack = np.array([[blocks(time, (32, 48))] * 3 for time in range(2)])
    tifffile.imwrite("v.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    mask = np.indices((32, 48))[1] > 9
    Image.fromarray(mask).save("mask.png")
    assert run("hierarchy", "v.tif", "-o", "out", "-n", 2, "--mask", "mask.png").status == 0
    assert len(files_in(tmp_path / "out")) == 8
    for time, volume in enumerate(stack):
        expected = gpuseg.hierarchy(volume, volume=True, mask=[mask] * 3).cut(2)
        assert np.array_equal(tifffile.imread(f"out/v.cut-2.t{time}.tif"), expected)


@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 3000, 3), (40, 40, 4)])
def test_pictures_with_little_to_show(run, tmp_path, shape):
    Image.fromarray(np.zeros(shape, np.uint8)).save("a.png")
    assert run("hierarchy", "a.png", "-o", "out").status == 0
    assert tifffile.imread("out/a.cut.tif").max() == (shape[2] == 3)


def test_a_folder_goes_on_past_a_picture_with_too_few_basins(run, tmp_path):
    save_pictures(tmp_path, ["in/a.png", "in/x/b.png"])
    Image.new("L", (8, 8)).save("in/flat.png")
    ran = run("hierarchy", "in", "-o", "out", "-n", 4, *ONLY_CUTS)
    assert ran.status == 2 and len(ran.errors) == 1 and "cannot cut at 4" in ran.errors[0]
    assert files_in(tmp_path / "out") == ["a.cut-4.tif", "report.jsonl", "x/b.cut-4.tif"]
    run("hierarchy", "in", "-o", "out", "-n", 4, "--resume", *ONLY_CUTS)
    assert [line["status"] for line in report_of(tmp_path / "out/report.jsonl")] == ["skipped", "refused", "skipped"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--unweighted", "does not apply"),
        ("--level 2", "from 0 to 1"),
        ("--regions 0", "--regions"),
        ("--bins 1", "bins"),
        ("--size 0", "--size"),
        ("--markers small.png", "markers has shape (4, 4)"),
        ("--initial missing.png", "missing.png"),
        ("--initial small.png", "initial has shape (4, 4)"),
    ],
)
def test_a_bad_option_gets_one_line(run, tmp_path, arguments, message):
    save_pictures(tmp_path, ["a.png"])
    Image.new("L", (4, 4)).save("small.png")
    ran = run("hierarchy", "a.png", "-o", "out", *arguments.split())
    assert ran.status == 2 and len(ran.errors) == 1 and message in ran.errors[0]
    assert files_in(tmp_path / "out") == []


def test_bands_that_are_not_rgb_may_come_in_any_order(run, tmp_path):
    bands = pictures.patches(np.random.default_rng(0), (40, 50), 4)
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(bands, -1, 0), photometric="minisblack", metadata={"axes": "CYX"})

    def costs(*options):
        assert run("hierarchy", "a.tif", "-o", "out", "--no-sheet", "--channels", *options).status == 0
        return gpuseg.Tree.load(tmp_path / "out" / "a.tree.npz").costs

    assert np.array_equal(costs("0,1,2"), costs("2,0,1"))
    assert np.array_equal(costs("0,1,2", "--color-space", "ycbcr"), gpuseg.hierarchy(bands[..., :3]).costs)
    assert np.array_equal(costs("0,1,2", "--criterion", "kl"), gpuseg.hierarchy(bands[..., :3], criterion="kl").costs)


def test_guides_from_files(run, tmp_path):
    rng = np.random.default_rng(0)
    volumes, features = rng.integers(0, 256, (2, 6, 20, 24), np.uint8), rng.random((2, 3, 4, 4, 5))
    edges, metadata = rng.random((6, 20, 24), np.float32), {"axes": "TZYX", "spacing": 3.0, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", volumes, imagej=True, resolution=(1, 1), metadata=metadata)
    tifffile.imwrite(tmp_path / "edges.tif", edges, imagej=True, metadata={"axes": "ZYX"})
    np.save(tmp_path / "f.npy", features)
    guides = "--features", "f.npy", "--edges", "edges.tif", "--scale", "9"
    assert run("hierarchy", "a.tif", "-o", "out", "--no-sheet", *guides).status == 0
    tree = gpuseg.hierarchy(volumes[1], volume=True, features=features[1], edges=edges, scale=9, spacing=(3, 1, 1))
    assert np.array_equal(gpuseg.Tree.load(tmp_path / "out" / "a.tree.t1.npz").costs, tree.costs)
    for option in ("--features", "--edges"):
        ran = run("hierarchy", "a.tif", "-o", "other", option, "absent.npy")
        assert ran.status != 0 and "absent.npy" in " ".join(ran.errors)
