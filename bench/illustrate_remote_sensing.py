"""Draw the picture of docs/remote-sensing.md, by running its code on a generated scene.

python -m bench.illustrate_remote_sensing docs/images
"""

import re
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyogrio.raw
import rasterio
import rasterio.warp
import shapely
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from scipy import ndimage

import gpuseg
from gpuseg.cli import main as run

PAGE = Path(__file__).parents[1] / "docs" / "remote-sensing.md"
TRANSFORM = rasterio.Affine(10, 0, 500_000, 0, -10, 5_000_000)
BANDS = "B02", "B03", "B04", "B08", "B11", "B12"

# Reflectance × 10,000 in blue, green, red, near infrared and two short-wave bands.
SOIL, CROP, WATER = np.array(
    [[900, 1300, 1700, 2300, 3200, 2700], [300, 700, 350, 4600, 1900, 900], [600, 600, 400, 250, 120, 90]]
)


def farmland(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Slanted fields at all stages of growth, and a river, with the bands first; and each pixel's class, 1 to 4."""
    rng = np.random.default_rng(0)
    y, x = np.indices((side, side))
    along, across = 0.96 * x + 0.28 * y, 0.96 * y - 0.28 * x + side
    strip = np.digitize(along, np.cumsum(rng.uniform(22, 55, side)))
    field = (across + rng.uniform(0, 50, side)[strip]) // rng.uniform(14, 45, side)[strip]
    growth = rng.beta(0.7, 0.6, (side, side))[strip, field.astype(int)]
    classes = np.digitize(growth, [0, 0.3, 0.7])
    growth = (growth + ndimage.gaussian_filter(rng.normal(0, 1, (side, side)), 6)).clip(0, 1)[..., None]
    river = np.abs(y - side * (0.6 + 0.12 * np.sin(x / 33) - 0.0006 * x)) < 5
    scene = ndimage.gaussian_filter(np.where(river[..., None], WATER, SOIL + growth * (CROP - SOIL)), (0.5, 0.5, 0))
    return np.moveaxis(scene + rng.normal(0, 30, scene.shape), -1, 0).clip(1).astype(np.uint16), np.where(
        river, 4, classes
    )


def save_scene(folder: Path, bands: np.ndarray) -> None:
    """One file for each band, the last two at half the resolution."""
    folder.mkdir()
    for name, band in zip(BANDS, bands, strict=True):
        step = 2 if name in BANDS[-2:] else 1
        band = band[::step, ::step]
        place = "EPSG:32633", TRANSFORM * rasterio.Affine.scale(step)
        with rasterio.open(folder / f"T33_{name}.tif", "w", "GTiff", *band.shape[::-1], 1, *place, "uint16") as file:
            file.write(band, 1)


def save_points(path: Path, classes: np.ndarray, count: int) -> np.ndarray:
    """Label some random pixels, in degrees as a survey would. It returns their columns and rows."""
    pixels = np.random.default_rng(1).integers(0, len(classes), (2, count))
    longitudes, latitudes = rasterio.warp.transform("EPSG:32633", "EPSG:4326", *(TRANSFORM * (pixels + 0.5)))
    points = shapely.to_wkb(shapely.points(longitudes, latitudes))
    pyogrio.raw.write(path, points, [classes[*pixels[::-1]]], ["id"], geometry_type="Point", crs="EPSG:4326")
    return pixels


def follow_the_page(size: int = 50) -> dict[str, Any]:
    """Run its first command and its Python in the current folder, with objects of this size. It returns the names."""
    page = re.sub(r"(size[ -])50", rf"\g<1>{size}", PAGE.read_text(encoding="utf-8"))
    if run([*re.findall(r"^gpuseg (.*)", page, re.MULTILINE)[0].split(), "--quiet"]):
        raise SystemExit(1)
    names: dict[str, Any] = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    return names


def main(folder: Path) -> None:
    bands, classes = farmland(240)
    with TemporaryDirectory() as scratch, chdir(scratch):
        save_scene(Path("scene"), bands)
        columns, rows = save_points(Path("points.gpkg"), classes, 150)
        names = follow_the_page()
    shown = (np.moveaxis(bands[[3, 2, 1]], 0, -1) / [5000, 2400, 2000] * 255).clip(0, 255).astype(np.uint8)
    figure = Figure((12, 4.3), layout="constrained")
    scene, objects, cover = panels = figure.subplots(1, 3)
    style = {"cmap": ListedColormap(["#c9a36b", "#b5d96c", "#2e7d32", "#3b7dd8"]), "vmin": 1, "vmax": 4}
    scene.imshow(shown)
    objects.imshow(gpuseg.render(*(it.repeat(3, 0).repeat(3, 1) for it in (names["labels"], shown)), style="image"))
    objects.scatter(3 * columns + 1, 3 * rows + 1, 28, classes[rows, columns], edgecolors="black", **style)
    cover.imshow(names["cover"], interpolation="nearest", **style)
    titles = "near infrared, red and green", "objects and labelled points", "soil, young crop, full crop and water"
    for axes, title in zip(panels, titles, strict=True):
        axes.set(title=title, aspect=1)
        axes.axis("off")
    figure.savefig(folder / "remote-sensing.jpg", dpi=100, pil_kwargs={"quality": 85})


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
