import csv
import errno
import json
import re
import threading

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.cli import main
from tests.clips import decode, moving_disc, passing_disc, same_partition, stop_at, write_clip
from tests.commands import files_in

av = pytest.importorskip("av")
pytest.importorskip("imagecodecs")


def run(source, output, *options):
    return main(["video", str(source), "-o", str(output), *map(str, options)])


def pages(path):
    with tifffile.TiffFile(path) as tiff:
        return [page.asarray() for page in tiff.pages], [json.loads(page.description) for page in tiff.pages]


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mp4", moving_disc(20, 96, 128, speed=2)[0])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_labels_are_srm_s_partitions_with_tracked_ids(clip, out, capsys):
    assert run(clip, out, "--q", 200, "--min-size", 5) == 0
    expected = [gpuseg.srm(frame, 200, min_size=5) for frame in decode(clip)[1]]
    labels, _ = pages(out / "clip.labels.tif")
    assert all(map(same_partition, labels, expected)) and np.array_equal(labels, list(gpuseg.track(expected)))
    assert files_in(out) == ["clip.labels.tif"]
    assert "20 frames in" in (text := capsys.readouterr().out) and "frames/s" in text


def test_ordinary_libraries_read_one_frame_or_all(clip, out):
    run(clip, out, "--no-track")
    expected = [gpuseg.srm(frame) for frame in decode(clip)[1]]
    assert np.array_equal(tifffile.imread(out / "clip.labels.tif"), expected)
    assert np.array_equal(tifffile.imread(out / "clip.labels.tif", key=7), expected[7])
    with Image.open(out / "clip.labels.tif") as image:
        image.seek(7)
        assert np.array_equal(image, expected[7])


def test_range_and_stride_keep_the_clip_s_numbers_and_times(clip, out):
    assert run(clip, out, "--start", 3, "--stop", 12, "--stride", 4, "--no-track", "--table") == 0
    labels, notes = pages(out / "clip.labels.tif")
    frames = decode(clip)[1]
    assert notes == [{"frame": number, "time": pytest.approx(number / 25)} for number in (3, 7, 11)]
    assert np.array_equal(labels, [gpuseg.srm(frames[number]) for number in (3, 7, 11)])
    rows = list(csv.DictReader((out / "clip.regions.csv").read_text().splitlines()))
    assert {(row["frame"], row["time"]) for row in rows} == {("3", "0.12"), ("7", "0.28"), ("11", "0.44")}
    for row in rows:
        region = labels[(int(row["frame"]) - 3) // 4] == int(row["label"])
        assert int(row["area"]) == region.sum()
        assert float(row["mean_0"]) == pytest.approx(frames[int(row["frame"])][region, 0].mean())
    assert len(rows) == sum(frame.max() for frame in labels)


def test_the_preview_keeps_variable_times_and_colours_follow_ids(tmp_path, out):
    frames, centres = moving_disc(8, 95, 127, speed=4)
    times = [0, 40, 50, 300, 340, 1340, 1373, 1400]
    source = write_clip(tmp_path / "odd.mkv", frames, "ffv1", "bgr0", milliseconds=times)
    assert run(source, out, "--preview", "--q", 64) == 0
    labels, notes = pages(out / "odd.labels.tif")
    shown_at, shown = decode(out / "odd.preview.mp4")
    assert [note["time"] for note in notes] == shown_at == pytest.approx(np.divide(times, 1000))
    assert labels[0].shape == (95, 127) and shown[0].shape == (96, 128, 3)
    colour = gpuseg.render(labels[0], style="random")[centres[0]]
    assert all(np.abs(frame[at].astype(int) - colour).max() < 12 for frame, at in zip(shown, centres, strict=True))
    with av.open(str(out / "odd.preview.mp4")) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.format.name) == ("h264", "yuv420p")


def test_a_folder_whose_frames_change_size(tmp_path, out):
    folder = tmp_path / "frames.v2"
    folder.mkdir()
    for number, size in ((1, (48, 64)), (2, (33, 41))):
        Image.fromarray(moving_disc(1, *size)[0][0]).save(folder / f"{number}.png")
    for _ in range(2):  # the second run must not take the first one's labels for a frame
        assert run(folder, folder, "--style", "mean", "--table", "--fps", "1/2") == 0
        labels, notes = pages(folder / "frames.v2.labels.tif")
        assert [frame.shape for frame in labels] == [(48, 64), (33, 41)] and notes[1]["time"] == 2
    assert decode(folder / "frames.v2.preview.mp4")[0] == [0, 2]


def test_a_mask_and_transparency_both_hide_pixels(tmp_path, out):
    frames = [np.dstack([frame, np.full(frame.shape[:2], 255, np.uint8)]) for frame in moving_disc(3)[0]]
    frames[1][:5, :, 3] = 0
    keep = np.ones((48, 64), bool)
    keep[:, :7] = False
    Image.fromarray(keep).save(tmp_path / "mask.png")
    source = write_clip(tmp_path / "alpha.mov", frames, "png", "rgba", layout="rgba")
    assert run(source, out, "--mask", tmp_path / "mask.png", "--no-track", "--table", "--style", "image") == 0
    expected = [gpuseg.srm(frame[..., :3], mask=keep & (frame[..., 3] > 0)) for frame in frames]
    assert np.array_equal(pages(out / "alpha.labels.tif")[0], expected)


