"""Write labels in the formats that annotation tools open, PNG and COCO, one flat picture at a time."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from gpuseg.data.flat_runs import HostLabels, painted
from gpuseg.io import coco, label_pngs

COCO_SUFFIX = ".coco.json"


class Plane(NamedTuple):
    """One flat picture of an input: all of it, a frame, or a slice."""

    index_in_input: int  # from 0
    file_name: str  # by which a tool finds its pixels
    position: dict[str, Any]  # such as its frame's number


class Encoded(NamedTuple):
    png: bytes | None
    masks: coco.Masks | None


def numbered_name(*numbers: int) -> str:
    """The file name of a frame or a slice that has no file of its own."""
    return "-".join(f"{number:05}" for number in numbers) + ".png"


def encode(labels: HostLabels, formats: Collection[str]) -> Encoded:
    """The work that need not be done in order, so several threads may share it."""
    if not {"png", "coco"}.intersection(formats):
        return Encoded(None, None)
    pixels = painted(labels)
    png = label_pngs.encode(pixels) if "png" in formats else None
    return Encoded(png, coco.encode(pixels) if "coco" in formats else None)


class Annotations(ExitStack):
    """Within the block, writes those of the two that are among the `formats`. `output` gives a suffix's path."""

    def __init__(self, output: Callable[[str], Path], formats: Collection[str], tracked: bool) -> None:
        super().__init__()
        self._output = output
        self._coco = self.enter_context(coco.coco_writer(output(COCO_SUFFIX), tracked)) if "coco" in formats else None
        self._png_paths: dict[str, Path] = {}

    def add(self, encoded: Encoded, plane: Plane, infix: str, category: str = "region", alone: bool = False) -> None:
        """A plane's PNG goes into the folder NAME + `infix`, or is NAME + `infix` + .png if it is `alone`."""
        if encoded.png is not None:
            self._png_path(plane, infix, alone).write_bytes(encoded.png)
        if self._coco and encoded.masks:
            about = {"file_name": plane.file_name, **plane.position}
            self._coco.add(plane.index_in_input + 1, about, encoded.masks, category)

    def _png_path(self, plane: Plane, infix: str, alone: bool) -> Path:
        if alone:
            return self._output(f"{infix}.png")
        if infix not in self._png_paths:
            self._png_paths[infix] = self._output(infix)
            self._png_paths[infix].mkdir()
        return self._png_paths[infix] / Path(plane.file_name).with_suffix(".png")
