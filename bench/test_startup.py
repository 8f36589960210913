"""How long the command line takes to start, in a new process each time."""

import subprocess
import sys

from PIL import Image

from gpuseg.benchmark import pictures


def launch(arguments):
    subprocess.run([sys.executable, "-m", "gpuseg", *arguments], check=True, stdout=subprocess.DEVNULL)


def test_help(timed, figure):
    figure("`gpuseg --help`", timed(launch, [["--help"]], rounds=9), "s", at_most=0.3)


def test_a_second_run_on_a_small_file(timed, figure, tmp_path):
    Image.fromarray(pictures.photograph(256, 256)).save(tmp_path / "small.png")
    seconds = timed(launch, [["segment", tmp_path / "small.png", "-o", tmp_path / "out"]], rounds=5)
    figure("`gpuseg segment`, 256 × 256, second run", seconds, "s", at_most=1.5)
