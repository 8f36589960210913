"""Plan a job whose pictures are each made of several files, one for each band."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gpuseg.errors import InputError
from gpuseg.inputs.stacks import split_names
from gpuseg.io.images.formats import is_picture_folder, without_suffix
from gpuseg.jobs.job import Item
from gpuseg.jobs.outputs.own_results import pictures_in
from gpuseg.jobs.plan import Plan


def plan_stacks(inputs: Sequence[Path], output: Path, also_read: Sequence[Path], series: int | None) -> Plan:
    """Files make one stack, in the order given. Each folder makes one, of its pictures in the order of their names."""
    auxiliary = set(map(os.path.realpath, also_read))
    folders = [path for path in inputs if path.is_dir() and not is_picture_folder(path)]
    if folders and len(folders) < len(inputs):
        raise InputError("--stack takes the files of one picture, or a folder for each picture, but not both")
    stacks = [(folder, folder.resolve().name, _bands_in(folder, auxiliary)) for folder in dict.fromkeys(folders)]
    if not folders:
        name = split_names(inputs)[0] if len(inputs) > 1 else without_suffix(inputs[0]).name
        stacks = [(inputs[0], name or "stack", list(inputs))]
    for name, count in Counter(name.casefold() for _, name, _ in stacks).items():
        if count > 1:
            raise InputError(f"{count} of the folders are called {name}, so their results would be too")
    ending = "" if series is None else f".series-{series}"
    items = [
        Item(str(source), str(output / f"{name}{ending}"), bands=tuple(map(str, bands)))
        for source, name, bands in stacks
    ]
    read = {os.path.realpath(band) for item in items for band in item.bands}
    return Plan(items, several=len(items) > 1, others=auxiliary | read)


def _bands_in(folder: Path, auxiliary: set[str]) -> list[Path]:
    bands = [path for path in pictures_in(folder) if os.path.realpath(path) not in auxiliary]
    if not bands:
        raise InputError(f"there are no pictures in {folder}")
    # With its numbers padded, B2 comes before B10.
    return sorted(bands, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold()))
