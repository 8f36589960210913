"""Draw the frames of docs/video.md from scikit-image's samples.

python -m bench.illustrate_following docs/images
"""

import sys
from pathlib import Path

import numpy as np
from skimage import data

import gpuseg
from bench.illustrate_hierarchies import draw

SHOWN = range(4, 9)


def clip() -> list[np.ndarray]:
    """A pan over the coffee, with sensor noise, while a piece of the cat flies across at 20 pixels a frame."""
    rng, (y, x), frames = np.random.default_rng(0), np.mgrid[:300, :400], []
    for time in range(SHOWN.stop):
        ball = (np.hypot(y - 230, x - 40 - 20 * time) < 42)[..., None]
        eye = np.roll(data.chelsea(), (115, 20 * time - 132), axis=(0, 1))[:300, :400]
        pixels = np.where(ball, eye, data.coffee()[10:310, 60 + 3 * time : 460 + 3 * time])
        frames.append(rng.normal(pixels, 3).clip(0, 255).astype(np.uint8))
    return frames


def main() -> None:
    frames = clip()
    results = {"track(stream)": list(gpuseg.track(gpuseg.stream(frames))), "follow": list(gpuseg.follow(frames))}
    rows = [{f"frame {time}": frames[time] for time in SHOWN}]
    rows += [
        {f"{name}, {time}": gpuseg.render(ids[time], style="random") for time in SHOWN} for name, ids in results.items()
    ]
    draw(Path(sys.argv[1], "following.jpg"), rows)


if __name__ == "__main__":
    main()
