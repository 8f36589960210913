"""Find a job's inputs, and give each a name for its outputs that no other has."""

import os
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images.formats import is_picture, is_picture_folder, without_suffix
from gpuseg.jobs.job import Item
from gpuseg.jobs.outputs.fingerprints import place_of, with_companions
from gpuseg.jobs.outputs.own_results import results_among

_REPORT_START = b'{"input": '
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")  # at a disk's root, and closed to users


@dataclass
class Plan:
    items: list[Item] = field(default_factory=list)  # in an order that every shard agrees on
    passed_over: int = 0  # files that are not inputs
    results: int = 0  # files that were taken for gpuseg's own, and passed over too
    several: bool = False  # whether the arguments could stand for more than one input
    others: set[str] = field(default_factory=set)  # real paths that are read too: a mask, and what links lead to

    def check_report(self, path: Path) -> None:
        """Refuse a report that would replace a picture, or any file that reading the inputs depends on."""
        self.check_outside_inputs(path)
        if not path.is_file():
            return
        named = [Path(source) for source in chain(self.others, (item.source for item in self.items))]
        # Listing every input's files means opening each, which a rerun into the last report is spared.
        files = named if _starts_as_report(path) else chain.from_iterable(map(_files_of, named))
        if any(os.path.exists(file) and path.samefile(file) for file in files):  # noqa: PTH110, which never raises
            raise InputError(f"the report would overwrite the input {path}")
        if is_picture(Path(os.path.realpath(path))) and not _starts_as_report(path):  # a damaged input lists no files
            raise InputError(f"the report would overwrite the picture {path}")

    def check_outside_inputs(self, path: Path) -> None:
        """Refuse to write within a picture that is a folder, as a Zarr is, since that would change it."""
        place = Path(os.path.realpath(path))
        for folder in filter(is_picture_folder, (place, *place.parents)):
            sources = chain(self.others, (item.source for item in self.items))
            if any(os.path.isdir(source) and folder.samefile(source) for source in sources):  # noqa: PTH112
                raise InputError(f"{path} lies within the input {folder}, which gpuseg does not change")


def _files_of(picture: Path) -> list[Path]:
    try:
        return [file for source in with_companions(picture) for file in source.files]
    except (InputError, OSError):  # the job reports it
        return [picture]


def _starts_as_report(path: Path) -> bool:
    with buckets.open_file(path) as file:
        return file.read(len(_REPORT_START)) in (_REPORT_START, b"")


class InputKind(NamedTuple):
    """What a command takes as one input."""

    noun: str
    find: Callable[[Path, set[str], Plan], list[Path]]  # those that an argument stands for; the rest is as for `walk`
    without_suffix: Callable[[Path, Path], Path]  # of a name, given the input that has it


def _find_pictures(root: Path, visited: set[str], result: Plan) -> list[Path]:
    """A picture may be stored as a folder."""
    is_searched = root.is_dir() and not is_picture_folder(root)
    return sorted(walk(root, visited, result, is_picture)) if is_searched else [root]


PICTURES = InputKind("picture", _find_pictures, lambda name, _picture: without_suffix(name))


def plan(
    inputs: Sequence[Path],
    output: Path,
    also_read: Sequence[Path] = (),
    series: int | None = None,
    kind: InputKind = PICTURES,
) -> Plan:
    """Outputs mirror the tree under each folder. `also_read` are inputs, such as a mask, not to be segmented."""
    auxiliary = set(map(os.path.realpath, also_read))
    result = Plan(others=set(auxiliary))
    visited = {os.path.realpath(output), *auxiliary} - set(map(os.path.realpath, inputs))
    roots = dict(sorted({Path(place_of(root)): root for root in inputs}.items()))
    found = {place: kind.find(root, visited, result) for place, root in roots.items()}
    searched = [place for place, root in roots.items() if found[place] != [root]]
    result.several = len(inputs) > 1 or bool(searched)

    real_folder = cache(os.path.realpath)
    sources: dict[str, str] = {}  # a file that is named twice is done once
    mirrored: list[str] = []
    shortened: list[str] = []
    for place, prefix in _prefixes(list(roots), searched):
        root = roots[place]
        for source in found[place]:
            entry = str(Path(real_folder(source.parent), source.name))
            if entry in sources or (source != root and entry in auxiliary):
                continue
            sources[entry] = str(source)
            name = prefix / source.relative_to(root)
            mirrored.append(str(name))
            shortened.append(str(kind.without_suffix(name, source)))
            if os.path.islink(source):  # noqa: PTH114, which unlike the method never raises
                result.others.add(os.path.realpath(source))
    if not sources:
        raise InputError(f"there are no {kind.noun}s in {', '.join(map(str, inputs))}")

    ending = "" if series is None else f".series-{series}"
    stems = [output / f"{stem}{ending}" for stem in _stems(mirrored, shortened)]
    folders = {real_folder(stem.parent) for stem in stems}
    taken = _suffixes_by_stem({path for path in chain(sources, result.others) if str(Path(path).parent) in folders})
    result.items = [
        Item(source, str(stem), tuple(taken.get(_folded(str(Path(real_folder(stem.parent), stem.name))), ())))
        for source, stem in zip(sources.values(), stems, strict=True)
    ]
    return result


