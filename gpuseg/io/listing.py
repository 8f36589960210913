"""List the files of a picture or an output that is a folder, such as a Zarr."""

import os
from contextlib import suppress
from pathlib import Path


def files_in(path: Path) -> list[Path]:
    """A file itself, or those in a folder at any depth, through links too.

    A folder that two links lead to is listed under both, since each place in a Zarr is another chunk.
    """
    if not path.is_dir():
        return [path]
    files = []
    waiting = [(path, {os.path.realpath(path)})]  # each folder, with those that the links on the way to it led to
    while waiting:
        folder, behind_links = waiting.pop()
        with suppress(PermissionError), os.scandir(folder) as listing:  # a reader that needs the folder says so
            for entry in listing:
                child = folder / entry.name
                if entry.is_dir(follow_symlinks=False):
                    waiting.append((child, behind_links))
                elif entry.is_file():
                    files.append(child)
                elif child.is_dir() and (target := os.path.realpath(child)) not in behind_links:
                    waiting.append((child, behind_links | {target}))
    return sorted(files)
