"""Which files a job takes, what it calls their outputs, and what it reports."""

import errno
import os
import pty
import subprocess
from contextlib import suppress
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import gpuseg
from gpuseg.jobs.plan import plan
from tests.commands import COMMAND, files_in, report_of, save_pictures


def stems(*inputs):
    return {item.source: os.path.relpath(item.stem, "out") for item in plan([*map(Path, inputs)], Path("out")).items}


def test_outputs_mirror_the_tree_and_the_report_tells_of_each(run, tmp_path):
    outputs = {"a.bmp": "a.bmp", "a.png": "a.png", "b.v2.TIF": "b.v2", "bare": "bare", "x/a.png": "x/a"}
    pictures = save_pictures(tmp_path / "in", outputs)
    for other in ("notes.txt", "LICENSE", "._a.png"):
        (tmp_path / "in" / other).write_text("not a picture")
    os.mkfifo(tmp_path / "in/pipe")
    ran = run("segment", "in", "-o", "out")
    assert (ran.status, ran.errors) == (0, [])
    assert "5 done; passed over 3 other files" in ran.out
    assert files_in(tmp_path / "out") == sorted(["report.jsonl", *(f"{stem}.labels.tif" for stem in outputs.values())])
    for line, (name, stem) in zip(report_of(tmp_path / "out/report.jsonl"), outputs.items(), strict=True):
        labels = gpuseg.srm(pictures[name])
        assert np.array_equal(tifffile.imread(f"out/{stem}.labels.tif"), labels)
        assert (line["input"], line["outputs"]) == (f"in/{name}", [f"out/{stem}.labels.tif"])
        assert (line["status"], line["backend"], line["regions"]) == ("done", "cpu", labels.max())
        assert line["seconds"] > 0


def test_several_arguments_keep_as_much_of_their_paths_as_tells_them_apart(run, tmp_path):
    save_pictures(tmp_path, ["p/a.png", "p/b.png", "q/a.png", "r/day/c.png", "s/day/c.png"])
    assert stems("p/b.png", "q/a.png", "./q/a.png") == {"p/b.png": "b", "q/a.png": "a"}
    assert stems("p/a.png", "q/a.png") == {"p/a.png": "p/a", "q/a.png": "q/a"}
    assert stems("p", "q", "p/b.png") == {"p/a.png": "p/a", "p/b.png": "p/b", "q/a.png": "q/a"}
    assert stems("r/day", "s/day") == {"r/day/c.png": "r/day/c", "s/day/c.png": "s/day/c"}


@pytest.mark.parametrize("seed", range(20))
def test_no_two_inputs_share_a_name_even_where_case_does_not_count(run, tmp_path, seed):
    rng = np.random.default_rng(seed)
    parts = [["a", "A", "a.png", "a~2", "a.png~2", "\u00e9", "e\u0301"], [".png", ".PNG", ".tif"]]
    (tmp_path / "in").mkdir()
    for _ in range(12):
        (tmp_path / "in" / "".join(map(rng.choice, parts))).touch()
    given = {stem.lower().replace("e\u0301", "\u00e9") for stem in stems("in").values()}
    assert len(given) == len(files_in(tmp_path / "in"))


@pytest.mark.parametrize("outputs", [["in/out"] * 2, ["in"] * 2, ["in/first", "in/second"], ["in/x", "in"]], ids=str)
def test_results_inside_the_input_are_not_read_back(run, tmp_path, outputs):
    save_pictures(tmp_path / "in", ["a.png", "y/b.png"])
    for output in outputs:
        assert run("segment", "in", "-o", output, "--preview").status == 0
        assert [line["input"] for line in report_of(Path(output, "report.jsonl"))] == ["in/a.png", "in/y/b.png"]


def test_links_are_followed_but_not_round_a_loop(run, tmp_path):
    save_pictures(tmp_path, ["in/a.png", "elsewhere/b.png"])
    Path("in/loop").symlink_to(".")
    Path("in/linked").symlink_to("../elsewhere")
    Path("in/c.png").symlink_to("a.png")
    assert stems("in") == {"in/a.png": "a", "in/c.png": "c", "in/linked/b.png": "linked/b"}


def test_each_folder_is_visited_once_and_goes_by_its_own_name(run, tmp_path):
    names = save_pictures(tmp_path / "in", [f"{number}/a.png" for number in range(10)])
    for one, other in permutations(range(10), 2):
        Path(f"in/{one}/see{other}").symlink_to(f"../{other}")
    Path("in/knot").symlink_to("knot")
    assert list(stems("in")) == [f"in/{name}" for name in names]


@pytest.mark.parametrize("place", ["loop", "loop/inside"])
def test_a_loop_of_links_is_bad_input_wherever_it_stands(run, tmp_path, place):
    save_pictures(tmp_path / "in", ["a.png"])
    Path("loop").symlink_to("loop")
    commands = ["segment {} -o out", "segment in -o {}", "segment in/a.png -o {}", "segment in -o out --report {}"]
    commands += ["segment in -o out --mask {}", "video {} -o out", "video in -o {}", "demo -o {}", "score {0} {0}"]
    for command in [*commands, "hierarchy in -o out --initial {}", "bench {}"]:
        ran = run(*command.format(place).split())
        assert (ran.status, len(ran.errors)) == (2, 1), command


@pytest.mark.slow
def test_folders_deeper_than_the_interpreter_s_stack_or_the_system_s_paths(run, tmp_path):
    for depth in range(2100):
        Path("d").mkdir()
        os.chdir("d")
        if depth == 1100:
            save_pictures(Path(), ["a.png"])
    os.chdir(tmp_path)
    ran = run("segment", "d", "-o", "out")
    done = Path("out", "d/" * 1100, "a.labels.tif").exists()
    subprocess.run(["rm", "-r", "d", "out"], check=True)  # which `shutil.rmtree` cannot
    assert done and ran.status == 2 and [line[-18:] for line in ran.errors] == ["File name too long"]


