"""What gpuseg says about a GPU."""

from typing import NamedTuple

INSTALL = (
    "install gpuseg's cuda13 extra (NVIDIA driver 580 or later, and a GPU newer than the V100) "
    "or its cuda12 extra (driver 525 or later)"
)
INSTALL_FOR_VOLTA = "CUDA 13 cannot compile for it, so install gpuseg's cuda12 extra, and remove any cupy-cuda13x"
OLDEST_CAPABILITY = 7, 0
OLDEST_FOR_CUDA_13 = 7, 5


class Status(NamedTuple):
    usable: bool
    reason: str
    device: str | None = None
    present: bool = False  # a GPU that is present but unusable deserves a warning


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300]
