"""A run removes only what it has just made untrue, and never changes an input."""

import errno
import os
import shutil
import warnings
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from gpuseg.jobs.outputs.fingerprints import Source
from gpuseg.jobs.outputs.transaction import Provenance, Transaction
from tests.commands import blocks, files_in, report_of, save_pictures

OUT = Path("out")


def contents(folder=OUT):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


def publish(texts, command="hierarchy", overwrite=False):
    """A run on the file `input` that writes these texts, by suffix."""
    with Transaction(OUT / "a", command, Provenance(Source(Path("input"))), overwrite) as transaction:
        for suffix, text in texts.items():
            transaction.path(suffix).write_text(text)
        transaction.commit()


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("input").write_text("pixels")


SUBJECTS = {
    ".labels.tif": [".regions.csv", ".preview.png"],
    ".cut.tif": [".cut.regions.csv"],
    ".cut.t0.ome.zarr": [".cut.t0.polygons.geojson"],
    ".level-0.tif": [".level-0.preview.png"],
    ".level-0.5.nii.gz": [".level-0.5.regions.csv", ".level-0.5.polygons.gpkg"],
    ".tree.npz": [".sheet.png"],
}


@pytest.mark.parametrize("seed", range(10))
def test_after_any_runs_each_description_is_there_just_if_it_is_true(source, seed):
    rng, expected = np.random.default_rng(seed), {}
    for _ in range(25):
        texts = {}
        for subject in rng.choice(list(SUBJECTS), 2, replace=False).tolist():
            texts[subject] = f"labels {rng.integers(2)}"
            for description in SUBJECTS[subject]:
                if rng.random() < 0.4:
                    texts[description] = texts[subject]
                elif expected.get(description) != texts[subject]:
                    expected.pop(description, None)
        publish(texts)
        expected |= texts
        assert contents() == {f"a{suffix}": text.encode() for suffix, text in expected.items()}


def test_a_table_goes_if_the_pixels_changed_under_equal_labels(source):
    publish({".labels.tif": "labels", ".regions.csv": "means"})
    Path("input").write_text("PIXELS")
    publish({".labels.tif": "labels"})
    assert files_in(OUT) == ["a.labels.tif"]


def test_a_table_goes_when_another_command_replaces_its_labels(source):
    publish({".labels.tif": "one", ".regions.csv": "of one"}, "segment")
    publish({".cut.tif": "a cut"}, "hierarchy")
    assert "a.regions.csv" in files_in(OUT)
    publish({".labels.tif": "two"}, "video")
    assert files_in(OUT) == ["a.cut.tif", "a.labels.tif"]


def test_what_stays_and_may_not_fit_is_told(source):
    publish({".labels.tif": "one"})
    with pytest.warns(UserWarning, match=r"a\.regions\.csv and out/a\.labels\.tif are from different runs"):
        publish({".regions.csv": "of some labels"})
    Path("input").write_text("PIXELS")
    with pytest.warns(UserWarning, match=r"made before the input changed: out/a\.labels\.tif"):
        publish({".cut.tif": "a cut"})
    assert len(files_in(OUT)) == 3


@pytest.mark.parametrize("others", [{}, {".cut.tif": "stays"}], ids=["alone", "beside a cut"])
def test_a_rename_that_fails_leaves_the_earlier_result_whole(source, monkeypatch, others):
    publish({".labels.tif": "old", ".regions.csv": "of old", ".tree.npz": "old"} | others)
    before = contents(), Path("out/.gpuseg/a.hierarchy").read_bytes()
    rename = os.replace
    for fatal in count():
        calls = count()

        def flaky(*paths, calls=calls, fatal=fatal):
            if next(calls) == fatal:
                raise OSError(errno.EIO, "Input/output error")
            rename(*paths)

        monkeypatch.setattr(os, "replace", flaky)
        try:
            publish({".labels.tif": "new", ".tree.npz": "new"})
            break
        except OSError:
            assert (contents(), Path("out/.gpuseg/a.hierarchy").read_bytes()) == before
    assert fatal >= 6 and "a.regions.csv" not in contents()


