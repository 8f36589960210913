"""Compile half of what merging needs in a second process, while a brief job compiles the tiles.

A process compiles on one core only. The job finds this code in the folder of compiled code, or waits for it there.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from gpuseg.runtime import brevity, caching, interrupts, memory, threads

_LEAST_MEMORY = 1 << 30  # bytes; a second compiler must not push the job past a container's limit


@contextmanager
def on_another_core() -> Iterator[Callable[[], None]]:
    """Give a function that starts the process. It does not outlive the block."""

    def start() -> None:
        if threads.cores() > 1 and caching.folders().written and memory.available() > _LEAST_MEMORY:
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
            with suppress(OSError):  # the job can do without it
                command, quiet = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
                process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment)
                stack.enter_context(process)
                stack.callback(process.kill)
                interrupts.last_duties.add(process.kill)
                stack.callback(interrupts.last_duties.discard, process.kill)

    with ExitStack() as stack:
        yield start


def rehearse() -> None:
    """All but the tiles, on two pixels, which the tiles would leave as two atoms."""
    from gpuseg.backends.cpu import edges, phases
    from gpuseg.backends.cpu.tiles import Tables
    from gpuseg.data.tones import Tones
    from gpuseg.sequential.contraction import BETWEEN_ATOMS, MISSING
    from gpuseg.sequential.rule import statistical_rule
    from gpuseg.sequential.walk import walk

    both, totals = np.arange(2, dtype=np.uint32), np.ones((2, 2), np.uint32)
    canvas = phases.Canvas(np.array([[[0, 1]]], np.int32), Tables(both, both, totals.astype(np.uint16), totals))
    marked = np.array([BETWEEN_ATOMS, MISSING, MISSING, MISSING], np.uint16)
    with brevity.expecting(1):
        edges.edge_map(Tones(np.zeros((1, 1, 2, 1), np.uint8), None, 2), 0)
        rule = statistical_rule("psis", 32.0, 2, 1)
        phases.paint(canvas, walk(phases.listed(canvas, marked, rule.channels), rule))


if __name__ == "__main__":
    rehearse()
