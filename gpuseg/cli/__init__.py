"""The command line. Its modules import NumPy and the engine only once a command runs, so that help comes at once."""

import atexit
import gc
import os
from collections.abc import Sequence
from importlib import import_module

from gpuseg.runtime import interrupts, thread_limit

# Each is a module of this package, with a function called `command`.
COMMANDS = (
    *("segment", "explore", "hierarchy", "objects", "measure", "score", "video"),
    *("bench", "demo", "info", "warmup"),
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the process's own, and return its exit status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here uses it, and its threads spin at start-up
    if limit := thread_limit.stated_limit():
        os.environ.setdefault("ZARR_THREADING__MAX_WORKERS", str(limit))
    gc.set_threshold(10_000)  # loading Numba makes a great many objects, and no garbage
    atexit.register(gc.freeze)  # nor need they be searched for cycles on the way out
    # Signals are watched before anything slow is imported.
    return interrupts.run(lambda: import_module("gpuseg.cli.application").run(arguments), arguments is None)
