"""Find which marker files belong to which clip of a job, in the file or folder that `--markers` names."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from gpuseg.inputs.overlay_files import check_file
from gpuseg.io.images.formats import is_picture, is_picture_folder, without_suffix
from gpuseg.jobs.job import Item
from gpuseg.jobs.outputs.fingerprints import Source, with_companions

_OTHER_SUFFIXES = (".npy", ".mat", ".gpkg", ".shp", ".geojson")


def is_folder_of_markers(path: Path) -> bool:
    return path.is_dir() and not is_picture_folder(path)


def with_markers(items: list[Item], markers: Path, output: Path, several: bool) -> list[Item]:
    """A file serves every input. A folder holds a file or a folder for each, named as its outputs are.

    For an input that is not one of `several`, a folder without such an entry holds its keyframes.
    """
    if not is_folder_of_markers(markers):
        check_file(markers, "markers")
        return [replace(item, markers=str(markers)) for item in items]

    @cache
    def entries(folder: Path) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            if is_folder_of_markers(path):
                by_name[path.name].append(path)
            elif _is_label_image(path):
                by_name[without_suffix(path).name].append(path)
        return by_name

    def marked(item: Item) -> Item:
        wanted = markers / Path(item.stem).relative_to(output)
        found = entries(wanted.parent).get(wanted.name, [])
        if not several and wanted.name.isdecimal():  # 7.png marks frame 7, even of a clip called 7.mp4
            found = [path for path in found if is_folder_of_markers(path)]
        if not several and not found:
            found = [markers]
        if len(found) == 1:
            return replace(item, markers=str(found[0]))
        if found:
            return replace(item, refusal=f"its markers could be {found[0]} or {found[1]}; remove one")
        return replace(
            item, refusal=f"it has no markers, which would be the folder {wanted} or a file such as {wanted}.png"
        )

    return list(map(marked, items))


def sources_of(markers: Path) -> list[Source]:
    """The files that one input's markers are read from."""
    if not is_folder_of_markers(markers):
        return with_companions(markers)
    files = [file for path in label_images_in(markers) for source in with_companions(path) for file in source.files]
    # A keyframe's name says which frame it marks, and a source counts names only among several files.
    return [Source(markers, files=files * 2 if len(files) == 1 else files)]


def label_images_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not is_folder_of_markers(path) and _is_label_image(path)]


def _is_label_image(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    return is_picture_folder(path) or is_picture(path) or path.suffix.lower() in _OTHER_SUFFIXES
