"""Columns of numbers and text, as CSV."""

import csv
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import ArrayLike

from gpuseg.io import atomic

Columns = Mapping[str, ArrayLike]

_ROWS_AT_ONCE = 1 << 12  # a row of Python objects takes many times the memory of its arrays
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[Columns], None]]:
    """Give a function that appends rows to a table, which appears at `path` when the block ends.

    The first call's column names make the header. A scalar, such as a frame number, fills its column.
    """
    with (
        atomic.writing(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        header: list[str] = []

        def append(columns: Columns) -> None:
            if not header:
                header.extend(columns)
                writer.writerow(map(_as_text, header))
            arrays = np.broadcast_arrays(*(np.atleast_1d(columns[name]) for name in header))
            for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
                some = [array[start : start + _ROWS_AT_ONCE] for array in arrays]
                if all(column.dtype.kind in "iuf" and np.isfinite(column).all() for column in some):
                    file.write("\n".join(map(",".join, zip(*map(_digits, some), strict=True))) + "\n")
                else:
                    writer.writerows(zip(*map(_cells, some), strict=True))

        yield append


def _digits(column: np.ndarray) -> list[str]:
    """The shortest text that reads back exactly, several times faster than `repr` gives it."""
    return orjson.dumps(column.tolist())[1:-1].decode().split(",")


def _cells(column: np.ndarray) -> list[Any]:
    if column.dtype.kind in "biuf":
        return column.tolist()
    return [_as_text(cell) if isinstance(cell, str) else cell for cell in column.tolist()]


def _as_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
