"""What the default `srm` makes of noisy, noiseless and finely textured pictures."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data, measure

import gpuseg
from bench.objects import f1
from gpuseg import metrics
from tests import reference
from tests.pictures import noisy_nuclei, patchwork


def after_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def enlarged(image, times, method=Image.Resampling.BICUBIC):
    part = image[: 320 // times, : 320 // times]
    return np.asarray(Image.fromarray(part).resize((times * len(part),) * 2, method))


def page(size, anti_aliased=True):
    image = Image.new("L", (300, 200), 255)
    pen = ImageDraw.Draw(image)
    pen.fontmode = "L" if anti_aliased else "1"
    for top in range(4, 180, 3 * size // 2):
        pen.text((4, top), ("quick zephyrs vex a bold nymph " * 3)[top % 17 :], 0, ImageFont.load_default(size))
    return np.asarray(image)


def class_map(classes, side=150, seed=0):
    """Cells of many sizes, none under about 30 pixels."""
    rng = np.random.default_rng(seed)
    centres = (rng.random((40, 2)) ** 2 * side).round(-1)
    nearest = ((np.indices((side, side)).T[:, :, None] - centres) ** 2).sum(-1).argmin(-1)
    return rng.choice(classes, len(centres))[nearest].astype(np.uint8)


def smooth(rng, shape, sigma):
    field = ndimage.gaussian_filter(rng.normal(size=shape), (sigma, sigma, 0)[: len(shape)])
    return field / field.std()


def farmland():
    """Six dim bands of small fields, with sharp texture of its own in each."""
    rng = np.random.default_rng(0)
    fields = measure.label(np.digitize(smooth(rng, (200, 200), 3), [-0.7, 0.5]), background=-1)
    bands = rng.normal(90, 12, (fields.max() + 1, 6))[fields]
    return (bands + rng.laplace(0, 4, bands.shape) + 5 * smooth(rng, bands.shape, 0.8)).astype(np.uint8)


NOISY = {
    "Gaussian": (12, 45, 9),
    "faint": (12, 34, 9),
    "8 photons": (2, 8),
    "5 photons": (1, 5),
    "3 photons": (0.3, 3),
}


@pytest.mark.parametrize("kind", NOISY)
@pytest.mark.parametrize("store", [np.asarray, lambda x: 100 + 7 * x.astype("u2"), lambda x: np.dstack([x] * 3)])
def test_nuclei_in_noise_are_found(kind, store):
    image, truth = noisy_nuclei(*NOISY[kind])
    assert f1(metrics.overlap(gpuseg.srm(store(image)), truth)[0], 0.7) >= 0.85


def test_a_background_of_single_photons_is_one_region_of_a_volume():
    image, truth = noisy_nuclei(1, 5, shape=(48, 48, 96))
    assert f1(metrics.overlap(gpuseg.srm(image, volume=True), truth)[0], 0.8) == 1


@pytest.mark.parametrize(("mean", "sigma"), [(2, 2), (128, 3), (128, 10), (128, 30)])
def test_noise_stays_whole_however_it_was_saved(mean, sigma):
    colour = np.random.default_rng(sigma).normal(mean, sigma, (320, 320, 3)).round().clip(0, 255).astype(np.uint8)
    grey = colour[..., 0].copy()
    versions = [np.dstack([grey] * 3), *(after_jpeg(image, q) for image in (grey, colour) for q in (50, 75, 90))]
    versions += [enlarged(image, times) for image in (grey, colour) for times in (2, 3, 4)]
    versions += [enlarged(grey, times, method) for times in (2, 4) for method in (0, Image.Resampling.BILINEAR)]
    assert [gpuseg.srm(image).max() for image in versions] == [1] * len(versions)


@pytest.mark.parametrize(("mean", "sigma", "quality"), [(1, 2, 30), (4, 5, 30), (8, 3, 30), (253, 1, 50), (16, 2, 85)])
def test_faint_noise_stays_whole_in_a_large_jpeg(mean, sigma, quality):
    noise = np.random.default_rng(mean).normal(mean, sigma, (900, 900, 3)).round().clip(0, 255).astype(np.uint8)
    assert [gpuseg.srm(after_jpeg(image, quality)).max() for image in (noise, noise[..., 0])] == [1, 1]


@pytest.mark.parametrize("classes", [[0, 1], [1, 2], range(6), [0, 1, 2, 255], [11, 21, 22, 41, 42, 90], range(200)])
@pytest.mark.parametrize("dtype", ["u1", "i4"])
def test_a_class_map_keeps_its_parts(classes, dtype):
    image = class_map(classes)
    parts = measure.label(image, background=-1, connectivity=1)
    assert metrics.symmetric_distance(gpuseg.srm(image.astype(dtype), value_range=(0, 255)), parts) < 0.002
    assert_array_equal(gpuseg.srm(image.astype(dtype), value_range=(0, 255)), gpuseg.srm(image))


def test_nested_classes_and_small_objects_are_kept_too():
    rings = np.digitize(-np.hypot(*np.indices((160, 160)) % 40 - 20), [-14, -8, -4]).astype(np.uint8)
    assert gpuseg.srm(rings).max() == 1 + 16 * 3 and gpuseg.srm(np.uint8(rings == 3)).max() == 1 + 16
    assert gpuseg.srm(rings, 32).max() == 1


def test_the_terraces_of_a_dim_slope_are_no_classes():
    assert gpuseg.srm(np.uint8(np.hypot(*np.indices((300, 300))) / 12)).max() < 12


@pytest.mark.parametrize("size", [11, 16, 28])
@pytest.mark.parametrize("anti_aliased", [False, True])
def test_print_is_not_noise(size, anti_aliased):
    image = page(size, anti_aliased)
    assert gpuseg.settings(image)["blur"] == 1
    assert gpuseg.srm(image).max() >= max(0.9 * gpuseg.srm(image, 32).max(), measure.label(image < 128).max() / 2)


def test_a_satellite_scenes_texture_is_not_noise():
    sizes = np.bincount(gpuseg.srm(farmland(), channel_axis=-1).ravel())
    assert sizes.max() < 0.7 * sizes.sum() and 20 < len(sizes) < 500


KINDS = {
    "photons": lambda: noisy_nuclei(1, 5, shape=(50, 70))[0],
    "some noise": lambda: noisy_nuclei(20, 110, 9, (50, 70))[0],
    "a noisy volume": lambda: noisy_nuclei(1, 5, shape=(30, 20, 26))[0][18:],
    "classes": lambda: class_map(range(6), 70),
    "terraces": lambda: np.uint8(np.hypot(*np.indices((70, 70))) / 6),
    "print": lambda: page(14)[:60, :80],
    "enlarged noise": lambda: enlarged(noisy_nuclei(99, 99, 9)[0], 3)[:70, :70],
    "faint noise": lambda: after_jpeg(np.random.default_rng(0).integers(0, 14, (70, 70), np.uint8), 50),
    "fur": lambda: data.chelsea()[::5, ::5] // 2,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_each_kind_gets_the_references_settings_and_labels(backend, kind):
    image = KINDS[kind]()
    volume = image.ndim == 3 and image.shape[-1] > 4
    if (kind, "labels") not in EXPECTED:
        EXPECTED[kind, "labels"] = reference.srm(image, volume=volume)
        EXPECTED[kind, "settings"] = reference.settings(image, volume=volume)[:2]
    chosen = gpuseg.settings(image, volume=volume, backend=backend)
    assert (chosen["q"], chosen["blur"]) == EXPECTED[kind, "settings"]
    assert_array_equal(gpuseg.srm(image, volume=volume, backend=backend), EXPECTED[kind, "labels"])
    assert_array_equal(gpuseg.srm(image, volume=volume, **chosen), EXPECTED[kind, "labels"])


EXPECTED = {}  # the reference is slow, and each back end needs the same from it


@pytest.mark.parametrize("blur", [0, 2, 7])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_a_given_blur_means_the_gradient_order(backend, blur):
    rng = np.random.default_rng(blur)
    image = patchwork(rng, (23, 19), 2).astype(np.uint8)
    options = {"q": 9000, "blur": blur, "delta": blur % 2, "mask": rng.random((23, 19)) < 0.9}
    expected = reference.srm(image, order="gradient", **options)
    assert_array_equal(gpuseg.srm(image, **options, backend=backend), expected)
    assert_array_equal(next(gpuseg.stream([image], **options, backend=backend)), expected)


@pytest.mark.parametrize("blur", [-1, 17, 1.0, True, "none"])
def test_a_bad_blur_is_refused(blur):
    with pytest.raises(gpuseg.InputError, match="blur must be"):
        gpuseg.srm(data.coins(), blur=blur)
