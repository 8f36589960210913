"""Every Python process in the image starts by running this, whether it is `gpuseg`, `dask` or `python` itself."""

import os
import tempfile
from pathlib import Path

# Code for a family of processors, since that for the one which built the image would serve no other.
if "NUMBA_CPU_NAME" not in os.environ and "avx2" in Path("/proc/cpuinfo").read_text().split():
    os.environ.update(NUMBA_CPU_NAME="x86-64-v3", NUMBA_CPU_FEATURES="")

# Any user gets a temporary folder and a home that can be written, even under a read-only root.
if not os.access(os.environ.get("TMPDIR", "/tmp"), os.W_OK):
    os.environ["TMPDIR"] = "/dev/shm"
if not os.access(os.environ.get("HOME", ""), os.W_OK):
    os.environ["HOME"] = tempfile.mkdtemp(dir=os.environ.get("TMPDIR", "/tmp"))
