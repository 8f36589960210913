"""The commands' choice of Q and of the range."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.io.video import decoding, open_clip
from gpuseg.jobs.tasks.settings import clip_settings
from tests.clips import write_clip
from tests.commands import blocks, report_of
from tests.pictures import noisy_nuclei


def test_the_line_and_the_report_give_the_choice(run, tmp_path):
    image = blocks(0, (64, 64)).astype(np.uint16) + 700
    tifffile.imwrite("a.tif", image)
    ran, chosen = run("segment", "a.tif", "-o", "out", "--report", "r.jsonl"), gpuseg.settings(image)
    assert f"Q {chosen['q']}, range 700,948" in ran.out
    (line,) = report_of(tmp_path / "r.jsonl")
    assert (line["q"], line["value_range"]) == (chosen["q"], [700, 948])
    assert "Q 2.5, range 0,999" in run("segment", "a.tif", "-o", "out", "-q", 2.5, "--value-range", "0,999").out
    assert run("segment", "a.tif", "-o", "out", "-q", "many").status == 2


def test_time_points_share_one_choice(run):
    series = np.stack([blocks(0, (64, 64)) // divisor for divisor in (20, 5, 10)]).astype(np.uint16)
    tifffile.imwrite("a.tif", series, photometric="minisblack", metadata={"axes": "TYX"})
    chosen = min((gpuseg.settings(frame, value_range=(0, 49)) for frame in series), key=lambda own: own["q"])
    assert f"Q {chosen['q']}, range 0,49" in run("segment", "a.tif", "-o", "out").out
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), [gpuseg.srm(frame, **chosen) for frame in series])


@pytest.mark.parametrize("kind", ["folder", "a.png", "a.mkv", "sought.mkv", "one key frame.mp4"])
def test_a_clip_gets_the_lowest_q_of_frames_from_all_of_it(tmp_path, monkeypatch, kind):
    dim, bright = blocks() // 16, blocks() // 4
    frames, path = (
        [dim * 0] * 5 + [dim + number % 2 for number in range(25)] + [bright] * 6 + [dim] * 4,
        tmp_path / kind,
    )
    if kind == "folder":
        path.mkdir()
        for number, frame in enumerate(frames):
            Image.fromarray(frame).save(path / f"{number}.png")
    elif kind == "a.png":
        Image.fromarray(frames[0]).save(path, append_images=[Image.fromarray(f + n % 2) for n, f in enumerate(frames)])
    else:
        monkeypatch.setattr(decoding, "_MOST_DECODED", 100 if kind == "a.mkv" else 0)
        options = {"qp": "0", "g": "2" if kind == "sought.mkv" else "250", "sc_threshold": "0"}
        write_clip(path, frames, "libx264rgb", "rgb24", setup=lambda stream: setattr(stream, "options", options))
    with open_clip(path, range(2)) as clip:
        chosen = clip_settings(clip, "auto")
        assert len(list(clip.frames)) == 2
    assert chosen["q"] == pytest.approx(gpuseg.settings(bright)["q"], rel=0.2) and chosen["value_range"] == (0, 255)
    assert 4 * chosen["q"] < gpuseg.settings(dim)["q"]


def test_the_commands_use_and_report_the_blur(run):
    image = noisy_nuclei(1, 5)[0]
    blank = np.random.default_rng(1).poisson(1, image.shape).astype(np.uint8)
    tifffile.imwrite("a.tif", image)
    tifffile.imwrite("series.tif", np.stack([blank, image]), metadata={"axes": "TYX"})
    for name, given, blur in [("a", [], 4), ("a", ["--blur", 2], 2), ("series", [], 4)]:
        assert f"order gradient, blur {blur}" in run("segment", f"{name}.tif", "-o", "out", *given).out
        assert np.array_equal(tifffile.imread(f"out/{name}.labels.tif", key=-1), gpuseg.srm(image, blur=blur))
    assert run("segment", "a.tif", "-o", "out", "--blur", "much").status == 2
