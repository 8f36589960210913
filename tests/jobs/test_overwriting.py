"""The one rule: a file is replaced only if gpuseg wrote it for the same input, and nobody has changed it since."""

import json
import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from tests.commands import blocks, files_in, report_of, save_pictures

STORED = Path(__file__).parent / "stored"
STORED_RECEIPT = STORED / "receipt-0.1.0.json"
BENCH = "bench --sizes 64x64 --methods srm --no-peers --seconds 0 --backend cpu -o out"
OUTPUTS = [
    ("segment in/a.png -o out --table --preview", "a.labels.tif a.regions.csv a.preview.png"),
    ("segment in -o out", "report.jsonl"),
    ("segment in/a.png -o out --report out/mine.txt", "mine.txt"),
    ("hierarchy in/a.png -o out -n 3", "a.cut-3.tif a.tree.npz a.contours.tif a.sheet.png"),
    ("video in -o out --table --preview", "in.labels.tif in.regions.csv in.preview.mp4"),
    ("demo -o out", "gpuseg-demo.png gpuseg-demo.labels.tif"),
    (BENCH, "bench.json"),
]


def contents(folder="out"):
    return {name: Path(folder, name).read_bytes() for name in files_in(Path(folder)) if name != "report.jsonl"}


def correct(path):
    """Change one byte, and keep the size and the date."""
    times, old = Path(path).stat(), Path(path).read_bytes()
    Path(path).write_bytes(new := old[:-2] + bytes([old[-2] ^ 1]) + old[-1:])
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    return new


@pytest.mark.parametrize(("command", "names"), OUTPUTS, ids=[names.split()[0] for _, names in OUTPUTS])
@pytest.mark.slow
def test_every_command_replaces_its_own_outputs_and_no_changed_one(run, tmp_path, command, names):
    save_pictures(tmp_path / "in", ["a.png"])
    assert run(*command.split()).status == 0
    for name in names.split():
        corrected, before = correct(Path("out", name)), contents()
        ran = run(*command.split())
        assert ran.status == 2 and name in ran.errors[-1] and "--overwrite" in ran.errors[-1]
        assert Path("out", name).read_bytes() == corrected and contents() == before
        assert run(*command.split(), "--overwrite").status == 0
        assert Path("out", name).read_bytes() != corrected
    assert run(*command.split()).status == 0


@pytest.mark.parametrize("kind", ["file", "link", "dangling link", "folder"])
def test_what_gpuseg_did_not_write_stays(run, tmp_path, kind):
    save_pictures(tmp_path, ["a.png"])
    Path("notes").write_text("mine")
    table = Path("a.regions.csv")
    {
        "file": lambda: table.write_text("mine"),
        "link": lambda: table.symlink_to("notes"),
        "dangling link": lambda: table.symlink_to("unmounted"),
        "folder": table.mkdir,
    }[kind]()
    before = table.lstat()
    assert run("segment", "a.png", "-o", ".", "--table").status == 2
    assert (
        table.lstat()[:7] == before[:7]
        and table.lstat().st_ctime_ns == before.st_ctime_ns
        and not Path("a.labels.tif").exists()
    )
    assert run("segment", "a.png", "-o", ".", "--table", "--overwrite").status == (2 if kind == "folder" else 0)
    assert Path("notes").read_text() == "mine"


@pytest.mark.parametrize("command", ["segment {}/clip/0.png", "video {}/clip"])
def test_the_same_input_is_the_same_path_or_the_same_content(run, tmp_path, command):
    save_pictures(tmp_path, ["monday/clip/0.png", "tuesday/clip/0.png"])

    def status(day, q):
        return run(*command.format(day).split(), "-o", "out", "-q", q).status

    assert status("monday", 32) == 0
    Path("monday").rename("moved")
    assert status("tuesday", 32) == 2  # although the first is gone
    assert status("moved", 0.1) == 0
    Image.fromarray(blocks(7)).save("moved/clip/0.png")
    assert status("moved", 64) == 0


