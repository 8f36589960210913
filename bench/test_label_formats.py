"""What `--format coco` and `--format png` add to `gpuseg segment` on a 4K photograph, from file to file."""

from functools import partial

import numpy as np
import pytest
from PIL import Image

from gpuseg.benchmark import timing
from gpuseg.cli import main


@pytest.mark.parametrize("q", ["auto", "1024"])
def test_formats_beside_the_tiff(photos, q, tmp_path, figure):
    def command(path, *formats):
        words = ["segment", str(path), "-o", str(tmp_path / "-".join(formats)), "-q", q, "--backend", "cpu", "--quiet"]
        assert main([*words, *(f"--format={name}" for name in formats)]) == 0

    seconds = []
    for number, photo in enumerate(photos.values()):
        Image.fromarray(photo).save(path := tmp_path / f"{number}.jpg", quality=95)
        runs = [partial(command, path, "tif", *more) for more in ([], ["coco"], ["png"])]
        seconds.append(np.min([[timing.seconds(run) for run in runs] for _ in range(4)], axis=0))
    tiff, coco, png = np.transpose(seconds)
    name = f"gpuseg segment, 4K, Q {q}"
    figure(f"{name}: the TIFF alone", tiff * 1e3, "ms")
    figure(f"{name}: COCO adds", 100 * (coco / tiff - 1), "%", at_most=20)
    figure(f"{name}: PNG adds", 100 * (png / tiff - 1), "%")
