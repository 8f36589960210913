"""Run the command line, and make and read the files that it works on."""

import json
import sys
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from gpuseg.cli import main

COMMAND = [sys.executable, "-m", "gpuseg"]


class Ran(NamedTuple):
    status: int
    out: str
    errors: list[str]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """`run("segment", ...)` runs in this process, in an empty folder."""
    pytest.importorskip("imagecodecs")
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return Ran(status, captured.out, captured.err.splitlines())

    return call


def blocks(seed=0, shape=(48, 64, 3)):
    """Noisy squares, 16 pixels wide, which the default options tell apart."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 3, (-(-shape[0] // 16), -(-shape[1] // 16), *shape[2:])) * 120
    return (coarse.repeat(16, 0).repeat(16, 1)[: shape[0], : shape[1]] + rng.integers(0, 9, shape)).astype(np.uint8)


def save_pictures(folder, names):
    """A different picture under each name."""
    pictures = {name: blocks(seed) for seed, name in enumerate(names)}
    for name, pixels in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name, None if "." in name else "PNG")
    return pictures


def files_in(folder):
    """Everything under `folder` but the receipts, hidden leftovers included."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in found if ".gpuseg" not in path.parts)


def report_of(path):
    return sorted(map(json.loads, path.read_text().splitlines()), key=lambda line: line["input"])
