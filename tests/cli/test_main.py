"""The program as a whole, and its small commands."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg import backends, cli
from gpuseg.cli import warmup
from gpuseg.runtime.jit import caching
from tests.commands import COMMAND, files_in, save_pictures


def test_help_lists_every_command_without_loading_the_engine():
    command = [sys.executable, "-X", "importtime", "-m", "gpuseg", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert all(f"  {name} " in done.stdout for name in cli.COMMANDS)
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "PIL"}


def test_no_command_gives_help_and_a_wrong_one_an_error(run):
    assert "Usage: gpuseg" in run().out
    ran = run("segmnet")
    assert (ran.status, len(ran.errors)) == (2, 1)


def test_demo_says_where_its_result_is(run):
    *_, compiling, segmenting, result = run("demo").out.splitlines()
    assert compiling.startswith("Compiling or loading the code took") and segmenting.startswith("Segmenting took")
    assert len(list(Path("gpuseg-demo").glob("**/*.tif"))) == 1  # the first pass left nothing
    preview = Path(result.removeprefix("The result is "))
    picture = np.asarray(Image.open("gpuseg-demo/gpuseg-demo.png"))
    labels = tifffile.imread("gpuseg-demo/gpuseg-demo.labels.tif")
    assert labels.max() > 20
    assert np.array_equal(Image.open(preview), gpuseg.render(labels, picture))


def test_info_gives_the_back_end_and_the_reason(run, monkeypatch):
    monkeypatch.setattr(backends, "status", lambda: backends.Status(False, "no driver"))
    assert "back end: cpu\nwhy:      no driver\n" in run("info").out
    monkeypatch.setattr(backends, "status", lambda: backends.Status(True, "it runs the kernels", "H100"))
    assert "back end: cuda, on H100\n" in run("info").out


def test_info_says_where_compiled_code_is_kept(run):
    assert f"compiled: {caching.folders().written}\n" in run("info").out


@pytest.mark.parametrize("command", ["segment in -o out", "--help"])
def test_a_closed_pipe_stops_no_job(run, tmp_path, command):
    save_pictures(tmp_path / "in", ["a.png", "b.png"])
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *command.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""
    assert command == "--help" or (done.returncode, len(files_in(Path("out")))) == (0, 3)


@pytest.mark.slow
def test_warmup_runs_through(run, monkeypatch):
    for name, fewer in {"_SHAPES": [(32, 32)], "_CHANNELS": [3], "_TYPES": ["uint16"]}.items():
        monkeypatch.setattr(warmup, name, fewer)
    ran = run("warmup")
    assert (ran.status, ran.errors) == (0, [])
    assert " 2-D, 3 channels: ready" in ran.out
