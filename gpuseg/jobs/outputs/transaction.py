"""Publish a command's outputs all together or not at all, without replacing anybody's work."""

import json
import os
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gpuseg.errors import InputError
from gpuseg.io.staging import Staging, remove
from gpuseg.jobs.outputs import receipts
from gpuseg.jobs.outputs.fingerprints import Origin, Source
from gpuseg.jobs.outputs.receipts import Receipt
from gpuseg.runtime import interrupts

# Commands whose outputs can have the same names, and which therefore honour each other's receipts.
_SHARING_NAMES = ("segment", "hierarchy", "video")
# Tables, outlines and previews describe one run's labels, and would mislead beside another's. Labels and trees stay.
_DESCRIPTIONS = (".csv", ".parquet", ".json", ".geojson", ".gpkg", ".png", ".mp4")


@dataclass(frozen=True)
class Provenance:
    """What a run makes its outputs from."""

    source: Source
    companions: Sequence[Source] = ()  # the other files that the outputs depend on
    recipe: str = ""  # the options, from `recipe`


def recipe(options: dict[str, Any], companions: Collection[Path] = ()) -> str:
    """Text that is equal for two runs which would write the same outputs from the same files.

    An option that names one of the `companions` counts by the file's content, so the file may move.
    """
    from importlib.metadata import version

    def as_text(value: Any) -> str:
        return "a file" if isinstance(value, Path) and value in companions else str(value)

    return json.dumps({**options, "backend": None, "version": version("gpuseg")}, sort_keys=True, default=as_text)


