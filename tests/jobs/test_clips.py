"""Clips as a job: which inputs are clips, and what their outputs are called."""

import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.jobs.plan import plan
from gpuseg.jobs.video.finding import CLIPS
from tests.clips import decode, moving_disc, write_clip
from tests.commands import files_in, report_of, save_pictures


def planned(files, *inputs):
    for name in files.split():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    items = plan([*map(Path, inputs)], Path("out"), [Path("in/marks")], kind=CLIPS).items
    return {item.source: os.path.relpath(item.stem, "out") for item in items}


@pytest.mark.parametrize(
    ("files", "inputs", "expected"),
    [
        ("in/0.png in/1.png in/notes.txt", "in", {"in": "in"}),
        ("in.v2/0.png", "in.v2", {"in.v2": "in.v2"}),
        ("in/a.mp4 in/x/b.MOV in/c.v2/0.jpg", "in", {"in/a.mp4": "a", "in/x/b.MOV": "x/b", "in/c.v2": "c.v2"}),
        ("in/a.mp4 in/a.jpg in/b.mp4 in/b.jpg in/cover.png", "in", {"in/a.mp4": "a", "in/b.mp4": "b"}),
        ("in/a.mp4 in/a/0.png", "in", {"in/a.mp4": "a.mp4", "in/a": "a"}),
        ("in/a.mp4 in/marks/a.png in/.hidden.mp4 in/z.zarr/zarr.json", "in", {"in/a.mp4": "a"}),
        ("x/a.mp4 y/a.mp4 b/0.png", "x/a.mp4 y/a.mp4 b", {"x/a.mp4": "x/a", "y/a.mp4": "y/a", "b": "b"}),
        ("x/a.mp4 y/a.mp4", "x y x/a.mp4", {"x/a.mp4": "x/a", "y/a.mp4": "y/a"}),
    ],
)
def test_the_clips_among_the_inputs(run, files, inputs, expected):
    assert planned(files, *inputs.split()) == expected


def test_a_folder_of_frames_says_which_clips_it_hides(run):
    files = "in/0.png in/1.png in/2.png in/source.mp4 in/small/0.png"
    with pytest.warns(UserWarning, match="in is one clip of frames, so in/small and 1 more"):
        assert planned(files, "in") == {"in": "in"}
    with pytest.warns(UserWarning, match="one clip"):
        assert planned(files, "in", "in/small") == {"in": "in", "in/small": "small"}


@pytest.fixture
def clips(run, tmp_path):
    """A video, an animation, and a folder of frames."""
    frames = moving_disc(4, speed=3)[0]
    save_pictures(tmp_path / "in/day/c", ["0.png", "1.png"])
    write_clip(tmp_path / "in/a.mp4", frames)
    first, *others = map(Image.fromarray, frames[:3])
    first.save("in/b.gif", save_all=True, append_images=others)
    return ["a.labels.tif", "b.labels.tif", "day/c.labels.tif"]


def test_each_clip_gets_what_it_would_alone_and_a_bad_one_stops_no_other(run, clips):
    Path("in/bad.mp4").write_text("no video")
    ran = run("video", "in", "-o", "out", "--fps", 10)
    assert (ran.status, len(ran.errors)) == (2, 1) and "4 clips" in ran.out
    assert files_in(Path("out")) == [*clips, "report.jsonl"]
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), list(gpuseg.follow(decode("in/a.mp4")[1])))
    lines = report_of(Path("out/report.jsonl"))
    assert [(line["status"], line.get("frames")) for line in lines] == [
        ("done", 4),
        ("done", 3),
        ("refused", None),
        ("done", 2),
    ]
    Path("out/b.labels.tif").unlink()
    run("video", "in", "-o", "out", "--fps", 10, "--resume", "--report", "again.jsonl")
    assert [line["status"] for line in report_of(Path("again.jsonl"))] == ["skipped", "done", "refused", "skipped"]


def test_shards_share_the_clips_out(run, clips):
    assert [run("video", "in", "-o", "out", "--shard", f"{shard}/2").status for shard in (0, 1)] == [0, 0]
    assert files_in(Path("out")) == [*clips, "report-0-of-2.jsonl", "report-1-of-2.jsonl"]
    assert [line["input"] for line in report_of(Path("out/report-1-of-2.jsonl"))] == ["in/b.gif"]


def test_a_damaged_clip_is_reported_with_its_outputs_and_again_when_skipped(run, clips):
    Path("in/day/c/1.png").write_bytes(b"\x89PNG")
    for _ in range(2):
        assert run("video", "in", "-o", "out", "--resume").status == 2
        *_, line = report_of(Path("out/report.jsonl"))
        assert (line["status"], line["frames"], line["outputs"]) == ("refused", 1, ["out/day/c.labels.tif"])
        assert "stopped after frame 0" in line["error"]


def test_a_mask_among_the_frames_is_no_frame_and_two_pictures_for_one_are_refused(run, tmp_path):
    save_pictures(tmp_path / "in", ["0.jpg", "1.jpg"])
    Image.new("L", (64, 48), 255).save("in/0.png")
    assert "2 frames in" in run("video", "in", "-o", "out", "--mask", "in/0.png").out
    assert "0.jpg and 0.png are two pictures for one frame" in run("video", "in", "-o", "out").errors[0]
