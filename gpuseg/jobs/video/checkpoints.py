"""Keep a clip's labels so far, and what its method knew at a recent frame, where a kill leaves them."""

import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from time import perf_counter, thread_time
from typing import NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io import atomic
from gpuseg.io.damage import decoding
from gpuseg.io.video.stacks import cut_back
from gpuseg.jobs.outputs.transaction import Transaction

State = dict[str, np.ndarray]

SECONDS_BETWEEN = 1.0
GREATEST_SHARE = 0.02  # of the time that saving may take


class Resumed(NamedTuple):
    frames: int  # that are done
    labels: np.ndarray  # of the last of them
    state: State


class Checkpoint:
    """Its folder is made only when it is first needed, and `close` removes one that holds no state."""

    def __init__(self, transaction: Transaction, resume: bool) -> None:
        self._transaction, self._resume = transaction, resume
        self._made: Path | None = None
        self._last: float | None = None
        self._pause = SECONDS_BETWEEN

    @property
    def stack(self) -> Path:
        """Where the labels grow."""
        self._made = self._made or self._transaction.checkpoint(self._resume)
        return self._made / "labels.partial"

    @property
    def _state(self) -> Path:
        return self.stack.with_name("state.npz")

    def is_due(self) -> bool:
        """Whether to save this frame's state. The clock starts with the first frame, so compiling does not count."""
        now = perf_counter()
        due = self._last is not None and now - self._last >= self._pause
        self._last = now if due or self._last is None else self._last
        return due

    def save(self, frames: int, length: int, state: State) -> None:
        """Note that the first `length` bytes of the stack hold this many frames."""
        start = thread_time()
        with atomic.writing(self._state) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, progress=[frames, length], **state)
        self._pause = max(SECONDS_BETWEEN, (thread_time() - start) / GREATEST_SHARE)

    def restore(self) -> Resumed | None:
        """What was saved last, with the stack cut back to it."""
        if not (self._resume and self._state.exists()):
            return None
        try:
            with decoding(), np.load(self._state) as saved:
                state = dict(saved)
                frames, length = state.pop("progress").tolist()
                if not self.stack.exists() or self.stack.stat().st_size < length:
                    raise InputError("its labels are missing")
                return Resumed(frames, cut_back(self.stack, frames, length), state)
        except InputError as error:  # as after a power cut
            warnings.warn(f"starting again, since the checkpoint cannot be used: {error}", stacklevel=1)
            self._state.unlink()
            return None

    def close(self) -> None:
        if self._made and not self._state.exists():
            shutil.rmtree(self._made, ignore_errors=True)
            with suppress(OSError):
                self._made.parent.rmdir()
