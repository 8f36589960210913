"""`--markers`, `--exact` and `--features` for clips and time series, and what the commands say happened."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

import gpuseg
from gpuseg.jobs.video.labelling import Follow, Footage
from tests.clips import decode, passing_disc, stop_at, write_clip
from tests.commands import files_in, report_of

FRAMES, DISCS = passing_disc(9, speed=4, bar=0)
MASKS = 5 * DISCS.astype(np.uint8)


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def save_video(path, frames=FRAMES):
    Path(path).parent.mkdir(exist_ok=True)
    write_clip(Path(path), frames, "ffv1", "bgr0")


def followed(*marked, chosen=range(9), **options):
    markers = {chosen.index(number): MASKS[number] for number in marked}
    return list(gpuseg.follow(FRAMES[list(chosen)], markers=markers, **options))


def labels(name="a"):
    return tifffile.imread(f"out/{name}.labels.tif")


def test_a_video_s_keyframes_go_by_the_numbers_of_the_whole_clip(run):
    save_video("a.mkv")
    for number in (3, 4, 7):
        save(f"marks/take2-{number}.png", MASKS[number])
    save("marks/00099.png", MASKS[0])
    Path("marks/notes.txt").touch()
    ran = run("video", "a.mkv", "-o", "out", "--markers", "marks", "--start", 1, "--stride", 2, "--report", "r")
    assert np.array_equal(labels(), followed(3, 7, chosen=range(1, 9, 2))) and np.array_equal(labels()[1], MASKS[3])
    assert "frame 4, not among those that are read" in ran.errors[0] and "frame 99, past the end" in ran.errors[1]
    assert report_of(Path("r"))[0]["markers"] == [{"frame": 3, "rule": "exact"}, {"frame": 7, "rule": "exact"}]
    assert ran.status == 0 and "2 frames marked by exact masks" in ran.out


def test_a_folder_s_keyframes_go_by_name_and_the_table_gets_the_right_pixels(run):
    for number, frame in enumerate(FRAMES):
        save(f"a/{number + 8}.bmp", frame)
    save("marks/9.png", MASKS[1])
    np.save("marks/14.npy", MASKS[6])
    assert run("video", "a", "-o", "out", "--markers", "marks", "--table", "--style", "mean").status == 0
    assert np.array_equal(labels(), followed(1, 6))
    means = [float(row["mean_0"]) for row in csv.DictReader(Path("out/a.regions.csv").read_text().splitlines())]
    assert means == pytest.approx([frame[ids == 5, 0].mean() for frame, ids in zip(FRAMES, labels(), strict=True)])
    shown = decode("out/a.preview.mp4")[1][6].astype(int)
    assert shown[5, 150] == pytest.approx([25, 30, 75], abs=8) and shown[32, 42] == pytest.approx([220, 40, 30], abs=8)


@pytest.mark.parametrize("command", ["video a.mkv", "segment a.tif --table --preview"])
@pytest.mark.parametrize("markers", ["stack.tif", "marks"])
def test_a_stack_or_a_folder_marks_a_clip_and_a_time_series_alike(run, command, markers):
    save_video("a.mkv")
    tifffile.imwrite("a.tif", FRAMES, imagej=True, metadata={"axes": "TYXS"})
    tifffile.imwrite("stack.tif", MASKS * np.isin(np.arange(9), (2, 6))[:, None, None])
    for number in (2, 6):
        save(f"marks/{number}.png", MASKS[number])
    assert run(*command.split(), "-o", "out", "--markers", markers).status == 0
    assert np.array_equal(labels(), followed(2, 6))


def test_each_clip_has_its_own_markers_and_only_a_change_in_those_redoes_it(run):
    for name in ("in/a.mkv", "in/b.mkv", "in/day/a.mkv"):
        save_video(name)
    save("marks/a.png", MASKS[0])
    save("marks/day/a/4.png", MASKS[4])
    job = ["video", "in", "-o", "out", "--markers", "marks", "--resume"]
    ran = run(*job)
    assert ran.status == 2 and "in/b.mkv: it has no markers" in ran.errors[0]
    assert np.array_equal(labels(), followed(0)) and np.array_equal(labels("day/a"), followed(4))
    Path("marks/day/a/4.png").rename("marks/day/a/5.png")
    run(*job)
    assert [line["status"] for line in report_of(Path("out/report.jsonl"))] == ["skipped", "refused", "done"]
    assert "skipped" in run("video", "in/a.mkv", *job[2:]).out
    assert "for several clips, --markers takes a folder" in run(*job[:5], "marks/a.png").errors[0]


def test_a_number_is_a_frame_even_if_it_is_the_clip_s_name(run):
    save_video("3.mkv")
    save("marks/3.png", MASKS[3])
    assert run("video", "3.mkv", "-o", "out", "--markers", "marks").status == 0
    assert np.array_equal(labels("3"), followed(3))


@pytest.mark.parametrize(
    ("clip", "files", "options", "message"),
    [
        ("a.mkv", "first.png", "", "no frame's number"),
        ("a.mkv", "1.png 01.tif", "", "both mark frame 1"),
        ("a.mkv", "1.jpg", "", "JPEG changes values"),
        ("a.mkv", "other/1.png", "", "holds no label images"),
        ("a.mkv", "1.png", "--start 2", "marks none of the frames"),
        ("a.mkv", "50.png", "", "first marked frame is 50"),
        ("a.mkv", "a.png a/0.png", "", "its markers could be"),
        ("frames", "0.png", "", "is named after no frame"),
        ("a.mkv", "0.png", "--q 32", "cannot go with --markers"),
    ],
)
def test_markers_that_match_no_one_frame_are_refused(run, clip, files, options, message):
    save_video("a.mkv")
    save("frames/00.png", FRAMES[0])
    for name in files.split():
        save(f"marks/{name}", MASKS[0])
    ran = run("video", clip, "-o", "out", "--markers", "marks", *options.split())
    assert ran.status == 2 and message in ran.errors[-1] and not files_in(Path("out"))


def test_exact_overrides_the_rule_and_needs_markers_that_mark_something(run):
    save_video("a.mkv", FRAMES[:2])
    click = np.zeros_like(MASKS[0])
    click[32, 18] = 5
    save("click.png", click)
    job = ["video", "a.mkv", "-o", "out", "--markers", "click.png"]
    assert "marked by strokes" in run(*job).out and np.count_nonzero(labels()[0]) > 400
    assert "marked by exact masks" in run(*job, "--exact", "--resume").out and np.array_equal(labels()[0], click)
    assert "--markers, which is missing" in run(*job[:4], "--no-exact").errors[0]
    save("click.png", 0 * click)
    assert "must mark at least one pixel" in run(*job).errors[0]


def test_scene_cuts_and_lost_objects_are_told_by_the_clip_s_numbers(run):
    save_video("a.mkv", [*FRAMES[:5], *[data.brick()[:64, :176, None].repeat(3, axis=2)] * 3])
    save("first.png", MASKS[2])
    ran = run("video", "a.mkv", "-o", "out", "--markers", "first.png", "--start", 2, "--report", "r")
    (line,) = report_of(Path("r"))
    assert (line["scene_cuts"], line["lost"]) == ([5], [{"label": 5, "first": 5, "last": 7}])
    assert "scene cut at 5, object 5 lost in 5-7" in ran.out
    assert "scene cut at 5" in run("video", "a.mkv", "-o", "out").out


@pytest.mark.parametrize("options", [[], ["--format", "png", "--format", "coco"], ["--table", "--preview"]])
def test_a_stopped_run_with_keyframes_resumes_to_the_same_files(run, monkeypatch, options):
    save_video("a.mkv")
    for number in (2, 5):
        save(f"marks/{number}.png", MASKS[number])
    job = ["video", "a.mkv", "--markers", "marks", "--resume", *options]
    run(*job, "-o", "whole", "--report", "whole.jsonl")
    for number in (4, 7):
        with monkeypatch.context() as patch:
            stop_at(patch, number)
            assert run(*job, "-o", "out").status == 75
    assert "after 6 from an earlier run" in run(*job, "-o", "out", "--report", "out.jsonl").out
    assert files_in(Path("out")) == files_in(Path("whole"))
    assert all(Path("out", name).read_bytes() == Path("whole", name).read_bytes() for name in files_in(Path("out")))
    assert report_of(Path("out.jsonl"))[0]["markers"] == report_of(Path("whole.jsonl"))[0]["markers"]


def test_no_pixels_are_held_while_frames_wait_for_a_keyframe(run):
    from gpuseg.data.grids import Grid
    from gpuseg.inputs.overlay_files import FileOnGrid
    from gpuseg.io.images import Frame
    from gpuseg.jobs.tasks.settings import picture_of
    from gpuseg.jobs.video.keyframes import Markers

    save("marks/8.png", MASKS[8])
    markers = Markers(Path("marks"), lambda path, role: FileOnGrid(path, role, Grid(MASKS[0].shape)), Path)
    labeller = Follow(0.5, None).start(Footage(range(9), True, lambda _: {"value_range": None}, markers), "cpu")
    results = labeller.label((Frame(pixels, None, True) for pixels in FRAMES), picture_of)
    assert [frame.pixels.size for frame, _ in results] == [0] * 9


def test_features_come_from_a_model_whose_weights_count_for_resume(run):
    transformers = pytest.importorskip("transformers")
    save_video("a.mkv", FRAMES[:3])
    shape = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=14)
    for _ in range(2):
        transformers.Dinov2Model(shape).save_pretrained("model")  # new weights each time
        assert "3 frames in" in run("video", "a.mkv", "-o", "out", "--features", "model", "--resume").out
    assert np.array_equal(labels(), list(gpuseg.follow(FRAMES[:3], features="model")))


def test_a_file_of_features_is_refused(run):
    np.save("features.npy", np.zeros((4, 4, 2)))
    assert "takes a model" in run("video", "a.mkv", "-o", "out", "--features", "features.npy").errors[0]
