"""What `follow` does with markers."""

import tracemalloc
from itertools import cycle, islice

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import data

import gpuseg
from gpuseg.methods.video.follow import Follower
from gpuseg.methods.video.frames import pictures_of
from tests.clips import passing_disc
from tests.follow.test_follow import ASTRONAUT, COFFEE, followed, noisy, overlap, pan
from tests.test_examples import run_page

GRASS = data.grass()[:128, :256, None] * np.array([0.4, 0.8, 0.3])
Y, X = np.mgrid[:128, :160]


def ball(column, row=64, radius=24):
    return (Y - row) ** 2 + (X - column) ** 2 < radius**2


def on(backdrop, column):
    """A ball of an orange suit, which rolls without turning."""
    suit = np.roll(ASTRONAUT[110:238, :160], column - 70, axis=1)
    return np.where(ball(column)[..., None], suit, backdrop[:128, :160])


def rolling(count):
    columns = 30 + 6 * np.arange(count)
    return noisy([on(GRASS[:, 2 * time :], at) for time, at in enumerate(columns)]), np.array([*map(ball, columns)])


def rule_for(frame, markers, **options):
    report = {}
    ids = followed([frame], markers=markers, report=report, **options)[0]
    assert (report["markers"][0]["rule"] == "exact") == np.array_equal(ids, markers)
    return report["markers"][0]["rule"]


def test_a_mask_comes_back_as_drawn_and_follows_its_object():
    frames, balls = rolling(12)
    report = {}
    ids = followed(frames, markers=np.uint8(255) * balls[0], report=report)
    assert_array_equal(ids[0], 255 * balls[0])
    assert np.unique(ids).tolist() == [0, 255] and min(map(overlap, ids > 0, balls)) > 0.85
    assert report == {"markers": [{"frame": 0, "rule": "exact"}], "scene_cuts": [], "lost": []}


def test_the_rule_that_tells_masks_from_strokes():
    frame = noisy(np.where(ball(30, 30, 5)[..., None], 250, on(GRASS, 90)))
    stroke = ball(90, radius=15) & (abs(Y - 64) < 3)
    assert rule_for(frame, ball(90)) == rule_for(frame, ball(30, 30, 5)) == "exact"
    assert rule_for(frame, ball(90, radius=20)) == "exact"  # on no edge, but wide
    for markers in (ball(90, radius=1), ball(90, radius=5), stroke, 2 * ball(90, radius=16) + ~ball(90, radius=34)):
        assert rule_for(frame, markers) == "strokes"
    assert rule_for(frame, stroke, exact=True) == "exact"
    assert rule_for(frame, ball(90, radius=20), exact=False) == "strokes"


@pytest.mark.parametrize("background", [0, 4])
def test_strokes_follow_just_what_was_marked(background):
    frames, discs = passing_disc(24)
    frames[8:, 2:14, 120:170] = 250  # something new
    markers = np.zeros(discs[0].shape, np.uint16)
    markers[30:34, 12:24], markers[60] = 900, background
    ids = followed([*frames, COFFEE[:64, :176]], markers=markers, basin=24)
    assert set(np.unique(ids[:-1])) == {900, background} and not ids[-1].any()
    assert overlap(ids[:-1] == 900, discs) > 0.85
    if background:
        assert_array_equal(ids[0], gpuseg.hierarchy(frames[0], basin=24).cut(markers=markers))


def test_a_marked_border_holds_where_the_picture_has_none():
    frames, markers = pan(COFFEE, 6, 0), np.repeat([1, 2], 64)[:, None].repeat(128, axis=1)
    ids = followed(frames, markers=markers)
    assert_array_equal(ids[0], markers)
    assert np.mean(ids[-1] == markers) > 0.8


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_hidden_object_is_reported_and_found_again(elsewhere):
    frames, balls = rolling(3)
    gone = 30 if elsewhere else 4
    column = 130 if elsewhere else 72
    report = {}
    later = noisy([*[GRASS[:, 4:164]] * gone, *[on(GRASS[:, 4:], column)] * 2])
    ids = followed([*frames, *later], markers=balls[0], report=report)
    assert report["lost"] == [{"label": 1, "first": 3, "last": 2 + gone}] and not report["scene_cuts"]
    assert overlap(ids[-1] == 1, ball(column)) > 0.85


