"""Calls whose labels no reference implementation defines, so that only their stored digests hold them still."""

from functools import partial

import numpy as np
from scipy import ndimage

import gpuseg
from tests.clips import passing_disc


def leaves(shape, channels, seed, noise=6):
    """Soft-edged balls of many sizes that hide each other, under noise. Only integers are drawn, on any platform."""
    rng = np.random.default_rng(seed)
    places = np.indices(shape)
    picture = np.full((*shape, channels), 110)
    for radius in np.geomspace(min(shape) / 3, 3, 60).astype(int):
        distances = sum((place - rng.integers(length)) ** 2 for place, length in zip(places, shape, strict=True))
        picture[distances < radius**2] = rng.integers(30, 200) + rng.integers(-25, 26, channels)
    picture = ndimage.correlate(picture, np.ones((3,) * len(shape) + (1,), int)) // 3 ** len(shape)
    return with_noise(picture, rng, noise)


def with_noise(picture, rng, noise):
    return np.clip(picture + rng.integers(-noise, noise + 1, picture.shape), 0, 255).astype(np.uint8)


def photograph():
    return leaves((200, 300), 3, seed=1)


def grey():
    return leaves((150, 170), 1, seed=2)[..., 0]


def volume():
    return leaves((24, 60, 70), 1, seed=3)[..., 0]


def holed_mask(shape):
    y, x = np.indices(shape)
    return (y - 60) ** 2 + (x - 80) ** 2 > 25**2


