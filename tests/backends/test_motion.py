"""Each back end's motion stages against their definitions."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuseg import backends
from gpuseg.backends.interface.motion import DISCONTINUITY, SMOOTHNESS, STILL

SHAPES = [(1, 1, 1), (1, 1, 23), (1, 13, 18), (6, 5, 7)]


@pytest.fixture
def stages(backend):
    return backends.load_cuda() if backend == "cuda" else backends.load_cpu()


def at(array, *places):
    return array[np.ix_(*(np.clip(along, 0, length - 1) for along, length in zip(places, array.shape, strict=False)))]


def folded(channels):
    return [list(range(slot % channels, channels, 3)) for slot in range(3)]


def matched(now, before, coarse, shift, radius, block):
    z, y, x = 4 * np.array(block)
    window = np.arange(z, min(z + 4, len(now))), np.arange(y - 2, y + 6), np.arange(x - 2, x + 6)
    near = [(place >> shift) + np.arange(-1, 2) for place in block]
    around = at(coarse, near[0] if len(coarse) > 1 else [0], *near[1:])[..., :3].reshape(-1, 3) << shift

    def difference(step):
        return np.abs(at(now, *window).astype(int) - at(before, *map(np.add, window, step))).sum()

    def cost(step):
        return difference(step) + SMOOTHNESS * np.minimum(np.abs(around - step).sum(1), DISCONTINUITY).sum()

    centre = min([np.zeros(3, int), *around], key=cost)
    offsets = product(*(range(-reach, reach + 1) for reach in np.minimum(radius, np.subtract(now.shape[:3], 1))))
    best = centre + min([(0, 0, 0), *offsets], key=lambda offset: cost(centre + offset) + np.abs(offset).sum())
    return [*best, difference(best)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("shift", "radius", "intensities"), [(1, 3, 256), (0, 0, 256), (1, 1, 3)])
def test_match(stages, shape, shift, radius, intensities):
    rng = np.random.default_rng(radius)
    now, before = rng.integers(0, intensities, (2, *shape, 4), np.uint8)
    coarse = rng.integers(-7, 8, (*(-(-length // (4 << shift)) for length in shape), 4), np.int32)
    flow = stages.to_host(stages.motion.match(*map(stages.to_device, (now, before, coarse)), shift, radius))
    for block in np.ndindex(flow.shape[:3]):
        assert flow[block].tolist() == matched(now, before, coarse, shift, radius, block)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("channels", "side"), [(1, 1), (2, 2), (3, 1), (7, 4)])
def test_thumbnail(stages, shape, channels, side):
    rng = np.random.default_rng(channels)
    planes = rng.integers(1, 2 + 128 * 255, (channels, *shape), np.uint16) * (rng.random(shape) < 0.7)
    cells = stages.to_host(stages.motion.thumbnail(stages.to_device(planes), side))
    for cell in np.ndindex(cells.shape[:3]):
        cube = planes[:, *(slice(side * place, side * place + side) for place in cell)].astype(int)
        means = [cube[group].sum() // max(np.count_nonzero(cube[group]), 1) for group in folded(channels)]
        assert cells[cell].tolist() == [*((mean + 63) // 128 for mean in means), cube.any()]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("channels", "factor", "side"), [(1, 1, 1), (3, 2, 3), (5, 1, 2)])
def test_probe(stages, shape, channels, factor, side):
    rng = np.random.default_rng(channels)
    values = rng.integers(0, 256, (*shape, channels), np.uint8)
    basins, before = rng.integers(0, 6, (2, *shape), np.int32)
    flow = rng.choice(np.int32([-200, -2, 0, 1, 3, 200]), (*(-(-length // (4 * factor)) for length in shape), 4))
    on_device = [stages.to_device(array) for array in (values, basins, before, flow)]
    found = stages.motion.probe(*on_device[:2], 5, *on_device[2:], factor, side)

    cells, last = np.indices(found.basins.shape), np.reshape(shape, (3, 1, 1, 1)) - 1
    pixels = np.minimum(side * cells + (cells.sum(0) - cells) % side, last)
    steps = flow[*pixels // (4 * factor)][..., :3]
    intensities = np.stack([values[*pixels][..., group].sum(-1) // len(group) for group in folded(channels)], -1)
    assert_array_equal(stages.to_host(found.basins), basins[*pixels])
    assert_array_equal(
        stages.to_host(found.readings), np.concatenate([intensities, np.clip(STILL + steps, 0, 255)], -1)
    )
    earlier = before[*np.clip(pixels + factor * np.moveaxis(steps, -1, 0), 0, last)]
    keys = basins[*pixels].astype(np.int64) << 32 | earlier
    assert_array_equal(np.sort(found.keys.repeat(found.counts)), np.sort(keys, None))
