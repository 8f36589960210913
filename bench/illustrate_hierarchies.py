"""Draw the pictures of the README, docs/hierarchies.md and docs/computer-vision.md from scikit-image's samples.

python -m bench.illustrate_hierarchies docs/images
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from skimage import data

import gpuseg


def mosaic() -> np.ndarray:
    """Three textures with the same mean, which differ in contrast and grain."""
    y, x = np.mgrid[:400, :512]
    textures = ((data.grass(), 50), (data.gravel().repeat(2, 0).repeat(2, 1), 30), (data.grass().T, 25))
    levelled = [128 + contrast * (texture[y, x] - texture.mean()) / texture.std() for texture, contrast in textures]
    layout = np.where(np.hypot(y - 200, x - 256) < 120, 1, 2 * (x + y / 3 > 320))
    return np.choose(layout, levelled).clip(0, 255).astype(np.uint8)


def draw(path: Path, rows: list[dict[str, np.ndarray]]) -> None:
    heights = [np.divide(*next(iter(row.values())).shape[:2]) for row in rows]
    figure = Figure((3 * len(rows[0]), 3 * sum(heights) + 0.3 * len(rows)), layout="constrained")
    for row, axes in zip(
        rows, figure.subplots(len(rows), len(rows[0]), squeeze=False, height_ratios=heights), strict=True
    ):
        for (title, picture), axis in zip(row.items(), axes, strict=True):
            axis.imshow(picture, cmap="gray")
            axis.set_title(title, fontsize=10)
            axis.set_axis_off()
    figure.savefig(path, dpi=120, pil_kwargs={"quality": 85})


def methods(image: np.ndarray, style: str, regions: int | None = None, **options) -> dict[str, np.ndarray]:
    cut = f"cut({regions or ''})"
    results = {
        "srm": gpuseg.srm(image),
        f"contour, {cut}": gpuseg.hierarchy(image, **options).cut(regions),
        f"kl, markov, {cut}": gpuseg.hierarchy(image, criterion="kl", model="markov", **options).cut(regions),
    }
    drawn = {
        f"{name}: {labels.max()} region{'s' * int(labels.max() > 1)}": gpuseg.render(labels, image, style=style)
        for name, labels in results.items()
    }
    return {"": image, **drawn}


def draw_banner(path: Path, image: np.ndarray) -> None:
    drawn = [gpuseg.render(labels, image) for labels in (gpuseg.srm(image), gpuseg.hierarchy(image).cut())]
    gap = np.full((len(image), 8, 3), 255, np.uint8)
    Image.fromarray(np.hstack([image, gap, drawn[0], gap, drawn[1]])).save(path, quality=85)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    draw_banner(folder / "coffee.jpg", data.coffee())
    squares = np.add.outer(np.arange(400) // 16 * 32, np.arange(512) // 16)
    rows = [
        methods(data.coffee(), "mean"),
        methods(data.coins(), "random"),
        methods(mosaic(), "random", 3, initial=squares),
    ]
    draw(folder / "methods.jpg", rows)
    tree = gpuseg.hierarchy(data.astronaut())
    cuts = {
        f"level {x}: {tree.count(x)} regions": gpuseg.render(tree.cut(level=x), data.astronaut())
        for x in (0.2, 0.5, 0.8)
    }
    draw(folder / "levels.jpg", [{"contours()": -tree.contours(), **cuts}])
    learned = gpuseg.hierarchy(data.astronaut(), features="dinov2").cut()
    titled = {"cut()": tree.cut(), 'features="dinov2"': learned}
    row = {
        f"{title}: {labels.max()} regions": gpuseg.render(labels, data.astronaut()) for title, labels in titled.items()
    }
    row["one click"] = np.where((learned == learned[350, 100])[..., None], data.astronaut(), np.uint8(255))
    draw(folder / "computer-vision.jpg", [row])
