import csv

import numpy as np

from gpuseg.io.tables import table_writer


def write_table(path, columns):
    with table_writer(path) as append:
        append(columns)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_numbers_come_back_exactly(tmp_path):
    means = np.random.default_rng(0).normal(size=40_000)
    write_table(tmp_path / "a.csv", {"label": np.arange(40_000) + 2**40, "mean": means})
    header, *body = rows(tmp_path / "a.csv")
    assert header == ["label", "mean"]
    assert [(int(label), float(mean)) for label, mean in body] == list(enumerate(means.tolist(), 2**40))


def test_blocks_share_a_header_and_a_scalar_fills_its_column(tmp_path):
    with table_writer(tmp_path / "a.csv") as append:
        append({"t": 0, "label": np.array([], int)})
        append({"t": 1, "label": [4, 5]})
    assert rows(tmp_path / "a.csv") == [["t", "label"], ["1", "4"], ["1", "5"]]


def test_text_stays_text(tmp_path):
    write_table(tmp_path / "a.csv", {"name": ["=1+1", "@x", 'a,"b"\nc', "é"], "value": -1})
    assert rows(tmp_path / "a.csv")[1:] == [["'=1+1", "-1"], ["'@x", "-1"], ['a,"b"\nc', "-1"], ["é", "-1"]]


def test_numbers_that_are_not_finite_keep_their_names(tmp_path):
    write_table(tmp_path / "a.csv", {"score": [0.5, np.nan, -np.inf]})
    assert rows(tmp_path / "a.csv")[1:] == [["0.5"], ["nan"], ["-inf"]]