def test_commands_honour_each_other_s_receipts(run, tmp_path):
    save_pictures(tmp_path, ["a.gif", "other/a.gif"])
    assert run("segment", "a.gif", "-o", "out").status == 0
    assert "is the result for" in run("video", "other/a.gif", "-o", "out").errors[-1]
    assert run("video", "a.gif", "-o", "out").status == 0


@pytest.mark.parametrize(("command", "_names"), OUTPUTS[:-1], ids=[names.split()[0] for _, names in OUTPUTS[:-1]])
def test_a_file_that_holds_what_would_be_written_needs_no_receipt(run, tmp_path, command, _names):
    save_pictures(tmp_path / "in", ["a.png"])
    run(*command.split())
    shutil.rmtree("out/.gpuseg")
    assert run(*command.split()).status == 0


def test_without_a_receipt_other_labels_stay(run, tmp_path):
    save_pictures(tmp_path, ["a.png"])
    run("segment", "a.png", "-o", "out")
    shutil.rmtree("out/.gpuseg")
    assert run("segment", "a.png", "-o", "out", "-q", 0.1).status == 2


def test_results_of_5a866c2_are_known_by_their_receipts(run):
    shutil.copytree(STORED / "5a866c2", ".", dirs_exist_ok=True)
    Path("out/receipts").rename("out/.gpuseg")
    ran = run("segment", "a.pgm", "b.zarr", "-o", "out", "-q", 0.1)
    assert (ran.status, ran.errors) == (0, [])
    assert sorted(path.name for path in Path("out").glob("[ab].*")) == ["a.labels.tif", "b.labels.ome.zarr"]


@pytest.mark.parametrize(("more_bytes", "status"), [(0, 0), (1, 2)])
def test_a_receipt_of_the_first_release_counts_by_size(run, more_bytes, status):
    Path("a.pgm").write_bytes(b"P5 8 8 255\n" + bytes(range(0, 256, 4)))
    Path("out/.gpuseg").mkdir(parents=True)
    shutil.copy(STORED_RECEIPT, "out/.gpuseg/a.segment")
    for name, size in json.loads(STORED_RECEIPT.read_text())["sizes"].items():
        Path("out", name).write_bytes(bytes(size + more_bytes))
    assert run("segment", "a.pgm", "-o", "out").status == status
    assert Path("out/a.regions.csv").exists() == (not any(Path("out/a.labels.tif").read_bytes())) == bool(status)


@pytest.mark.parametrize("command", ["segment in/in.png", "video in"])
def test_a_table_or_preview_goes_with_its_labels_unless_it_was_changed(run, tmp_path, command):
    save_pictures(tmp_path / "in", ["in.png"])
    run(*command.split(), "-o", "out", "--table", "--preview")
    before = contents()
    assert run(*command.split(), "-o", "out").errors == [] and contents() == before
    run(*command.split(), "-o", "out", "-q", 0.1)
    assert files_in(Path("out")) == ["in.labels.tif"]
    run(*command.split(), "-o", "out", "--table")
    corrected = correct("out/in.regions.csv")
    ran = run(*command.split(), "-o", "out", "--overwrite", "-q", 0.1)
    assert ran.status == 0 and "stays because it was changed" in ran.errors[0]
    assert Path("out/in.regions.csv").read_bytes() == corrected


def test_earlier_cuts_stay_and_can_be_replaced_later(run, tmp_path):
    save_pictures(tmp_path, ["a.png", "other.png"])
    command = ["hierarchy", "a.png", "-o", "out", "--no-sheet", "--no-tree", "--no-contours"]
    run(*command, "-n", 2)
    run(*command, "-n", 3)
    before = contents()
    assert list(before) == ["a.cut-2.tif", "a.cut-3.tif"]
    shutil.copy("other.png", "a.png")
    assert run(*command, "-n", 2).status == 0 and contents()["a.cut-2.tif"] != before["a.cut-2.tif"]


