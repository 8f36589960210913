"""A run of `gpuseg video` removes only what it has just made untrue, and trusts no damaged checkpoint."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gpuseg.io.video import stacks
from tests.clips import moving_disc, stop_at
from tests.commands import files_in

FRAMES = 12
LABELS = Path("out/in.labels.tif")


@pytest.fixture
def video(run, monkeypatch):
    """`video(*options)` runs on a folder of frames. With `stop`, it fails at that frame."""
    Path("in").mkdir()
    for number, frame in enumerate(moving_disc(FRAMES, speed=2)[0]):
        Image.fromarray(frame).save(f"in/{number}.png")

    def call(*options, stop=None):
        with monkeypatch.context() as patch:
            if stop is not None:
                stop_at(patch, stop)
            return run("video", "in", "-o", "out", *options)

    return call


def checkpoints():
    return sorted(Path("out").rglob("state.npz"))


def damage(number):
    Path(f"in/{number}.png").write_bytes(b"\x89PNG")


def test_part_of_a_clip_replaces_no_result_that_went_further(video):
    assert video("--table").status == 0
    whole = LABELS.read_bytes()
    damage(8)
    ran = video()
    assert ran.status == 2 and "the earlier result stays" in ran.errors[0]
    assert LABELS.read_bytes() == whole and files_in(Path("out")) == ["in.labels.tif", "in.regions.csv"]
    ran = video("--overwrite", "--resume")
    assert ran.status == 2 and "after 8 from an earlier run" in ran.out
    eight = LABELS.read_bytes()
    damage(4)
    assert "the earlier result stays" in video().errors[0] and LABELS.read_bytes() == eight != whole


def test_part_of_a_clip_replaces_what_the_same_input_gave_or_a_shorter_part(video):
    sound = Path("in/4.png").read_bytes()
    damage(4)
    assert video("--stop", 2).status == 0
    assert "4 frames in" in video().out
    Path("in/4.png").write_bytes(sound)
    damage(8)
    assert "8 frames in" in video().out


def test_a_run_between_does_not_expose_the_whole_result(video):
    video()
    whole = LABELS.read_bytes()
    damage(8)
    assert video("--stop", 2, "--no-labels", "--table").status == 0
    assert video().status == 2 and LABELS.read_bytes() == whole


@pytest.mark.parametrize("then", [[], ["--table", "--format", "png", "--format", "tif"]])
def test_after_a_refusal_at_the_end_no_frame_is_segmented_again(video, monkeypatch, then):
    video(*then, "-o", "whole")
    Path("out").mkdir()
    LABELS.write_text("mine")
    assert video().status == 2 and LABELS.read_text() == "mine"
    monkeypatch.setattr("gpuseg.jobs.video.labelling.Follower", None)
    assert f"after {FRAMES} from an earlier run" in video("--resume", "--overwrite", *then).out
    assert files_in(Path("out")) == files_in(Path("whole")) and not checkpoints()
    assert all(Path("out", name).read_bytes() == Path("whole", name).read_bytes() for name in files_in(Path("out")))


@pytest.mark.parametrize("name", ["labels.partial", "state.npz", ".terms"])
@pytest.mark.slow
def test_a_changed_byte_in_a_checkpoint_is_never_published(video, name):
    video("-o", "whole")
    for share in np.random.default_rng(0).random(4):
        video(stop=8)
        (path,) = Path("out").rglob(name)
        content = bytearray(path.read_bytes())
        content[int(0.6 * share * len(content))] ^= 0x10  # the last pages are past what was saved
        path.write_bytes(content)
        ran = video("--resume")
        assert ran.status == 0 and LABELS.read_bytes() == Path("whole", LABELS.name).read_bytes()
        assert name == "state.npz" or "starting from the first frame" in ran.errors[0]
        LABELS.unlink()
        for left in checkpoints():
            left.with_name(".terms").unlink()
            left.with_name("labels.partial").unlink()
            left.unlink()


def test_every_byte_of_a_saved_stack_is_checked(video):
    video("--stop", 2)
    extent = stacks.extent_of(LABELS, stacks.Extent())
    content = LABELS.read_bytes()
    for offset in set(range(0, len(content), 7)) - set(range(extent.last_link, extent.last_link + 8)):
        LABELS.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            stacks.cut_back(LABELS, extent)


def test_a_checkpoint_outlives_a_mistake_a_trial_and_a_forgotten_resume(video):
    video(stop=10)
    assert video("--resume", "--start", 99).status == 2
    assert "its checkpoint is for other options" in video("--resume", "--stop", 2).errors[0]
    video(stop=4)
    assert "after 9 from an earlier run" in video("--resume").out and not checkpoints()


def test_a_checkpoint_outlives_passing_damage_but_not_a_changed_clip(video):
    video(stop=10)
    sound = Path("in/2.png").read_bytes()
    damage(2)
    assert "before the clip changed" in video("--resume").errors[0]
    Path("in/2.png").write_bytes(sound)
    assert "after 9 from an earlier run" in video("--resume").out
    video("--level", 0.2, stop=10)
    Path("in/2.png").unlink()
    assert video().status == 0 and not checkpoints()


def test_a_fourth_checkpoint_takes_the_place_of_the_shortest(video):
    for level, stop in ((0.1, 10), (0.2, 4), (0.3, 7)):
        video("--level", level, stop=stop)
    assert "the shortest of the 3" in video(stop=4).errors[0] and len(checkpoints()) == 3
    assert "after 9 from" in video("--level", 0.1, "--resume").out


def test_an_older_version_s_checkpoint_starts_afresh_with_a_message(video):
    (folder := Path("out/.gpuseg/in.video+")).mkdir(parents=True)
    (folder / ".terms").write_text(json.dumps([json.dumps({"version": "0.0.9"}), [[1, 2]]]))
    np.savez(folder / "state.npz", progress=[3, 100])
    ran = video("--resume")
    assert ran.status == 0 and "is from gpuseg 0.0.9" in ran.errors[0] and not checkpoints()