class Transaction:
    """Publishes one run's outputs, which are called `stem` and a suffix, all together or not at all.

    Write each output at `path(suffix)`, and then `commit`. Leaving the block removes whatever else was written.
    A second run with the same stem waits for the first.

    Parameters
    ----------
    stem : Path
        The output folder, and the start of each output's name.
    command : str
        Each command has its own receipt.
    provenance : Provenance
    overwrite : bool
        Replace outputs even if they were changed, or were not written for this input.
    inputs_beside : collection of str
        The suffixes, in lower case, that would make an output's name that of another input of the job.
    check : callable
        Called during a wait for another run, which it may end by raising.
    """

    def __init__(
        self,
        stem: Path,
        command: str,
        provenance: Provenance,
        overwrite: bool = False,
        inputs_beside: Collection[str] = (),
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self.folder = stem.parent
        self._stem = stem
        self._command = command
        self._provenance = provenance
        self._overwrite = overwrite
        self._inputs_beside = inputs_beside
        self._check = check
        self._record = receipts.location(stem, command)
        self._staging = Staging(stem)
        self._checkpoint = self._record.with_name(f"{self._record.name}+")
        self._origins: list[Origin] = []
        self._staged: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        if self._staging.folder.is_dir():  # another run is at work, and its outcome matters; or one was killed
            self._staging.take(self._check)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._staging.release()
        if isinstance(error, OSError) and isinstance(error.filename, str):
            error.filename = error.filename.replace(str(self._staging.folder), str(self._stem.parent))

    def finished(self) -> Receipt | None:
        """The receipt of an earlier run with the same provenance, if its outputs are still as it wrote them."""
        earlier = receipts.load(self._record)
        sources = (self._provenance.source, *self._provenance.companions)
        if earlier is None or earlier.recipe != self._provenance.recipe or len(earlier.companions) + 1 != len(sources):
            return None
        same = all(map(Source.has_content_of, sources, (earlier.origin, *earlier.companions)))
        return earlier if same and all(earlier.vouches_for(self._stem.parent / it) for it in earlier.sizes) else None

    def begin(self) -> None:
        """Wait for any other run with this stem, and note the inputs as they are now. Once is enough."""
        if not self._origins:
            self._staging.take(self._check)
            self._origins = [source.origin() for source in (self._provenance.source, *self._provenance.companions)]

    def path(self, suffix: str) -> Path:
        """Where to write the file or folder that `commit` will call stem + `suffix`."""
        final = self._final(suffix)
        if self._is_input(final):
            raise InputError(f"its result would overwrite the input {final}; choose another output folder")
        self.begin()
        return self._staged.setdefault(final, self._staging.folder / final.name)

    def objection(self, suffix: str) -> str | None:
        """Why `commit` will refuse this output, unless it turns out to hold just what the old one does."""
        final = self._final(suffix)
        if self._overwrite or not os.path.lexists(final):
            return None
        commands = dict.fromkeys((self._command, *_SHARING_NAMES))
        known = (receipts.load(receipts.location(self._stem, command)) for command in commands)
        reason = receipts.objection(final, filter(None, known), self._is_for_same_input)
        return reason and receipts.refusal(final, reason)

    def warn_if_refused(self, suffix: str) -> None:
        """For a long run, whose user should not hear of an objection only at the end."""
        if objection := self.objection(suffix):
            warnings.warn(f"this run will be refused unless it gives the same result: {objection}", stacklevel=1)

    def scratch(self) -> Path:
        """A folder on the outputs' disk. It goes when the block ends or, after a kill, with the next run."""
        self.begin()
        (folder := self._staging.folder / ".scratch").mkdir(exist_ok=True)
        return folder

    def checkpoint(self, resume: bool) -> Path:
        """A folder that stays until `commit`. With `resume`, it holds what a run of equal provenance left."""
        self.begin()
        note = self._checkpoint / ".terms"
        provenance = json.dumps([self._provenance.recipe, [[origin.size, origin.crc] for origin in self._origins]])
        if not (resume and note.is_file() and note.read_bytes() == provenance.encode()):
            self._discard(self._checkpoint)
            self._checkpoint.mkdir(parents=True)
            note.write_text(provenance)
        return self._checkpoint

    def commit(self, details: dict[str, Any] | None = None) -> list[Path]:
        """Give all the outputs their names, or refuse and change nothing. `details` go into the receipt."""
        self.begin()
        checksums = {final.name: receipts.checksum(staged) for final, staged in self._staged.items()}
        for final, staged in self._staged.items():
            if final.is_dir() and not staged.is_dir():
                raise InputError(f"{final} is a folder, and stands in the way of an output")
            objection = self.objection(self._suffix(final))
            if objection and not (final.exists() and receipts.checksum(final) == checksums[final.name]):
                raise InputError(objection)
        earlier = receipts.load(self._record)
        stale, kept = self._sort_earlier_outputs(earlier) if earlier else ([], {})
        receipt = Receipt(
            self._origins[0],
            written=sorted({*checksums, *(earlier.written if earlier else ())} - {path.name for path in stale}),
            recipe=self._provenance.recipe,
            sizes={name: size for name, (size, _) in checksums.items()},
            details=details or {},
            checksums=kept | checksums,
            companions=self._origins[1:],
        )
        self._swap(receipt, stale)
        return list(self._staged)

    @interrupts.unbroken
    def _swap(self, receipt: Receipt, stale: list[Path]) -> None:
        """Old outputs go first and new ones come last, so that after any kill a receipt vouches for what is there."""
        receipts.save(draft := self._staging.folder / ".receipt", receipt)
        self._record.parent.mkdir(exist_ok=True)
        for old in (*stale, *self._staged):
            self._discard(old)
        if len(receipt.checksums) == len(self._staged):  # no earlier output stays that needs the old receipt
            self._discard(self._record)  # renaming over a file makes ext4 write at once
        draft.replace(self._record)
        for final, staged in self._staged.items():
            staged.replace(final)
        self._discard(self._checkpoint)

    def _sort_earlier_outputs(self, earlier: Receipt) -> tuple[list[Path], dict[str, list[int]]]:
        """Of those that this run does not write: the ones to remove, and the checksums of the ones that stay ours."""
        same_input = self._is_for_same_input(earlier)
        stale, kept = [], {}
        for name in {*earlier.sizes, *earlier.checksums}:
            path = self._stem.with_name(Path(name).name)
            if path in self._staged or not path.name.startswith(self._stem.name) or not path.exists():
                continue
            if name.endswith(_DESCRIPTIONS) and (same_input or self._overwrite) and not self._is_input(path):
                if earlier.vouches_for(path):
                    stale.append(path)
                else:
                    warnings.warn(f"{path} is from an earlier run, and stays because it was changed", stacklevel=1)
            elif same_input and name in earlier.checksums:
                kept[name] = earlier.checksums[name]
            elif same_input and earlier.vouches_for(path):
                kept[name] = receipts.checksum(path)
        return stale, kept

    def _discard(self, path: Path) -> None:
        """A folder leaves its name at once, so that a kill never leaves half of it there."""
        if path.is_dir():
            path = path.replace(self._staging.folder / ".discarded")
        with suppress(NotADirectoryError):
            remove(path)

    def _is_for_same_input(self, receipt: Receipt) -> bool:
        return self._provenance.source.is_same_input(receipt.origin)

    def _is_input(self, final: Path) -> bool:
        if self._suffix(final).casefold() in self._inputs_beside:
            return True
        return final.exists() and any(
            it.is_touched_by(final) for it in (self._provenance.source, *self._provenance.companions)
        )

    def _final(self, suffix: str) -> Path:
        return self._stem.with_name(self._stem.name + suffix)

    def _suffix(self, final: Path) -> str:
        return final.name[len(self._stem.name) :]
