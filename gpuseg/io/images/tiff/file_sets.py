"""OME-TIFF and Micro-Manager headers, which spread a picture over files and say how many planes to expect."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from tifffile import TiffFile

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images import formats
from gpuseg.io.images.tiff.damage import check_directories
from gpuseg.io.images.tiff.quiet import quietly

_HARMLESS_PLANES = 1 << 21  # tifffile makes a list with an entry for each before it looks for them
_LEAST_PLANE_BYTES = 32  # a page's tags alone take more


@contextmanager
def open_set(source: Path | IO[bytes]) -> Iterator[TiffFile]:
    """The file, with its set's metadata wherever that is kept, once it is safe to ask for its series."""
    with _open(source) as tiff:
        with quietly():
            check_directories(tiff)
            root, files = _metadata(tiff)
            _check_planes(tiff, root, files)
        if root is None or _ome_of(tiff.ome_metadata).find("{*}BinaryOnly") is None:
            yield tiff
            return
    root.attrib.pop("UUID", None)  # it names the file that holds the metadata, which tifffile would take for this one
    with _open(source, omexml=ElementTree.tostring(root, "unicode")) as tiff:
        yield tiff


def companions(path: Path) -> list[Path]:
    """The other files of the set that `path` belongs to."""
    with _open(path) as tiff, quietly():
        return _metadata(tiff)[1]


def _open(source: Path | IO[bytes], omexml: str | None = None) -> TiffFile:
    with quietly():
        return TiffFile(source, omexml=omexml)


def _ome_of(text: str | bytes | None) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(text or "")
    except ElementTree.ParseError:  # tifffile then goes by the pages
        return ElementTree.Element("OME")


def _metadata(tiff: TiffFile) -> tuple[ElementTree.Element | None, list[Path]]:
    """The set's OME metadata, if there is any, and those of its other files that exist."""
    root = _ome_of(tiff.ome_metadata) if tiff.is_ome else None
    folder = Path(tiff.filehandle.dirname)
    own = folder / tiff.filename
    names = set()
    pointer = None if root is None else root.find("{*}BinaryOnly")
    if pointer is not None:
        names.add(name := pointer.get("MetadataFile", ""))
        buckets.fetch_named(own, [folder / name])
        root = _kept_in(folder / name) if tiff.filehandle.is_file and (folder / name).is_file() else None
    if not tiff.filehandle.is_file:
        return root, []
    if root is not None:
        names |= {uuid.get("FileName", "") for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    if tiff.is_micromanager and "_MMStack" in tiff.filename:
        names |= {path.name for path in folder.glob(glob.escape(tiff.filename.split("_MMStack")[0]) + "_MMStack*.tif")}
    paths = [folder / name for name in sorted(names - {tiff.filename, ""})]
    if buckets.holds(own):
        if tiff.is_ndtiff:
            raise InputError("NDTiff files can name others, so they are not read from a bucket; copy it to a disk")
        uuids = [] if root is None else [element for element in root.iter() if element.tag.endswith("UUID")]
        followed = {uuid.get("FileName", "") for uuid in uuids} - {tiff.filename, ""}  # tifffile is this lenient
        buckets.fetch_named(own, [*paths, *(folder / name for name in followed)])
    for path in paths:
        if path.exists() and not path.is_file():  # tifffile would wait on a pipe
            raise InputError(f"{path.name}, of its set, is not an ordinary file")
    return root, [path for path in paths if path.exists()]


def _kept_in(path: Path) -> ElementTree.Element:
    if not formats.TIFF.begins(formats.first_bytes(path)):
        return ElementTree.fromstring(path.read_bytes())
    with TiffFile(path) as master:
        return _ome_of(master.ome_metadata)


def _check_planes(tiff: TiffFile, root: ElementTree.Element | None, others: list[Path]) -> None:
    declared = max(0 if root is None else _ome_planes(root), _micro_manager_planes(tiff))
    stored = tiff.filehandle.size + sum(path.stat().st_size for path in others)
    if declared > max(_HARMLESS_PLANES, stored // _LEAST_PLANE_BYTES):
        raise InputError(f"its header promises {declared:,} planes, which {stored:,} bytes cannot hold")


def _ome_planes(root: ElementTree.Element) -> int:
    planes = 0
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        counts = (data.get("PlaneCount", data.get("NumPlanes", 1)) for data in pixels.iterfind("{*}TiffData"))
        planes += max(abs(prod(int(pixels.get(f"Size{axis}", 1)) for axis in "ZCT")), sum(map(abs, map(int, counts))))
    for along in root.iterfind(".//*[@Start][@End]"):  # an extra axis folded into one of the five
        if "Along" in along.tag:
            planes += int(
                abs((float(along.attrib["End"]) - float(along.attrib["Start"])) / float(along.get("Step", 1)))
            )
    return planes


def _micro_manager_planes(tiff: TiffFile) -> int:
    settings = tiff.micromanager_metadata if tiff.is_mmstack else None
    if not settings or not len(settings.get("IndexMap", ())):
        return 0
    listed = settings["IndexMap"][:, :4].max(axis=0).tolist()
    planned = (int(settings.get("Summary", {}).get(key, 1)) for key in ("Channels", "Slices", "Frames", "Positions"))
    # A recording that was stopped early plans more than it lists, and tifffile believes the plan only of a set.
    is_set = "_MMStack" in tiff.filename and len(_metadata(tiff)[1]) > 0
    return prod(max(last + 1, plan if is_set else 1) for last, plan in zip(listed, planned, strict=True))
