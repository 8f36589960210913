"""Keep a labels layer's features equal to its objects' measurements, also while the user edits it."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Labels
from napari.qt.threading import create_worker

Measure = Callable[[np.ndarray], dict[str, np.ndarray]]
MOST_BLANK_ROWS = 100_000


class Features:
    """One measurement runs at a time, off the interface's thread."""

    def __init__(self, layer: Labels) -> None:
        self._layer = layer
        self._measure: Measure | None = None
        self._measured: int | None = None  # the checksum of the labels that the features describe
        self._worker: Any = None
        self._outdated = False
        # A fill can send `paint` before it has changed the labels, and undoing a stroke sends only `set_data`.
        for event in (layer.events.paint, layer.events.labels_update, layer.events.set_data):
            event.connect(lambda _event: self._refresh())  # unlike a method, a lambda lives as long as the layer

    @property
    def busy(self) -> bool:
        return self._worker is not None

    def measure_with(self, measure: Measure | None) -> None:
        """The layer has new labels. None leaves them without features."""
        if self._measure is not None:
            self._layer.features = {}
        self._measure = measure
        self._measured = None
        self._refresh()

    def _refresh(self) -> None:
        self._outdated = self.busy
        if self._measure is None or self.busy:
            return
        measure = self._measure
        measured = self._measured
        data = self._layer.data

        def work() -> tuple[int, dict[str, np.ndarray] | None]:
            labels = np.array(data)  # a stroke may change them meanwhile, and then starts another measurement
            now = checksum(labels)
            return now, None if now == measured else measure(labels)

        self._worker = create_worker(work)
        self._worker.returned.connect(lambda result: self._show(*result))
        self._worker.finished.connect(self._finish)
        self._worker.start()

    def _show(self, measured: int, table: dict[str, np.ndarray] | None) -> None:
        if table is not None and not self._outdated:
            self._measured = measured
            self._layer.features = as_features(table)

    def _finish(self) -> None:
        self._worker = None
        if self._outdated:
            self._refresh()


def as_features(table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """napari's status bar looks a label up in the column `index`, but its table widget takes row N for label N.

    So the background and any unused label get a blank row.
    """
    labels = table.pop("label")
    rows = int(labels.max(initial=0)) + 1
    if rows > len(labels) + MOST_BLANK_ROWS:
        return {"index": labels} | table
    columns = np.full((len(table), rows), np.nan)
    columns[:, labels] = list(table.values())
    return {"index": np.arange(rows)} | dict(zip(table, columns, strict=True))


def checksum(labels: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(labels).data)
