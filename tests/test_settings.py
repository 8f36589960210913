"""The choice of Q and of the range: its definition, and the kinds of picture that it must suit."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import gpuseg
from gpuseg import backends
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.samples import load_slab
from gpuseg.inputs.settings import Scan, choose, patches
from gpuseg.inputs.settings.series import choose_for_series
from gpuseg.io.images import Frame
from gpuseg.jobs.tasks.settings import frame_scan, series_settings
from tests import reference
from tests.pictures import patchwork

ASTRONAUT = data.astronaut()
QUARTERS = np.kron([[0, 1], [2, 3]], np.ones((100, 100), int))


def quarters(low, step, noise, dtype):
    return np.random.default_rng(0).normal(low + step * QUARTERS, noise).astype(dtype)


def quarters_apart(labels):
    return len(np.unique(labels[50::100, 50::100])) == 4


def spots(side, period, sigma):
    y, x = np.indices((side, side)) % period - period // 2
    return np.exp(-(y**2 + x**2) / (2 * sigma**2))


def spoilt_case(seed):
    """A picture of any type, which may have fill, hot pixels, a spot and a mask."""
    rng = np.random.default_rng(seed)
    volume = seed % 4 == 3
    shape = tuple(rng.integers(1, [9, 40, 40]) if volume else rng.integers(1, 100, 2))
    dtype = ["u1", "u2", "f4", "f8", "f4"][seed % 5]
    image = patchwork(rng, shape, rng.choice([1, 3])).astype(dtype)
    image = image / image.dtype.type(255) if seed % 5 == 4 else image
    if dtype != "u1":
        for _ in range(rng.integers(4)):
            box = tuple(slice(at, at + rng.choice([1, 5, 99])) for at in rng.integers(shape))
            image[box] = rng.choice([700, 65535, 0 if dtype == "u2" else -9999])
        distance = (np.indices(shape).T - rng.integers(shape)).T
        image += (rng.choice([0, 9000]) * np.exp(-(distance**2).sum(0) / 4)[..., None] * (image < 999)).astype(dtype)
    return image, {"mask": rng.random(shape) < rng.choice([0.3, 0.98, 1, 1]), "volume": volume}


def test_the_choices_equal_the_reference(backend):
    for seed in range(40):
        image, options = spoilt_case(seed)
        found = gpuseg.settings(image, **options, backend=backend)
        q, blur, ranges = expected_settings(seed)
        assert_allclose(np.broadcast_to(found["value_range"], (len(ranges), 2)), ranges, 1e-12, err_msg=f"seed {seed}")
        assert (found["q"], found["blur"]) == (q, blur), f"seed {seed}"


@cache
def expected_settings(seed):
    image, options = spoilt_case(seed)
    return reference.settings(image, **options)


@pytest.mark.usefixtures("cupy")
def test_a_picture_with_more_blocks_than_the_sample():
    image = np.pad(data.camera()[:360, :400].astype("u2") // 4 + 90, ((0, 500), (0, 100)))[..., None]
    q, blur, ranges = reference.settings(image)
    for backend in ("cpu", "cuda"):
        assert gpuseg.settings(image, backend=backend) == {
            "q": q,
            "blur": blur,
            "value_range": ranges[0],
            "order": "gradient",
        }


@pytest.mark.parametrize("image", [ASTRONAUT[::4, ::4] // 6, quarters(900, 40, 3, "u2")], ids=["dim", "16-bit"])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_srm_uses_the_settings(backend, image):
    chosen = gpuseg.settings(image)
    assert_array_equal(gpuseg.srm(image, backend=backend), gpuseg.srm(image, **chosen))
    assert_array_equal(next(gpuseg.stream([image], "auto", backend=backend)), gpuseg.srm(image, **chosen))
    assert_array_equal(next(gpuseg.stream([image], backend=backend)), gpuseg.srm(image, 32))


def test_slabs_make_the_whole_pictures_choices(monkeypatch):
    monkeypatch.setattr(patches, "MOST_PATCHES", 0)  # so that slabs compete for the sample
    monkeypatch.setattr(patches, "FEWEST_PATCHES", 12)
    cpu = backends.load_cpu()
    for seed in range(40):
        image, options = spoilt_case(seed)
        mask, rows = options["mask"], 1 if options["volume"] else patches.SLAB_ROWS

        def scan(step, image=image, mask=mask, rows=rows):
            for start in reversed(range(0, len(image), rows)):
                slab = as_picture(image[start : start + rows], mask[start : start + rows], -1, mask.ndim == 3)
                found = pickle.loads(pickle.dumps(step))(load_slab(slab, start, mask.shape, cpu), cpu)
                yield pickle.loads(pickle.dumps(found))

        chosen = choose(Scan(image.dtype, image.shape[-1], scan), "auto")
        assert chosen.keywords | {"order": "gradient"} == gpuseg.settings(image, **options), f"seed {seed}"


@pytest.mark.parametrize("shape", [(90, 70, 3), (1, 90, 70), (9, 40, 40)])
def test_settings_reads_a_large_array_in_slabs(monkeypatch, shape):
    image, volume = np.resize(ASTRONAUT[::5, ::5], shape).astype("u2") * 3, shape[-1] > 3
    expected, sizes = gpuseg.settings(image, volume=volume), []

    class Lazy:
        shape, dtype = image.shape, image.dtype

        def __getitem__(self, place):
            sizes.append(image[place].size)
            return image[place]

    monkeypatch.setattr("gpuseg.methods.srm.settings.SCANNED_AT_ONCE", 2000)
    assert gpuseg.settings(Lazy(), volume=volume) == expected and max(sizes) < image.size / 4


def test_frames_share_the_widest_range_and_the_lowest_q():
    dim, bright, blank = quarters(1000, 20, 2, "u2"), quarters(1000, 200, 2, "u2"), np.zeros((200, 200), "u2")
    blank[7, 7] = 65535
    chosen = series_settings(scans(blank, dim, bright).__getitem__, 3, dim.dtype, False, "auto", None)
    assert chosen["value_range"] == (min(dim.min(), bright.min()), bright.max())
    own = [gpuseg.settings(frame, value_range=chosen["value_range"])["q"] for frame in (dim, bright)]
    assert chosen["q"] == own[1] < own[0]
    assert (
        choose_for_series(None, scans(ASTRONAUT * 0, ASTRONAUT // 8), "auto", None, True).q
        == gpuseg.settings(ASTRONAUT // 8)["q"]
    )


def scans(*frames):
    return [frame_scan(Frame(np.atleast_3d(frame), None, False)) for frame in frames]


def test_photographs_keep_the_papers_q():
    assert {gpuseg.settings(photograph)["q"] for photograph in (ASTRONAUT, data.coffee(), data.camera())} == {32}


@pytest.mark.parametrize("divisor", [4, 16])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_a_dim_photograph_has_about_the_regions_of_a_bright_one(divisor):
    assert 0.7 < gpuseg.srm(ASTRONAUT // divisor).max() / gpuseg.srm(ASTRONAUT).max() < 1.6


@pytest.mark.parametrize(("width", "masked"), [(3, False), (21, False), (700, False), (700, True)])
def test_a_margin_does_not_move_q(width, masked):
    dim = ASTRONAUT[::2, ::2] // 8
    padded = np.pad(dim, ((width, width), (width, width), (0, 0)), constant_values=200)
    mask = padded[..., 0] < 200 if masked else None
    assert gpuseg.settings(padded, mask=mask)["q"] == pytest.approx(gpuseg.settings(dim)["q"], rel=0.2)


@pytest.mark.parametrize("shape", [(12, 12), (300, 300), (1, 900), (2, 90, 90), (40, 40, 40)])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_noise_and_flat_pictures_stay_whole(shape):
    rng = np.random.default_rng(0)
    faint, rare = rng.normal(99, 2, shape).astype("u1"), rng.poisson(0.1, shape).astype("u1")
    counts = rng.poisson(1, shape).astype("u1")
    for image in (
        faint,
        rare,
        counts,
        rng.normal(size=shape),
        rng.exponential(size=shape),
        rng.random(shape),
        np.ones(shape),
    ):
        assert gpuseg.srm(image, volume=len(shape) == 3).max() == 1


@pytest.mark.parametrize("shape", [(4, 4), (20, 20), (1, 400), (400, 3), (2, 60, 80), (200, 4, 4)])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_tiny_and_thin_pictures_keep_their_steps(shape):
    steps = np.indices(shape)[np.argmax(shape)] * 4 // max(shape)
    image = np.random.default_rng(0).normal(30 + 50 * steps, 1)
    for dtype in ("u1", "f4"):
        assert_array_equal(gpuseg.srm(image.astype(dtype), volume=len(shape) == 3), steps + 1)


@pytest.mark.usefixtures("whole_and_in_slabs")
def test_dim_balls_in_a_volume_are_found_whole():
    inside = ((np.indices((64, 64, 64)) % 32 - 16) ** 2).sum(0) < 36
    labels = gpuseg.srm(np.random.default_rng(0).normal(20 + 25 * inside, 3).astype("u1"), volume=True)
    assert labels.max() == 9 and np.count_nonzero((labels > 1) != inside) < 0.01 * inside.sum()


def test_a_sparse_mask_gets_about_the_whole_pictures_q():
    dim, lines = ASTRONAUT // 8, np.zeros((512, 512), bool)
    lines[3::32] = True
    for mask in (lines, lines.T, np.random.default_rng(0).random(lines.shape) < 0.15):
        assert 0.5 <= gpuseg.settings(dim, mask=mask)["q"] / gpuseg.settings(dim)["q"] < 2.1


DAMAGE = {
    "a hot cluster": [(np.s_[20:24, 20:24], 65535)],
    "a wide, uneven cluster": [(np.s_[20:30, 20:30], np.random.default_rng(0).uniform(2e4, 6e4, (10, 10)))],
    "dead columns": [(np.s_[:, 5::23], 0)],
    "cosmic rays": [(np.s_[9::40, 60:75], np.random.default_rng(0).uniform(8e3, 6e4, (5, 15)))],
    "two kinds of gap": [(np.s_[70:79], -1), (np.s_[:, 120:125], -2)],
    "fill at both ends": [(np.s_[:40], -9999), (np.s_[:, -40:], 3e38)],
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_damage_does_not_stretch_the_range(kind):
    image = quarters(5000, 400, 12, "f4")
    clean = np.ptp(gpuseg.settings(image)["value_range"])
    for place, value in DAMAGE[kind]:
        image[place] = value
    assert np.ptp(gpuseg.settings(image)["value_range"]) <= 1.51 * clean
    assert quarters_apart(gpuseg.srm(image))


@pytest.mark.usefixtures("whole_and_in_slabs")
def test_fill_is_a_region_of_its_own():
    image = quarters(200, 400, 12, "f4")
    image[:20] = -9999
    assert gpuseg.srm(image).max() == 5


@pytest.mark.usefixtures("whole_and_in_slabs")
def test_saturated_lettering_does_not_hide_a_dim_picture():
    image = quarters(10, 5, 0.5, "u1")
    image[180:186, 10:45] = 255
    assert quarters_apart(gpuseg.srm(image))


@pytest.mark.parametrize(("side", "period", "sigma"), [(256, 64, 2), (256, 64, 1), (1600, 800, 2), (512, 256, 5)])
@pytest.mark.parametrize("sharp", [False, True])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_sparse_bright_objects_are_found_whole(side, period, sigma, sharp):
    shape = spots(side, period, sigma) > 0.3 if sharp else spots(side, period, sigma)
    labels = gpuseg.srm(np.random.default_rng(0).normal(6000 + 50000 * shape, 200).astype("u2"))
    centres = labels[period // 2 :: period, period // 2 :: period]
    assert len({labels[0, 0], *centres.ravel()}) == centres.size + 1 and labels.max() <= 2 * centres.size + 1


@pytest.mark.parametrize("divisor", [10000, 65535])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_reflectance_segments_as_its_counts(divisor):
    counts = ASTRONAUT[::2, ::2].astype("u2") * 5 + 201
    assert_array_equal(gpuseg.srm(counts / divisor), gpuseg.srm(counts))


@pytest.mark.parametrize("outlier", [1.0001, 0.5001, 70, -9999])
def test_one_outlier_switches_no_rule(outlier):
    for image in (ASTRONAUT[::2, ::2] / 255, ASTRONAUT[::2, ::2] // 4 / 255, ASTRONAUT[::2, ::2] / 510):
        before = gpuseg.settings(image)
        image[0, 0, 0] = outlier
        after = gpuseg.settings(image)
        assert after["q"] == before["q"] and after["value_range"] == pytest.approx(before["value_range"], abs=1e-3)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_floats_from_bytes_have_the_labels_of_the_bytes(dtype):
    dots = (spots(256, 64, 2) * 90).astype("u1")
    for image in (ASTRONAUT[::2, ::2] // 5, quarters(10, 5, 0, "u1"), dots):
        assert_array_equal(gpuseg.srm((image / 255).astype(dtype)), gpuseg.srm(image))


@pytest.mark.parametrize("q", ["Auto", "32", None])
@pytest.mark.usefixtures("whole_and_in_slabs")
def test_other_words_are_no_q(q):
    with pytest.raises(gpuseg.InputError, match="positive number or 'auto'"):
        gpuseg.srm(ASTRONAUT, q)
