"""`--resume`, and the ways in which a job may be cut short."""

import errno
import fcntl
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import gpuseg
from gpuseg.cli import main
from gpuseg.jobs.outputs import label_files
from tests.commands import COMMAND, blocks, files_in, report_of, save_pictures

JOB = ["segment", "in", "-o", "out", "--resume", "--backend", "cpu"]


def statuses():
    return [line["status"] for line in report_of(Path("out/report.jsonl"))]


def assert_whole(pictures, **options):
    """Whatever has a result's name is right. Returns how many there are."""
    present = [name for name in pictures if Path("out", name).with_suffix(".labels.tif").exists()]
    for name in present:
        labels = tifffile.imread(Path("out", name).with_suffix(".labels.tif"))
        assert np.array_equal(labels, gpuseg.srm(pictures[name], **options))
    return len(present)


def assert_rerun_completes(run, pictures):
    assert run(*JOB).status == 0
    assert assert_whole(pictures) == len(pictures) == len(files_in(Path("out"))) - 1


def in_child(prepare, *arguments):
    """The exit status of a forked run, which unlike a new process has the engine loaded."""

    def child():
        prepare()
        os._exit(main(arguments))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return process.exitcode


def test_finished_work_is_skipped_until_its_input_or_output_changes(run, tmp_path):
    pictures = save_pictures(tmp_path / "in", ["a.bmp", "b.bmp", "c.bmp", "d.bmp", "e.bmp"])
    run(*JOB)
    before, written = report_of(Path("out/report.jsonl")), Path("out/a.labels.tif").stat().st_mtime_ns
    times = Path("in/b.bmp").stat()
    pictures["b.bmp"] = blocks(99)
    Image.fromarray(pictures["b.bmp"]).save("in/b.bmp")
    os.utime("in/b.bmp", ns=(times.st_atime_ns, times.st_mtime_ns))  # the same size and date, as out of an archive
    Path("out/c.labels.tif").unlink()
    os.truncate("out/d.labels.tif", 100)
    assert run(*JOB, "--shard", "3/5").status == 2
    Path("out/report-3-of-5.jsonl").unlink()
    Path("out/d.labels.tif").unlink()
    Path("out/.gpuseg/e.segment").write_text("{")
    assert_rerun_completes(run, pictures)
    assert statuses() == ["skipped", "done", "done", "done", "done"]
    assert report_of(Path("out/report.jsonl"))[0]["regions"] == before[0]["regions"]
    assert Path("out/a.labels.tif").stat().st_mtime_ns == written


def test_inputs_that_were_staged_anew_are_still_done(run, tmp_path):
    save_pictures(tmp_path / "in", ["a.png"])
    run(*JOB)
    shutil.copytree("in", "copy", copy_function=shutil.copy)
    run("segment", "copy", *JOB[2:])
    assert statuses() == ["skipped"]


@pytest.mark.parametrize(
    ("more", "status"),
    [
        *((more, "done") for more in ("-q 33", "--table", "--preview", "--channels 0", "--value-range 0,99")),
        *((more, "skipped") for more in ("-q auto", "--workers 1", "--backend auto")),
    ],
)
def test_only_options_that_change_the_outputs_redo_the_work(run, tmp_path, more, status):
    save_pictures(tmp_path / "in", ["a.png"])
    run(*JOB)
    run(*JOB, *more.split())
    assert statuses() == [status]


def test_a_changed_mask_redoes_the_work(run, tmp_path):
    save_pictures(tmp_path / "in", ["a.png"])
    for seed, status in [(0, "done"), (0, "skipped"), (1, "done")]:
        Image.fromarray(blocks(seed)[..., 0] > 99).save("in/mask.png")
        run(*JOB, "--mask", "in/mask.png")
        assert statuses() == [status]


def test_a_world_file_that_comes_changes_or_goes_redoes_the_work(run, tmp_path):
    save_pictures(tmp_path / "in", ["a.png"])
    for x, status in [(None, "done"), (100, "done"), (100, "skipped"), (900, "done"), (None, "done")]:
        Path("in/a.pgw").unlink(missing_ok=True)
        if x:
            Path("in/a.pgw").write_text(f"1\n0\n0\n-1\n{x}\n200\n")
        run(*JOB)
        assert statuses() == [status]


