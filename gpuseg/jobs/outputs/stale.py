"""Find the tables, polygons and previews that go stale when a new run replaces the labels that they describe.

Outputs are named here by their suffixes, which is what follows the input's own name: ``.cut-3.regions.csv``.
"""

import re
from collections.abc import Iterable

from gpuseg.jobs.outputs.receipts import Receipt

_OF_LABELS = re.compile(r"(?P<cut>.*)\.(?:regions|polygons|preview)\.[a-z0-9]+")
_OF_A_TREE = re.compile(r"\.sheet(?P<time>\.t[0-9]+)?\.png")
_LABEL_FORMAT = re.compile(r"\.(?:tif|png|ome\.zarr|nii\.gz)$")


def describes_labels(suffix: str) -> bool:
    return _OF_LABELS.fullmatch(suffix) is not None


def in_other_formats(suffix: str, candidates: Iterable[str]) -> list[str]:
    """Those of the `candidates` that, by their names, hold the same labels as the output `suffix`."""

    def labels(name: str) -> str:
        return ".labels" if name == ".coco.json" else _LABEL_FORMAT.sub("", name)

    return [other for other in candidates if other != suffix and labels(other) == labels(suffix)]


def subjects(suffix: str, candidates: Iterable[str]) -> list[str]:
    """Those of the `candidates` that, by their names, the output `suffix` describes. Labels describe nothing."""
    if match := _OF_A_TREE.fullmatch(suffix):
        pattern = re.escape(f".tree{match['time'] or ''}.npz")
    elif match := _OF_LABELS.fullmatch(suffix):
        pattern = re.escape(match["cut"]) + r"(\.[a-z]+)*" if match["cut"] else r"\.(labels|coco)(\..+)?"
    else:
        return []
    return [other for other in candidates if re.fullmatch(pattern, other) and not describes_labels(other)]


def described_states(receipt: Receipt, stem: str, name: str) -> dict[str, list[int]]:
    """The files that the output `name` describes, each with its state when that output was written."""
    if name not in receipt.sizes:
        return receipt.described.get(name, {})
    together = [other.removeprefix(stem) for other in receipt.sizes]
    return {stem + suffix: _state(receipt, stem + suffix) for suffix in subjects(name.removeprefix(stem), together)}


def is_made_untrue(described: dict[str, list[int]], new: Receipt) -> bool:
    """Whether the run of the `new` receipt replaces one of the `described` files by something else."""
    return any(name in new.sizes and _state(new, name) != state for name, state in described.items())


def _state(receipt: Receipt, name: str) -> list[int]:
    """The checksums of a label file and of its picture, since equal labels over other pixels have other means."""
    return [*receipt.checksums.get(name, ()), *receipt.picture_checksums]