def busy_clip(seed, count=40, size=(120, 160)):
    """A camera pans while objects cross, hide each other and shrink, a shadow passes and the light changes.

    The last frames follow a scene cut.
    """
    rng = np.random.default_rng(seed)
    height, width = size
    y, x = np.indices(size)
    scenes = [leaves((height + count, width + 3 * count), 3, seed + shot, noise=0).astype(int) for shot in (0, 100)]
    starts = rng.integers(0, size, (6, 2))
    velocities = rng.integers(-5, 6, (6, 2))
    colours = rng.integers(0, 256, (6, 3))
    frames = []
    for time in range(count):
        frame = scenes[time >= count - 4][time // 2 :, 3 * time :][:height, :width].copy()
        for index, (row, column) in enumerate((starts + velocities * time) % size):
            radius = 20 - index - time * (index % 2) // 4
            frame[(y - row) ** 2 + (x - column) ** 2 < radius**2] = colours[index] + time * (index % 3)
        frame[:, 70:100] = (40, 150, 60)
        frame[(x + y < 9 * (time - 10)) & (x + y > 9 * (time - 22))] -= 25
        frames.append(with_noise(frame + 12 * (time > 25), rng, 4))
    return frames


def follow_scene(seed, **options):
    return list(gpuseg.follow(busy_clip(seed), **options))


def follow_large_frames(**options):
    """Large enough that motion is sought from coarse to fine, and only some pixels are probed."""
    scene = leaves((130, 220), 3, seed=4, noise=0).repeat(5, axis=0).repeat(5, axis=1).astype(int)
    rng = np.random.default_rng(4)
    frames = [with_noise(scene[5 * time :, 23 * time :][:600, :900], rng, 5) for time in range(5)]
    return list(gpuseg.follow(frames, **options))


def follow_marked(**options):
    frames, discs = passing_disc(24)
    return list(gpuseg.follow(frames, markers=np.where(discs[0], 2, 1), **options))


def follow_keyframes(**options):
    """Masks of two objects in two frames, with features, a stretch before them and a scene cut after."""
    frames = busy_clip(13, count=18)
    y, x = np.indices(frames[0].shape[:2])
    markers = {time: ((y - 60) ** 2 + (x - 50 + 3 * time) ** 2 < 500) + 2 * (abs(x - 85) < 15) for time in (3, 9)}
    return list(gpuseg.follow(frames, markers=markers, features=lambda frame: frame[4::8, 4::8], **options))


def follow_absences(**options):
    """Squares vanish for 22 to 29 frames, and a bar divides a long one for more than 50."""
    rng = np.random.default_rng(5)
    frames = np.full((58, 48, 136, 3), (50, 60, 150))
    for index, absence in enumerate(range(22, 30)):
        frames[np.r_[:2, 2 + absence : 58], 4:16, 4 + 16 * index : 16 + 16 * index] = (220, 30 * index, 30)
    frames[:, 26:42, 20:110] = (230, 220, 30)
    frames[2:, 22:, 60:70] = (40, 170, 60)
    return list(gpuseg.follow(with_noise(frames, rng, 2), **options))


def follow_drifting_settings(**options):
    """The range of 16-bit frames creeps up, and small dots spread over the scene, which changes its scale."""
    scene = leaves((96, 128), 1, seed=6)[..., 0].astype(np.uint16)
    y, x = np.indices(scene.shape)
    dots = (y % 6 < 3) & (x % 6 < 3)
    frames = [np.where(dots & (x < 24 * time), 255 - scene, scene // 4 + 96) * (100 + time) for time in range(16)]
    return list(gpuseg.follow(frames, level=0.3, **options))


def follow_near_cuts(**options):
    """Pairs of frames that come ever closer to a scene cut, by a blend, by contrast and by a change of light."""
    one, other = (leaves((40, 48), 3, seed).astype(int) for seed in (7, 8))
    grain = np.random.default_rng(7).integers(-40, 41, (2, *one.shape))
    pairs = []
    for step in range(16):
        pairs.append((one, (one * (16 - step) + other * step) // 16))
        pairs.append((one + grain[0] // 2, (one * (16 - step) + other * step) // 16 + grain[0] // 2))
        pairs.append((100 + one * (step + 2) // 80, 100 + other * (step + 2) // 80))
        pairs.append((one * 8 // (14 + step), one))
        pairs.append((one * 2 // 3, (one * (32 - step) + other * step) // 32))
    return [list(gpuseg.follow(np.clip(pair, 0, 255).astype(np.uint8), **options))[1] for pair in pairs]


def follow_sparse_probes(**options):
    """Basins just too small, and just large enough, for a probe to stand for four pixels."""
    frames = busy_clip(12, count=7, size=(260, 260))[:3]
    return [ids for basin in (11, 12) for ids in gpuseg.follow(frames, 0.3, basin=basin, **options)]


def cuts(make_picture, **options):
    tree = gpuseg.hierarchy(make_picture(), **options)
    return [tree.cut(), *(tree.cut(regions) for regions in (3, 12, 60))]


def superpixels(make_picture, **options):
    return [gpuseg.superpixels(make_picture(), **options)]


def objects(make_picture, **options):
    return [gpuseg.objects(make_picture(), **options)]


# Each takes `backend=`, and returns a list of label images.
CASES = {
    "contour, colour": partial(cuts, photograph),
    "contour, grey": partial(cuts, grey, scale=20),
    "contour, mask": partial(cuts, photograph, mask=holed_mask((200, 300))),
    "contour, volume": partial(cuts, volume, volume=True, spacing=(2, 1, 1)),
    "ward, colour": partial(cuts, photograph, criterion="ward"),
    "ward, grey": partial(cuts, grey, criterion="ward", compactness=10),
    "ward, volume": partial(cuts, volume, criterion="ward", volume=True, spacing=(2, 1, 1)),
    "superpixels, colour": partial(superpixels, photograph, regions=100),
    "superpixels, small": partial(superpixels, grey, size=30),
    "superpixels, mask": partial(superpixels, photograph, regions=50, mask=holed_mask((200, 300))),
    "superpixels, volume": partial(superpixels, volume, regions=40, volume=True),
    "objects, colour": partial(objects, photograph),
    "objects, volume": partial(objects, volume, volume=True, spacing=(2, 1, 1)),
    "follow, first scene": partial(follow_scene, 10),
    "follow, second scene": partial(follow_scene, 11, level=0.3),
    "follow, large frames": follow_large_frames,
    "follow, absences": follow_absences,
    "follow, drifting settings": follow_drifting_settings,
    "follow, near cuts": follow_near_cuts,
    "follow, sparse probes": follow_sparse_probes,
    "follow, markers": follow_marked,
    "follow, keyframes": follow_keyframes,
}