@pytest.mark.parametrize("owner", ["a.png", "mask.png"])
def test_a_changed_sidecar_redoes_the_work(run, tmp_path, owner):
    save_pictures(tmp_path / "in", ["a.png", "mask.png"])
    for note, status in [("one", "done"), ("one", "skipped"), ("two", "done")]:
        Path("in", f"{owner}.aux.xml").write_text(f"<PAMDataset><!-- {note} --></PAMDataset>")
        run(*JOB, "--mask", "in/mask.png")
        assert statuses() == [status]


def test_a_changed_ome_companion_redoes_the_work(run):
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(2)
    )
    for seed, status in [(1, "done"), (1, "skipped"), (2, "done")]:
        for c in range(2):
            xml = (
                f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
                f'UUID="urn:uuid:{c}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" '
                f'SizeX="64" SizeY="48" SizeC="2" SizeZ="1" SizeT="1">{planes}</Pixels></Image></OME>'
            )
            tifffile.imwrite(f"{c}.ome.tif", blocks(seed * c)[..., 0], description=xml, metadata=None, ome=False)
        run("segment", "0.ome.tif", *JOB[2:], "--report", "out/report.jsonl")
        assert statuses() == [status]


@pytest.mark.skipif(sys.platform != "linux", reason="sets the size of a pipe")
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_a_signal_leaves_no_partial_output_and_a_rerun_completes_the_job(run, tmp_path, sent, status):
    pictures = save_pictures(tmp_path / "in", [f"{number:0>120}.png" for number in range(50)])
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)  # the job cannot get far ahead of what has been read
    command, deaf_no_more = [*COMMAND, *JOB, "--workers", "2"], lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=writer, stderr=writer, preexec_fn=deaf_no_more) as process:
        os.close(writer)
        with os.fdopen(reader, "rb", 0) as progress:
            assert b" [1/50] " in progress.readline()
            process.send_signal(sent)
            assert b"Traceback" not in progress.read()
    assert process.returncode == status
    finished = assert_whole(pictures)
    assert 0 < finished < len(pictures)
    if sent != signal.SIGKILL:
        assert len(files_in(Path("out"))) == finished + 1
    assert_rerun_completes(run, pictures)
    assert "skipped" in statuses()


def test_a_kill_at_any_rename_never_passes_old_labels_off_as_new(run, tmp_path):
    pictures = save_pictures(tmp_path / "in", ["a.png"])
    coarse = [*JOB, "-q", "0.1"]

    def die_at(fatal):
        calls, rename = count(), os.replace
        os.replace = lambda *paths: os.kill(os.getpid(), 9) if next(calls) == fatal else rename(*paths)

    for fatal in count():
        assert_rerun_completes(run, pictures)
        if in_child(lambda fatal=fatal: die_at(fatal), *coarse) == 0:
            break
        run(*(coarse if fatal % 2 else JOB))
        assert assert_whole(pictures, q=0.1 if fatal % 2 else "auto") == 1
    assert fatal >= 3


def test_a_write_that_the_system_cuts_short_leaves_nothing(run, tmp_path):
    pictures = save_pictures(tmp_path / "in", ["a.png", "z.png"])
    pictures["large.png"] = blocks(5, (640, 640, 3))
    Image.fromarray(pictures["large.png"]).save("in/large.png")
    assert in_child(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)), *JOB) == 75
    assert statuses() == ["done", "failed", "done"]
    assert assert_whole(pictures) == 2 == len(files_in(Path("out"))) - 1
    assert_rerun_completes(run, pictures)


def test_a_full_disk_stops_the_job(run, tmp_path, monkeypatch):
    pictures = save_pictures(tmp_path / "in", [f"{number}.png" for number in range(40)])
    writes = count()

    @contextmanager
    def fill_up(path, *arguments, writing=label_files.labels_writer):
        with writing(path, *arguments) as writer:
            yield writer
        if next(writes) >= 3:
            os.truncate(path, 50)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    with monkeypatch.context() as patch:
        patch.setattr(label_files, "labels_writer", fill_up)
        ran = run(*JOB, "--workers", "1")
    assert ran.status == 75
    assert ran.errors[0].endswith(".labels.tif: No space left on device") and "left for --resume" in ran.out
    assert assert_whole(pictures) == 3 == len(files_in(Path("out"))) - 1
    assert_rerun_completes(run, pictures)