def test_a_stale_preview_that_is_now_an_input_stays(run, tmp_path):
    save_pictures(tmp_path, ["a.png"])
    run("segment", "a.png", "-o", ".", "--preview")
    assert run("segment", "a.png", "-o", ".", "--mask", "a.preview.png").status == 0
    assert Path("a.preview.png").exists()


def test_a_report_that_was_named_belongs_to_its_inputs(run, tmp_path):
    save_pictures(tmp_path, ["monday/a.png", "tuesday/a.png"])
    shutil.copytree("monday", "copy")
    statuses = [
        run("segment", day, "-o", f"out-{day}", "--report", "r").status for day in ("monday", "copy", "tuesday")
    ]
    assert statuses == [0, 0, 2] and report_of(Path("r"))[0]["input"] == "copy/a.png"
    assert run("segment", "monday", "-o", "out", "--report", "tuesday/a.png").status == 2
    assert run("segment", "monday", "-o", "out", "--report", "monday/a.png", "--overwrite").status == 2
    assert run("segment", "monday", "-o", "out", "--report", os.devnull).status == 0


def test_the_default_report_of_other_inputs_moves_aside(run, tmp_path):
    save_pictures(tmp_path, ["monday/a.png", "tuesday/b.png"])
    assert [run("segment", day, "-o", "out").status for day in ("monday", "tuesday", "tuesday")] == [0, 0, 0]
    reports = {path.name: report_of(path)[0]["input"] for path in Path("out").glob("*.jsonl")}
    assert reports == {"report.1.jsonl": "monday/a.png", "report.jsonl": "tuesday/b.png"}


@pytest.mark.parametrize("receipts", ["kept", "deleted"])
@pytest.mark.slow
def test_no_command_takes_results_for_input(run, tmp_path, receipts):
    own = ["a.png", "b.png", "brain.cut.tif", "holiday.preview.png"]
    save_pictures(tmp_path / "in", own)
    for command in ("segment --preview", "hierarchy -n 2 --level 0.5", "video"):
        assert run(*command.split(), "in", "-o", "in").status == 0
    tifffile.imwrite("in/a.labels.tif", np.ones((48, 64), np.uint16))  # as an editor would save them
    Image.fromarray(blocks()).save("in/a.preview.png")
    Path("in/b.labels.tif").unlink()
    if receipts == "deleted":
        shutil.rmtree("in/.gpuseg")
    assert run("segment", "in", "-o", "out").status == 0
    assert [line["input"] for line in report_of(Path("out/report.jsonl"))] == [f"in/{name}" for name in own]
    assert "4 frames in" in run("video", "in", "-o", "out").out
    assert run(*BENCH.split(), "in").out.count("\nin/") == len(own)


def save_scientific(name):
    """A picture whose labels keep its format or its position."""
    pixels = blocks()[..., 0]
    if name.endswith(".nii.gz"):
        nibabel.save(nibabel.Nifti1Image(np.dstack([pixels] * 2), np.eye(4)), name)
    elif name.endswith(".zarr"):
        group, axes = zarr.create_group(name), [{"name": axis, "type": "space"} for axis in "yx"]
        group.create_array("0", data=pixels)
        level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2.0, 2.0]}]}
        group.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
    else:
        tifffile.imwrite(name, pixels, metadata={"PhysicalSizeX": 2, "PhysicalSizeY": 2} if ".ome" in name else None)
    if name.endswith("map.tif"):
        Path(name).with_suffix(".tfw").write_text("1\n0\n0\n-1\n100\n200\n")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.ome.zarr", "a.ome.tif", "map.tif"])
def test_labels_of_every_format_need_no_receipt_and_are_not_input(run, name):
    Path("in").mkdir()
    save_scientific(f"in/{name}")
    job = ["segment", "in", "-o", "in", "--resume", *["--polygons"] * (name == "map.tif")]
    assert "1 picture in" in run(*job).out and "1 skipped" in run(*job).out
    shutil.rmtree("in/.gpuseg")
    ran = run(*job)
    assert (ran.status, ran.errors) == (0, []) and "1 picture in" in ran.out and "1 done" in ran.out
