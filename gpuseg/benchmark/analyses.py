"""The methods that start from `srm`'s labels, which are made beforehand."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import gpuseg

ANALYSES = ("regions", "adjacency", "polygons")


def labels_beside(picture: Path) -> Path:
    return picture.with_name("labels.npy")


def analyse(method: str, backend: str, labels: np.ndarray, picture: np.ndarray) -> Mapping[str, np.ndarray]:
    arguments = (labels, picture) if method == "regions" else (labels,)
    return getattr(gpuseg, method)(*arguments, backend=backend)


def digest(table: Mapping[str, Any]) -> str:
    columns = (b"".join(shape.wkb for shape in it) if it.dtype == object else it.tobytes() for it in table.values())
    return hashlib.sha256(b"".join(columns)).hexdigest()[:12]
