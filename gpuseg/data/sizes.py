"""Amounts of memory, as users write them."""

import math
import re
from typing import Any

from gpuseg.data.numbers import as_number
from gpuseg.errors import InputError

PREFIXES = " kmgt"


def as_bytes(memory: Any) -> int:
    """From a number of bytes, or text such as "4GB", "512 MiB" or "1.5G".

    >>> as_bytes("1.5 GB"), as_bytes("2Ki")
    (1500000000, 2048)
    """
    amount = memory
    if isinstance(memory, str) and (
        parts := re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", memory.strip().lower())
    ):
        amount = float(parts[1]) * (1024 if parts[3] else 1000) ** PREFIXES.index(parts[2] or " ")
    if not as_number(amount) >= 1:
        raise InputError(f"memory must be a number of bytes, or a size such as '4GB' or '512MiB', not {memory!r}")
    return int(float(amount))


def in_words(size: float) -> str:
    """Rounded up to two digits, so that what it names is enough.

    >>> in_words(1_234_000_000), in_words(450_001)
    ('1.3GB', '460kB')
    """
    step = 10 ** max(len(str(math.ceil(size))) - 2, 0)
    rounded = math.ceil(size / step) * step
    power = min((len(str(rounded)) - 1) // 3, len(PREFIXES) - 1)
    return f"{rounded / 1000**power:g}{' kMGT'[power].strip()}B"
