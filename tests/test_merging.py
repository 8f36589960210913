from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg import backends
from gpuseg.backends.cpu import tiles
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.methods import merging
from tests import reference
from tests.pictures import digest, patchwork, random_case, spiral

pytestmark = pytest.mark.usefixtures("whole_and_in_slabs")

DISC = ((np.indices((512, 512)) - 256) ** 2).sum(0) < 200**2
NOISE = np.random.default_rng(0).integers(0, 256, (45, 50, 3), np.uint8)
WORST_CASES = {
    "flat": np.full((40, 70), 9, np.uint8),
    "checkerboard": (np.indices((40, 41)).sum(0) % 2 * 255).astype(np.uint8),
    "spiral": spiral(51),
    "noise": NOISE,
    "row": NOISE.reshape(1, -1, 3),
    "column": NOISE.reshape(-1, 1, 3),
    "one pixel": NOISE[:1, :1],
}


@pytest.fixture
def small_tiles(monkeypatch):
    """Small pictures then cross many tile borders, on several threads."""
    monkeypatch.setattr(tiles, "TILE_PIXELS", 81)
    monkeypatch.setattr(gpuseg.runtime.threads, "SMALLEST_SHARE", 64)


def basins(image, size, backend, mask=None, volume=False):
    picture = as_picture(image, mask, None, volume)

    def work(chosen):
        intensities = to_intensities(picture, None, chosen)
        return chosen.to_host(merging.basins(intensities, chosen.edges.edge_map(intensities, 1), size, chosen)[0])

    return backends.run(backend, picture, work).reshape(picture.shape)


@pytest.mark.parametrize(
    ("image", "options", "count", "expected"),
    [
        (data.astronaut, {"q": 32}, 46, "51b492adddfa"),
        (data.astronaut, {"q": 256, "delta": 2}, 148, "47cb99d5468b"),
        (data.astronaut, {"q": 32, "rule": "srm"}, 143, "b06586694894"),
        (data.astronaut, {"q": 32, "rule": "srm", "min_size": 100}, 56, "fc9f1a2fd017"),
        (data.astronaut, {"q": 256, "occlusion": True}, 31, "953790ecb883"),
        (data.astronaut, {"delta": 1, "mask": DISC}, 22, "fa12a85a25a2"),
        (data.camera, {"q": 32}, 22, "61ec59acd7b8"),
        (data.camera, {"rule": "srm", "q": 250}, 734, "265ea73af26f"),
        (lambda: data.camera().reshape(64, 64, 64), {"volume": True, "q": 128, "delta": 1}, 34, "9f006a5fd2b1"),
    ],
)
def test_right_answers(backend, image, options, count, expected, request):
    if "in slabs-emulated" in request.node.name:
        pytest.skip("it takes long, and the random pictures cover it")
    if "emulated" in request.node.name and not request.config.getoption("--thorough"):
        pytest.skip("it is slow; pass --thorough")
    labels = gpuseg.srm(image(), **options, backend=backend)
    assert (type(labels), labels.dtype, labels.max(), digest(labels)) == (np.ndarray, np.int32, count, expected)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize(("channels", "volume"), [(1, False), (3, False), (6, False), (1, True)])
def test_random_pictures_equal_the_reference(backend, channels, volume, seeds):
    for seed in seeds(60):
        image, options = random_case(seed + 100 * channels, channels, volume)
        labels = gpuseg.srm(image, **options, channel_axis=-1, backend=backend)
        assert_array_equal(labels, reference.srm(image, **options), f"seed {seed}")


@pytest.mark.parametrize(("channels", "volume"), [(1, False), (3, False), (6, False), (1, True)])
def test_pictures_of_one_tile_equal_the_reference(channels, volume, seeds):
    for seed in seeds(30):
        image, options = random_case(seed + 100 * channels, channels, volume)
        labels = gpuseg.srm(image, **options, channel_axis=-1, backend="cpu")
        assert_array_equal(labels, reference.srm(image, **options), f"seed {seed}")
        if channels == 1:
            size, where = [1, 2, 3, 17, 64, 300][seed % 6], {"mask": options["mask"], "volume": volume}
            assert_array_equal(basins(image, size, "cpu", **where), reference.basins(image, size, **where), f"{seed}")


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("name", WORST_CASES)
@pytest.mark.parametrize(
    "options", [{}, {"q": 2048}, {"q": 256, "delta": 2}, {"q": 1e-30}, {"q": 1e308, "rule": "srm"}]
)
def test_worst_cases(backend, name, options):
    image = WORST_CASES[name]
    assert_array_equal(gpuseg.srm(image, **options, backend=backend), reference.srm(image, **options))


def test_all_masked(backend):
    labels = gpuseg.srm(NOISE, delta=1, min_size=9, occlusion=True, mask=np.zeros((45, 50), bool), backend=backend)
    assert_array_equal(labels, np.zeros((45, 50), np.int32), strict=True)


def test_options_larger_than_the_picture(backend):
    image, options = NOISE[:9, :12], {"q": 5000, "delta": 10**30}
    assert_array_equal(gpuseg.srm(image, **options, backend=backend), reference.srm(image, **options))
    assert gpuseg.srm(image, 5000, min_size=10**30, backend=backend).max() == 1


def test_basins_right_answer(backend):
    assert digest(basins(data.astronaut(), 64, backend)) == "12934a5c3d85"


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("volume", [False, True])
def test_basins_equal_the_reference(backend, volume, seeds):
    for seed in seeds(60):
        image, options = random_case(seed, 1, volume)
        size, where = [1, 2, 3, 17, 64, 300, 10**12][seed % 7], {"mask": options["mask"], "volume": volume}
        assert_array_equal(
            basins(image, size, backend, **where), reference.basins(image, size, **where), f"seed {seed}"
        )


@pytest.mark.parametrize("backend", ["cpu", "gpu"], indirect=True)
def test_keys_and_sums_past_32_bits(backend):
    # The bright part sums to more than 2^32. If that wrapped, its mean would fall to the dark strip's.
    image = np.full((4200, 4200), 255, np.uint8)
    image[:, :100] = 2
    image[-300:, -300:] = 100
    expected = np.select([image == 2, image == 255], [1, 2], 3)
    assert_array_equal(gpuseg.srm(image, backend=backend), expected)


def test_calls_from_several_threads(backend, seeds):
    images = [patchwork(np.random.default_rng(seed), (60, 50 + seed), 3) for seed in seeds(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda image: gpuseg.srm(image, 300, backend=backend), images))
    for image, labels in zip(images, results, strict=True):
        assert_array_equal(labels, gpuseg.srm(image, 300, backend="cpu"))


@pytest.mark.parametrize(
    "options",
    [
        {"q": 0},
        {"q": float("nan")},
        {"q": float("inf")},
        {"q": "32"},
        {"delta": -1},
        {"delta": 1.5},
        {"rule": "fiji"},
        {"min_size": -3},
        {"occlusion": "yes"},
        {"backend": "gpu"},
        {"value_range": (5, 1)},
        {"value_range": [(0, 1), (0, 1)]},
        {"value_range": "wide"},
        {"mask": np.ones((3, 3), bool)},
        {"channel_axis": 3},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(gpuseg.InputError, match=next(iter(options))):
        gpuseg.srm(NOISE, **options)
