"""Precompile, on the other cores, what a method is about to call. One process can compile on only one core.

`precompiled_calls.json` lists the functions and the types that each method calls them with, the longest first. Helper
processes take those that nobody has begun, and leave their code in the folder of compiled code. The list only saves
time: what it lacks is compiled when it is called.
"""

import atexit
import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from threading import Thread
from typing import Any, NamedTuple

from gpuseg.runtime import interrupts, memory, threads
from gpuseg.runtime.jit import caching, generic_code, signatures

CALL_LIST = Path(__file__).with_name("precompiled_calls.json")
MOST_HELPERS = 4  # more would only wait for the longest function
BYTES_A_HELPER = 1 << 30  # ample, as none may push the work past a container's limit


class Workload(NamedTuple):
    """A method, and the kind of picture that it is called with."""

    method: str
    axes: int
    channels: int
    on_gpu: bool


Call = tuple[Any, tuple[Any, ...]]  # a function, and its signature

_expected: Workload | None = None
_helpers: list[subprocess.Popen[bytes]] = []


def expect(method: str, axes: int, channels: int, on_gpu: bool = False) -> None:
    """Say what is about to run, in case it needs compiling."""
    global _expected
    _expected = Workload(method, axes, channels, on_gpu)


def join(call: Call) -> Iterator[Call]:
    """Start helpers if `call`, which has no code yet, is expected. Give the calls to compile while waiting for it."""
    workload = _expected
    is_generic = generic_code.is_preferred()
    if workload is None or call not in calls_of(workload, is_generic):
        return iter(())
    _start_helpers(workload, is_generic)
    return _still_to_compile(calls_of(workload, is_generic))


@cache
def calls_of(workload: Workload, is_generic: bool) -> list[Call]:
    """What the workload will call. For a kind of picture that is not listed, the calls that all listed kinds share."""
    calls: dict[Call, set[str]] = defaultdict(set)
    for line in json.loads(CALL_LIST.read_text()):
        kinds = [kind for kind in line["workloads"] if kind.split()[0] == workload.method]
        if kinds and not (workload.on_gpu and ".backends.cpu." in line["function"]):
            with suppress(ImportError, AttributeError, ValueError):  # a checkout may have been edited since
                function = resolve_name(line["function"])
                specialised = tuple(map(signatures.from_json, line["types"]))
                generic = signatures.generic(function.py_func, specialised)
                calls[function, generic if is_generic else specialised] |= {*kinds}
    listed = set[str]().union(*calls.values())
    wanted = listed & {f"{workload.method} {workload.axes} {workload.channels}"} or listed
    return [call for call, kinds in calls.items() if wanted <= kinds]


def _still_to_compile(calls: Iterable[Call]) -> Iterator[Call]:
    return ((function, signature) for function, signature in calls if function.needs_compiling(signature))


@cache
def _start_helpers(workload: Workload, is_generic: bool) -> None:
    """Only one process at a time has helpers. Others that compile beside it share the calls anyway."""
    from filelock import FileLock

    work = len([*_still_to_compile(calls_of(workload, is_generic))]) - 1
    count = min(work, threads.cores() - 1, memory.available() // BYTES_A_HELPER, MOST_HELPERS)
    folder = caching.folders().written
    # In an application that embeds Python, the executable is that application.
    if count < 1 or folder is None or not Path(sys.executable or "").name.lower().startswith("python"):
        return
    held = ExitStack()
    try:
        held.enter_context(FileLock(folder / ".helpers.lock", blocking=False, thread_local=False))
        for _ in range(count):
            _helpers.append(_launch(f"precompile({workload!r}, {is_generic})", folder))
            held.callback(_helpers[-1].wait)
        interrupts.last_duties.add(_stop_helpers)
        Thread(target=held.close, name="gpuseg-helpers", daemon=True).start()
    except TimeoutError:  # another has them
        pass
    except (OSError, RuntimeError):  # there can be no more processes or threads
        _stop_helpers()
        held.close()


def _launch(statement: str, folder: Path) -> subprocess.Popen[bytes]:
    """Python is isolated, and never looks in the current folder, which may hold anyone's files by now."""
    path = [entry for entry in map(str, sys.path) if Path(entry).is_absolute()]
    home = str(caching.PACKAGE.parent)
    if home not in path:
        path.insert(0, home)
    code = f"import sys; sys.path[:] = {path!a}; from {__name__} import *; {statement}"
    stated = {"NUMBA_CACHE_DIR": str(caching.folders().read[0].parent)} if caching.config.CACHE_DIR else {}
    command = [sys.executable, "-I", "-B", "-c", code]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=folder, env=os.environ | stated)


@atexit.register
def _stop_helpers() -> None:
    for helper in _helpers:
        helper.kill()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.clear)


def precompile(workload: Workload, is_generic: bool) -> None:
    """All that a helper process does."""
    with generic_code.expecting(1):  # so that it keeps its garbage, as it ends within seconds
        for function, signature in _still_to_compile(calls_of(workload, is_generic)):
            function.precompile(signature)
