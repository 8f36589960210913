"""Read the public data sets that the experiments use, from folders that the user has downloaded."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from gpuseg.io.label_images import read_annotations


class Sample(NamedTuple):
    name: str
    image: np.ndarray  # uint8
    truths: list[np.ndarray]  # a label image from each annotator


def bsds500(root: Path, split: str) -> Iterator[Sample]:
    """The Berkeley Segmentation Dataset. `root` holds images/SPLIT/*.jpg and groundTruth/SPLIT/*.mat."""
    for path in _files(root / "images" / split, "*.jpg"):
        yield Sample(path.stem, _rgb(path), read_annotations(root / "groundTruth" / split / f"{path.stem}.mat"))


def nuclei(root: Path, split: str) -> Iterator[Sample]:
    """The 2018 Data Science Bowl. `root` holds SPLIT/NAME.png, grey or RGB, and NAME.truth.png, 0 around nuclei."""
    for truth in _files(root / split, "*.truth.png"):
        name = truth.name.removesuffix(".truth.png")
        yield Sample(name, np.asarray(Image.open(truth.with_name(f"{name}.png"))), [np.int32(Image.open(truth))])


def prague(root: Path) -> Iterator[Sample]:
    """The Prague texture mosaics. `root` holds tmN_1_1.png and gtN_1.png."""
    for path in _files(root, "tm*_1_1.png"):
        truth = path.with_name(re.sub(r"tm(\d+)_1_1", r"gt\1_1", path.name))
        yield Sample(path.stem, _rgb(path), [np.asarray(Image.open(truth))])


def enlarged(sample: Sample, times: int) -> Sample:
    """The sample at `times` the width and height: the image by bicubic interpolation, the truths by repetition."""
    height, width = sample.image.shape[:2]
    image = Image.fromarray(sample.image).resize((times * width, times * height), Image.Resampling.BICUBIC)
    return Sample(sample.name, np.asarray(image), [truth.repeat(times, 0).repeat(times, 1) for truth in sample.truths])


def _files(folder: Path, pattern: str) -> list[Path]:
    paths = sorted(folder.glob(pattern))
    if not paths:
        raise SystemExit(f"no {pattern} in {folder}")
    return paths


def _rgb(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))
