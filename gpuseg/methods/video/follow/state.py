"""The frame state: all that the next frame needs to know of one, handed on in parts as each is ready."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from gpuseg.data.picture import Array
from gpuseg.methods.video.follow.identities import Identities
from gpuseg.methods.video.follow.optical_flow import Pyramid
from gpuseg.methods.video.follow.shots import Shot


class FrameState:
    """A part that lies on a device is complete there before it is published."""

    def __init__(self, kind: str = "") -> None:
        self.kind = kind  # the frame's shape and type; only frames of one kind can be compared
        self.pyramid = Future[Pyramid]()
        self.shot = Future[Shot]()
        self.basins = Future[Array]()
        self.identities = Future[Identities]()

    @property
    def parts(self) -> tuple[Future[Any], ...]:
        return self.pyramid, self.shot, self.basins, self.identities

    def abandon(self, _job: object = None) -> None:
        """Let no later frame wait for a part that will never come."""
        for part in self.parts:
            part.cancel()


def publish(part: Future[Any], value: Any) -> None:
    with suppress(InvalidStateError):  # a frame that falls back to the CPU finds the same values again
        part.set_result(value)