def test_after_a_cut_all_is_0_until_the_object_is_recognised():
    frames, balls = rolling(3)
    bricks = data.brick()[..., None] * np.array([0.4, 0.5, 1])
    report = {}
    later = noisy([data.rocket()[200:328, 200:360], on(bricks, 110), on(bricks, 105)])
    ids = followed([*frames, *later], markers=1 + balls[0], report=report)
    assert report["scene_cuts"] == [3, 4] and report["lost"] == [{"label": 2, "first": 3, "last": 3}]
    assert not ids[3].any() and overlap(ids[-1] == 2, ball(105)) > 0.8


def test_objects_compete_as_one_passes_in_front_of_another():
    truth = np.array([np.where(ball(30 + 8 * time), 7, 3 * ball(130 - 8 * time, 80)) for time in range(13)])
    colours = np.zeros((8, 3))
    colours[[3, 7]] = (220, 200, 40), (220, 150, 60)
    ids = followed(noisy(np.where(truth[..., None], colours[truth], GRASS[:, :160])), markers=truth[0])
    assert min(overlap(ids == label, truth == label) for label in (3, 7)) > 0.9


def test_a_twin_that_arrives_later_is_not_the_object_even_when_that_has_gone():
    frames, discs = passing_disc(20, 0, bar=0)
    for time in range(1, 20):
        frames[time, np.roll(discs[0], max(140 - 8 * time, 34), axis=1)] = (220, 40, 30)
    frames[17:, :, :34] = frames[17:, :, 120:154]
    ids = followed(frames, markers=discs[0])
    assert overlap(ids[:17] == 1, discs[:17]) > 0.95 and not ids[17:].any()


@pytest.mark.slow
def test_a_field_of_identical_cells_keeps_its_labels():
    """Each cell matches its neighbours as well as itself, so the optical flow alone would swap them."""
    rng = np.random.default_rng(0)
    steps = np.rint(rng.normal(0, 0.7, (16, 2)) * np.arange(8)[:, None, None])
    centres = 16 + 32 * np.indices((4, 4)).reshape(2, -1).T + steps
    truth = np.array([sum(label * ball(x, y, 8) for label, (y, x) in enumerate(now, 1)) for now in centres])
    frames = noisy(ndimage.gaussian_filter(40 + 120.0 * (truth > 0), (0, 1, 1)), 6)
    for time in (0, 7):
        ids = followed(frames, markers={time: truth[time]})
        assert min(overlap(ids == label, truth == label) for label in range(1, 17)) > 0.8


def test_a_leak_heals():
    """For three frames a patch beside the disc takes its colour."""
    frames, discs = passing_disc(10, 0, bar=0)
    frames[2:5, 24:40, 30:50] = (220, 40, 30)
    ids = followed(frames, markers=discs[0])
    assert ids[4, 24:40, 34:50].any() and overlap(ids[-1] == 1, discs[0]) > 0.95


def test_features_tell_an_object_from_a_background_that_looks_the_same():
    balls = np.array([ball(30 + 12 * time) for time in range(8)])
    frames = noisy(np.full((8, 128, 160), 100), 4)
    grids = iter(balls[:, 2::4, 2::4, None] * np.linspace(-1, 2, 100))
    assert overlap(followed(frames, markers=balls[0], features=lambda _: next(grids))[-1] == 1, balls[-1]) > 0.75
    assert overlap(followed(frames, markers=balls[0])[-1] == 1, balls[-1]) < 0.2


def test_frames_before_the_first_marked_one_are_filled_backwards(tmp_path):
    frames, balls = rolling(10)
    ids = followed(frames, markers={7: balls[7]}, scratch=tmp_path / "new")
    assert_array_equal(ids[7], balls[7])
    assert min(map(overlap, ids == 1, balls)) > 0.85 and not any((tmp_path / "new").iterdir())


