"""What gpuseg says about a GPU."""

from typing import NamedTuple

INSTALL = "install gpuseg's cuda13 extra (NVIDIA driver 580 or later) or its cuda12 extra (driver 525 or later)"


class Status(NamedTuple):
    usable: bool
    reason: str
    device: str | None = None
    present: bool = False  # a GPU that is present but unusable deserves a warning


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]
