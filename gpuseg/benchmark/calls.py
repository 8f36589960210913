"""Each method that starts from a picture, as a call that gives labels."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpuseg
from gpuseg.benchmark import pictures
from gpuseg.benchmark.peers import SUPERPIXELS

LIKE_SRM = ("srm", "stream", "bands")  # they take its options, and must give its labels
WHOLE_JOBS = ("clip", "folder")  # from files to files, with srm's options
# About what DINOv2's small model gives.
FEATURE_CELLS = 32
FEATURE_DEPTH = 384
SLABS_BUDGET = 2  # times the picture and its labels
LEAST_BUDGET = 64_000_000  # bytes


def pixels_shape(picture: np.ndarray, options: dict[str, Any]) -> tuple[int, ...]:
    return picture.shape[: 3 if options.get("volume") else 2]


def prepared(method: str, picture: np.ndarray, options: dict[str, Any]) -> Callable[[], np.ndarray]:
    """What the method takes besides the picture is made now, so that the call's time leaves it out."""
    shape = pixels_shape(picture, options)
    tree = partial(gpuseg.hierarchy, picture, **options)
    match method:
        case "bands":
            budget = max(SLABS_BUDGET * (picture.nbytes + 4 * math.prod(shape)), LEAST_BUDGET)
            return partial(gpuseg.srm, picture, memory=budget, **options)
        case "stream":
            return lambda: next(gpuseg.stream([picture], **options))
        case "follow":
            frames = pictures.sway(picture)[:2]
            return lambda: [*gpuseg.follow(frames, **options)][-1]
        case "superpixels":
            return partial(gpuseg.superpixels, picture, min(SUPERPIXELS, math.prod(shape)), **options)
        case "objects":
            return partial(gpuseg.objects, picture, **options)
        case "hierarchy":
            return lambda: tree().cut()
        case "features":
            cells = (min(side, FEATURE_CELLS) for side in shape)
            features = np.random.default_rng(0).standard_normal((*cells, FEATURE_DEPTH), np.float32)
            return lambda: tree(features=features).cut()
        case "edges":
            edges = pictures.edge_strengths(picture, shape)
            return lambda: tree(edges=edges).cut()
        case "markers":
            markers = pictures.seeds(shape)
            return lambda: tree().cut(markers=markers)
    return partial(gpuseg.srm, picture, **options)
