"""Superpixels of a batch. The stages take many pictures at once, and give each the labels that it would get alone."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg import backends
from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import MOST_IMPLICIT_CHANNELS
from gpuseg.data.picture import Array, Picture, on_host
from gpuseg.errors import InputError
from gpuseg.inputs.arrays import ArrayInput
from gpuseg.inputs.intensities import to_intensities
from gpuseg.inputs.pictures import as_picture
from gpuseg.methods.hierarchy.ward import basins
from gpuseg.methods.hierarchy.ward.stacks import Stack
from gpuseg.methods.superpixels.dividing import Request, divide_stack
from gpuseg.runtime import threads

# Pixels in a stack. On the CPU its tables stay in one core's cache, and on a GPU it takes about a gigabyte at most.
STACK_PIXELS = {"cpu": 1 << 19, "cuda": 1 << 24}


def as_batch(images: Any, mask: Any, channel_axis: int | None, volume: bool) -> Picture:
    """The pictures as the planes of a volume."""
    if volume:
        raise InputError("a batch holds pictures, not volumes: call superpixels for each volume")
    shape = np.shape(images) if hasattr(images, "shape") else ArrayInput(images, "the batch").shape
    if len(shape) not in (3, 4) or (channel_axis is not None and (len(shape) == 3 or channel_axis in (0, -4))):
        raise InputError(
            "a batch has the shape (N, H, W) or (N, H, W, C), or with channel_axis=1 (N, C, H, W); "
            f"this one has the shape {tuple(shape)}, and channel_axis is {channel_axis!r}"
        )
    if len(shape) == 4 and channel_axis is None and shape[-1] > MOST_IMPLICIT_CHANNELS:
        raise InputError(
            f"cannot tell the axes of a batch of shape {tuple(shape)}: pass channel_axis=1 for (N, C, H, W), "
            "or channel_axis=-1 for many channels"
        )
    return as_picture(images, mask, channel_axis, volume=True)


def divide_batch(batch: Picture, value_range: Any, request: Request, backend: Backend) -> Array:
    """On the CPU, each thread takes whole stacks, unless the pictures are too few to go round."""
    if backend.name == "cpu":  # on this thread, whose stream orders a download after whatever made the batch
        batch = _on_host(batch)
    pictures = len(batch.values)
    labels = backend.xp.empty(batch.shape, np.int32)
    workers = threads.available(batch.pixels) if backend.name == "cpu" else 1
    stacks = math.ceil(batch.pixels / STACK_PIXELS[backend.name] / workers) * workers
    spans = threads.spans(pictures, stacks)

    def fill(number: int) -> None:
        start, stop = spans[number]
        intensities = _intensities(_planes(batch, start, stop), value_range, backend)
        _divide_planes(intensities, start, request, labels[start:stop], backend)

    def fill_on_one_thread(number: int) -> None:
        with threads.limit(1):
            fill(number)

    if pictures >= workers > 1:
        threads.deal(fill_on_one_thread, len(spans), batch.pixels)
    else:
        for number in range(len(spans)):
            fill(number)
    return labels


def _on_host(batch: Picture) -> Picture:
    return replace(batch, values=on_host(batch.values), mask=None if batch.mask is None else on_host(batch.mask))


def _planes(batch: Picture, start: int, stop: int) -> Picture:
    values = batch.values[start:stop]
    return Picture(values, None if batch.mask is None else batch.mask[start:stop], values.shape[:3])


def _intensities(planes: Picture, value_range: Any, backend: Backend) -> Intensities:
    """Where each picture has settings of its own, the host finds them, which spares a GPU launches for each."""
    dtype = planes.values.dtype
    may_have_offset = dtype.kind in "iu" and dtype.itemsize == 8
    if dtype == np.uint8 or (value_range is not None and not may_have_offset):
        return to_intensities(planes, value_range, backend)

    planes = _on_host(planes)
    values = np.empty(planes.values.shape, np.uint8)
    mask = np.ones(planes.shape, np.bool_)
    for plane in range(len(values)):
        picture = replace(_planes(planes, plane, plane + 1), shape=planes.shape[1:])
        own = to_intensities(picture, value_range, backends.load_cpu())
        values[plane] = own.values[0]
        if own.mask is not None:
            mask[plane] = own.mask[0]
    count = int(np.count_nonzero(mask))
    return Intensities(backend.to_device(values), None if count == mask.size else backend.to_device(mask), count)


def _divide_planes(intensities: Intensities, first: int, request: Request, labels: Array, backend: Backend) -> None:
    """Fill `labels`. Masks can give pictures different basins, so those that agree are stacked together."""
    pictures, height, width, channels = intensities.values.shape
    if intensities.mask is None:
        pixels = np.full(pictures, height * width)
    else:
        pixels = backend.to_host(intensities.mask.reshape(pictures, -1).sum(axis=1))
    wanted = np.zeros(pictures, np.int64)
    alike: dict[tuple[int, bool], list[int]] = {}
    for count in np.unique(pixels).tolist():
        planes = np.flatnonzero(pixels == count)
        wanted[planes] = regions = request.wanted(count, channels, f" in picture {first + planes[0]}")
        basin = basins.least_size(count, regions) if regions else 0
        alike.setdefault((basin, count < height * width), []).extend(planes.tolist())

    for (basin, is_masked), members in alike.items():
        planes = np.sort(members)
        places = slice(None) if len(alike) == 1 else backend.to_device(planes)
        if not basin:
            labels[places] = 0
            continue
        stack = Stack(intensities.values, intensities.mask if is_masked else None, is_volume=False).take(places)
        labels[places], counts = divide_stack(stack, wanted[planes], basin, request, backend)
        request.check_made(int(counts.max()), f" in picture {first + planes[counts.argmax()]}")
