"""What `follow` does to ids."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg.backends.cpu import BACKEND as CPU
from gpuseg.data.intensities import Intensities
from gpuseg.methods.video.follow import optical_flow
from tests.clips import passing_disc

ASTRONAUT, COFFEE = data.astronaut()[::2, ::2], data.coffee()[::2, ::2]


def followed(frames, *arguments, **options):
    return np.array(list(gpuseg.follow(frames, *arguments, **options)))


def commonest(ids):
    return np.bincount(ids.ravel()).argmax()


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


def noisy(frames, spread=2):
    return (frames + np.random.default_rng(0).normal(0, spread, np.shape(frames))).clip(0, 255).astype(np.uint8)


def pan(picture, count, step):
    return noisy([picture[20:148, step * index : step * index + 128] for index in range(count)])


@pytest.mark.parametrize("level", [0, 0.3, 0.5, 1])
def test_the_first_frame_is_the_hierarchy_s_cut(level):
    assert_array_equal(next(gpuseg.follow([COFFEE], level)), gpuseg.hierarchy(COFFEE, basin=24).cut(level=level))


@pytest.mark.parametrize("step", [0, 3, 20])
def test_ids_move_with_the_scene(step):
    def flicker(ids):
        return np.mean(ids[1:, :, : 128 - step] != ids[:-1, :, step:])

    frames = pan(ASTRONAUT, 7, step)
    alone = np.array(list(gpuseg.track(gpuseg.hierarchy(frame).cut() for frame in frames)))
    assert flicker(followed(frames)) < min(0.1, 0.6 * flicker(alone))


@pytest.mark.parametrize("speed", [20, 34])
def test_an_object_that_moves_further_than_its_radius(speed):
    frames, discs = passing_disc(5, speed, bar=0)
    ids = followed(frames)
    assert overlap(ids == commonest(ids[0][discs[0]]), discs) > 0.9


@pytest.mark.parametrize(("speed", "bar"), [(5, 10), (5, 50), (3, 24), (12, 50)])
def test_an_id_survives_passing_behind_something(speed, bar):
    frames, discs = passing_disc(135 // speed, speed, bar)
    ids = followed(frames)
    disc = ids == commonest(ids[0][discs[0]])
    assert overlap(disc[-1], discs[-1]) > 0.9 and overlap(disc, discs) > 0.85


@pytest.mark.parametrize(
    ("gone", "colour", "kept"),
    [(3, (220, 40, 30), True), (3, (230, 220, 30), False), (0, (230, 220, 30), False), (30, (220, 40, 30), False)],
)
def test_what_comes_back_keeps_its_id_only_if_it_is_alike_and_soon(gone, colour, kept):
    frames, discs = passing_disc(gone + 5, 0, bar=0)
    frames[3 : 3 + gone, discs[0]], frames[3 + gone :, discs[0]] = (50, 60, 150), colour
    ids = followed(frames)
    before, after = commonest(ids[2][discs[0]]), commonest(ids[-1][discs[0]])
    assert overlap(ids[-1] == after, discs[0]) > 0.9
    assert after == before if kept else after > ids[:3].max()


def test_a_second_object_like_the_first_gets_its_own_id():
    frames, discs = passing_disc(6, 2, bar=0)
    frames[3:, :, 88:] = frames[3:, :, :88]
    ids = followed(frames)
    assert commonest(ids[-1, :, 88:][discs[-1, :, :88]]) > ids[2].max()
    assert overlap(ids == commonest(ids[0][discs[0]]), discs) > 0.9


@pytest.mark.parametrize("fades", [True, False])
def test_a_border_comes_and_goes_with_the_evidence(fades):
    frames, discs = passing_disc(24, 0, bar=0)
    strengths = np.clip(np.linspace(-0.3, 1.3, 24), 0, 1)[:: -1 if fades else 1]
    frames[:, discs[0]] = (frames[:, discs[0]] + (1 - strengths[:, None, None]) * [-170, 20, 120]).round()
    ids = followed(frames)
    assert [len(np.unique(frame)) for frame in ids[[0, -1]]] == ([2, 1] if fades else [1, 2])


@pytest.mark.parametrize("after", [pan(COFFEE, 3, 2), pan(ASTRONAUT[::-1], 3, 2), pan(COFFEE, 3, 2)[:, :99, :, 0]])
def test_a_cut_starts_afresh(after):
    ids = list(gpuseg.follow([*pan(ASTRONAUT, 3, 2), *after]))
    assert_array_equal(np.array(ids[3:]) - np.max(ids[:3]), followed(after))


def test_a_change_of_exposure_is_no_motion():
    frames = noisy(
        np.linspace(60, 120, 200)[:, None] + np.arange(0, 24, 4)[:, None, None, None] + np.zeros((150, 1, 3)), 1
    )
    now, before = (optical_flow.pyramid_of(Intensities(frame[None], None, 30_000), CPU) for frame in frames[:2])
    assert not optical_flow.estimate(now, before, CPU)[..., :3].any()


def test_a_flickering_lamp_is_no_cut():
    frames = pan(ASTRONAUT, 4, 1) * np.array([0.9, 1, 0.88, 0.97])[:, None, None, None]
    ids = followed(frames.astype(np.uint8))
    assert np.mean(ids[0] == ids[-1]) > 0.7


@pytest.mark.parametrize("step", [45, 70])
def test_a_fast_pan_is_no_cut(step):
    report = {}
    frames = noisy([data.coffee()[100:228, 100 + step * time :][:, :160] for time in range(3)])
    ids = followed([*frames, ASTRONAUT[:128, :160]], report=report)
    assert report["scene_cuts"] == [3]
    assert np.mean(ids[1, :, :-step] == ids[0, :, step:]) > 0.6


def test_features_guide_the_regions_as_in_a_hierarchy():
    def halves(frame):
        given.append(frame)
        return np.repeat([0.0, 1.0], 8)[None, :, None].repeat(16, axis=0)

    given, frames = [], list(pan(COFFEE, 3, 0))
    ids = followed(frames, features=halves)
    assert all(one is other for one, other in zip(given, frames, strict=True))
    assert_array_equal(ids[0], gpuseg.hierarchy(frames[0], basin=24, features=halves(None)).cut())
    assert (ids != followed(frames)).any(axis=(1, 2)).all()


def test_a_measured_range_holds_until_it_no_longer_fits():
    frames, discs = passing_disc(12, 3, bar=0)
    wide = (frames * np.linspace(1, 4, 12)[:, None, None, None] ** 0.5 * 20 + 1000).astype(np.uint16)
    wide[6:, :12, 140:] = 15_000
    ids = followed(wide)
    assert overlap(ids == commonest(ids[0][discs[0]]), discs) > 0.9
    assert commonest(ids[-1, :12, 140:]) > ids[5].max()


def test_a_ball_in_a_volume():
    z, y, x = np.mgrid[:24, :32, :40]
    balls = np.array([(z - 8 - 2 * t) ** 2 + (y - 16) ** 2 + (x - 9 - 7 * t) ** 2 < 49 for t in range(4)])
    ids = followed(noisy(40 + 150 * balls), volume=True)
    assert overlap(ids == commonest(ids[0][balls[0]]), balls) > 0.8


def test_masked_pixels_are_0_and_a_hidden_frame_loses_no_id():
    frames, discs = passing_disc(5, 2, bar=0)
    hidden = np.zeros(frames.shape, bool)
    hidden[:, :5], hidden[2] = True, True
    ids = followed(np.ma.masked_array(frames, hidden))
    assert_array_equal(ids == 0, hidden[..., 0])
    assert commonest(ids[0][discs[0]]) == commonest(ids[-1][discs[-1]])


def test_a_large_frame_has_larger_basins_and_still_follows():
    frames, discs = (array[:, :, :110].repeat(18, axis=1).repeat(18, axis=2) for array in passing_disc(2, 5, bar=0))
    frames = frames + np.random.default_rng(0).integers(0, 5, frames.shape, np.uint8)
    ids = followed(frames)
    assert overlap(ids == commonest(ids[0][discs[0]]), discs) > 0.9
    assert np.bincount(next(gpuseg.follow(frames[:1], 0)).ravel())[1:].min() >= frames[0, ..., 0].size // 15_000 > 64
