"""Publish a command's outputs all together or not at all, without replacing anybody's work."""

import json
import os
import shutil
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

from gpuseg.errors import InputError
from gpuseg.io.staging import Staging
from gpuseg.jobs.outputs import receipts, stale
from gpuseg.jobs.outputs.fingerprints import Origin, Source
from gpuseg.jobs.outputs.receipts import Receipt
from gpuseg.runtime import interrupts

# Commands whose outputs can have the same names, and which therefore honour each other's receipts.
_SHARING_NAMES = ("segment", "hierarchy", "objects", "measure", "video")
_DERIVED_ENDINGS = (".ovr", "-wal")  # the overviews that QGIS builds, and SQLite's log of a GeoPackage's changes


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
        self.record = receipts.location(stem, command)
        self._staging = Staging(stem)
        self._origins: list[Origin] = []
        self._staged: dict[Path, Path] = {}
        self._obsolete: list[Path] = []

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
        earlier = receipts.load(self.record)
        version = receipts.version_in(self._provenance.recipe)
        if earlier and earlier.version != version:
            warnings.warn(f"the results of gpuseg {earlier.version} are made again, as this is {version}", stacklevel=1)
        if earlier is None or earlier.recipe != self._provenance.recipe or not self._has_inputs_of(earlier):
            return None
        try:
            return earlier if all(earlier.vouches_for(self._stem.parent / it) for it in earlier.sizes) else None
        except FileNotFoundError:  # another run has begun to replace them
            return None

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
        reason = receipts.objection(final, self._earlier_receipts().values(), self._is_for_same_input)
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

    def origins(self) -> list[Origin]:
        """The input and then its companions, as they were when the run began."""
        self.begin()
        return self._origins

    def adopt(self, suffix: str, written: Path) -> None:
        """Take an output that was written elsewhere on the outputs' disk. It stays there unless `commit` succeeds."""
        self.path(suffix)
        self._staged[self._final(suffix)] = written

    def remove_on_commit(self, path: Path) -> None:
        """For a checkpoint, which is needed until the outputs have their names."""
        self._obsolete.append(path)

    def irreplaceable_result(self) -> Receipt | None:
        """The receipt of this input's outputs, if they may have been made from files that have changed since."""
        earlier = receipts.load(self.record)
        if self._overwrite or earlier is None or not self._is_for_same_input(earlier):
            return None
        left = {name for name in {*earlier.sizes, *earlier.checksums} if (self.folder / name).exists()}
        is_repeatable = self._has_inputs_of(earlier) and left <= earlier.sizes.keys()  # none is from a run before it
        return earlier if left and not is_repeatable else None

    def commit(self, details: dict[str, Any] | None = None) -> list[Path]:
        """Give all the outputs their names, or refuse and change nothing. `details` go into the receipt."""
        self.begin()
        self._staging.check_intact()
        checksums = {final.name: receipts.checksum(staged) for final, staged in self._staged.items()}
        for final, staged in self._staged.items():
            if final.is_dir() and not staged.is_dir():
                raise InputError(f"{final} is a folder, and stands in the way of an output")
            objection = self.objection(self._suffix(final))
            if objection and not (final.exists() and receipts.checksum(final) == checksums[final.name]):
                raise InputError(objection)
        receipt = Receipt(
            self._origins[0],
            written=sorted(checksums),
            recipe=self._provenance.recipe,
            sizes={name: checksum[0] for name, checksum in checksums.items()},
            details=details or {},
            checksums=checksums,
            companions=self._origins[1:],
        )
        known = self._earlier_receipts()
        untrue = self._made_untrue(list(known.values()), receipt)
        if earlier := known.get(self._command):
            receipt = self._with_what_stays(receipt, earlier, untrue)
        self._warn_of_unknown_pairs(receipt)
        self._warn_of_derived_files(checksums)
        self._swap(receipt, untrue)
        return list(self._staged)

    @interrupts.unbroken
    def _swap(self, receipt: Receipt, untrue: list[Path]) -> None:
        """Old outputs go first and new ones come last, so that after any kill a receipt vouches for what is there.

        If a step fails, those before it are undone.
        """
        draft = self._staging.folder / ".receipt"
        receipts.save(draft, receipt)
        receipts.make_folder(self.folder)
        with ExitStack() as undo:

            def move(source: Path, target: Path) -> None:
                source.replace(target)
                undo.callback(target.replace, source)

            for number, old in enumerate(filter(os.path.lexists, (*untrue, *self._staged))):
                move(old, self._staging.folder / f".replaced-{number}")
            old_record = self._staging.folder / ".replaced-receipt"
            if len(receipt.checksums) > len(self._staged):  # earlier outputs stay, and are never without a receipt
                shutil.copyfile(self.record, old_record)
                draft.replace(self.record)
                undo.callback(old_record.replace, self.record)
            else:
                if os.path.lexists(self.record):  # renaming over a file would make ext4 write at once
                    move(self.record, old_record)
                move(draft, self.record)
            for final, staged in self._staged.items():
                move(staged, final)
            undo.pop_all()
        for number, obsolete in enumerate(self._obsolete):  # at once, so that a kill never leaves half of it
            obsolete.replace(self._staging.folder / f".obsolete-{number}")

    def _earlier_receipts(self) -> dict[str, Receipt]:
        """By command, for this one and for those whose outputs can have the same names."""
        commands = dict.fromkeys((self._command, *_SHARING_NAMES))
        loaded = {command: receipts.load(receipts.location(self._stem, command)) for command in commands}
        return {command: receipt for command, receipt in loaded.items() if receipt}

    def _left_of(self, earlier: Receipt) -> list[Path]:
        """The outputs of earlier runs that are still there, and that this one does not write."""
        names = sorted(Path(name).name for name in {*earlier.sizes, *earlier.checksums})
        paths = (self._stem.with_name(name) for name in names if name.startswith(self._stem.name))
        return [path for path in paths if path not in self._staged and path.exists()]

    def _made_untrue(self, known: list[Receipt], new: Receipt) -> list[Path]:
        """The tables, polygons and previews to remove, because this run replaces what they describe."""
        untrue = [
            path
            for earlier in known
            for path in self._left_of(earlier)
            if stale.is_made_untrue(stale.described_states(earlier, self._stem.name, path.name), new)
            and (self._overwrite or self._is_for_same_input(earlier))
            and not self._is_input(path)
        ]
        removable = []
        for path in dict.fromkeys(untrue):
            if receipts.is_write_protected(path):
                warnings.warn(f"{path} is from an earlier run, and stays because it is write-protected", stacklevel=1)
            elif any(earlier.vouches_for(path) for earlier in known):
                removable.append(path)
            else:
                warnings.warn(f"{path} is from an earlier run, and stays because it was changed", stacklevel=1)
        return removable

    def _with_what_stays(self, receipt: Receipt, earlier: Receipt, removed: list[Path]) -> Receipt:
        """The receipt, extended to the earlier outputs for this input that stay, so that later runs know them."""
        written = sorted({*receipt.written, *earlier.written} - {path.name for path in removed})
        left = [path for path in self._left_of(earlier) if path not in removed]
        if not left or not self._is_for_same_input(earlier):
            return replace(receipt, written=written)
        kept = {
            path.name: earlier.checksums.get(path.name) or receipts.checksum(path)
            for path in left
            if path.name in earlier.checksums or earlier.vouches_for(path)
        }
        described = {name: stale.described_states(earlier, self._stem.name, name) for name in kept}
        described = {name: states for name, states in described.items() if states}
        if labels := ", ".join(str(path) for path in left if path.name not in described):
            if earlier.version != receipt.version:
                warnings.warn(f"left in place, but written by gpuseg {earlier.version}: {labels}", stacklevel=1)
            elif earlier.picture_checksums != receipt.picture_checksums:
                warnings.warn(f"left in place, but made before the input changed: {labels}", stacklevel=1)
        return replace(receipt, written=written, checksums=kept | receipt.checksums, described=described)

    def _warn_of_unknown_pairs(self, receipt: Receipt) -> None:
        """A table or a preview that was written without its labels cannot be checked against those beside it.

        Nor can labels in one format be checked against those that an earlier run left in another.
        """
        names = {name.removeprefix(self._stem.name): name for name in receipt.checksums}
        written = [suffix for suffix, name in names.items() if name in receipt.sizes]
        pairs = [
            (earlier, new)
            for earlier in names
            if earlier not in written
            for new in stale.in_other_formats(earlier, written)[:1]
        ]
        for suffix in filter(stale.describes_labels, names):
            if stale.described_states(receipt, self._stem.name, names[suffix]):
                continue
            for subject in stale.subjects(suffix, names):
                if names[suffix] in receipt.sizes or names[subject] in receipt.sizes:
                    pairs.append((suffix, subject))
        for one, other in pairs:
            pair = f"{self._final(one)} and {self._final(other)}"
            warnings.warn(f"{pair} are from different runs, and agree only if the options did", stacklevel=1)

    def _warn_of_derived_files(self, checksums: dict[str, list[int]]) -> None:
        """Other programs made them from an earlier output, and would go on using them with the new one."""
        for final, ending in product(self._staged, _DERIVED_ENDINGS):
            derived = f"{final}{ending}"
            if os.path.lexists(derived) and not (final.exists() and receipts.checksum(final) == checksums[final.name]):
                warnings.warn(f"{derived} belongs to the {final.name} that is being replaced; delete it", stacklevel=1)

    def _has_inputs_of(self, receipt: Receipt) -> bool:
        sources = (self._provenance.source, *self._provenance.companions)
        origins = (receipt.origin, *receipt.companions)
        return len(sources) == len(origins) and all(map(Source.has_content_of, sources, origins))

    def _is_for_same_input(self, receipt: Receipt) -> bool:
        return self._provenance.source.is_same_input(receipt.origin)

    def _is_input(self, final: Path) -> bool:
        if self._suffix(final).casefold() in self._inputs_beside:
            return True
        try:
            status = final.stat()  # only once, since another run may be replacing it
        except OSError:
            return False
        return any(it.is_touched_by(final, status) for it in (self._provenance.source, *self._provenance.companions))

    def _final(self, suffix: str) -> Path:
        return self._stem.with_name(self._stem.name + suffix)

    def _suffix(self, final: Path) -> str:
        return final.name[len(self._stem.name) :]
