"""`gpuseg score`, and the label files that it reads."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from gpuseg import metrics

LABELS, TRUTH, OTHER = np.random.default_rng(0).integers(0, 5, (3, 12, 16), np.uint8)
COLOURS = np.uint8([[0, 0, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0], [255, 255, 255]])


def with_palette(name):
    image = Image.fromarray(TRUTH)
    image.putpalette([7] * 768)  # every entry has the same colour
    image.save(name)


WRITERS = {
    "grey.png": lambda name: Image.fromarray(TRUTH).save(name),
    "deep.png": lambda name: Image.fromarray(TRUTH + np.uint16(60000)).save(name),
    "colours.png": lambda name: Image.fromarray(COLOURS[TRUTH]).save(name),
    "clear.png": lambda name: Image.fromarray(np.dstack([COLOURS[TRUTH % 4], np.uint8(TRUTH < 4) * 255])).save(name),
    "palette.png": with_palette,
    "palette.tif": with_palette,
    "signed.tif": lambda name: tifffile.imwrite(name, TRUTH * np.int32(-100000)),
    "deep-colours.tif": lambda name: tifffile.imwrite(name, COLOURS[TRUTH] * np.uint16(256), photometric="rgb"),
    "array.npy": lambda name: np.save(name, TRUTH * 1.0),
}


@pytest.fixture
def score(run):
    tifffile.imwrite("labels.tif", LABELS)
    return lambda *arguments: json.loads(run("score", "labels.tif", *arguments, "--json").out)


@pytest.mark.parametrize("name", WRITERS)
def test_truth_as_tools_save_it(score, name):
    WRITERS[name](name)
    assert score(name) == pytest.approx(metrics.scores(LABELS, TRUTH))


def test_several_annotations_and_a_mask(score):
    savemat("people.mat", {"groundTruth": [{"Segmentation": TRUTH}, {"Segmentation": OTHER}]})
    Image.fromarray(OTHER > 0).save("mask.png")
    expected = metrics.scores(LABELS, [TRUTH, OTHER, LABELS], mask=OTHER > 0)
    assert score("people.mat", "labels.tif", "--mask", "mask.png") == pytest.approx(expected)


def test_boundaries_on_request(run, score):
    savemat("people.mat", {"groundTruth": [{"Segmentation": TRUTH}, {"Segmentation": OTHER}]})
    expected = {f"boundary_{name}": value for name, value in metrics.boundaries(LABELS, [TRUTH, OTHER]).items()}
    assert score("people.mat", "--boundaries") == pytest.approx(score("people.mat") | expected)
    assert run("score", "labels.tif", "labels.tif", "--boundaries").out.splitlines()[-1].startswith("boundary F")
    np.save("volume.npy", [TRUTH, OTHER])
    assert "shape (H, W)" in run("score", "volume.npy", "volume.npy", "--boundaries").errors[0]


def test_the_table(run, score):
    lines = run("score", "labels.tif", "labels.tif").out.splitlines()
    assert lines[0].startswith("covering")
    assert [float(line.split()[-1]) for line in lines] == [1, 1, 0, 0, 0, 0, 100, 0, 0]


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("gone.png", lambda name: None, "gone.png"),
        ("empty.png", lambda name: Path(name).touch(), "empty"),
        ("turned.png", lambda name: Image.fromarray(TRUTH.T).save(name), "has shape (16, 12)"),
        ("lossy.jpg", lambda name: Image.fromarray(TRUTH).save(name), "JPEG"),
        ("other.mat", lambda name: savemat(name, {"x": TRUTH}), "groundTruth"),
        ("objects.npy", lambda name: np.save(name, np.array([{}])), "cannot be decoded"),
    ],
)
def test_a_bad_file_gets_one_line(run, score, name, write, message):
    write(name)
    ran = run("score", "labels.tif", name)
    assert (ran.status, ran.out, len(ran.errors)) == (2, "", 1)
    assert name in ran.errors[0] and message in ran.errors[0]
