"""The first step on each frame: convert it to intensities, and find its optical flow from the frame before."""

from typing import Any, NamedTuple

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Array, Picture
from gpuseg.inputs.samples import load
from gpuseg.inputs.settings import choose
from gpuseg.inputs.settings.scans import scan_samples
from gpuseg.methods.video.follow import optical_flow
from gpuseg.methods.video.follow.optical_flow import Pyramid
from gpuseg.methods.video.follow.state import FrameState, publish
from gpuseg.runtime.stages import stage

STEADY = 2.0  # a shot (the frames between two scene cuts) keeps its range until a frame's is narrower by this factor,
CLIPPED = 0.1  # or until its samples overrun the range by this share


class Compared(NamedTuple):
    """A frame's intensities, and how they relate to the frame before."""

    intensities: Intensities
    ranges: np.ndarray
    pyramid: Pyramid
    flow: Array | None  # None if the frame starts a shot


def compare(picture: Picture, value_range: Any, before: FrameState, state: FrameState, backend: Backend) -> Compared:
    def converted(ranges: np.ndarray) -> tuple[Intensities, Pyramid]:
        with stage("intensities"):
            intensities = settings.with_ranges(ranges).intensities(samples, backend)
        with stage("pyramid"):
            return intensities, optical_flow.pyramid_of(intensities, backend)

    samples = load(picture, backend)
    with stage("settings"):
        settings = choose(scan_samples(samples, picture.values.dtype, backend), value_range=value_range)
    own = settings.absolute_ranges
    comparable = before.kind == state.kind
    holds_range = comparable and value_range is None and picture.values.dtype != np.uint8
    ranges = before.ranges.result() if holds_range else own
    intensities, pyramid = converted(ranges)
    if not holds_range:
        publish(state.pyramid, pyramid)
    with stage("optical flow"):
        flow = optical_flow.estimate(pyramid, before.pyramid.result(), backend) if comparable else None
    if holds_range and samples.count and (flow is None or _has_drifted(ranges, own)):
        ranges = own
        intensities, pyramid = converted(own)
    publish(state.pyramid, pyramid)
    publish(state.ranges, ranges)
    return Compared(intensities, ranges, pyramid, flow)


def colour_ranges(ranges: np.ndarray) -> np.ndarray:
    """The lows and the highs of the three colours into which any number of channels are averaged."""
    return as_three_colours(ranges.T)


def as_three_colours(channels: np.ndarray) -> np.ndarray:
    """Along the last axis. Fewer than three channels are repeated, and of more, every third is averaged."""
    return np.stack([channels[..., colour % channels.shape[-1] :: 3].mean(axis=-1) for colour in range(3)], axis=-1)


def _has_drifted(held: np.ndarray, own: np.ndarray) -> bool:
    span = held[:, 1] - held[:, 0]
    own_span = own[:, 1] - own[:, 0]
    overrun = np.maximum(held[:, 0] - own[:, 0], own[:, 1] - held[:, 1])
    return bool(((overrun > CLIPPED * span) | (STEADY * own_span < span)).any())
