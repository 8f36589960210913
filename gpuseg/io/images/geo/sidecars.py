"""The files beside a picture that GDAL would read with it."""

import os
from pathlib import Path

_AFTER_NAME = (".aux.xml", ".msk", ".MSK", ".ovr", ".OVR", ".aux", ".AUX")
_AFTER_STEM = (".aux", ".AUX", ".tab", ".TAB", ".prj", ".PRJ", ".RPB", ".rpb", "_rpc.txt", "_RPC.TXT")


def beside(picture: Path) -> list[Path]:
    name = str(picture)  # as text, since this runs for every file of a job
    stem = name.removesuffix(picture.suffix)
    candidates = [*(name + ending for ending in _AFTER_NAME), *(stem + ending for ending in _AFTER_STEM)]
    return [*world_files(picture), *map(Path, filter(_exists, dict.fromkeys(candidates)))]


def world_files(picture: Path) -> list[Path]:
    """NAME.tfw and its kin, in the order in which they count."""
    suffix = picture.suffix.lower()
    stem = str(picture).removesuffix(picture.suffix)
    endings = (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld") if suffix else ()
    candidates = (stem + spelling for ending in endings for spelling in (ending, ending.upper()))
    return list(map(Path, filter(_exists, candidates)))


def _exists(name: str) -> bool:
    return os.access(name, os.F_OK)  # `os.path.exists` raises and catches an error for each miss, and most are misses
