"""Write labels as a COCO annotation file, with a run-length mask for each region."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
import orjson

from gpuseg.errors import InputError
from gpuseg.io import atomic
from gpuseg.io.authorship import SOFTWARE

MOST_PIXELS = 2**29 - 1  # pycocotools misreads a number of more than six digits, of five bits each with the sign

_DIGIT_BITS = 5
_CONTINUED = 1 << _DIGIT_BITS  # set in each digit of a number but its last
_FIRST_CHARACTER = ord("0")
_SPOOLED_BYTES = 1 << 20


class Masks(NamedTuple):
    """The regions of one picture, in the order of their labels."""

    shape: tuple[int, ...]
    labels: list[int]
    areas: list[int]
    boxes: list[list[int]]  # x, y, width and height
    counts: list[str]  # in COCO's compressed form


def check_size(shape: tuple[int, ...]) -> None:
    if (pixels := shape[-2] * shape[-1]) > MOST_PIXELS:
        raise InputError(f"it has {pixels:,} pixels, and the limit for --format coco is {MOST_PIXELS:,}")


def encode(labels: np.ndarray) -> Masks:
    """Each region of a picture as a mask of its own. 0 is no region. The work grows with the runs, not the regions."""
    check_size(labels.shape)
    starts, stops, names = _runs_by_label(labels)
    if not len(names):
        return Masks(labels.shape, [], [], [], [])
    firsts = np.flatnonzero(np.append(True, names[1:] != names[:-1]))  # each region's first run
    areas = np.add.reduceat(stops - starts, firsts)
    boxes = _boxes(starts, stops, firsts, len(labels))
    counts = _compressed(*_counts(starts, stops, firsts, labels.size))
    return Masks(labels.shape, names[firsts].tolist(), areas.tolist(), boxes.tolist(), counts)


def _runs_by_label(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start, stop and label of each run down the columns, which COCO lays end to end."""
    height, width = labels.shape
    begins = np.empty(labels.shape, bool)  # found row by row, since transposing the labels takes far longer
    np.not_equal(labels[1:], labels[:-1], out=begins[1:])
    begins[0] = np.append(True, labels[0, 1:] != labels[-1, :-1])
    in_raster_order = np.flatnonzero(begins).astype(np.int32)
    y = in_raster_order // width
    x = in_raster_order - y * width
    by_column = _stable_order(x)
    starts = (x * height + y).take(by_column)
    stops = np.append(starts[1:], np.int32(labels.size))
    names = labels.take(in_raster_order).take(by_column)
    by_label = _stable_order(names)[len(names) - np.count_nonzero(names) :]
    return starts.take(by_label), stops.take(by_label), names.take(by_label)


def _stable_order(keys: np.ndarray) -> np.ndarray:
    """NumPy sorts keys of up to 16 bits by radix."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")


def _boxes(starts: np.ndarray, stops: np.ndarray, firsts: np.ndarray, height: int) -> np.ndarray:
    first_x = starts // height
    last_x = (stops - 1) // height
    wraps = first_x != last_x  # such a run has a pixel in the top row and one in the bottom row
    top = np.minimum.reduceat(np.where(wraps, 0, starts - first_x * height), firsts)
    bottom = np.maximum.reduceat(np.where(wraps, height, stops - last_x * height), firsts)
    left = first_x[firsts]
    right = np.maximum.reduceat(last_x, firsts) + 1
    return np.stack([left, top, right - left, bottom - top], axis=1)


def _counts(starts: np.ndarray, stops: np.ndarray, firsts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The lengths outside and inside each region, in turn, and the index at which each region's lengths begin."""
    gaps = starts - np.roll(stops, 1)
    gaps[firsts] = starts[firsts]
    ends = np.append(firsts[1:], len(starts))
    rest = size - stops[ends - 1]
    has_rest = rest > 0
    counts = np.insert(np.stack([gaps, stops - starts], axis=1).ravel(), 2 * ends[has_rest], rest[has_rest])
    return counts, 2 * firsts + np.cumsum(has_rest) - has_rest


