"""The frame state: all that the next frame needs to know of one, handed on in parts as each is ready."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import numpy as np

from gpuseg.data.picture import Array
from gpuseg.methods.video.follow.optical_flow import Pyramid


class FrameState:
    """A part that lies on a device is complete there before it is published. Each way to follow adds its own parts."""

    def __init__(self, kind: str = "") -> None:
        self.kind = kind  # the frame's shape and type; only frames of one kind can be compared
        self.ranges = Future[np.ndarray]()
        self.pyramid = Future[Pyramid]()
        self.pieces = Future[Array]()  # the label image of its basins or superpixels

    @property
    def parts(self) -> dict[str, Future[Any]]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Future)}

    def abandon(self, _job: object = None) -> None:
        """Let no later frame wait for a part that will never come."""
        for part in self.parts.values():
            part.cancel()


def publish(part: Future[Any], value: Any) -> None:
    with suppress(InvalidStateError):  # a frame that falls back to the CPU finds the same values again
        part.set_result(value)
