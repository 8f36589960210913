"""Run `srm` on each frame of a sequence, several at a time."""

from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, Any, Literal

from gpuseg.data.picture import Picture
from gpuseg.methods.merging import Options
from gpuseg.methods.srm import can_stack, segment, segment_stack
from gpuseg.methods.video.frames import FramePipeline, pictures_of
from gpuseg.typing import BackendName, Labels, Order, RuleName, device_aware

if TYPE_CHECKING:
    from gpuseg.backends.cuda.frames import Stack

BUSY = 2  # jobs in progress


@device_aware
def stream(
    frames: Iterable[Any],
    q: float | Literal["auto"] = 32,
    *,
    order: Order = "auto",
    blur: int | Literal["auto"] = "auto",
    delta: int = 0,
    rule: RuleName = "psis",
    min_size: int = 0,
    occlusion: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    volume: bool = False,
    value_range: Any = None,
    backend: BackendName = "auto",
) -> Generator[Labels, None, None]:
    """Yield, in order, what `srm` gives for each frame.

    It reads ahead by about one frame for each core, or on a GPU by some 12 frames of 4K or as many pixels. Each
    frame is copied before the next is asked for, so the source may refill one buffer. Results are the caller's to
    keep. An error, whether the source's or a frame's, is raised after the results of all the frames before it.

    Parameters
    ----------
    frames : iterable of arrays
        They may differ in size and type.
    q : float or "auto"
        As for `srm`, but 32 by default: a choice for each frame makes a clip flicker, and keeps a GPU from stacking
        frames. To suit the clip, pass `**settings(frame)`.
    order, blur, delta, rule, min_size, occlusion, mask, channel_axis, volume, value_range, backend
        As for `srm`.

    See Also
    --------
    srm : The method for one picture, with its references.
    track : Give the labels ids that last from frame to frame.
    follow : Regions that hold still from frame to frame.

    Examples
    --------
    >>> import numpy as np
    >>> [int(labels.max()) for labels in stream(np.zeros((2, 8, 8), np.uint8))]
    [1, 1]
    """
    options = Options(q, delta, rule, min_size, occlusion, order, blur)
    return Stream(options, value_range, backend).in_order(pictures_of(frames, mask, channel_axis, volume))


class Stream(FramePipeline):
    """On a GPU, a job may take a stack of frames. With `as_runs`, the results are `HostLabels`."""

    def __init__(self, options: Options, value_range: Any, choice: str, as_runs: bool = False) -> None:
        super().__init__(choice)
        self.settings = options, value_range, choice, as_runs
        self.stack: Stack | None = None

    def add(self, picture: Picture) -> None:
        stacks = self.goes_to_gpu(picture) and can_stack(picture, *self.settings[:2])
        if self.stack is not None and not (stacks and self.stack.takes(picture)):
            self.flush()
        if stacks:
            from gpuseg.backends.cuda import frames

            self.stack = self.stack or frames.Stack(picture)
            self.stack.add(picture)
            # A frame waits for company only while the device has work, so a camera's frames go one by one.
            if self.stack.full or len(self.pending) < BUSY:
                self.flush()
        else:
            self.submit(picture, lambda copy: [segment(copy, *self.settings)])

    def flush(self) -> None:
        if self.stack is not None:
            self.start(self.stack.job(lambda stack: segment_stack(stack, *self.settings)))
            self.stack = None

    def close(self) -> None:
        self.stack = None
        super().close()
