import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg import backends
from gpuseg.benchmark import calls, cases, pictures
from gpuseg.benchmark.peers import PEERS, Peer
from gpuseg.cli import main
from tests.pictures import digest

RESULT = cases.Result(1.0, 0.01, 0.02, 3, 100.0, 1000, None, {"sort": 0.001}, 5, "same")


def bench(output, *options):
    return main(["bench", "-o", str(output), "--seconds", "0", *map(str, options)])


def results(output):
    return json.loads((output / "bench.json").read_text())


@pytest.fixture
def two_back_ends(monkeypatch):
    monkeypatch.setattr(backends, "status", lambda: backends.Status(True, "", "a GPU"))


@pytest.mark.slow
def test_it_measures_a_photograph_and_writes_a_table_json_and_a_plot(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo, name = pictures.photograph(100, 120), "=$\\bad{$\x1b[2J.png"
    Image.fromarray(photo).save(name)
    assert bench(tmp_path, name, "--sizes", "96x64", "--methods", "srm,stream", "--no-peers", "--q", 99) == 0

    document = results(tmp_path)
    assert document["labels_agree"] is True and document["machine"]["packages"]["numpy"] == np.__version__
    for row in document["results"]:
        assert row["shape"] == [64, 96] and row["digest"] == digest(gpuseg.srm(photo[:64, :96], 99))
        assert 0 < row["median_ms"] <= row["p95_ms"] and row["median_ms"] < 1e3 * row["cold_start_s"]
        assert row["megapixels_per_second"] == pytest.approx(row["frames_per_second"] * 96 * 64 / 1e6)
        assert bool(row["stages_ms"]) == (row["method"] == "srm")
        assert bool(row["device_mb"]) == (row["backend"] == "cuda")
    table = list(csv.DictReader((tmp_path / "bench.csv").read_text().splitlines()))
    assert len(table) == len(document["results"]) and table[0]["picture"] == f"'{name}"
    assert Image.open(tmp_path / "bench.png").format == "PNG"
    assert "p95 ms" in (text := capsys.readouterr().out) and "\x1b" not in text


def test_differing_labels_fail_the_run(tmp_path, capsys, monkeypatch, two_back_ends):
    monkeypatch.setattr(cases, "measure", lambda case, *_: replace(RESULT, digest=case.backend))
    assert bench(tmp_path, "--sizes", "8x8", "--methods", "hierarchy", "--no-peers") == 1
    assert "labels differ" in capsys.readouterr().err and results(tmp_path)["labels_agree"] is False


def test_a_case_that_fails_keeps_the_others(tmp_path, monkeypatch, two_back_ends):
    def measure(case, *_):
        if case.backend == "cuda":
            raise gpuseg.BackendError("the GPU is out of memory")
        return RESULT

    monkeypatch.setattr(cases, "measure", measure)
    assert bench(tmp_path, "--sizes", "8x8", "--methods", "srm", "--no-peers") == 75
    cpu, cuda = results(tmp_path)["results"]
    assert cpu["median_ms"] == 10 and "out of memory" in cuda["note"] and results(tmp_path)["labels_agree"] is None


def test_superpixels_have_their_peers_where_those_can_run(tmp_path, monkeypatch):
    def measure(case, file, _seconds):
        if case.method == "superpixels":
            counts.append(cases._call(case, np.load(file))().max())
        return RESULT

    counts = []
    monkeypatch.setattr(Peer, "installed", lambda _: True)
    monkeypatch.setattr(cases, "measure", measure)
    assert bench(tmp_path, "--sizes", "8x8,64x64", "--methods", "superpixels", "--backend", "cpu") == 0
    ran = [row["method"] for row in results(tmp_path)["results"] if not row.get("note")]
    assert counts == [64, 200] and ran == ["superpixels", "slic", "superpixels", "seeds", "slic"]


def test_a_slow_peer_is_spared_the_larger_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr(Peer, "installed", lambda _: True)
    monkeypatch.setattr(cases, "measure", lambda *_: replace(RESULT, median=10.0))
    assert bench(tmp_path, "--sizes", "16x16,8x8", "--methods", "hierarchy", "--backend", "cpu") == 0
    small, large = (row for row in results(tmp_path)["results"] if row["backend"] == "peer")
    assert (small["method"], small["median_ms"]) == ("higra", 10_000) and "skipped" in large["note"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sizes", "0x5"], "--sizes"),
        (["--sizes", "100000x100000"], "limit"),
        (["--methods", "slic"], "--methods"),
        (["--generated", "cats"], "--generated"),
        (["--seconds", "nan"], "--seconds"),
        (["absent.png"], "absent.png"),
    ],
)
def test_a_bad_option_gets_one_line(tmp_path, capsys, options, message):
    assert bench(tmp_path / "out", *options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_the_methods_on_labels_and_their_peers(tmp_path, monkeypatch):
    monkeypatch.setattr(cases.memory, "in_fresh_process", lambda work, *arguments: work(*arguments))
    assert bench(tmp_path, "--sizes", "96x64", "--methods", "regions,polygons", "--backend", "cpu", "--q", 99) == 0
    rows = results(tmp_path)["results"]
    assert [row["method"] for row in rows] == ["regions", "polygons", "regionprops", "rasterio"]
    assert rows[0]["regions"] == gpuseg.srm(pictures.photograph(64, 96), 99).max()
    assert rows[0]["digest"] != rows[1]["digest"]


@pytest.mark.slow
def test_bands_guides_and_markers(tmp_path, monkeypatch):
    monkeypatch.setattr(cases.memory, "in_fresh_process", lambda work, *arguments: work(*arguments))
    monkeypatch.setattr(calls, "LEAST_BUDGET", 12_000_000)
    monkeypatch.setattr(Peer, "installed", lambda peer: peer.rival_of == "markers")
    methods = ["srm", "bands", "hierarchy", "features", "edges", "markers"]
    assert bench(tmp_path, "--sizes", "640x480", "--methods", ",".join(methods), "--backend", "cpu") == 0
    rows = {row["method"]: row for row in results(tmp_path)["results"]}
    assert [*rows] == [*methods, "watershed"] and results(tmp_path)["labels_agree"] is True
    assert rows["bands"]["digest"] == rows["srm"]["digest"] and "sort" not in rows["bands"]["stages_ms"]  # not whole
    assert len({rows[method]["digest"] for method in methods}) == 5 and rows["markers"]["regions"] == 64


@pytest.mark.slow
def test_objects_and_their_peer_find_the_generated_nuclei(tmp_path, monkeypatch):
    monkeypatch.setattr(cases.memory, "in_fresh_process", lambda work, *arguments: work(*arguments))
    assert (
        bench(tmp_path, "--sizes", "240x192", "--methods", "objects", "--generated", "nuclei", "--backend", "cpu") == 0
    )
    ours, peer = results(tmp_path)["results"]
    assert (ours["method"], peer["method"]) == ("objects", "threshold")
    assert ours["regions"] == pytest.approx(20, abs=2)
    assert PEERS["threshold"].segment(pictures.nuclei(192, 240)).max() == pytest.approx(20, abs=2)


@pytest.mark.slow
def test_whole_jobs_are_timed_and_their_slowest_stage_is_named(tmp_path, capsys):
    options = ["--sizes", "96x64", "--methods", "clip,folder", "--generated", "photograph,microscopy"]
    assert bench(tmp_path, *options, "--backend", "cpu") == 0
    clip, folder = results(tmp_path)["results"]
    assert list(clip["stages_ms"]) == ["decoding", "segmenting", "tracking", "writing"]
    assert list(folder["stages_ms"]) == ["decoding", "segmenting", "writing", "bookkeeping"]
    text = capsys.readouterr().out
    for row in (clip, folder):
        assert row["regions"] > 1 and row["stages_ms"][row["limited_by"]] == max(row["stages_ms"].values()) > 0
        assert f"limited by {row['limited_by']}" in text
