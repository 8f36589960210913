import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg import backends
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from tests import reference

SMALL = data.astronaut()[::8, ::8]


def intensities_of(image, backend, mask=None, volume=False, value_range=None):
    picture = as_picture(image, mask, -1, volume)

    def work(chosen):
        intensities = to_intensities(picture, value_range, chosen)
        keep = np.ones(picture.shape, bool) if intensities.mask is None else chosen.to_host(intensities.mask)
        assert intensities.count == keep.sum()
        keep = keep.reshape(picture.shape)
        return chosen.to_host(intensities.values).reshape(image.shape) * keep[..., None], keep

    return backends.run(backend, picture, work)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">u2", "i8", "f2", "f4", "f8", np.longdouble])
def test_random_samples_equal_the_reference(backend, dtype, monkeypatch):
    monkeypatch.setattr(gpuseg.runtime.threads, "SMALLEST_SHARE", 16)
    for seed in range(16):
        rng = np.random.default_rng(seed)
        volume = seed % 4 == 0
        shape = tuple(rng.integers(1, 7 if volume else 24, 2 + volume))
        floats = np.dtype(dtype).kind == "f"
        image = rng.random((*shape, rng.choice([1, 2, 3, 7]))) * rng.choice([1, 0.001, 120] if floats else [2, 120])
        image = (image.round() if dtype == "?" else image).astype(dtype)
        if floats and seed % 3 == 0:
            image.flat[rng.integers(0, image.size, 3)] = [np.nan, np.inf, -np.inf]
        mask = rng.random(shape) < rng.choice([0.3, 0.9, 1])
        value_range = (0.25, 77) if seed % 5 == 1 else None
        expected = reference.as_intensities(image.astype("f8") if floats else image, mask, value_range)
        for got, wanted in zip(intensities_of(image, backend, mask, volume, value_range), expected, strict=True):
            assert_array_equal(got, wanted, f"seed {seed}")


@pytest.mark.parametrize("image", [SMALL // 2 + 20, SMALL[..., :1] // 2 + 20], ids=["colour", "grey"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_from_bytes_give_the_bytes(backend, image, dtype):
    assert_array_equal(intensities_of((image / 255).astype(dtype), backend)[0], image)


def test_a_hot_pixel_does_not_stretch_the_range(backend):
    image = SMALL[..., :1].astype(np.uint16)
    hot = image.copy()
    hot[30, 30] = 65535
    assert (intensities_of(hot, backend)[0] != intensities_of(image, backend)[0]).sum() == 1


@pytest.mark.parametrize(
    "image",
    [
        np.uint64(2**64 - 256) + SMALL.astype(np.uint64),
        np.int64(-(2**63)) + SMALL,
        (SMALL - 127.5) * 2.0**1016,
        SMALL.astype("f4") * np.float32(2.0**-149),
    ],
    ids=["huge", "very negative", "near overflow", "denormal"],
)
def test_extreme_values_keep_their_differences(backend, image):
    assert_array_equal(intensities_of(image, backend)[0], intensities_of(SMALL.astype(np.uint16), backend)[0])


def test_a_range_for_each_channel_rounds_half_up_and_clips(backend):
    image = np.array([[[1, 7], [3, 7], [600, 9]]], np.uint16)
    assert intensities_of(image, backend, value_range=[(0, 510), (7, 7)])[0].tolist() == [[[1, 0], [2, 0], [255, 0]]]
