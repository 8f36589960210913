"""Publish a run's outputs in a bucket, which has neither locks nor renames.

The outputs go first, each only over the object that was judged replaceable, and the receipt goes last. A kill between
them leaves objects that no receipt vouches for. So each carries a mark, made from its input's name and its own
content, by which a later run or a second copy knows it for gpuseg's unchanged work.
"""

import warnings
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.listing import files_in
from gpuseg.jobs.outputs import receipts
from gpuseg.jobs.outputs.receipts import Receipt
from gpuseg.jobs.outputs.transaction import Transaction

_ZARR_ROOTS = ("zarr.json", ".zgroup")  # without which a folder does not open as a Zarr


class Upload(Transaction):
    """A transaction whose stem is in a bucket."""

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        super().__exit__(_kind, error, _traceback)
        for final in self._staged:
            buckets.release(final)

    def commit(self, details: dict[str, Any] | None = None) -> list[Path]:
        """The job's listing may be hours old, and a folder cannot be replaced on a condition as one object can."""
        for final, staged in self._staged.items():
            if staged.is_dir():
                buckets.list_again(final)
        return super().commit(details)

    def objection(self, suffix: str) -> str | None:
        objection = super().objection(suffix)
        return None if objection and self._awaits_receipt(self._final(suffix)) else objection

    def _awaits_receipt(self, final: Path) -> bool:
        """Whether a run on this input uploaded all that is there, and nobody has changed it since."""
        buckets.refresh(final)
        files = files_in(final) if final.exists() else []
        if not all(map(self._is_own, files)):
            return False
        # Deleting a chunk edits a Zarr too. Then the others are all of an output that got its receipt.
        wholes = {str(buckets.mark_of(file)).rpartition("-")[2] for file in files}
        finished = [{_digest(it.checksums.get(final.name))} for it in self._earlier_receipts().values()]
        return not (wholes in finished and any(final / name in files for name in _ZARR_ROOTS))

    def _is_own(self, file: Path) -> bool:
        return str(buckets.mark_of(file)).startswith(self._mark(file) + "-")

    def _mark(self, file: Path) -> str:
        return _digest((self._provenance.source.name, receipts.checksum(file)))

    def _swap(self, receipt: Receipt, untrue: list[Path]) -> None:
        earlier = self._earlier_receipts().get(self._command)
        buckets.at_once(_delete_unless_changed, untrue)
        buckets.at_once(lambda final: self._publish(final, receipt, earlier), list(self._staged))
        known = earlier.versions if earlier else {}
        versions = {name: version for name, version in known.items() if name in receipt.checksums}
        versions |= {final.name: buckets.fingerprint([final]) for final in self._staged}
        draft = self._staging.folder / ".receipt"
        receipts.save(draft, replace(receipt, versions=versions))
        buckets.upload(draft, self.record, forced=True)

    def _publish(self, final: Path, receipt: Receipt, earlier: Receipt | None) -> None:
        """A Zarr loses its root first and gets it last, so that it does not open while its chunks are mixed."""
        staged = self._staged[final]
        whole = receipt.checksums[final.name]
        sources = {final / file.relative_to(staged): file for file in files_in(staged)}
        roots = [final / name for name in _ZARR_ROOTS]
        if staged.is_dir():
            if earlier is None or earlier.checksums.get(final.name) != whole:
                buckets.at_once(buckets.delete, roots)
            buckets.at_once(buckets.delete, [file for file in files_in(final) if file not in sources])

        def put(target: Path) -> None:
            self._put(sources[target], target, f"{self._mark(sources[target])}-{_digest(whole)}")

        buckets.at_once(put, [target for target in sources if target not in roots])
        buckets.at_once(put, [root for root in roots if root in sources])

    def _put(self, source: Path, target: Path, mark: str) -> None:
        try:
            buckets.upload(source, target, mark, forced=self._overwrite)
        except buckets.Changed:  # since the listing, as by a second copy of the job
            buckets.look_again(target)
            is_free = not target.exists() or not target.stat().st_size or self._is_own(target)
            if not (is_free or receipts.checksum(target) == receipts.checksum(source)):
                raise InputError(receipts.refusal(target, "was written by someone else while the job ran")) from None
            buckets.upload(source, target, mark, forced=True)


def _delete_unless_changed(path: Path) -> None:
    as_listed = buckets.fingerprint([path])
    buckets.look_again(path)
    if buckets.fingerprint([path]) == as_listed:
        buckets.delete(path)
    elif path.exists():
        warnings.warn(f"{path} is from another run, and stays because it was changed", stacklevel=1)


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:24]
