"""A batch gives each picture its own superpixels, and a GPU as little to wait for as one picture does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg import InputError
from gpuseg.methods.superpixels import batches
from gpuseg.runtime import threads
from tests.emulator.traffic import counting
from tests.hierarchy import pictures


def crops(count, height, width):
    image = data.astronaut()
    return np.stack([image[37 * k % 300 :, 91 * k % 300 :][:height, :width] for k in range(count)])


def one_by_one(batch, masks=None, **options):
    masks = [None] * len(batch) if masks is None else masks
    return [
        gpuseg.superpixels(one, mask=mask, backend="cpu", **options) for one, mask in zip(batch, masks, strict=True)
    ]


def test_random_batches_give_each_picture_its_own_labels(backend, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(threads, "SMALLEST_SHARE", 1000)
    for _ in range(80 if backend == "cpu" else 10):
        monkeypatch.setitem(batches.STACK_PIXELS, backend, rng.choice([3000, 10**6]))
        shape, channels = tuple(rng.choice([1, 2, 17, 30, 33], 2)), rng.choice([1, 3])
        noises = rng.choice([0, 12, 120], rng.integers(1, 6))
        batch = np.stack([pictures.patches(rng, shape, channels, noise) * (rng.random() < 0.8) for noise in noises])
        options = {"channel_axis": -1, "spacing": rng.choice([1, 1, 3], 2)}
        masks = None
        if rng.random() < 0.4:
            masks = rng.random(batch.shape[:3]) < rng.choice([0, 0.6, 0.95, 1], (len(batch), 1, 1))
        if masks is not None or rng.random() < 0.5:
            options["size"] = rng.choice([1, 5, 20, 70, 250])
        else:
            options["regions"] = int(np.prod(shape) ** rng.choice([0, 0.2, 0.5, 0.8]))
        labels = gpuseg.superpixels(batch, batch=True, mask=masks, backend=backend, **options)
        assert labels.dtype == np.int32
        assert_array_equal(labels, one_by_one(batch, masks, **options))


@pytest.mark.parametrize("value_range", [None, (0, 3)])
def test_floats_with_their_channels_first_each_have_their_own_range(value_range, backend):
    batch = np.float32(crops(3, 30, 40).transpose(0, 3, 1, 2) * np.reshape([1 / 255, 0.001, 0.01], (3, 1, 1, 1)))
    batch[1, 0, 5:9, 7] = np.nan
    labels = gpuseg.superpixels(batch, 6, batch=True, channel_axis=1, value_range=value_range, backend=backend)
    assert_array_equal(labels, one_by_one(batch, regions=6, channel_axis=0, value_range=value_range))


def test_a_list_of_grey_pictures_with_one_mask():
    batch, mask = list(crops(3, 30, 40)[..., 0]), np.indices((30, 40)).sum(axis=0) > 12
    assert_array_equal(gpuseg.superpixels(batch, 9, batch=True, mask=mask), one_by_one(batch, [mask] * 3, regions=9))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_more_pictures_take_no_more_launches_or_waits(dtype, emulator):
    def traffic_of(count):
        batch = emulator.asarray(crops(1, 32, 32).repeat(count, axis=0).astype(dtype))
        with counting() as traffic:
            assert isinstance(gpuseg.superpixels(batch, 4, batch=True), emulator.ndarray)
        return traffic.launches, traffic.waits

    traffic_of(2)  # the first call probes the device
    assert traffic_of(2) == traffic_of(9)


def test_one_picture_stays_on_the_device(emulator):
    image = emulator.asarray(crops(1, 96, 96)[0])
    with counting() as traffic:
        gpuseg.superpixels(image, size=30)
    assert 0 < traffic.downloaded_bytes < 3000 and traffic.waits < traffic.rounds


@pytest.mark.parametrize(
    ("shape", "options", "complaint"),
    [
        ((4, 5), {}, r"a batch has the shape \(N, H, W\)"),
        ((3, 2, 5, 5), {"channel_axis": 0}, "a batch has the shape"),
        ((2, 5, 5), {"channel_axis": 1}, "a batch has the shape"),
        ((2, 3, 8, 8), {}, "channel_axis=1"),
        ((2, 3, 8, 8), {"volume": True}, "not volumes"),
        ((0, 5, 5), {}, "empty"),
        ((2, 5, 5), {"spacing": (1, 1, 1)}, "spacing"),
        ((2, 1, 5), {"mask": [[[1] * 5], [[1, 0, 1, 0, 1]]]}, "in picture 1: the mask leaves 3 separate parts"),
        ((2, 1, 5), {"mask": [[[1] * 5], [[0] * 5]]}, "0 unmasked pixels in picture 1"),
    ],
)
def test_bad_batches(shape, options, complaint):
    with pytest.raises(InputError, match=complaint):
        gpuseg.superpixels(np.zeros(shape, np.uint8), 2, batch=True, **options)
