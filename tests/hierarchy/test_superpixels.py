"""Superpixels, the Ward criterion, and their stages against plain definitions."""

import itertools

import numpy as np
import pytest
from scipy import ndimage
from skimage import data, measure, segmentation

import gpuseg
from gpuseg import InputError, backends
from gpuseg.data.intensities import Intensities
from tests.hierarchy import pictures


def assert_partition(labels, count, mask=True):
    """So many connected regions, numbered in raster order, that cover the mask."""
    assert labels.dtype == np.int32 and labels.max() == count and ((labels > 0) == mask).all()
    firsts = np.unique(labels[labels > 0], return_index=True)[1]
    assert measure.label(labels, connectivity=1).max() == len(firsts) == count and (np.diff(firsts) > 0).all()


def random_case(rng):
    volume = rng.random() < 0.3
    shape = tuple(rng.choice([1, 2, 16, 19] if volume else [1, 3, 33, 40, 57], 2 + volume).tolist())
    mask = rng.random(shape) < rng.choice([0.85, 1, 1])
    mask.flat[0] = True
    image = pictures.patches(rng, shape, rng.choice([1, 3, 3]), rng.choice([0, 12, 120])) * np.uint8(rng.random() < 0.9)
    spacing = rng.choice([1, 1, 4], len(shape))
    return {"image": image, "channel_axis": -1, "volume": volume, "mask": mask, "spacing": spacing}


def test_random_pictures_give_exactly_so_many_connected_regions_on_every_back_end(backend):
    rng = np.random.default_rng(0)
    for _ in range(150 if backend == "cpu" else 14):
        case = random_case(rng) | {"compactness": rng.choice([0, 1, 30])}
        parts, pixels = ndimage.label(case["mask"])[1], case["mask"].sum()
        count = max(int(pixels ** rng.choice([0, 0.2, 0.3, 0.6, 1])), parts)
        labels = gpuseg.superpixels(**case, regions=count, backend=backend)
        assert_partition(labels, count, case["mask"])
        assert np.array_equal(labels, gpuseg.superpixels(**case, regions=count, backend="cpu"))


def test_every_cut_of_a_ward_tree_is_connected_on_every_back_end(backend):
    rng = np.random.default_rng(1)
    for _ in range(60 if backend == "cpu" else 8):
        case = random_case(rng) | {"criterion": "ward", "basin": [None, 3, 30][rng.integers(3)]}
        tree, expected = gpuseg.hierarchy(**case, backend=backend), gpuseg.hierarchy(**case, backend="cpu")
        np.testing.assert_equal(vars(tree), vars(expected))
        assert tree.coarsest == ndimage.label(case["mask"])[1] and tree.count(1) == tree.coarsest
        for count in (tree.finest, tree.automatic, tree.coarsest):
            assert_partition(tree.cut(count), count, case["mask"])


def test_a_ward_tree_is_cut_by_size(tmp_path):
    crop = data.astronaut()[:224, 100:324]
    gpuseg.hierarchy(crop, criterion="ward").save(tmp_path / "tree.npz")
    tree = gpuseg.Tree.load(tmp_path / "tree.npz")
    assert np.array_equal(tree.cut(size=256), tree.cut(196)) and tree.count(size=10**6) == 1
    assert np.bincount(tree.cut(196).ravel()).max() < 12 * 256 and abs(tree.automatic - tree.finest**0.5) <= 1
    with pytest.raises(InputError, match="lower basin"):
        tree.cut(size=2)


def test_ward_joins_given_regions_by_likeness_and_by_size():
    def first_merge(intensities, widths):
        initial = np.arange(3).repeat(widths)[None]
        return gpuseg.hierarchy(np.uint8(intensities)[initial], criterion="ward", initial=initial).merges[0].tolist()

    assert first_merge([0, 90, 100], [4, 4, 4]) == [2, 3]
    assert first_merge([0, 50, 100], [4, 40, 40]) == [1, 2] and first_merge([0, 50, 100], [40, 40, 4]) == [2, 3]
    assert gpuseg.hierarchy(np.zeros((4, 4), np.uint8), criterion="ward", mask=np.zeros((4, 4))).finest == 0


