"""What `objects` finds, and the contract of its labels."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

import gpuseg
from gpuseg.methods.objects import tiles, windows
from gpuseg.runtime import threads
from tests.objects.pictures import balls, f1
from tests.pictures import patchwork

FIELD, TRUTH = balls((150, 190), 9)


def assert_keeps_the_contract(labels):
    names, firsts = np.unique(labels, return_index=True)
    assert labels.dtype == np.int32 and (np.diff(firsts[names > 0]) > 0).all()
    assert_array_equal(names[names > 0], np.arange(1, labels.max() + 1))
    for name, box in enumerate(ndimage.find_objects(labels), 1):
        assert ndimage.label(labels[box] == name)[1] == 1


def stained(image):
    """Purple nuclei in pink."""
    share = image[..., None] / 200
    return np.uint8(np.clip((1 - share) * [250, 190, 225] + share * [70, 40, 130], 0, 255))


@pytest.mark.parametrize(
    ("image", "bright"),
    [
        (FIELD, True),
        (255 - FIELD, False),
        (FIELD // 8, True),
        (FIELD.astype(np.uint16) * 13 + 500, True),
        (FIELD / np.float32(-7), False),
        (stained(FIELD), False),
        (np.dstack([0 * FIELD, FIELD, FIELD // 3]), True),
        (np.dstack([FIELD, FIELD, FIELD, np.full_like(FIELD, 255)]), True),
        (np.dstack([np.full_like(FIELD, 240), 255 - FIELD, 255 - FIELD]), False),
    ],
    ids=["bright", "dark", "dim", "16 bits", "floats", "stained", "green", "opaque alpha", "red on white"],
)
def test_it_finds_the_objects_and_their_outlines(image, bright):
    labels, chosen = gpuseg.objects(image), gpuseg.object_settings(image)
    assert_keeps_the_contract(labels)
    assert f1(labels, TRUTH, 0.85) == 1 and 0.95 < (labels > 0).sum() / (TRUTH > 0).sum() < 1.07
    assert chosen["bright"] is bright and 16 <= chosen["scale"] <= 20
    assert_array_equal(gpuseg.objects(image, **chosen), labels)


@pytest.mark.parametrize("radius", [3, 45])
def test_the_scale_is_measured(radius):
    image, truth = balls((10 * radius + 60,) * 2, radius, blur=radius / 8, gap=1.5)
    assert f1(gpuseg.objects(image), truth, 0.7) == 1


@pytest.mark.parametrize("shape", [(200, 200), (56, 56, 56)])
def test_balls_that_touch_with_no_border_are_split_at_their_necks(shape):
    image, truth = balls(shape, 9, gap=-0.25)
    labels = gpuseg.objects(image, volume=len(shape) == 3)
    assert ndimage.label(truth)[1] < 0.7 * truth.max() and f1(labels, truth, 0.75) > 0.94
    assert_keeps_the_contract(labels)


def test_thick_slices():
    image, truth = balls((66, 66, 66), 11, gap=-0.1)
    assert f1(gpuseg.objects(image[::3], volume=True, spacing=(3, 1, 1)), truth[::3], 0.75) > 0.94


def as_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=70)
    return np.asarray(Image.open(file))


NOISES = {
    "uniform": lambda rng: rng.integers(0, 256, (300, 300), np.uint8),
    "colour": lambda rng: rng.integers(0, 256, (200, 200, 3), np.uint8),
    "Gaussian": lambda rng: rng.normal(1000, 20, (300, 300)),
    "photons": lambda rng: rng.poisson(0.7, (300, 300)).astype(np.uint16),
    "JPEG": lambda rng: as_jpeg(rng.normal(100, 6, (300, 300)).astype(np.uint8)),
    "blurred": lambda rng: ndimage.gaussian_filter(rng.normal(0, 1, (300, 300)), 1.5),
    "flat": lambda rng: np.full((50, 50), 7, np.uint8),
}


@pytest.mark.parametrize("kind", NOISES)
def test_noise_has_no_objects(kind):
    for seed in range(3):
        assert not gpuseg.objects(NOISES[kind](np.random.default_rng(seed))).any()


def test_the_options_override_what_is_measured():
    (small, small_truth), (large, large_truth) = balls((120, 120), 6), balls((120, 120), 12)
    image = np.hstack([small, large])
    assert gpuseg.objects(image).max() == small_truth.max() + large_truth.max()
    assert gpuseg.objects(image, min_size=250).max() == large_truth.max()
    assert gpuseg.objects(image, max_size=200).max() == small_truth.max()
    mixed = np.hstack([FIELD // 2 + 100, 140 - FIELD // 2])
    for bright, side in ((True, np.s_[:, :190]), (False, np.s_[:, 190:])):
        assert f1(gpuseg.objects(mixed, bright=bright, scale=18)[side], TRUTH) == 1


def test_masked_pixels_are_in_no_object_and_change_nothing():
    mask = np.arange(190) < np.full((150, 1), 120)
    labels = gpuseg.objects(FIELD, mask=mask)
    assert not labels[~mask].any() and f1(labels[:, :120], gpuseg.objects(FIELD[:, :120]), 0.8) > 0.95
    assert_array_equal(gpuseg.objects(np.where(mask, FIELD, 255), mask=mask), labels)
    assert not gpuseg.objects(FIELD, mask=np.zeros_like(mask)).any()


def test_any_picture_keeps_the_contract():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        shape = tuple(rng.integers(1, 25, 3) if seed % 3 == 0 else rng.integers(1, 70, 2))
        image, mask = patchwork(rng, shape, rng.choice([1, 3, 5])), rng.random(shape) < rng.choice([0.05, 0.9, 1])
        spacing = rng.uniform(1, 4, len(shape)) if seed % 2 else None
        labels = gpuseg.objects(image, mask=mask, channel_axis=-1, volume=len(shape) == 3, spacing=spacing)
        assert labels.shape == shape and not labels[~mask].any(), f"{seed=}"
        assert_keeps_the_contract(labels)


def test_every_back_end_gives_the_same_labels(backend):
    options = {"bright": True, "scale": 18}
    expected = gpuseg.objects(FIELD[:60, :70], **options, backend="cpu")
    assert_array_equal(gpuseg.objects(FIELD[:60, :70], **options, backend=backend), expected)
    assert expected.max() > 2


def test_a_device_array_gives_one(cupy):
    labels = gpuseg.objects(cupy.asarray(FIELD[:60, :70]))
    assert isinstance(labels, cupy.ndarray)
    assert_array_equal(labels.get(), gpuseg.objects(FIELD[:60, :70], backend="cpu"))


@pytest.mark.parametrize("shape", [(300, 330), (70, 76, 80)])
def test_tiles_cut_and_repeat_no_object(shape, monkeypatch):
    image, _ = balls(shape, 6, gap=-0.1)
    options = {"volume": len(shape) == 3, "max_size": 400 if len(shape) == 2 else 1500}
    whole = gpuseg.objects(image, **options)
    monkeypatch.setattr(tiles, "SIDES", {2: 70, 3: 36})
    monkeypatch.setattr(tiles, "MARGINS_A_CORE", 1)
    monkeypatch.setattr(windows, "SIDES", {2: (1, 100, 100), 3: (36, 36, 36)})
    tiled = gpuseg.objects(image, **options)
    assert_keeps_the_contract(tiled)
    assert f1(tiled, whole, 0.8) > 0.99
    with threads.limit(1):
        out = np.zeros(shape, np.uint16)
        assert gpuseg.objects(image, **options, out=out, memory="100MB") is out
    assert_array_equal(out, tiled)


def test_objects_wider_than_a_window_are_measured_in_the_overview(monkeypatch):
    monkeypatch.setattr(windows, "SIDES", {2: (1, 64, 64)})
    monkeypatch.setattr("gpuseg.methods.objects.settings.LARGEST_IN_A_WINDOW", {2: 16})
    image, truth = balls((420, 420), 55, blur=2)
    assert 100 <= gpuseg.object_settings(image)["scale"] <= 120 and f1(gpuseg.objects(image), truth, 0.9) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bright": "yes"}, "bright must be"),
        ({"scale": 0}, "scale must be"),
        ({"min_size": 2.5}, "min_size must be"),
        ({"min_size": 50, "max_size": 20}, "max_size must be"),
        ({"spacing": (1, 2, 3)}, "spacing must be"),
        ({"backend": "gpu"}, "backend must be"),
        ({"memory": "1MB"}, "too little"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(gpuseg.InputError, match=cause):
        gpuseg.objects(FIELD, **options)
