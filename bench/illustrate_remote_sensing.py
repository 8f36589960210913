"""Draw the picture of docs/remote-sensing.md, by running its code on a generated scene.

python -m bench.illustrate_remote_sensing docs/images
"""

import re
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from scipy import ndimage

import gpuseg

PAGE = Path(__file__).parents[1] / "docs" / "remote-sensing.md"
TRANSFORM = rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)

# Reflectance × 10,000 in blue, green, red, near infrared and two short-wave bands.
SOIL, CROP, WATER = np.array(
    [[900, 1300, 1700, 2300, 3200, 2700], [300, 700, 350, 4600, 1900, 900], [600, 600, 400, 250, 120, 90]]
)


def farmland(side: int) -> np.ndarray:
    """Slanted fields at all stages of growth, and a river, with the bands first."""
    rng = np.random.default_rng(0)
    y, x = np.indices((side, side))
    along, across = 0.96 * x + 0.28 * y, 0.96 * y - 0.28 * x + side
    strip = np.digitize(along, np.cumsum(rng.uniform(22, 55, side)))
    field = (across + rng.uniform(0, 50, side)[strip]) // rng.uniform(14, 45, side)[strip]
    growth = rng.beta(0.7, 0.6, (side, side))[strip, field.astype(int)]
    growth = (growth + ndimage.gaussian_filter(rng.normal(0, 1, (side, side)), 6)).clip(0, 1)[..., None]
    river = np.abs(y - side * (0.6 + 0.12 * np.sin(x / 33) - 0.0006 * x)) < 5
    scene = ndimage.gaussian_filter(np.where(river[..., None], WATER, SOIL + growth * (CROP - SOIL)), (0.5, 0.5, 0))
    return np.moveaxis(scene + rng.normal(0, 30, scene.shape), -1, 0).clip(1).astype(np.uint16)


def main(folder: Path) -> None:
    bands, names = farmland(240), {}
    with TemporaryDirectory() as scratch, chdir(scratch):
        with rasterio.open("scene.tif", "w", "GTiff", 240, 240, len(bands), "EPSG:32633", TRANSFORM, "uint16") as file:
            file.write(bands)
        for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
            exec(code, names)
    shown = (np.moveaxis(bands[[3, 2, 1]], 0, -1) / [5000, 2400, 2000] * 255).clip(0, 255).astype(np.uint8)
    figure = Figure((12, 4.3), layout="constrained")
    scene, objects, outlines = panels = figure.subplots(1, 3)
    scene.imshow(shown)
    objects.imshow(gpuseg.render(*(it.repeat(3, 0).repeat(3, 1) for it in (names["labels"], shown)), style="image"))
    shells = [shape.exterior.coords for shape in names["shapes"]]
    style = {"cmap": "YlGn", "edgecolors": "0.25", "linewidths": 0.5}
    outlines.add_collection(PolyCollection(shells, array=names["table"]["ndvi"], **style))
    outlines.margins(0)
    titles = "near infrared, red and green", f"{len(shells)} objects of 2 hectares", "polygons, by vegetation index"
    for axes, title in zip(panels, titles, strict=True):
        axes.set(title=title, aspect=1)
        axes.axis("off")
    figure.savefig(folder / "remote-sensing.jpg", dpi=100, pil_kwargs={"quality": 85})


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