def _compressed(counts: np.ndarray, firsts: np.ndarray) -> list[str]:
    """After its first three, a region's counts are stored less the last but one, in signed digits, the lowest first."""
    numbers = counts.copy()
    numbers[2:] -= counts[:-2]
    whole = np.minimum(firsts[:, None] + np.arange(3), len(counts) - 1)
    numbers[whole] = counts[whole]

    magnitudes = numbers ^ (numbers >> 31)
    digits = np.ones(len(numbers), np.uint8)
    for bits in range(_DIGIT_BITS - 1, int(magnitudes.max()).bit_length(), _DIGIT_BITS):
        digits += magnitudes >= 1 << bits
    ends = np.cumsum(digits, dtype=np.int64)
    text = np.empty(ends[-1], np.uint8)
    places = ends - digits
    bounds = [*places[firsts].tolist(), len(text)]
    while len(numbers):
        continued = digits > 1
        text[places] = numbers.astype(np.uint8) % _CONTINUED + continued * np.uint8(_CONTINUED) + _FIRST_CHARACTER
        longer = np.flatnonzero(continued)
        numbers = numbers.take(longer) >> _DIGIT_BITS
        digits = digits.take(longer) - 1
        places = places.take(longer) + 1
    joined = text.tobytes().decode()
    return [joined[start:stop] for start, stop in pairwise(bounds)]


class CocoWriter:
    """Takes pictures in the order of their ids, and holds none of them in memory."""

    def __init__(self, annotations: IO[bytes], images: IO[bytes], tracked: bool) -> None:
        self._annotations = annotations
        self._images = images
        self._tracked = tracked
        self._last_image = 0
        self._last_annotation = 0
        self.categories: dict[str, int] = {}

    def add(self, image_id: int, about: dict[str, Any], masks: Masks, category: str) -> None:
        """`about` goes into the picture's entry. One picture may come several times, with masks of other categories."""
        height, width = masks.shape
        if image_id > self._last_image:
            entry = json.dumps({"id": image_id, **about, "width": width, "height": height})
            self._images.write(b"," * bool(self._last_image) + entry.encode())
            self._last_image = image_id
        category_id = self.categories.setdefault(category, len(self.categories) + 1)
        regions = zip(masks.labels, masks.areas, masks.boxes, masks.counts, strict=True)
        entries = [
            {
                "id": number,
                "image_id": image_id,
                "category_id": category_id,
                "label": label,
                **({"track_id": label} if self._tracked else {}),
                "area": area,
                "bbox": box,
                "iscrowd": 0,
                "segmentation": {"size": masks.shape, "counts": counts},
            }
            for number, (label, area, box, counts) in enumerate(regions, self._last_annotation + 1)
        ]
        if entries:
            self._annotations.write(b"," * bool(self._last_annotation) + orjson.dumps(entries)[1:-1])
            self._last_annotation += len(entries)


@contextmanager
def coco_writer(path: Path, tracked: bool) -> Iterator[CocoWriter]:
    """The file appears when the block ends. If the labels are `tracked`, each is also given as a `track_id`."""
    with (
        atomic.writing(path) as temporary,
        temporary.open("wb") as file,
        SpooledTemporaryFile(_SPOOLED_BYTES, dir=str(path.parent)) as images,
    ):
        info = orjson.dumps({"description": f"Regions found by {SOFTWARE}"})
        file.write(b'{"info":' + info + b',"licenses":[],"annotations":[')
        writer = CocoWriter(file, images, tracked)
        yield writer
        file.write(b'],"images":[')
        images.seek(0)
        shutil.copyfileobj(images, file)
        categories = [{"id": number, "name": name, "supercategory": ""} for name, number in writer.categories.items()]
        file.write(b'],"categories":' + orjson.dumps(categories) + b"}\n")
