"""Score `follow` beside `track` on scenes made from BSDS500, and on any clips.

python -m bench.score_following BSDS500 [--split val] [--scenes 12] [--clips CLIP ...]

In a scene the camera pans over one photograph, while a region of another one swings across it, turning, bending and
changing size, with motion blur, changing light and noise.
"""

import argparse
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

import gpuseg
from bench import datasets
from gpuseg import metrics
from tests.clips import decode

FRAMES, HEIGHT, WIDTH, ACTOR_AREA = 30, 240, 360, 7000
METHODS = {
    "follow": gpuseg.follow,
    "hierarchy, tracked": lambda frames: gpuseg.track(gpuseg.hierarchy(frame).cut() for frame in frames),
    "stream, tracked": lambda frames: gpuseg.track(gpuseg.stream(frames)),
}


class Scene(NamedTuple):
    frames: np.ndarray
    truth: np.ndarray  # the first annotation of the backdrop, and 0 on the actor
    pan: np.ndarray  # whole pixels a frame, along y and x


def actor_in(truth: np.ndarray) -> np.ndarray:
    """The region nearest to the wanted area, if possible one that the picture's edge does not cut."""
    unfit = np.abs(np.log((np.bincount(truth.ravel()) + 1) / ACTOR_AREA))
    unfit[np.concatenate([truth[0], truth[-1], truth[:, 0], truth[:, -1]])] += 2
    return truth == unfit.argmin()


def staged(backdrop: datasets.Sample, cast: datasets.Sample, speed: float, rng: np.random.Generator) -> Scene:
    actor, phases, pan = actor_in(cast.truths[0]), rng.uniform(0, 2 * np.pi, 6), rng.integers(0, speed // 3 + 2, 2)
    layers, centre = np.dstack([cast.image, actor]).transpose(2, 0, 1).astype(np.float32), ndimage.center_of_mass(actor)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    pad = ((0, HEIGHT + FRAMES * pan[0]), (0, WIDTH + FRAMES * pan[1]), (0, 0))
    wall = np.pad(np.dstack([backdrop.image, backdrop.truths[0]]), pad, "reflect")

    def posed(time: float) -> np.ndarray:
        down, right, turn, grow, *bends = np.sin(
            time * np.array([speed / 200, speed / 110, 1 / 6, 1 / 8, 0.6, 0.5]) + phases
        )
        place = (y - HEIGHT / 2 - 40 * down + 1j * (x - WIDTH / 2 - 110 * right)) * np.exp(0.5j * turn) / (1 + grow / 5)
        place += 6 * bends[0] * np.sin(place.imag / 30) + 12j * bends[1] * np.sin(place.real / 25)
        source = place.real + centre[0], place.imag + centre[1]
        return np.dstack([ndimage.map_coordinates(layer, source, order=1) for layer in layers])

    frames, truth = [], []
    for time in range(FRAMES):
        behind, poses = wall[y + time * pan[0], x + time * pan[1]], [posed(time + lag) for lag in (-0.08, 0.08)]
        blurred = np.mean([pose[..., 3:] * (pose[..., :3] - behind[..., :3]) for pose in poses], 0) + behind[..., :3]
        frames.append(rng.normal(blurred * (1 + np.sin(time / 3) / 20), 2).clip(0, 255).astype(np.uint8))
        truth.append(behind[..., 3] * (poses[0][..., 3] + poses[1][..., 3] < 1))
    return Scene(np.array(frames), np.array(truth), pan)


def scenes(root: Path, split: str, count: int, speed: float) -> Iterator[Scene]:
    samples = datasets.bsds500(root, split)
    for seed, pair in enumerate(islice(zip(samples, samples, strict=False), count)):
        yield staged(*pair, speed, np.random.default_rng(seed))


def scores(ids: np.ndarray, scene: Scene) -> dict[str, float]:
    actor = scene.truth == 0
    chosen = np.isin(
        ids, np.flatnonzero(2 * np.bincount(ids[0].ravel(), actor[0].ravel()) > np.bincount(ids[0].ravel()))
    )
    now, before = np.s_[1:, : HEIGHT - scene.pan[0], : WIDTH - scene.pan[1]], np.s_[:-1, scene.pan[0] :, scene.pan[1] :]
    return {
        "frame covering": np.mean(
            [metrics.covering(one, truth) for one, truth in zip(ids, scene.truth + 1, strict=True)]
        ),
        "clip covering": metrics.covering(ids, scene.truth + 1),
        "flicker, %": 100 * np.mean((ids[now] != ids[before])[~(actor[now] | actor[before])]),
        "actor's IoU": np.mean((chosen & actor).sum((1, 2)) / (chosen | actor).sum((1, 2))),
        "first regions": len(np.unique(ids[0])),
    }


def restlessness(frames: list[np.ndarray], results: Iterator[np.ndarray]) -> float:
    """The percentage of still pixels that change their id. A pixel is still if no channel changes by more than 3."""
    changed = still = 0
    for (frame, ids), (later, later_ids) in pairwise(zip(frames, results, strict=True)):
        calm = (np.maximum(frame, later) - np.minimum(frame, later) <= 3).all(axis=-1)
        changed, still = changed + np.count_nonzero(calm & (ids != later_ids)), still + np.count_nonzero(calm)
    return 100 * changed / still


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bsds500", type=Path, help="the folder that holds images/ and groundTruth/")
    parser.add_argument("--split", default="val")
    parser.add_argument("--scenes", type=int, default=12)
    parser.add_argument("--speeds", type=float, nargs="*", default=[4, 20], help="the actor's, in pixels a frame")
    parser.add_argument("--clips", type=Path, nargs="*", default=[])
    arguments = parser.parse_args()

    for speed in arguments.speeds:
        found = {name: [] for name in METHODS}
        for scene in scenes(arguments.bsds500, arguments.split, arguments.scenes, speed):
            for name, method in METHODS.items():
                found[name].append(scores(np.array(list(method(scene.frames))), scene))
        for name, rows in found.items():
            means = (f"{score} {np.mean([row[score] for row in rows]):.3g}" for score in rows[0])
            print(f"{speed:g} pixels a frame, {name}: {'; '.join(means)}")
    for path in arguments.clips:
        frames = decode(path)[1]
        for name, method in METHODS.items():
            print(f"{path.name}, {name}: restlessness {restlessness(frames, method(frames)):.2f}%")


if __name__ == "__main__":
    main()