@pytest.mark.parametrize("options", [{"compactness": 2}, {"criterion": "ward", "model": "markov"}])
def test_options_that_do_not_go_together(options):
    with pytest.raises(InputError, match="appl"):
        gpuseg.hierarchy(np.zeros((4, 4), np.uint8), **options)


def test_a_device_array_stays_on_the_device(cupy):
    image = data.astronaut()[:70, 200:291]
    labels = gpuseg.superpixels(cupy.asarray(image), 12)
    assert isinstance(labels, cupy.ndarray) and np.array_equal(labels.get(), gpuseg.superpixels(image, 12))


@pytest.mark.parametrize("count", [196, 5000])
@pytest.mark.parametrize("kind", ["photograph", "flat", "ramp"])
def test_regions_are_even_whatever_the_picture(kind, count):
    image = {"photograph": data.astronaut()[:224, 100:324], "flat": np.zeros((224, 224), np.uint8)}.get(kind)
    labels = gpuseg.superpixels(np.indices((224, 224), np.uint8)[1] if image is None else image, count)
    assert_partition(labels, count)
    sizes = np.bincount(labels.ravel())[1:]
    assert sizes.std() < 1.2 * sizes.mean() and sizes.max() < 12 * sizes.mean()


@pytest.mark.parametrize("count", [3, 60])
def test_borders_follow_a_drawing_to_the_pixel(count):
    y, x = np.mgrid[:128, :150]
    truth = 1 + (np.hypot(y - 50, x - 45) < 30.5) + 2 * ((abs(y - 90) < 21) & (abs(x - 110) < 24))
    labels = gpuseg.superpixels(np.uint8([[0] * 3, [40, 40, 40], [200, 30, 30], [20, 200, 90]])[truth], count)
    assert gpuseg.metrics.undersegmentation(labels, truth) < 5 / truth.size


def test_one_channel_of_many_is_enough():
    rng, truth = np.random.default_rng(0), np.indices((60, 80)).sum(axis=0) > 70
    image = rng.integers(100, 120, (40, 60, 80), np.uint8)
    image[33] += np.uint8(40 * truth)
    assert gpuseg.metrics.undersegmentation(gpuseg.superpixels(image, 12, channel_axis=0), truth + 1) < 0.005


def test_compactness_shortens_the_borders():
    image = data.astronaut()[:256, 100:356]
    lengths = [segmentation.find_boundaries(gpuseg.superpixels(image, 60, compactness=c)).sum() for c in (1, 10, 100)]
    assert lengths[0] > 1.05 * lengths[1] and lengths[0] > lengths[2]


def test_spacing_makes_regions_compact_in_space():
    labels = gpuseg.superpixels(np.zeros((60, 240), np.uint8), 30, spacing=(4, 1))
    height, width = np.mean([[side.stop - side.start for side in box] for box in ndimage.find_objects(labels)], axis=0)
    assert 2.5 < width / height < 6


def test_size_counts_the_unmasked_pixels():
    image, mask = data.camera()[:100, :120], np.indices((100, 120))[1] < 90
    assert gpuseg.superpixels(image, size=300).max() == 40
    assert gpuseg.superpixels(image, size=300, mask=mask).max() == 30
    assert gpuseg.superpixels(image, size=1e9, mask=mask ^ (np.indices((100, 120))[1] > 100)).max() == 2
    assert not gpuseg.superpixels(image, size=300, mask=mask & False).any()


def test_each_connected_component_of_a_mask_gets_its_share(backend):
    image, mask = data.astronaut()[:60, 150:250], np.zeros((60, 100), bool)
    mask[:40, :60] = mask[:30, 70:] = mask[44::2, ::2] = True
    components, count = ndimage.label(mask)
    labels = gpuseg.superpixels(image, size=100, mask=mask, backend=backend)
    shares = [len(np.unique(labels[components == component])) for component in range(1, count + 1)]
    assert shares == [24, 9] + [1] * 400
    assert_partition(labels, sum(shares), mask)
    assert gpuseg.hierarchy(image, criterion="ward", mask=mask, backend=backend).count(size=100) == sum(shares)


def test_masked_pixels_change_nothing():
    image, mask = data.astronaut()[:90, 150:250], ndimage.binary_opening(data.camera()[100:190, 200:300] > 60)
    for size in (4, 10, 40, 300):
        labels = gpuseg.superpixels(image, size=size, mask=mask)
        assert np.array_equal(labels, gpuseg.superpixels(image * mask[..., None], size=size, mask=mask))


