"""Find the picture that is meant in a Zarr, and the convention that describes it."""

from pathlib import Path
from typing import Any

from gpuseg.errors import InputError
from gpuseg.io.images import axes
from gpuseg.io.images.layout import FileLayout
from gpuseg.io.images.zarrs import datasets, folders, ome
from gpuseg.io.images.zarrs.opening import open_folder


def describe(path: Path, series: int | None) -> FileLayout:
    root = open_folder(path)
    if hasattr(root, "shape"):
        axes.choose_picture([root.shape], series)
        return _array(root, path)
    if pictures := list(ome.pictures(root)):
        return ome.describe(pictures[axes.choose_picture([picture.name for picture in pictures], series)])
    names = datasets.variables({folder.name: header for folder, header in folders.arrays_in(path)})
    if not names:
        raise InputError("this Zarr group holds no picture; name the folder of one of its arrays")
    return datasets.describe(open_folder(path / names[axes.choose_picture(names, series)]), root)


def _array(array: Any, path: Path) -> FileLayout:
    """An array that is named by itself still means what its groups say."""
    groups = {folder: open_folder(folder) for folder in folders.groups_around(path)}
    for folder, group in groups.items():
        if level := ome.level_at(group, path.resolve().relative_to(folder).as_posix()):
            return ome.describe(level)
    return datasets.describe(array, next(iter(groups.values()), None))
