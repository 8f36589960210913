"""The plug-in's work on one picture, which keeps what a slider or a stroke does not change."""

import math
from functools import cached_property
from typing import Any

import numpy as np

import gpuseg
from gpuseg.data.limits import check_size
from gpuseg.methods.hierarchy.dendrogram.markers import LARGEST_MARKER


class Segmenter:
    """One thread at a time may use it. `data[index]` may be lazy, and is read on first use."""

    def __init__(self, data: Any, index: tuple[int, ...], rgb: bool, spacing: tuple[float, ...]) -> None:
        self.data = data
        self.index = index
        self.rgb = rgb
        self.spacing = spacing
        self._cut: tuple[tuple[str, float], np.ndarray] | None = None

    @cached_property
    def _picture(self) -> dict[str, Any]:
        check_size(math.prod(self.data.shape[len(self.index) :][: len(self.spacing)]), 1)
        pixels = np.asanyarray(self.data[self.index])
        if not self.rgb:
            return {"image": pixels, "volume": pixels.ndim == 3}
        opaque = pixels[..., 3] != 0 if pixels.shape[-1] == 4 else None
        return {"image": pixels[..., :3], "volume": pixels.ndim == 4, "mask": opaque}

    @cached_property
    def _tree(self) -> "gpuseg.Tree":
        return gpuseg.hierarchy(**self._picture, spacing=self.spacing)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return gpuseg.settings(**self._picture)

    def _srm(self, q: float) -> np.ndarray:
        """As by default, but for Q."""
        keywords: dict[str, Any] = self._settings | {"q": q}
        return gpuseg.srm(**self._picture, **keywords)

    def labels(self, method: str, setting: float, seeds: np.ndarray | None) -> np.ndarray:
        """The regions of "srm" at the Q `setting`, or of "hierarchy" at that level, as `seeds` correct them."""
        if self._cut is None or self._cut[0] != (method, setting):
            found = self._srm(setting) if method == "srm" else self._tree.cut(level=setting)
            self._cut = (method, setting), found
        regions = self._cut[1]
        if seeds is None or not regions[seeds != 0].any():
            return regions.copy()
        return corrected(regions, seeds, self._tree.cut(markers=seeds))


def corrected(regions: np.ndarray, seeds: np.ndarray, seeded: np.ndarray) -> np.ndarray:
    """A region with seeds of one value takes it, and one with several is divided as in `seeded`.

    The other regions stay, with labels above those of the seeds.
    """
    marked = (seeds != 0) & (regions != 0)
    touched = regions[marked]
    values = seeds[marked].astype(np.int32)
    count = int(regions.max())
    if int(values.max()) + count > LARGEST_MARKER:
        raise gpuseg.InputError(f"the seeds' values must be at most {LARGEST_MARKER - count:,}")
    new_labels = np.arange(count + 1, dtype=np.int32) + values.max()
    new_labels[0] = 0
    new_labels[touched] = values
    divided = np.zeros(count + 1, bool)
    divided[touched[new_labels[touched] != values]] = True
    return np.where(divided[regions], seeded, new_labels[regions])
