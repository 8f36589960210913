"""`--format`: PNG and COCO hold just what the TIFF does."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg import InputError
from gpuseg.io import label_pngs
from tests.clips import moving_disc, write_clip
from tests.commands import blocks, files_in, save_pictures

COCO = pytest.importorskip("pycocotools.coco").COCO
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # in pycocotools

ALL = ["--format", "tif", "--format", "png", "--format", "coco"]


def painted(path, category=None, key="label"):
    """Each picture's labels, as pycocotools decodes them. Masks that overlapped would add up."""
    data = COCO(str(path))
    categories = data.getCatIds(catNms=[category]) if category else []
    return [
        sum(
            data.annToMask(entry).astype(np.int32) * entry[key]
            for entry in data.loadAnns(data.getAnnIds(imgIds=[image], catIds=categories))
        )
        for image in data.getImgIds()
    ]


def pngs_in(folder):
    return [np.asarray(Image.open(path)) for path in sorted(Path(folder).iterdir())]


@pytest.mark.parametrize(("largest", "mode"), [(255, "P"), (256, "I;16"), (65_535, "I;16")])
def test_a_png_is_indexed_while_it_can_be(tmp_path, largest, mode):
    labels = np.array([[0, 1, 2, 3, largest]], np.int32)
    (tmp_path / "a.png").write_bytes(label_pngs.encode(labels))
    with Image.open(tmp_path / "a.png") as picture:
        assert picture.mode == mode and np.array_equal(picture, labels)
        if mode == "P":
            assert picture.getpalette()[:12] == [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


def test_a_label_past_16_bits_is_refused(run):
    with pytest.raises(InputError, match="up to 65,535, and one is 65,536"):
        label_pngs.encode(np.array([[65_536]], np.int32))
    Image.fromarray((np.indices((260, 260)).sum(axis=0) % 2 * 255).astype(np.uint8)).save("a.png")
    ran = run("segment", "a.png", "-o", "out", "-q", 1e9, *ALL)
    assert ran.status == 2 and "one is 67,600" in ran.errors[0] and not files_in(Path("out"))


def test_a_picture_with_a_hole_and_a_mask(run):
    picture = np.full((40, 60), 20, np.uint8)
    picture[5:35, 5:45] = 220
    picture[15:25, 15:30] = 20
    Image.fromarray(picture).save("a.png")
    Image.fromarray(np.tile(np.arange(60) < 55, (40, 1))).save("mask.png")
    assert run("segment", "a.png", "-o", "out", "-q", 256, "--mask", "mask.png", *ALL).status == 0
    assert files_in(Path("out")) == ["a.coco.json", "a.labels.png", "a.labels.tif"]
    labels = tifffile.imread("out/a.labels.tif")
    assert np.unique(labels).tolist() == [0, 1, 2, 3]
    assert np.array_equal(Image.open("out/a.labels.png"), labels) and np.array_equal(
        painted("out/a.coco.json"), [labels]
    )
    data = COCO("out/a.coco.json").dataset
    assert data["images"] == [{"id": 1, "file_name": "a.png", "width": 60, "height": 40}]
    assert "track_id" not in data["annotations"][0]


@pytest.mark.parametrize(
    ("axes", "options", "second"),
    [("ZYX", [], "00001.png"), ("TYX", ["--method", "follow"], "00001.png"), ("TZYX", [], "00000-00001.png")],
)
def test_time_points_and_slices_each_get_a_picture(run, axes, options, second):
    pages = np.stack([blocks(seed, (32, 48)) for seed in range(4)])
    tifffile.imwrite("a.tif", pages.reshape(2, 2, 32, 48) if len(axes) == 4 else pages, photometric="minisblack")
    assert run("segment", "a.tif", "-o", "out", "--axes", axes, *ALL, *options).status == 0
    labels = tifffile.imread("out/a.labels.tif").reshape(pages.shape)
    assert np.array_equal(pngs_in("out/a.labels"), labels) and Path("out/a.labels", second).exists()
    assert np.array_equal(painted("out/a.coco.json", key="track_id" if options else "label"), labels)


def test_each_cut_of_a_hierarchy_is_a_category_of_one_file(run, tmp_path):
    save_pictures(tmp_path, ["a.png"])
    assert run("hierarchy", "a.png", "-o", "out", "-n", 2, "-n", 5, "--no-sheet", *ALL).status == 0
    for cut in ("cut-2", "cut-5"):
        labels = tifffile.imread(f"out/a.{cut}.tif")
        assert np.array_equal(Image.open(f"out/a.{cut}.png"), labels)
        assert np.array_equal(painted("out/a.coco.json", cut), [labels])


def test_a_video_s_frames_keep_their_numbers_and_a_folder_s_their_names(run, tmp_path):
    write_clip(tmp_path / "a.mp4", moving_disc(6)[0])
    assert run("video", "a.mp4", "-o", "out", "--start", 1, "--stride", 2, *ALL).status == 0
    labels = tifffile.imread("out/a.labels.tif")
    assert files_in(Path("out/a.labels")) == ["00001.png", "00003.png", "00005.png"]
    assert np.array_equal(pngs_in("out/a.labels"), labels)
    assert np.array_equal(painted("out/a.coco.json", key="track_id"), labels)
    assert [image["frame_id"] for image in COCO("out/a.coco.json").dataset["images"]] == [1, 3, 5]

    save_pictures(tmp_path / "b", ["v1.9.jpg", "v1.10.jpg"])
    assert run("video", "b", "-o", "named", "--format", "png", "--format", "coco", "--no-track").status == 0
    assert files_in(Path("named")) == ["b.coco.json", "b.labels/v1.10.png", "b.labels/v1.9.png"]
    data = COCO("named/b.coco.json").dataset
    assert [image["file_name"] for image in data["images"]] == ["v1.9.jpg", "v1.10.jpg"]
    assert "track_id" not in data["annotations"][0]  # these labels do not persist


@pytest.mark.parametrize(("command", "png"), [("segment in/0.png", "0.labels.png"), ("video in", "in.labels/1.png")])
def test_the_formats_are_resumed_and_protected_like_any_output(run, tmp_path, command, png):
    save_pictures(tmp_path / "in", ["0.png", "1.png"])
    words = [*command.split(), "-o", "out", "--resume", "--format", "coco", "--format", "png"]
    assert run(*words).status == 0
    assert "skipped" in run(*words, "--format", "coco").out
    written = files_in(Path("out"))
    ran = run(*command.split(), "-o", "out")
    assert ran.status == 0 and set(written) < set(files_in(Path("out")))
    assert len(ran.errors) == 2 and all(".labels.tif are from different runs" in line for line in ran.errors)
    Image.new("P", (64, 48)).save(Path("out", png))
    assert "has been changed" in run(*words).errors[-1] and not np.any(Image.open(Path("out", png)))
    assert run(*words, "--overwrite").status == 0 and np.all(Image.open(Path("out", png)))


def test_the_formats_are_no_input_even_without_receipts(run, tmp_path):
    save_pictures(tmp_path / "in", ["clip/0.png", "clip/1.png"])
    assert run("video", "in", "-o", "in", "--format", "png", "--preview").status == 0
    assert run("hierarchy", "in", "-o", "in", "--format", "png", "--level", 0.5, "--no-sheet").status == 0
    for folder in list(Path("in").rglob(".gpuseg")):
        shutil.rmtree(folder)
    assert "2 pictures" in run("segment", "in", "-o", "pictures").out
    assert "1 clip " in (out := run("video", "in", "-o", "clips").out) and "2 frames" in out


@pytest.mark.parametrize("name", ["png", "coco"])
def test_a_picture_that_needs_slabs_is_refused_before_any_work(run, monkeypatch, name):
    tifffile.imwrite("a.tif", np.zeros((2048, 2048), np.uint8), tile=(256, 256), compression="zlib")
    monkeypatch.setattr("gpuseg.jobs.work.Work.read", None)
    ran = run("segment", "a.tif", "-o", "out", "--memory", "20MB", "--format", name)
    assert ran.status == 2 and f"--format {name} needs" in ran.errors[0] and "--format tif" in ran.errors[0]