def test_a_frame_between_two_marked_ones_uses_both():
    """The border that is marked moves across a flat picture, and a second object is marked only later."""
    frames = noisy(np.where(ball(130, 100, 15), 220, 100)[None].repeat(11, axis=0))
    markers = {0: X < 40, 10: (X < 70) + 2 * ball(130, 100, 15)}
    ids = followed(frames, markers=markers)
    assert (ids[1, :, 48:64] == 1).mean() < 0.2 and (ids[9, :, 48:64] == 1).mean() > 0.8
    assert overlap(ids[1] == 2, ball(130, 100, 15)) > 0.9


def test_each_side_of_a_cut_takes_its_own_marked_frame():
    frames, balls = rolling(3)
    other = pan(COFFEE, 4, 0)[:, :99]
    half = np.indices((99, 128))[1] < 60
    ids = list(gpuseg.follow([*frames, *other], markers={0: balls[0], 6: 5 * half}))
    assert overlap(ids[2] == 1, balls[2]) > 0.85 and overlap(ids[3] == 5, half) > 0.85
    assert [np.unique(ids[time]).tolist() for time in (2, 3)] == [[0, 1], [0, 5]]


def test_an_empty_mask_removes_an_object_that_is_still_in_sight():
    frames, balls = rolling(8)
    ids = followed(frames, markers={0: 0 * balls[0], 1: balls[1], 4: 0 * balls[0]})
    assert ids.any(axis=(1, 2)).tolist() == [False, True, True, True, False, False, False, False]


def test_waiting_frames_come_out_before_an_error_or_at_the_end():
    frames, balls = rolling(4)
    markers = {0: balls[0], 99: balls[0]}
    assert_array_equal(followed(frames, markers=markers), followed(frames, markers=balls[0]))
    results = gpuseg.follow([*frames, "words"], markers=markers)
    assert_array_equal(list(islice(results, 4)), followed(frames, markers=balls[0]))
    with pytest.raises(gpuseg.InputError):
        next(results)


def test_memory_grows_neither_with_waiting_frames_nor_with_what_is_remembered():
    def source():
        for time in range(81):
            held.append(tracemalloc.get_traced_memory()[0])
            yield frames[time % 2]

    held = []
    frames, discs = passing_disc(2, 1, bar=0)
    followed(frames, markers={1: discs[0]})  # loads what it needs
    tracemalloc.start()
    next(gpuseg.follow(source(), markers={80: discs[0]}))
    tracemalloc.stop()
    assert min(held[70:]) - min(held[10:20]) < 60 * 10_000  # a frame's table alone takes five times as much
    follower = Follower(markers=dict.fromkeys(range(8), discs[0]))
    results = follower.in_order(pictures_of(islice(cycle(frames), 60), None, None, False))
    sizes = [follower.state()["data"].nbytes for _ in results]
    assert sizes[-1] < 1.1 * sizes[25] and sizes[7] < 1.1 * sizes[3]


def test_a_ball_in_a_volume_with_a_mask_and_a_growing_range():
    z, y, x = np.mgrid[:24, :32, :40]
    balls = np.array([(z - 8 - 2 * t) ** 2 + (y - 16) ** 2 + (x - 9 - 7 * t) ** 2 < 49 for t in range(4)])
    frames = noisy(40 + 150 * balls).astype(np.uint16) * 20
    frames[2:, :4, :8] = 9000
    ids = followed(frames, markers=balls[0], volume=True, mask=y < 20, spacing=(2, 1, 1))
    assert overlap(ids == 1, balls & (y < 20)) > 0.85 and not ids[:, y >= 20].any()


def test_a_frame_that_is_all_masked_loses_no_object():
    frames, balls = rolling(5)
    hidden = np.zeros(frames.shape, bool)
    hidden[2] = True
    for markers in (balls[0], {4: balls[4]}, {1: balls[1], 2: balls[2]}):
        ids = followed(np.ma.masked_array(frames, hidden), markers=markers)
        assert not ids[2].any() and min(overlap(ids[time] == 1, balls[time]) for time in (0, 4)) > 0.8


def test_the_page_on_masks():
    names = run_page("masks.md")
    faces = np.array(names["faces"])
    for ids in (names["masks"], names["corrected"], names["guided"]):
        assert min(overlap(ids[time] == 1, faces[time]) for time in (0, 1, 4, 9)) > 0.85
