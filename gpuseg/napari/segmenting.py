"""The plug-in's work on one picture, which keeps what a slider or a stroke does not change."""

import math
from functools import cached_property
from typing import Any

import numpy as np

import gpuseg
from gpuseg.data.limits import check_size
from gpuseg.methods.hierarchy.dendrogram.markers import LARGEST_MARKER
from gpuseg.methods.objects.search import ObjectOptions


class Segmenter:
    """One thread at a time may use it. `data[index]` may be lazy, and is read on first use."""

    def __init__(self, data: Any, index: tuple[int, ...], rgb: bool, spacing: tuple[float, ...]) -> None:
        self.data = data
        self.index = index
        self.rgb = rgb
        self.spacing = spacing
        self.chosen: dict[str, Any] = {}  # the settings with which objects were last found
        self._cut: tuple[tuple[str, Any], np.ndarray] | None = None
        self._tree_of_objects: gpuseg.Tree | None = None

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

    def _objects(self, options: ObjectOptions) -> np.ndarray:
        picture: dict[str, Any] = self._picture | {"spacing": self.spacing}
        self.chosen = gpuseg.object_settings(**picture, bright=options.bright, scale=options.scale)
        return gpuseg.objects(**picture, **self.chosen)

    def labels(self, method: str, setting: Any, seeds: np.ndarray | None) -> np.ndarray:
        """The regions, as `seeds` correct them. `setting` is the method's: Q, a level, or `ObjectOptions`."""
        if self._cut is None or self._cut[0] != (method, setting):
            if method == "objects":
                found = self._objects(setting)
            else:
                found = self._srm(setting) if method == "srm" else self._tree.cut(level=setting)
            self._cut = (method, setting), found
            self._tree_of_objects = None
        regions = self._cut[1]
        if seeds is None or not regions[seeds != 0].any():
            return regions.copy()
        if method != "objects":
            return corrected(regions, seeds, self._tree.cut(markers=seeds))
        if self._tree_of_objects is None:  # in the whole picture's tree, an object's rim may go with the background
            inside = self._picture | {"mask": regions != 0}
            self._tree_of_objects = gpuseg.hierarchy(**inside, spacing=self.spacing)
        return corrected(regions, seeds, self._tree_of_objects.cut(markers=seeds))

    def measure(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """The table of labels that may have leading axes of length 1. Once there are labels, any thread may call it."""
        image = self._picture["image"]
        spacing = None if set(self.spacing) == {1} else self.spacing
        return gpuseg.regions(labels.reshape(image.shape[: len(self.spacing)]), image, spacing=spacing)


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
