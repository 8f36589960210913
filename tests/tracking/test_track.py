import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import gpuseg
from gpuseg.analysis import tracking
from tests.clips import greedy_overlap, moving_disc, same_partition


def tracked(*frames):
    return [ids.tolist() for ids in gpuseg.track(np.array([row]) for row in frames)]


def blocks(rng, shape, regions):
    """Labels in patches, 0 among them."""
    coarse = rng.integers(0, regions, [side // 3 + 2 for side in shape])
    return coarse[np.ix_(*((np.arange(side) + rng.integers(3)) // 3 for side in shape))].astype(np.int32)


def most_overlap(previous, current):
    table = np.zeros((previous.max() + 1, current.max() + 1), int)
    np.add.at(table, (previous, current), 1)
    return table[1:, 1:][linear_sum_assignment(table[1:, 1:], maximize=True)].sum()


def test_a_split_leaves_the_id_to_the_larger_part():
    assert tracked([1, 1, 1, 1, 2], [1, 2, 2, 2, 3]) == [[[1, 1, 1, 1, 2]], [[3, 1, 1, 1, 2]]]


def test_a_merge_keeps_the_larger_part_s_id_and_the_other_never_returns():
    assert tracked([1, 2, 2], [1, 1, 1], [1, 2, 2])[1:] == [[[2, 2, 2]], [[3, 2, 2]]]


def test_it_beats_greedy_matching_where_that_strands_a_region():
    previous, current = [1] * 7 + [2] * 3, [5] * 3 + [6] * 7
    assert tracked(previous, current)[1] == [[1] * 3 + [2] * 7]
    assert greedy_overlap(np.array(previous), np.array(current)) == 4


def test_zero_is_no_region():
    assert tracked([0, 0, 1], [1, 1, 0], [0, 0, 0], [4, 4, 4]) == [[[0, 0, 1]], [[2, 2, 0]], [[0, 0, 0]], [[3, 3, 3]]]


def test_masked_pixels_are_zero():
    assert next(gpuseg.track([np.ma.masked_equal([[7, 8]], 8)])).tolist() == [[1, 0]]


def test_a_new_shape_starts_new_ids():
    frames = [np.ones((2, 3), int), np.ones((3, 2), int), np.ones((3, 2), int)]
    assert [ids.max() for ids in gpuseg.track(frames)] == [1, 2, 2]


@pytest.mark.parametrize("seed", range(40))
def test_random_frames_keep_the_most_pixels_and_their_partitions(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2) if seed % 4 else rng.integers(1, 12, 3)
    frames = [blocks(rng, shape, rng.integers(2, 60)) for _ in range(4)]
    results, retired = list(gpuseg.track(frames)), set()
    for labels, ids in zip(frames, results, strict=True):
        assert ids.dtype == np.int32 and same_partition(labels, ids) and np.array_equal(labels == 0, ids == 0)
    for before, after, labels in zip(results, results[1:], frames[1:], strict=False):
        kept = (before == after) & (after != 0)
        assert kept.sum() == most_overlap(before, labels) >= greedy_overlap(before, labels)
        assert set(before.flat) & set(after.flat) - {0} == set(after[kept])
        assert not retired & set(after.flat)
        retired |= set(before.flat) - set(after.flat) - {0}


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    frames = [blocks(rng, (500, 700), 300) for _ in range(3)]
    with gpuseg.runtime.threads.limit(1):
        alone = list(gpuseg.track(frames))
    with gpuseg.runtime.threads.limit(5):
        assert np.array_equal(list(gpuseg.track(frames)), alone)
    assert ((alone[0] == alone[1]) & (alone[1] != 0)).sum() == most_overlap(alone[0], frames[1])


def test_a_shifted_grid_of_equal_cells_is_matched_nearly_everywhere():
    y, x = np.mgrid[:200, :200]
    before, after = gpuseg.track((y + shift) // 2 * 1000 + (x + shift) // 2 + 1 for shift in (0, 1))
    assert (before == after).sum() >= 0.99 * 100 * 100


@pytest.mark.parametrize(
    "convert",
    [
        lambda labels: labels.astype(np.uint8),
        lambda labels: labels.astype(">u2"),
        lambda labels: labels.astype(np.uint32) * np.uint32(400_000_000),
        lambda labels: labels.astype(np.int64) << 32,
        lambda labels: labels.astype(np.uint64) << np.uint64(60),
        lambda labels: labels * -100_000,
        np.asfortranarray,
    ],
)
def test_any_integer_type_and_layout(convert):
    rng = np.random.default_rng(1)
    labels = blocks(rng, (9, 11), 10)
    first, second = gpuseg.track([convert(labels), labels])
    assert same_partition(first, labels) and np.array_equal(first == 0, labels == 0) and np.array_equal(first, second)


def test_buffers_may_be_refilled_and_results_changed():
    buffer = np.zeros((1, 3), np.int32)

    def camera():
        for row in ([1, 1, 2], [2, 2, 1]):
            buffer[:] = row
            yield buffer

    for ids in gpuseg.track(camera()):
        assert ids.tolist() == [[1, 1, 2]] and not np.shares_memory(ids, buffer)
        ids[:] = 99


def test_a_moving_disc_keeps_its_id_for_100_frames():
    frames, centres = moving_disc(100, 96, 128, speed=3)
    labels = [gpuseg.srm(frame, 64) for frame in frames]
    for frame in labels[::2]:
        frame[:] = frame.max() + 1 - frame  # so that labels alone would not pass
    ids = list(gpuseg.track(labels))
    assert len({frame[centre] for frame, centre in zip(ids, centres, strict=True)}) == 1
    assert all(frame[centre] != frame[-1, 0] for frame, centre in zip(ids, centres, strict=True))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (np.full((2, 2), 0.5), "whole numbers"),
        (np.ones(4, int), "sequence"),
        (np.ones((0, 2), int), "shape"),
        ("a", "array"),
    ],
)
def test_a_bad_frame_fails_in_its_turn(frame, message):
    results = gpuseg.track([np.ones((2, 2), int), frame])
    assert next(results).max() == 1
    with pytest.raises(gpuseg.InputError, match=message):
        next(results)


def test_ids_never_wrap():
    tracker = tracking.Tracker()
    tracker.last_id = 2**31 - 2
    assert tracker.follow([[1, 1]]).max() == 2**31 - 1
    with pytest.raises(gpuseg.InputError, match="used all"):
        tracker.follow([[1, 2]])
