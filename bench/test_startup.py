"""How long the command line takes to start, in a new process each time."""

import subprocess
import sys
import tempfile

import numpy as np
import tifffile
from PIL import Image

from gpuseg.benchmark import pictures, timing


def launch(arguments):
    subprocess.run([sys.executable, "-m", "gpuseg", *arguments], check=True, stdout=subprocess.DEVNULL)


def test_help(timed, figure):
    figure("`gpuseg --help`", timed(launch, [["--help"]], rounds=9), "s", at_most=0.12)


def test_the_first_runs(photos, benchmark, figure, tmp_path, monkeypatch):
    """A colour photograph with no code compiled, and then other kinds of picture, one after another."""
    photo = next(iter(photos.values()))
    grey = np.asarray(Image.fromarray(photo).convert("L"))
    kinds = {"colour": photo, "grey": grey, "16 bits": grey.astype(np.uint16) * 16, "volume": grey.reshape(60, 288, -1)}
    for name, pixels in kinds.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, metadata={"axes": "ZYX"} if name == "volume" else {})

    def first_runs():
        monkeypatch.setenv("NUMBA_CACHE_DIR", tempfile.mkdtemp(dir=tmp_path))
        commands = (["segment", tmp_path / f"{name}.tif", "-o", tmp_path / "out", "--backend", "cpu"] for name in kinds)
        return [timing.seconds(lambda command=command: launch(command)) for command in commands]

    first, *others = benchmark.pedantic(first_runs)
    figure("`gpuseg segment`, 4K, first run", first, "s", at_most=5)
    for name, seconds in zip([*kinds][1:], others, strict=True):
        figure(f"`gpuseg segment`, then the first of a new kind: {name}", seconds, "s", at_most=2.5)


def test_a_second_run_on_a_small_file(timed, figure, tmp_path):
    Image.fromarray(pictures.photograph(256, 256)).save(tmp_path / "small.png")
    seconds = timed(launch, [["segment", tmp_path / "small.png", "-o", tmp_path / "out"]], rounds=5)
    figure("`gpuseg segment`, 256 × 256, second run", seconds, "s", at_most=1.1)