def test_a_write_protected_result_stays_and_an_empty_one_does_not(run, tmp_path):
    save_pictures(tmp_path, ["a.png"])
    command = ["segment", "a.png", "-o", "out"]
    run(*command, "--table")
    before = contents()
    for name in before:
        (OUT / name).chmod(0o444)
    assert "is write-protected" in run(*command, "-q", 0.1).errors[0] and contents() == before
    ran = run(*command, "-q", 0.1, "--overwrite")
    assert ran.status == 0 and "a.regions.csv is from an earlier run" in ran.errors[0]
    for path in ("out/a.labels.tif", "out/.gpuseg/a.segment"):  # as after a power cut
        os.truncate(path, 0)
    assert run(*command, "--resume").status == 0 and contents() == before


def test_each_cut_keeps_its_own_table_and_preview(run, tmp_path):
    save_pictures(tmp_path, ["a.png"])
    command = ["hierarchy", "a.png", "-o", "out", "--table", "--preview"]
    run(*command, "-n", 2)
    before = contents()
    assert run(*command, "-n", 3, "--no-sheet").errors == []
    assert before.items() < contents().items()


@pytest.mark.parametrize("report", ["in/tile.tif", "in/a.pgw", "in/b.zarr/zarr.json", "mask.png.aux.xml", "link"])
def test_the_report_replaces_no_file_of_an_input(run, tmp_path, report):
    save_pictures(tmp_path, ["in/a.png", "mask.png"])
    tifffile.imwrite("in/tile.tif", blocks()[..., 0])
    tiles = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename></SimpleSource>'
        for name in ("tile.tif", "missing.tif")
    )
    band = f'<VRTRasterBand band="1" dataType="Byte">{tiles}</VRTRasterBand>'
    Path("in/mosaic.vrt").write_text(f'<VRTDataset rasterXSize="64" rasterYSize="48">{band}</VRTDataset>')
    Path("in/a.pgw").write_text("1\n0\n0\n-1\n100\n200\n")
    Path("mask.png.aux.xml").write_text("<PAMDataset></PAMDataset>")
    Path("link").hardlink_to("in/a.pgw")
    zarr.create_array("in/b.zarr", data=blocks()[..., 0])
    before = contents(tmp_path)
    inputs = ["in/a.png", "in/mosaic.vrt", "in/b.zarr", "--mask", "mask.png"]
    ran = run("segment", *inputs, "-o", "out", "--report", report, "--overwrite")
    assert (ran.status, len(ran.errors)) == (2, 1) and contents(tmp_path) == before


@pytest.mark.parametrize("place", ["-o a.zarr/labels", "-o out --report a.zarr/r", "-o out --scratch a.zarr"])
def test_nothing_is_written_within_an_input_zarr(run, tmp_path, place):
    zarr.create_array("a.zarr", data=blocks()[..., 0])
    before = sorted(tmp_path.rglob("*"))
    assert "lies within the input" in run("segment", "a.zarr", *place.split()).errors[0]
    assert sorted(tmp_path.rglob("*")) == before


def test_the_report_of_another_command_or_shard_stays(run, tmp_path):
    Path("in").mkdir()
    Image.fromarray(blocks()).save("in/a.png")
    shutil.copy("in/a.png", "in/b.png")
    run("segment", "in", "-o", "out")
    run("hierarchy", "in", "-o", "out", "--no-sheet", "--overwrite")
    assert "q" in report_of(OUT / "report.1.jsonl")[0] and "basins" in report_of(OUT / "report.jsonl")[0]
    shards = [run("segment", "in", "-o", "out", "--report", "r", "--shard", shard) for shard in ("0/2", "0/2", "1/2")]
    assert [ran.status for ran in shards] == [0, 0, 2] and "is the report of shard 0/2" in shards[2].errors[0]


def test_overviews_of_labels_that_are_replaced_are_told_of(source):
    publish({".labels.tif": "one"})
    Path("out/a.labels.tif.ovr").write_text("of one")
    with warnings.catch_warnings(action="error"):
        publish({".labels.tif": "one"})
    with pytest.warns(UserWarning, match=r"a\.labels\.tif\.ovr belongs to"):
        publish({".labels.tif": "two"})


def test_whoever_may_write_outputs_may_write_their_receipts(source):
    OUT.mkdir()
    OUT.chmod(0o1777)
    publish({".labels.tif": "one"})
    assert (OUT / ".gpuseg").stat().st_mode == OUT.stat().st_mode


def test_files_that_are_taken_for_results_are_counted(run, tmp_path):
    save_pictures(tmp_path / "in", ["a.png"])
    tifffile.imwrite("in/a.labels.tif", blocks()[..., 0])
    assert "1 done; passed over 1 earlier result;" in run("segment", "in", "-o", "out").out
