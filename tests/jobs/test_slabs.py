"""`gpuseg segment --memory`: files that are segmented in slabs."""

import errno
import os
import shutil
import signal
import subprocess
from pathlib import Path

import distributed
import nibabel
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from skimage import data

import gpuseg
from gpuseg.io.images import read_image
from gpuseg.jobs.outputs.own_results import pictures_in
from gpuseg.jobs.tasks import slabs
from gpuseg.methods.srm.slabs import tasks
from tests.commands import COMMAND, files_in, report_of
from tests.io.rasters import ome_zarr

IMAGE = data.astronaut()[:330, 100:400]
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
COG = {"driver": "COG", "blocksize": 128}
SMALL = ["--memory", "9MB"]


@pytest.fixture(autouse=True)
def small_writers(monkeypatch):
    """What the writer and GDAL hold would outweigh these pictures."""
    monkeypatch.setattr(slabs, "writer_bytes", lambda *_: 0)
    monkeypatch.setattr(slabs, "GDAL_CACHE", 0)


def save(name):
    if name == "tiled.tif":
        tifffile.imwrite(name, IMAGE, tile=(32, 32), compression="zlib")
    elif name == "series.tif":
        frames = np.uint16([IMAGE[..., 0], IMAGE[::-1, :, 1] // 2]) * 50
        tifffile.imwrite(name, frames, imagej=True, metadata={"axes": "TYX"}, rowsperstrip=8)
    elif name == "map.tif":
        values = np.where(np.tri(330, 300, 250, bool), IMAGE.transpose(2, 0, 1) * np.uint16(20), 65535)
        with rasterio.open(name, "w", "GTiff", 300, 330, 3, dtype="uint16", nodata=65535, **PLACE) as file:
            file.write(values)
    elif name in ("mosaic.vrt", "cloud.tif"):
        rasterio.shutil.copy(save("map.tif"), name, **({"driver": "VRT"} if "vrt" in name else COG))
    elif name == "cells.ome.zarr":
        ome_zarr(Path(name), IMAGE.transpose(2, 0, 1)[:2], "cyx", chunks=(1, 32, 100))
    elif name == "scan.nii":
        nibabel.save(nibabel.Nifti1Image(IMAGE[..., 0].reshape(50, 60, 33), np.diag([1, 1, 2, 1])), name)
    else:
        Image.fromarray(IMAGE).save(name)
    return name


@pytest.mark.parametrize(
    "name", ["tiled.tif", "series.tif", "mosaic.vrt", "cloud.tif", "cells.ome.zarr", "scan.nii", "photo.png"]
)
def test_slabs_give_the_labels_the_table_and_the_report_of_the_whole(run, name):
    job = ["segment", save(name), "--delta", 1, "--min-size", 9, "--table", "--preview", "--backend", "cpu"]
    assert run(*job, "-o", "whole", "--report", "whole.jsonl").status == 0
    ran = run(*job, "-o", "slabs", "--report", "slabs.jsonl", *SMALL)
    assert (ran.status, ran.errors) == (0, [])
    assert all(f"{name}: {phase}\n" in ran.out for phase in ("measuring", "contracting", "walking", "painting"))
    _, labels, preview, table = names = sorted(os.listdir("whole"))  # noqa: PTH208
    assert sorted(os.listdir("slabs")) == names  # noqa: PTH208
    assert Path("slabs", table).read_bytes() == Path("whole", table).read_bytes()
    for file, read in ((labels, tifffile.imread if ".tif" in labels else read_image), (preview, read_image)):
        np.testing.assert_equal(*(getattr(it := read(Path(to, file)), "pixels", it) for to in ("slabs", "whole")))
    (one,), (other,) = (report_of(Path(f"{to}.jsonl")) for to in ("slabs", "whole"))
    assert one | {"seconds": 0, "outputs": 0} == other | {"seconds": 0, "outputs": 0} and one["regions"] > 5


@pytest.mark.parametrize(
    ("name", "cuts"),
    [
        ("tiled.tif", "-n 20 --level 0.3"),
        ("series.tif", "--criterion ward --size 20"),
        ("mosaic.vrt", "--criterion ward --size 200 --size 30 --polygons"),
        ("cells.ome.zarr", "--scale 30"),
        ("scan.nii", "-n 9"),
    ],
)
@pytest.mark.slow
def test_a_hierarchy_in_slabs_gives_every_output_of_the_whole(run, name, cuts):
    job = ["hierarchy", save(name), *cuts.split(), "--table", "--preview", "--backend", "cpu"]
    assert run(*job, "-o", "whole", "--report", "whole.jsonl").status == 0
    ran = run(*job, "-o", "slabs", "--report", "slabs.jsonl", "--memory", "14MB", "--scratch", "fast")
    assert (ran.status, ran.errors) == (0, []) and f"{name}: walking\n" in ran.out and not files_in(Path("fast"))
    names = sorted(path.name for path in Path("whole").glob("[!.]*"))
    assert sorted(path.name for path in Path("slabs").glob("[!.]*")) == names

    def contents(path):
        if path.suffix == ".gpkg":
            from pyogrio import raw

            return sorted(raw.read(path)[2])
        if path.suffix == ".npz":
            return vars(gpuseg.Tree.load(path))
        return {".csv": Path.read_bytes, ".tif": tifffile.imread}.get(path.suffix, lambda it: read_image(it).pixels)(
            path
        )

    for output in names:
        np.testing.assert_equal(contents(Path("slabs", output)), contents(Path("whole", output)), output)
    (one,), (other,) = (report_of(Path(f"{to}.jsonl")) for to in ("slabs", "whole"))
    assert one | {"seconds": 0, "outputs": 0} == other | {"seconds": 0, "outputs": 0}


def test_a_mask_and_polygons_in_slabs(run):
    tifffile.imwrite("mask.tif", np.tri(330, 300, dtype=np.uint8), rowsperstrip=4)
    job = ["segment", save("map.tif"), "--mask", "mask.tif", "-q", 300, "--polygons"]
    assert run(*job, "-o", "whole").status == run(*job, "-o", "slabs", *SMALL).status == 0
    with rasterio.open("slabs/map.labels.tif") as file:
        assert (file.crs, file.transform, file.profile["tiled"]) == (PLACE["crs"], PLACE["transform"], True)
        assert_array_equal(labels := file.read(1), tifffile.imread("whole/map.labels.tif"))
    from pyogrio import read_info

    assert read_info("slabs/map.polygons.gpkg")["features"] == labels.max() and not labels[0, 1:].any()


def test_the_preview_is_reduced(run, monkeypatch):
    monkeypatch.setattr(slabs, "PREVIEW_SIDE", 50)
    monkeypatch.setattr(slabs, "LEAST_OUTLINED", 10**6)
    assert run("segment", save("tiled.tif"), "-o", "out", "--preview", "--style", "image", *SMALL).status == 0
    assert_array_equal(Image.open("out/tiled.preview.png"), IMAGE[::7, ::7])


@pytest.mark.parametrize(
    ("command", "name", "remedy"),
    [
        ("segment", "photo.png", "tiled TIFF"),
        ("hierarchy", "tiled.tif", "it needs"),
        ("hierarchy --criterion kl", "tiled.tif", "a hierarchy without that"),
        ("segment", "tiled.tif", "it needs"),
    ],
)
def test_what_does_not_fit_is_refused_with_a_remedy(run, command, name, remedy):
    ran = run(*command.split(), save(name), "-o", "out", "--memory", "150kB")
    assert ran.status == 2 and remedy in ran.errors[0] and files_in(Path()) == [name]


def test_a_full_disk_leaves_nothing(run, monkeypatch):
    def spill(*arguments, spill=tasks.spill):
        if len(list(Path("fast").glob("*/*.maps"))) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return spill(*arguments)

    monkeypatch.setattr(tasks, "spill", spill)
    ran = run("segment", save("tiled.tif"), "-o", "out", "--table", "--scratch", "fast", *SMALL)
    assert ran.status == 75 and "No space" in ran.errors[0] and files_in(Path()) == ["tiled.tif"]


def test_a_signal_leaves_nothing(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.tile(IMAGE, (12, 10, 1)), tile=(64, 64))
    job = [*COMMAND, "segment", "a.tif", "-o", "out", "--scratch", "fast", "--memory", "80MB", "--backend", "cpu"]
    with subprocess.Popen(job, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert any("contracting" in line for line in process.stdout) and list((tmp_path / "fast").iterdir())
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert files_in(tmp_path) == ["a.tif"]


def test_following_takes_its_budget_once(run):
    job = ["segment", save("series.tif"), "-o", "out", "--method", "follow", "--backend", "cpu", "--memory"]
    assert (run(*job, "1MB").status, run(*job, "5MB").status) == (2, 0)


@pytest.mark.parametrize("name", ["scan.nii", "cells.ome.zarr"])
def test_results_in_other_formats_are_known_without_receipts(run, name):
    assert run("segment", save(name), "-o", "out", "--backend", "cpu").status == 0
    shutil.rmtree("out/.gpuseg")
    (labels,) = Path("out").iterdir()
    labels.rename(labels.with_name(labels.name.replace("labels", "cut")))
    assert pictures_in(Path("out")) == []


def die_after_spilling(marker):
    """Run on each worker: the first to spill a slab is killed before it can say so."""
    spill = tasks.spill

    def spill_and_die(*arguments):
        spilled = spill(*arguments)
        marker.with_name(f"spilled-{os.getpid()}").touch()
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return spilled
        os.kill(os.getpid(), signal.SIGKILL)

    tasks.spill = spill_and_die


@pytest.mark.slow
def test_a_cluster_shares_one_pictures_slabs_and_outlives_a_worker(run, tmp_path):
    job = ["segment", save("tiled.tif"), "-q", 900, "--min-size", 5, "--backend", "cpu"]
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**settings, silence_logs=50) as cluster:
        with distributed.Client(cluster) as client:
            client.run(die_after_spilling, tmp_path / "killed")
        ran = run(*job, "-o", "shared", "--scheduler", cluster.scheduler_address, *SMALL)
        for criterion in ("ward", "contour"):
            tree = ["hierarchy", "tiled.tif", "--criterion", criterion, "--backend", "cpu", "--no-sheet"]
            shared = run(*tree, "-o", criterion, "--scheduler", cluster.scheduler_address, "--memory", "14MB")
            assert shared.status == 0 and "walking" in shared.out
            expected = gpuseg.hierarchy(IMAGE, criterion=criterion).cut()
            assert_array_equal(tifffile.imread(f"{criterion}/tiled.cut.tif"), expected)
    assert ran.status == run(*job, "-o", "whole").status == 0
    assert_array_equal(*(tifffile.imread(f"{to}/tiled.labels.tif") for to in ("shared", "whole")))
    assert len(list(tmp_path.glob("spilled-*"))) == 2 and files_in(Path("shared")) == ["tiled.labels.tif"]
