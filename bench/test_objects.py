"""`objects` on a field of nuclei and, with `--huge`, `gpuseg objects` on a slide."""

import json
from functools import partial

import pytest
from skimage import data

import gpuseg
from bench.test_slabs import command, huge, save_mosaic  # noqa: F401
from gpuseg.benchmark import peers, pictures, timing


def test_a_4k_field_of_nuclei(backend, timed, figure):
    field = pictures.nuclei(2160, 3840)
    seconds = timed(partial(gpuseg.objects, backend=backend), [field])
    theirs = min(timing.seconds(partial(peers.threshold, field)) for _ in range(2))
    figure(f"objects, {backend}, 4K", seconds * 1e3, "ms")
    figure(f"objects, {backend}, 4K: times as fast as a threshold and watershed", theirs / seconds, "×", at_least=2)


@pytest.mark.usefixtures("huge")
def test_400_million_pixels_of_tissue_in_2_gigabytes(request, tmp_path, figure):
    path = request.config.getoption("--tissue")
    tissue = pictures.read_photographs([path]) if path else {"sample": data.immunohistochemistry()}
    options = ["-o", tmp_path / "out", "--table", "--backend", "cpu", "--report", tmp_path / "report.jsonl"]
    command("objects", save_mosaic(tmp_path / "small.tif", tissue, 2000), *options, "--memory", "400MB")  # compiles
    slide = save_mosaic(tmp_path / "slide.tif", tissue, 20_000)
    seconds, peak = command("objects", slide, *options, "--memory", "2GB", "--overwrite")
    figure("objects, 400 M pixels in 2 GB, file to file", seconds, "s")
    figure("objects, 400 M pixels in 2 GB: found", json.loads((tmp_path / "report.jsonl").read_text())["regions"])
    figure("objects, 400 M pixels in 2 GB: peak resident memory", peak / 1e9, "GB", at_most=2)