@pytest.mark.parametrize("method", ["follow", "srm"])
def test_no_data_in_a_folder_is_masked_and_left_out_of_the_range(tmp_path, out, capsys, method):
    folder, frames = tmp_path / "dem", np.array(moving_disc(4)[0])[..., 0].astype(np.int16) + 100
    frames[0], frames[1, :9], frames[2, :, :9] = -9999, -9999, -9999
    (folder / "old.tif").mkdir(parents=True)  # a subfolder is no frame, whatever it is called
    for number, frame in enumerate(frames):
        tifffile.imwrite(folder / f"{number}.tif", frame)
    assert run(folder, out, "--nodata", "none") == 2 and "must be a number" in capsys.readouterr().err
    assert run(folder, out, "--method", method) == 0 and np.all(pages(out / "dem.labels.tif")[0])
    assert run(folder, out, "--method", method, "--nodata", -9999, "--resume", "--table", "--style", "mean") == 0
    known = frames != -9999
    assert np.array_equal(np.not_equal(pages(out / "dem.labels.tif")[0], 0), known)
    assert f"range {frames[known].min()},{frames[known].max()} " in capsys.readouterr().out
    assert run(folder, out, "--method", method, "--resume", "--table", "--style", "mean") == 0
    assert np.all(pages(out / "dem.labels.tif")[0])