def test_a_fault_worth_retrying_outranks_bad_input(run, tmp_path, monkeypatch):
    save_pictures(tmp_path / "in", ["a.png"])
    Path("in/b.png").touch()
    monkeypatch.setattr("gpuseg.io.labels.LabelsWriter.write", lambda *_: np.empty(1 << 60, np.uint8))
    ran = run(*JOB)
    assert (ran.status, statuses()) == (75, ["failed", "refused"])
    assert any("out of memory" in line for line in ran.errors)


def zarr_status(run, name="a.zarr"):
    assert run("segment", name, *JOB[2:], "--report", "out/report.jsonl").status == 0
    return statuses()[0]


def test_a_zarr_s_chunks_count_with_their_places(run):
    volume = np.zeros((3, 48, 64), np.uint8)
    volume[0] = blocks()[..., 0]
    zarr.create_array("a.zarr", data=volume, chunks=(1, 48, 64), dimension_names=list("zyx"))
    assert [zarr_status(run), zarr_status(run)] == ["done", "skipped"]
    Path("a.zarr/c/0").rename("a.zarr/c/2")  # which changes no file's size, name or times
    assert zarr_status(run) == "done"
    Path("a.zarr/c/1").symlink_to("2")
    assert zarr_status(run) == "done"
    shutil.copytree("a.zarr", "elsewhere/a.zarr")
    assert zarr_status(run, "elsewhere/a.zarr") == "skipped"


def test_a_zarr_s_chunks_count_behind_links(run):
    for seed in (0, 1):
        zarr.create_array(f"{seed}.zarr", data=blocks(seed)[..., 0], compressors=None, dimension_names=list("yx"))
        Path(f"{seed}.zarr/c/loop").symlink_to(".")
    Path("a.zarr").mkdir()
    shutil.copy("0.zarr/zarr.json", "a.zarr")
    for seed, status in [(0, "done"), (0, "skipped"), (1, "done")]:
        Path("a.zarr/c").unlink(missing_ok=True)
        Path("a.zarr/c").symlink_to(f"../{seed}.zarr/c")
        assert zarr_status(run) == status


def test_another_version_keeps_none_of_a_job_s_labels(run, tmp_path, monkeypatch):
    save_pictures(tmp_path / "in", ["a.png", "b.png"])
    with monkeypatch.context() as patch:
        patch.setattr("importlib.metadata.version", lambda _name: "0.0.9")
        run(*JOB, "--shard", "0/2")
    ran = run(*JOB)
    assert statuses() == ["done", "done"]
    assert len(ran.errors) == 1 and "the results of gpuseg 0.0.9 are made again" in ran.errors[0]


def test_a_geopackage_that_is_cut_short_anywhere_is_not_published(run):
    tifffile.imwrite("a.tif", np.random.default_rng(0).integers(0, 2, (64, 64), np.uint8) * 255)
    Path("a.tfw").write_text("1\n0\n0\n-1\n100\n200\n")
    command = ["segment", "a.tif", "-q", "4096", "--polygons", "--backend", "cpu", "-o"]
    run(*command, "whole")
    size = Path("whole/a.polygons.gpkg").stat().st_size
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    for most in (size - 1, size - 20_000, size // 2):
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, usual[1]))  # not in a fork, which can hang once GDAL has run
        try:
            status = run(*command, "out").status
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        assert status == 75 and not files_in(Path("out"))


def test_a_model_counts_by_its_weights(run, tmp_path):
    transformers = pytest.importorskip("transformers")
    save_pictures(tmp_path / "in", ["a.png"])
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=1, patch_size=14)

    def levels_with(model):
        run("hierarchy", *JOB[1:], "--features", model, "--no-sheet")
        return statuses()[0], tifffile.imread("out/a.contours.tif").tobytes()

    found = []
    for _ in range(2):
        transformers.Dinov2Model(config).save_pretrained("model")
        found.append(levels_with("model"))
    assert [status for status, _ in found] == ["done", "done"] and found[0] != found[1]
    assert levels_with("model") == ("skipped", found[1][1])