def test_soft_discs_stay_round():
    """With edges weighed by their differences alone, regions creep along rows and columns."""
    inside = ((np.indices((160, 160)) % 40 - 19.5) ** 2).sum(axis=0) < 10**2
    image = np.random.default_rng(0).normal(30 + ndimage.gaussian_filter(150.0 * inside, 2), 3).astype(np.uint8)
    labels = gpuseg.superpixels(image, size=160)
    chosen = (ndimage.mean(inside, labels, np.arange(1, labels.max() + 1)) > 0.5)[labels - 1]
    assert (chosen & inside).sum() / (chosen | inside).sum() > 0.95


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "regions or a size"),
        ({"regions": 2, "size": 2}, "either"),
        ({"regions": 0}, "whole number"),
        ({"regions": 2.5}, "whole number"),
        ({"regions": 7}, "7 regions of 6"),
        ({"regions": 1, "mask": [[1, 0, 1], [1, 0, 1]]}, "2 separate parts, so ask for at least 2"),
        ({"size": 0}, "size must be"),
        ({"size": np.nan}, "size must be"),
        ({"regions": 2, "compactness": -1}, "compactness"),
        ({"regions": 2, "compactness": np.inf}, "compactness"),
        ({"regions": 2, "color_space": "lab"}, "color_space"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises(InputError, match=complaint):
        gpuseg.superpixels(np.zeros((2, 3), np.uint8), **options)


@pytest.mark.parametrize("strides", [(1, 2, 2), (2, 2, 2), (2, 1, 2), (1, 2, 1)])
def test_halving_and_enlarging_as_defined(strides, backend):
    rng, stages = np.random.default_rng(sum(strides)), backends.load_cpu() if backend == "cpu" else backends.load_cuda()
    values = 50 * rng.integers(0, 6, (1 if strides == (1, 2, 2) else 4, 7, 10, 3), np.uint8)
    blurred, anchors = values.astype(float), tuple(slice(None, None, stride) for stride in strides)
    for axis in np.flatnonzero(np.equal(strides, 2)):
        blurred = ndimage.correlate1d(blurred, [0.25, 0.5, 0.25], axis, mode="nearest")
    intensities = Intensities(stages.to_device(values), None, values.size // 3)
    assert np.array_equal(
        stages.to_host(stages.halving.halve(intensities.values, strides)), np.floor(blurred + 0.5)[anchors]
    )

    labels = np.int32(rng.permutation(values[anchors].size // 3).reshape(values[anchors].shape[:3]))
    found = stages.halving.enlarge(
        stages.to_device(labels), stages.edges.edge_map(intensities, 0), values.shape[:3], strides
    )
    for start, label in np.ndenumerate(stages.to_host(found)):
        place = np.array(start)
        while (odd := np.flatnonzero(place % strides)).size:
            moves = [place + step * np.eye(3, dtype=int)[axis] for axis, step in itertools.product(odd, (-1, 1))]
            moves = [move for move in moves if (move < values.shape[:3]).all()]
            place = moves[np.argmin([np.abs(values[*move] - values[*place].astype(int)).max() for move in moves])]
        assert label == labels[*place // strides]


def test_polishing_moves_a_pixel_only_if_its_region_stays_whole(backend):
    stages = backends.load_cpu() if backend == "cpu" else backends.load_cuda()

    def polished(rows, intensity, pull):
        labels = stages.to_device(np.int32([[list(map(int, row)) for row in rows.split()]]))
        values = np.full((1, 3, 3, 1), intensity, np.uint8)
        stages.polishing.polish(labels, *map(stages.to_device, (values, means, np.array([pull]))))
        return stages.to_host(labels)[0, 1, 1]

    means = np.uint8([[50], [100], [120]])
    assert polished("111 121 222", 111, 0) == 2 and polished("111 121 222", 111, 2) == 1
    assert polished("111 222 111", 100, 9) == 2  # a bridge
    assert polished("111 121 111", 100, 9) == 2  # the last pixel
    assert polished("000 020 222", 50, 9) == 2 and polished("111 101 101", 100, 9) == 0
