"""Keep a clip's labels so far, and what its method knew at a recent frame, where a kill leaves them."""

import json
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from time import perf_counter, thread_time
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.io import atomic
from gpuseg.io.damage import decoding
from gpuseg.io.video.stacks import Extent, cut_back, extent_of, read_pages
from gpuseg.jobs.outputs.receipts import version_in
from gpuseg.jobs.outputs.transaction import Transaction
from gpuseg.jobs.video.labelling import LAST_LABELS, State

SECONDS_BETWEEN = 1.0
GREATEST_SHARE = 0.02  # of the time that saving may take

_ENDINGS = ("+", "+2", "+3")  # after the receipt's name: a folder for each unfinished run that is kept
_PROVENANCE = ".terms"
_STACK = "labels.partial"
_STATE = "state.npz"


class Progress(NamedTuple):
    """How far the labels in the stack go."""

    frames: int = 0
    extent: Extent = Extent()
    report: dict[str, Any] | None = None  # once the clip has ended


class _Run(NamedTuple):
    """A checkpoint's folder, and what its labels were made from."""

    folder: Path
    recipe: str
    contents: list[list[int]]  # of the clip, and then of the other files
    frames: int


class Checkpoint:
    """This run's checkpoint, which `recipe` and the inputs tell from those that other runs of the clip left.

    Its folder is made only when it is first needed, and `close` removes one in which nothing was saved.
    """

    def __init__(self, transaction: Transaction, recipe: str) -> None:
        self.progress = Progress()
        self._transaction = transaction
        self._recipe = recipe
        self._folders = [Path(f"{transaction.record}{ending}") for ending in _ENDINGS]
        self._folder: Path | None = None
        self._last_due: float | None = None
        self._pause = SECONDS_BETWEEN

    @property
    def stack(self) -> Path:
        """Where the labels grow."""
        self._folder = self._folder or self._new_folder()
        return self._folder / _STACK

    def restore(self, name: str) -> State | None:
        """Take over the furthest intact checkpoint of an equal run of the clip `name`, and give its method's state."""
        reason = None
        for run in sorted(self._left_by_others(), key=lambda run: -run.frames):
            if difference := self._difference(run):
                reason = reason or f"its checkpoint {difference}"
                continue
            try:
                return self._take_over(run.folder)
            except InputError as error:  # as after a power cut
                reason = f"its checkpoint cannot be used: {error}"
                shutil.rmtree(run.folder)
        if reason:
            warnings.warn(f"{name}: starting from the first frame, since {reason}", stacklevel=1)
        return None

    def is_due(self) -> bool:
        """Whether to save this frame's state. The clock starts with the first frame, so compiling does not count."""
        self._last_due = self._last_due or perf_counter()
        return perf_counter() - self._last_due >= self._pause

    def postpone(self) -> None:
        """A state is on its way to `save`."""
        self._last_due = perf_counter()

    def save(self, frames: int, state: State, report: dict[str, Any] | None = None) -> None:
        """Note that the stack now holds this many frames. A `report` says that no more will come."""
        start = thread_time()
        self.progress = Progress(frames, extent_of(self.stack, self.progress.extent), report)
        with atomic.writing(self.stack.with_name(_STATE)) as temporary, temporary.open("wb") as file:
            arrays: dict[str, Any] = {**state, "progress": json.dumps(self.progress)}
            np.savez(file, **arrays)
        self._pause = max(SECONDS_BETWEEN, (thread_time() - start) / GREATEST_SHARE)

    def retire_on_commit(self, is_complete: bool) -> None:
        """Once the outputs are published, remove each checkpoint that no run will want. One of other options stays."""
        for run in self._left_by_others():
            outdated = version_in(run.recipe) != version_in(self._recipe) or run.contents[:1] != self._contents[:1]
            if not self._difference(run) or (is_complete and (outdated or run.recipe == self._recipe)):
                self._transaction.remove_on_commit(run.folder)
        self._transaction.remove_on_commit(self.stack.parent)

    def close(self) -> None:
        if self._folder and not self.progress.frames:
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(OSError):
                self._folder.parent.rmdir()

    @property
    def _contents(self) -> list[list[int]]:
        return [origin.content for origin in self._transaction.origins()]

    def _left_by_others(self) -> list[_Run]:
        self._transaction.begin()  # which waits for a run that is still alive
        return [_read_run(folder) for folder in self._folders if folder != self._folder and folder.is_dir()]

    def _difference(self, run: _Run) -> str | None:
        if not run.recipe:
            return "is damaged"
        if version_in(run.recipe) != version_in(self._recipe):
            return f"is from gpuseg {version_in(run.recipe)}"
        if run.recipe != self._recipe:
            return "is for other options"
        if run.contents[:1] != self._contents[:1]:
            return "was made before the clip changed"
        return None if run.contents == self._contents else "is for other markers, or another mask, model or sidecar"

    def _take_over(self, folder: Path) -> State:
        progress, state = _load(folder)
        cut_back(folder / _STACK, progress.extent)
        (state[LAST_LABELS],) = read_pages(folder / _STACK, range(progress.frames - 1, progress.frames))
        self._folder = folder
        self.progress = progress
        return state

    def _new_folder(self) -> Path:
        """One that is free, or else that of the run which got least far."""
        others = self._left_by_others()
        if len(others) == len(self._folders):
            shortest = min(others, key=lambda run: run.frames)
            if shortest.frames:
                message = (
                    f"removing {shortest.folder}, the shortest of the {len(others)} checkpoints that a clip may have"
                )
                warnings.warn(message, stacklevel=1)
            shutil.rmtree(shortest.folder)
        folder = next(folder for folder in self._folders if not folder.is_dir())
        folder.mkdir(parents=True)
        (folder / _PROVENANCE).write_text(json.dumps([self._recipe, self._contents]))
        return folder


def _load(folder: Path) -> tuple[Progress, State]:
    """The archive has a checksum for each array."""
    if not (folder / _STATE).exists():
        raise InputError("no frame was saved")
    with decoding(), np.load(folder / _STATE) as saved:
        state = dict(saved)
        frames, extent, report = json.loads(str(state.pop("progress")))
        return Progress(frames, Extent(*extent), report), state


def _read_run(folder: Path) -> _Run:
    run = _Run(folder, "", [], 0)
    with suppress(InputError, FileNotFoundError), decoding():
        recipe, contents = json.loads((folder / _PROVENANCE).read_bytes())
        run = _Run(folder, str(recipe), list(contents), 0)
        return run._replace(frames=_load(folder)[0].frames)
    return run