def _prefixes(places: list[Path], searched: list[Path]) -> Iterator[tuple[Path, Path]]:
    """Where each argument lands in the output: under its name, and as many of its parents as tell it from others."""
    namesakes = defaultdict(list)
    for place in places:
        namesakes[place.name].append(place.parent)
    common = {name: os.path.commonpath(parents) for name, parents in namesakes.items()}
    for place in places:
        yield place, Path() if searched == [place] else place.relative_to(common[place.name])


def walk(root: Path, visited: set[str], result: Plan, is_wanted: Callable[[Path], bool]) -> Iterator[Path]:
    """The wanted files under `root`, and the pictures that are folders. `result` counts the other files.

    Each folder is visited once. Links come last, so a folder that lies in the tree goes by its own name.
    """
    waiting = deque([(root, os.path.realpath(root))])
    while waiting:
        folder, place = waiting.popleft()
        if place in visited:
            continue
        visited.add(place)
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            if folder is root:
                raise
            if folder.name not in _SYSTEM_FOLDERS and folder.parent.name not in _SYSTEM_FOLDERS:
                yield folder  # to be reported like any input that cannot be read
            continue
        results = results_among(folder, entries.keys()) & entries.keys()
        result.results += len(results)
        for name in sorted(entries.keys() - results):
            path = folder / name
            is_link = entries[name].is_symlink()
            if name.startswith("."):
                continue
            is_folder = os.path.isdir(path) if is_link else entries[name].is_dir()  # noqa: PTH112
            if _is_input(path, is_folder, is_wanted):
                yield path
            elif not is_folder:
                result.passed_over += 1
            elif is_link:
                waiting.append((path, os.path.realpath(path)))
            else:
                waiting.appendleft((path, f"{place.rstrip(os.sep)}{os.sep}{name}"))


def _is_input(path: Path, is_folder: bool, is_wanted: Callable[[Path], bool]) -> bool:
    try:
        return is_picture_folder(path) if is_folder else is_wanted(path)
    except OSError:
        return True  # such as a path that is too long: the job reports it


def _folded(name: str) -> str:
    """Names that differ in case or in how accents are spelled are one name on some disks."""
    return unicodedata.normalize("NFC", name).casefold()


def _stems(paths: list[str], short: list[str]) -> list[str]:
    """Each path without its suffix; with it where two would be the same; and with a number where that is not enough."""
    uses = Counter(map(_folded, short))
    stems = [stem if uses[_folded(stem)] == 1 else path for stem, path in zip(short, paths, strict=True)]
    wanted = set(map(_folded, stems))
    given = set()
    for index, stem in enumerate(stems):
        if _folded(stem) in given:
            stems[index] = next(name for n in count(2) if _folded(name := f"{stem}~{n}") not in wanted)
            wanted.add(_folded(stems[index]))
        given.add(_folded(stem))
    return stems


def _suffixes_by_stem(paths: set[str]) -> dict[str, list[str]]:
    """Every way to read each path as a stem and a suffix."""
    suffixes = defaultdict(list)
    for path in map(_folded, paths):
        for dot in range(path.rfind(os.sep) + 1, len(path)):
            if path[dot] == ".":
                suffixes[path[:dot]].append(path[dot:])
    return suffixes
