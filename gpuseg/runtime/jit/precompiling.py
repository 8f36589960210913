"""Compile on the other cores what a method is about to call. One process can compile on only one.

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

REPERTOIRE = Path(__file__).with_name("precompiled_calls.json")
MOST_HELPERS = 4  # more would only wait for the longest function
BYTES_A_HELPER = 1 << 30  # ample, as none may push the work past a container's limit


class Scene(NamedTuple):
    method: str
    axes: int
    channels: int
    on_gpu: bool


Part = tuple[Any, tuple[Any, ...]]  # a function, and its signature

_expected: tuple[str, int, int, bool] | None = None
_helpers: list[subprocess.Popen[bytes]] = []


def expect(method: str, axes: int, channels: int, on_gpu: bool = False) -> None:
    global _expected
    _expected = method, axes, channels, on_gpu


def join(part: Part) -> Iterator[Part]:
    """Start helpers if `part`, which has no code yet, is expected. Give the parts to compile while waiting for it."""
    scene, is_brief = None if _expected is None else Scene(*_expected), generic_code.is_brief()
    if scene is None or part not in parts_of(scene, is_brief):
        return iter(())
    _start_helpers(scene, is_brief)
    return _unclaimed(parts_of(scene, is_brief))


@cache
def parts_of(scene: Scene, is_brief: bool) -> list[Part]:
    """For a kind of picture that is not listed, the parts that all the listed kinds share."""
    parts: dict[Part, set[str]] = defaultdict(set)
    for line in json.loads(REPERTOIRE.read_text()):
        kinds = [kind for kind in line["scenes"] if kind.split()[0] == scene.method]
        if kinds and not (scene.on_gpu and ".backends.cpu." in line["function"]):
            with suppress(ImportError, AttributeError, ValueError):  # a checkout may have been edited since
                function, signature = resolve_name(line["function"]), tuple(map(signatures.from_json, line["types"]))
                general = signatures.general(function.py_func, signature)
                parts[function, general if is_brief else signature] |= {*kinds}
    listed = set[str]().union(*parts.values())
    wanted = listed & {f"{scene.method} {scene.axes} {scene.channels}"} or listed
    return [part for part, kinds in parts.items() if wanted <= kinds]


def _unclaimed(parts: Iterable[Part]) -> Iterator[Part]:
    return ((function, signature) for function, signature in parts if function.is_unclaimed(signature))


@cache
def _start_helpers(scene: Scene, is_brief: bool) -> None:
    """Only one process at a time has helpers. Others that compile beside it share the parts anyway."""
    from filelock import FileLock

    work = len([*_unclaimed(parts_of(scene, is_brief))]) - 1
    count = min(work, threads.cores() - 1, memory.available() // BYTES_A_HELPER, MOST_HELPERS)
    folder = caching.folders().written
    # In an application that embeds Python, the executable is that application.
    if count < 1 or folder is None or not Path(sys.executable or "").name.lower().startswith("python"):
        return
    held = ExitStack()
    try:
        held.enter_context(FileLock(folder / ".helpers.lock", blocking=False, thread_local=False))
        for _ in range(count):
            _helpers.append(_launch(f"help_with({scene!r}, {is_brief})", folder))
            held.callback(_helpers[-1].wait)
        interrupts.last_duties.add(_stop_helpers)
        Thread(target=held.close, name="gpuseg-helpers", daemon=True).start()
    except TimeoutError:  # another has them
        pass
    except (OSError, RuntimeError):  # there can be no more processes or threads
        _stop_helpers()
        held.close()


def _launch(call: str, folder: Path) -> subprocess.Popen[bytes]:
    """Python is isolated, and never looks in the current folder, which may hold anyone's files by now."""
    path, home = [entry for entry in map(str, sys.path) if Path(entry).is_absolute()], str(caching.PACKAGE.parent)
    code = f"import sys; sys.path[:] = {path if home in path else [home, *path]!a}; from {__name__} import *; {call}"
    stated = {"NUMBA_CACHE_DIR": str(caching.folders().read[0].parent)} if caching.config.CACHE_DIR else {}
    command, quiet = [sys.executable, "-I", "-B", "-c", code], subprocess.DEVNULL
    return subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=folder, env=os.environ | stated)


@atexit.register
def _stop_helpers() -> None:
    for helper in _helpers:
        helper.kill()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.clear)


def help_with(scene: Scene, is_brief: bool) -> None:
    with generic_code.expecting(1):  # so that it keeps its garbage, as it ends within seconds
        for function, signature in _unclaimed(parts_of(scene, is_brief)):
            function.compile_ahead(signature)