@pytest.mark.parametrize(
    "arguments", ["in", "in/a.png in/a.labels.tif", "in/a.png link.tif", "in/a.png --mask link.tif"]
)
def test_an_input_is_never_overwritten(run, tmp_path, arguments):
    save_pictures(tmp_path / "in", ["a.png", "a.labels.tif"])
    Path("link.tif").symlink_to("in/a.labels.tif")
    before = Path("in/a.labels.tif").read_bytes()
    ran = run("segment", *arguments.split(), "-o", "in")
    assert (ran.status, len(ran.errors)) == (2, 1)
    assert "would overwrite the input in/a.labels.tif" in ran.errors[0]
    assert Path("in/a.labels.tif").read_bytes() == before


def test_a_later_run_does_not_take_another_pictures_output(run, tmp_path):
    pictures = save_pictures(tmp_path, ["monday/a.png", "tuesday/a.png"])
    run("segment", "monday", "-o", "out")
    ran = run("segment", "tuesday", "-o", "out")
    assert ran.status == 2 and "is the result for" in ran.errors[0]
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), gpuseg.srm(pictures["monday/a.png"]))
    Path("out/a.labels.tif").unlink()
    assert run("segment", "tuesday", "-o", "out").status == 0


def test_bad_files_are_reported_and_the_rest_are_done(run, tmp_path):
    save_pictures(tmp_path / "in", ["a.png", "z.png"])
    Path("in/cut.png").write_bytes(Path("in/a.png").read_bytes()[:500])
    Path("in/gone.png").symlink_to("nowhere")
    Path("in/phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    ran = run("segment", "in", "-o", "out")
    assert (ran.status, len(ran.errors)) == (2, 3)
    report = report_of(tmp_path / "out/report.jsonl")
    assert [line["status"] for line in report] == ["done", "refused", "refused", "refused", "done"]
    assert "cut off" in report[1]["error"]
    assert files_in(tmp_path / "out") == ["a.labels.tif", "report.jsonl", "z.labels.tif"]


def test_shards_share_out_the_files_and_write_their_own_reports(run, tmp_path):
    names = save_pictures(tmp_path / "in", ["a.bmp", "a.png", "b.png", "x/c.png"])
    assert [run("segment", "in", "-o", "out", "--shard", f"{index}/3").status for index in range(3)] == [0, 0, 0]
    reports = [report_of(tmp_path / f"out/report-{index}-of-3.jsonl") for index in range(3)]
    assert [*map(len, reports)] == [2, 1, 1]
    assert sorted(line["input"] for report in reports for line in report) == [f"in/{name}" for name in names]
    assert "4 skipped" in run("segment", "in", "-o", "out", "--resume").out
    assert run("segment", "in", "-o", "out", "--shard", "8/9").status == 0


NAMES = ["[red]a[!red].png", "b\x1b[2J\n.png", "=c,é\u202e.png", os.fsdecode(b"\xff.png")]


def test_file_names_stay_text(run, tmp_path):
    save_pictures(tmp_path / "in", NAMES)
    ran = run("segment", "in", "-o", "out")
    lines = ran.out.splitlines()
    assert (ran.status, len(lines)) == (0, len(NAMES) + 1)
    assert all(line.isprintable() for line in lines)
    assert [line["input"] for line in report_of(tmp_path / "out/report.jsonl")] == sorted(f"in/{n}" for n in NAMES)


def test_a_terminal_gets_a_bar_and_the_names_as_text(run, tmp_path):
    save_pictures(tmp_path / "in", NAMES)
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "300"}
    with subprocess.Popen([*COMMAND, "segment", "in", "-o", "out"], stdout=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", 0) as file, suppress(OSError):
            while more := file.read(4096):
                shown += more
    assert process.returncode == 0
    assert "━".encode() in shown and b"in/[red]a[!red].png" in shown and rb"b\x1b[2J\n.png" in shown
    assert b"\x1b[2J" not in shown


def test_a_folder_that_may_not_be_read_is_reported(run, tmp_path, monkeypatch):
    save_pictures(tmp_path / "in", ["a.png", "locked/b.png"])
    scandir = os.scandir

    def guarded(path):  # permissions would not stop root
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert run("segment", "in", "-o", "out").status == 2
    assert [line["status"] for line in report_of(tmp_path / "out/report.jsonl")] == ["done", "refused"]
    assert run("segment", "in/locked", "-o", "out").errors == ["gpuseg: error: in/locked: Permission denied"]


def test_a_disk_s_own_folders_are_passed_over_if_they_may_not_be_read(run, tmp_path, monkeypatch):
    save_pictures(tmp_path / "in", ["a.png", "lost+found/b.png", "x/lost+found/c.png"])
    scandir = os.scandir

    def guarded(path):
        if str(path) == "in/lost+found":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert list(stems("in")) == ["in/a.png", "in/x/lost+found/c.png"]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_the_header_that_napari_leaves_does_not_stop_a_search(run, tmp_path, zarr_format):
    save_pictures(tmp_path / "in", ["a.png", "x/b.png"])
    zarr.create_array("in/c.zarr", data=np.ones((8, 8), np.uint8), zarr_format=zarr_format)
    for name in ("in", "in/x"):
        zarr.open_group(name, mode="a", zarr_format=zarr_format)
    assert list(stems("in")) == ["in/a.png", "in/c.zarr", "in/x/b.png"]
    assert run("segment", "in/a.png", "-o", "in/x/out").status == 0
