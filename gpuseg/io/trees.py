"""A hierarchy's arrays in one .npz file."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.data.picture import on_host
from gpuseg.errors import InputError
from gpuseg.io import atomic
from gpuseg.io.arrays import read_archive
from gpuseg.io.damage import decoding

FORMAT_VERSION = 1
TYPES = {"basins": np.int32, "merges": np.int32, "costs": np.float64, "forced": np.bool_, "levels": np.float64}


def write_tree(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    # NumPy's own writer has no choice of effort, and its effort takes longer than building the tree.
    with atomic.writing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for name, value in {"format_version": FORMAT_VERSION, **fields}.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, on_host(value), allow_pickle=False)


def read_tree(path: str | os.PathLike[str]) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        try:
            with decoding():
                stored = read_archive(file)
                version = int(stored["format_version"])
                if version == FORMAT_VERSION:
                    return _checked(stored)
        except InputError as error:
            raise InputError(f"{os.fspath(path)} is not a gpuseg tree, or is damaged: {error.__cause__}") from error
    raise InputError(f"{os.fspath(path)} has tree format version {version}, which needs a later gpuseg")


def _checked(stored: Any) -> dict[str, Any]:
    """The tree's fields. Compiled code indexes by them unchecked, so they must make a tree."""
    arrays = {name: stored[name].astype(kind, "C", "same_kind", copy=False) for name, kind in TYPES.items()}
    basins, merges, costs, forced, levels = arrays.values()
    finest, automatic, steps = int(stored["finest"]), int(stored["automatic"]), np.arange(len(merges))
    if merges.shape != (len(steps), 2) or not costs.shape == forced.shape == levels.shape == steps.shape:
        raise ValueError("its merges, costs and levels differ in number")
    if basins.ndim not in (2, 3) or basins.min() < 0 or not basins.max() == finest <= basins.size:
        raise ValueError(f"its basins are not labelled 1 to {finest}")
    kept, gone = merges.T
    if not ((kept > 0) & (kept < gone) & (gone <= finest)).all() or not finest - len(steps) <= automatic <= finest:
        raise ValueError("it names regions that it does not have")
    last_step = np.full(finest + 1, len(steps))
    last_step[gone] = steps
    if (last_step[gone] != steps).any() or (last_step[kept] < steps).any():
        raise ValueError("a region merges after it has gone")
    if not (np.diff(levels, prepend=0, append=1) >= 0).all():
        raise ValueError("its levels do not rise from 0 to 1")
    spacing = tuple(stored["spacing"].astype(float).tolist()) if "spacing" in stored else None
    if spacing is not None and (len(spacing) != basins.ndim or not all(0 < step < np.inf for step in spacing)):
        raise ValueError("its spacing is not one positive number for each axis")
    return {
        **arrays,
        "finest": finest,
        "automatic": automatic,
        "criterion": str(stored["criterion"]),
        "spacing": spacing,
    }