def test_resume_sees_a_frame_s_sidecar(tmp_path, out):
    (folder := tmp_path / "dem").mkdir()
    for number in range(2):
        tifffile.imwrite(folder / f"{number}.tif", np.tile(np.uint8([7, 200]).repeat(8), (16, 1)))
    assert run(folder, out, "--no-track") == 0 and np.all(pages(out / "dem.labels.tif")[0])
    band = '<PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand>'
    (folder / "1.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert run(folder, out, "--no-track", "--resume") == 0
    assert [np.count_nonzero(page) for page in pages(out / "dem.labels.tif")[0]] == [256, 128]


def test_high_bit_depth_video_does_not_stretch_a_dim_frame(tmp_path, out):
    bright = moving_disc(1, 96, 128)[0][0].astype(np.uint16) * 257
    source = write_clip(tmp_path / "deep.mkv", [bright, bright // 64], "ffv1", "gbrp10le", layout="rgb48le")
    assert run(source, out, "--no-track", "-q", "32") == 0
    assert [frame.max() for frame in pages(out / "deep.labels.tif")[0]] == [3, 1]
    assert run(source, out, "--no-track", "--value-range", "0,1023") == 0
    assert pages(out / "deep.labels.tif")[0][1].max() == 3


def test_a_cut_off_clip_keeps_its_frames_and_says_where(clip, out, capsys):
    expected = [gpuseg.srm(frame) for frame in decode(clip)[1]]
    clip.write_bytes(clip.read_bytes()[:-300])
    assert run(clip, out, "--no-track", "--preview", "--table") == 2
    labels, _ = pages(out / "clip.labels.tif")
    assert 0 < len(labels) < 20 and np.array_equal(labels, expected[: len(labels)])
    assert len(decode(out / "clip.preview.mp4")[1]) == len(labels)
    assert (out / "clip.regions.csv").read_text().splitlines()[-1].startswith(f"{len(labels) - 1},")
    (line,) = capsys.readouterr().err.splitlines()
    assert f"stopped after frame {len(labels) - 1}," in line and "cut off" in line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--q", "0"], "q must be"),
        (["--level", "2"], "level must be"),
        (["--level", "0.3", "--min-size", "9"], "--min-size is for the method srm, and cannot go with --level"),
        (["--method", "follow", "--no-track"], "cannot go with --method follow"),
        (["--method", "srm", "--scale", "9"], "cannot go with --scale"),
        (["--start", "20"], "no frames"),
        (["--start", "5", "--stop", "5"], "--stop must be greater"),
        (["--stride", "0"], "--stride"),
        (["--no-labels"], "nothing to write"),
        (["--fps", "30"], "its own times"),
        (["--nodata", "0"], "--nodata is for a folder"),
        (["--value-range", "0,1", "--value-range", "0,2"], "value_range"),
        (["--mask", "absent.png"], "absent.png"),
    ],
)
def test_a_bad_option_gets_one_line_and_no_output(clip, out, capsys, options, message):
    assert run(clip, out, *options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not out.exists()


def test_an_input_is_never_overwritten(clip, out):
    out.mkdir()
    mask = out / "clip.labels.tif"
    tifffile.imwrite(mask, np.ones((96, 128), np.uint8))
    before = mask.read_bytes()
    assert run(clip, out, "--mask", mask) == 2 and mask.read_bytes() == before


def test_a_full_disk_leaves_no_output_and_no_thread(clip, out, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("gpuseg.io.video.stacks.write_page", fail)
    assert run(clip, out, "--preview", "--table") == 75
    assert not list(out.iterdir())
    assert not [thread for thread in threading.enumerate() if thread.name.startswith(("gpuseg-read", "gpuseg-write"))]


def test_a_preview_that_cannot_be_encoded_is_refused(tmp_path, out, capsys):
    for number in range(8):
        Image.new("L", (20_000, 2)).save(tmp_path / f"{number}.png")
    assert run(tmp_path, out, "--preview") == 2
    assert "preview cannot hold" in capsys.readouterr().err and not list(out.iterdir())


def test_the_default_follows_and_options_choose_the_method(clip, out, tmp_path):
    frames, markers = decode(clip)[1], np.zeros((96, 128), np.uint8)
    markers[48, 20:30], markers[90], markers[2] = 7, 3, 3
    Image.fromarray(markers).save(tmp_path / "marks.png")
    for options, expected in [
        ([], gpuseg.follow(frames)),
        (["--track", "--level", 0], gpuseg.follow(frames, 0)),
        (["--markers", tmp_path / "marks.png"], gpuseg.follow(frames, markers=markers)),
        (["--method", "srm", "--q", 32], gpuseg.track(gpuseg.stream(frames))),
        (["--q", 32, "--delta", 0], gpuseg.track(gpuseg.stream(frames))),
    ]:
        assert run(clip, out, *options) == 0
        assert np.array_equal(pages(out / "clip.labels.tif")[0], list(expected))


def test_segment_follows_a_tiff_s_time_points(tmp_path, out):
    frames, discs = passing_disc(6, 8, bar=0)
    tifffile.imwrite(tmp_path / "a.tif", frames, imagej=True, metadata={"axes": "TYXS"})
    tifffile.imwrite(tmp_path / "marks.tif", 5 * discs[0].astype(np.uint8))
    for options, markers in [
        (["--method", "follow"], None),
        (["--markers", str(tmp_path / "marks.tif")], 5 * discs[0]),
    ]:
        assert main(["segment", str(tmp_path / "a.tif"), "-o", str(out), "--table", *options]) == 0
        expected = list(gpuseg.follow(frames, markers=markers))
        assert np.array_equal(tifffile.imread(out / "a.labels.tif"), expected)
        rows = list(csv.DictReader((out / "a.regions.csv").read_text().splitlines()))
        assert [int(row["area"]) for row in rows] == [
            int((expected[int(row["t"])] == int(row["label"])).sum()) for row in rows
        ]
        assert {row["t"] for row in rows} == set("012345")


@pytest.mark.parametrize(
    "options",
    [["--level", 0.1], ["--table", "--preview", "--start", 1], ["--q", 4000], ["--no-track", "--no-labels", "--table"]],
)
def test_a_run_that_was_stopped_twice_writes_the_same_files(tmp_path, out, monkeypatch, capsys, options):
    clip = write_clip(tmp_path / "clip.mp4", passing_disc(24)[0])
    assert run(clip, tmp_path / "whole", *options) == 0
    for number in (8, 17):
        with monkeypatch.context() as patch:
            stop_at(patch, number)
            assert run(clip, out, "--resume", *options) == 75 and not files_in(out)
    assert run(clip, out, "--resume", *options) == 0 and "after 15 from an earlier run" in capsys.readouterr().out
    assert files_in(out) == files_in(tmp_path / "whole") and not list(out.rglob("*.npz"))
    assert all((out / name).read_bytes() == (tmp_path / "whole" / name).read_bytes() for name in files_in(out))
    assert run(clip, out, "--resume", *options) == 0 and "already done" in capsys.readouterr().out


@pytest.mark.parametrize("spoilt", ["state.npz", "labels.partial", None])
def test_a_checkpoint_that_is_damaged_or_for_other_options_is_not_used(clip, out, monkeypatch, capsys, spoilt):
    with monkeypatch.context() as patch:
        stop_at(patch, 10)
        run(clip, out, "--level", 0.5 if spoilt else 0.1)
    if spoilt:
        (path,) = out.rglob(spoilt)
        path.write_bytes(path.read_bytes()[:500])
    assert run(clip, out, "--resume") == 0 and "earlier run" not in capsys.readouterr().out
    assert np.array_equal(pages(out / "clip.labels.tif")[0], list(gpuseg.follow(decode(clip)[1])))


def test_progress_without_a_terminal_is_plain_lines(clip, out, capsys, monkeypatch):
    monkeypatch.setattr("gpuseg.cli.progress._SECONDS_IN_A_CLIP", 0)
    run(clip, out, "--stride", 10)
    assert re.findall(r"frame \d of \d", capsys.readouterr().out) == ["frame 1 of 2", "frame 2 of 2"]
