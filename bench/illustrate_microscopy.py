"""Take the screenshot of docs/microscopy.md. It needs the extra `napari`.

xvfb-run -a -s "-screen 0 1280x800x24" python -m bench.illustrate_microscopy docs/images
"""

import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage


def nuclei(shape: tuple[int, int] = (200, 260), count: int = 26) -> tuple[np.ndarray, np.ndarray]:
    """A 16-bit field of stained nuclei, some of which touch, and their labels."""
    rng, (y, x) = np.random.default_rng(4), np.indices(shape)
    centres: list[np.ndarray] = []
    while len(centres) < count:
        centre = rng.uniform(14, np.subtract(shape, 14))
        if all(np.hypot(*centre - other) > 21 for other in centres):
            centres.append(centre)
    radii = np.array([np.hypot(*(np.array([y - v, x - u]).T / rng.uniform(10, 14, 2)).T) for v, u in centres])
    truth = np.where(radii.min(axis=0) < 1, radii.argmin(axis=0) + 1, 0)
    stain = np.append(0, rng.uniform(250, 600, count))[truth] * (1 - 0.35 * radii.min(axis=0) ** 4)
    chromatin = 1 + 0.5 * ndimage.gaussian_filter(rng.normal(size=shape), 1.5)
    return rng.poisson(100 + ndimage.gaussian_filter(stain * chromatin, 0.8)).astype(np.uint16), truth


def main(folder: Path) -> None:
    import napari
    from qtpy.QtCore import Qt
    from qtpy.QtWidgets import QApplication

    from gpuseg.napari.widget import RegionsWidget

    def settle() -> None:
        end = time.monotonic() + 1
        while widget.busy or time.monotonic() < end:
            QApplication.processEvents()
            time.sleep(0.02)

    viewer = napari.Viewer()
    viewer.window.resize(1280, 760)
    widget = RegionsWidget(viewer)
    controls = viewer.window.add_dock_widget(widget, name="Regions (gpuseg)")
    widget.method.value = "objects"
    widget.image.value = viewer.add_image(nuclei()[0], name="nuclei", scale=(0.4, 0.4), units="um")
    settle()
    found = viewer.layers["nuclei regions"]
    found.contour = 1
    found.opacity = 1
    viewer.layers.selection.active = found
    table = viewer.window.add_plugin_dock_widget("napari", "Features table widget")[0]
    settle()
    table.parent().resizeDocks([controls, table], [260, 460], Qt.Orientation.Vertical)
    table.parent().resizeDocks([table], [380], Qt.Orientation.Horizontal)
    settle()
    viewer.fit_to_view()
    settle()
    shot = viewer.screenshot(canvas_only=False, flash=False)
    Image.fromarray(shot[..., :3]).save(folder / "microscopy.jpg", quality=85)
    viewer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
