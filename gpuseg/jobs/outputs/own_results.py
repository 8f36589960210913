"""Recognise gpuseg's own output files in a folder, so that a job does not take them for inputs."""

import re
from collections.abc import Collection
from pathlib import Path

from gpuseg.io.authorship import is_in_colour, is_own
from gpuseg.io.images.formats import is_picture, without_suffix
from gpuseg.jobs.outputs import receipts

_TIME = r"(?:\.t[0-9]+)?"
_FORMAT = r"\.(?:tif|ome\.zarr|nii\.gz)"
_LABELS = re.compile(rf"(?P<stem>.+)\.labels{_TIME}{_FORMAT}", re.DOTALL)
_CUT_NAME = r"cut(?:-[0-9]+)?|(?:level|size)-[0-9.]+|seeded|contours"
_CUT = re.compile(rf"(?P<stem>.+)\.(?:{_CUT_NAME}){_TIME}{_FORMAT}", re.DOTALL)
_PNGS = re.compile(rf"(?P<stem>.+)\.(?:labels|{_CUT_NAME}){_TIME}(?:\.png)?", re.DOTALL)  # or a folder of them
_PREVIEW = re.compile(rf"(?P<stem>.+)\.(?:preview|sheet){_TIME}\.(?:png|mp4)", re.DOTALL)
_OTHER = re.compile(rf"(?P<stem>.+)\.(?!ome\.)[a-z][a-z0-9-]*{_TIME}\.(?:tif|png)", re.DOTALL)


def results_among(folder: Path, names: Collection[str]) -> set[str]:
    """Those of the `names` in `folder` that are results.

    A result is listed in a receipt, or has a result's name and says that gpuseg wrote it. Labels that an editor has
    saved again no longer say so, nor do early previews. They are known by the files of the same stem beside them.
    """
    found = receipts.written_in(folder).intersection(names) if receipts.FOLDER in names else set()
    pictures = {without_suffix(Path(name)).name for name in names} | set(names)
    labelled = set()
    for name in names:
        if match := _LABELS.fullmatch(name) or _CUT.fullmatch(name):
            expected = match.re is _LABELS or match["stem"] in pictures
            if name in found or is_own(folder / name) or (expected and not is_in_colour(folder / name)):
                found.add(name)
                labelled.add(match["stem"])
        elif (match := _PNGS.fullmatch(name)) and _is_or_holds_own_png(folder / name):
            found.add(name)
            labelled.add(match["stem"])
    for name in set(names) - found:
        preview = _PREVIEW.fullmatch(name)
        if (preview and preview["stem"] in labelled) or (_OTHER.fullmatch(name) and is_own(folder / name)):
            found.add(name)
    if "bench.json" in names:
        found.add("bench.png")
    return found


def _is_or_holds_own_png(path: Path) -> bool:
    return is_own(path) or any(map(is_own, path.glob("*.png")))


def pictures_in(folder: Path) -> list[Path]:
    """The pictures that lie directly in `folder`, results aside."""
    names = {path.name for path in folder.iterdir()}
    return [folder / name for name in sorted(names - results_among(folder, names)) if is_picture(folder / name)]
