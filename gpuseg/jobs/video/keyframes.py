"""Find which frame of a clip each of its marker files marks: by name, by number, or page by page."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.inputs.overlay_files import FileOnGrid, Role, check_file, overlays_in
from gpuseg.io.images.formats import without_suffix
from gpuseg.io.vectors import is_vector_file
from gpuseg.jobs.video.markers import is_folder_of_markers, label_images_in


class Markers(NamedTuple):
    """One input's markers, and what it takes to lay them over its frames."""

    path: Path
    on_grid: Callable[[Path, Role], FileOnGrid]  # of the frame that is being fed
    scratch: Callable[[], Path]  # a folder for the frames that wait for a later keyframe
    dimensions: int = 2  # of a frame
    frame_files: Sequence[Path] | None = None  # in order, if the input is a folder


class Keyframes(Mapping[int, np.ndarray]):
    """The markers as `follow` takes them, by their frames' places among those `chosen`. Each is read when needed."""

    def __init__(self, markers: Markers, chosen: range) -> None:
        self._markers = markers
        self._chosen = chosen
        by_frame = _in_folder(markers) if is_folder_of_markers(markers.path) else _in_file(markers, chosen[0])
        self._files = {chosen.index(number): by_frame[number] for number in sorted(by_frame) if number in chosen}
        if not self._files:
            first = min(by_frame)
            raise InputError(
                f"{markers.path} marks none of the frames that are read; the first that it marks is {first}"
            )
        self._warn_of(sorted(number for number in by_frame if number not in chosen), "not among those that are read")

    def __getitem__(self, place: int) -> np.ndarray:
        path = self._files[place]
        labels = self._markers.on_grid(path, "markers").read(self._chosen[place])
        if len(self) == 1 and not labels.any():  # among several, a blank one says that the objects are absent
            raise InputError(f"{path} must mark at least one pixel; 0 means unmarked")
        return labels

    def __contains__(self, place: object) -> bool:
        return place in self._files

    def __iter__(self) -> Iterator[int]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def warn_of_those_after(self, last_reached: int) -> None:
        """A video's length is known only once it has ended."""
        self._warn_of([self._chosen[place] for place in self._files if place > last_reached], "past the end")

    def _warn_of(self, numbers: list[int], reason: str) -> None:
        if numbers:
            which = f"frame {numbers[0]}" + f" and {len(numbers) - 1:,} more" * (len(numbers) > 1)
            warnings.warn(f"{self._markers.path}: unused markers, for {which}, {reason}", stacklevel=1)


def _in_file(markers: Markers, first_chosen: int) -> dict[int, Path]:
    """One label image marks the first chosen frame. A stack marks each frame whose page is not blank."""
    if is_vector_file(markers.path):
        return {first_chosen: markers.path}
    grid = overlays_in(markers.path, "markers")[0].grid
    if not (grid.is_series or len(grid.shape) > markers.dimensions) or grid.shape[0] == 1:
        return {first_chosen: markers.path}
    pages = FileOnGrid(markers.path, "markers", grid.frame(), times=None)
    marked = {number: markers.path for number in range(grid.shape[0]) if pages.read(number).any()}
    if not marked:
        raise InputError(f"{markers.path} marks nothing")
    return marked


def _in_folder(markers: Markers) -> dict[int, Path]:
    numbers = {without_suffix(file).name: number for number, file in enumerate(markers.frame_files or ())}
    by_frame: dict[int, Path] = {}
    for path in label_images_in(markers.path):
        name = without_suffix(path).name
        if markers.frame_files is not None and name not in numbers:
            raise InputError(f"{path} is named after no frame; these have names such as {markers.frame_files[0].name}")
        number = numbers[name] if numbers else _number_in(path, name)
        if by_frame.setdefault(number, path) != path:
            raise InputError(f"{by_frame[number]} and {path} both mark frame {number}; remove one")
        check_file(path, "markers")
    if not by_frame:
        raise InputError(f"{markers.path} holds no label images, and no folder that is named after this input")
    return by_frame


def _number_in(path: Path, name: str) -> int:
    numbers = re.findall("[0-9]+", name)
    if not numbers:
        raise InputError(f"{path} has no frame's number in its name, as 00010.png has")
    return int(numbers[-1])
