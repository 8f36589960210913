"""How much memory this process can still take, and arrays that keep within a budget."""

import mmap
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from gpuseg.runtime.arrays import aligned

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# For each version of cgroups: the folder, the limit, the use, and the part of the use that is cached files.
ACCOUNTS = {
    "": ("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
ALWAYS_FREE = 1 << 28  # bytes, below which asking for the free memory costs more than it is worth
ZEROS = 1 << 20  # bytes written at once
TRIM_INTERVAL = 0.005  # seconds


def available() -> int:
    """In bytes, within the machine's memory, a container's limit and `ulimit -v`."""
    import psutil

    free = [psutil.virtual_memory().available, *_free_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - psutil.Process().memory_info().vms)
    return max(min(free), 0)


def _free_in_cgroups() -> list[int]:
    """The bytes left under the limit of each group above this process. A container sees its own group as the root."""
    free = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in ACCOUNTS:
            continue
        root, limit, use, cached = ACCOUNTS[controller]
        for group in (Path(name.lstrip("/")), *Path(name.lstrip("/")).parents):
            with suppress(OSError, ValueError):  # no such group, or a limit of "max"
                folder = CGROUPS / root / group
                unused = int((folder / limit).read_text()) - int((folder / use).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                free.append(unused + sum(int(counts.get(kind, 0)) for kind in cached))
    return free


def keep_freed_pages() -> None:
    """Have glibc reuse one small picture's memory for the next, where it would return it and fault it in again.

    It keeps twice the largest block that it has freed, for blocks of up to 32 MiB. This block is never touched.
    """
    np.empty(30 << 20, np.uint8)


def release_pages(array: object) -> None:
    """If `array` is mapped from a file, leave its pages to the system, which keeps what was written to them."""
    if isinstance(array, np.memmap) and array.mode != "c":
        owner: object = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap):
            _release(owner)


def _release(memory: mmap.mmap) -> None:
    if hasattr(mmap, "MADV_DONTNEED"):
        memory.madvise(mmap.MADV_DONTNEED)


class Tables:
    """Flat arrays that lie in memory while `budget` bytes last, and after that in nameless files in `folder`."""

    def __init__(self, budget: int, folder: Path) -> None:
        self.spare = self._budget = budget
        self._folder = folder
        self._mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._listing = threading.Lock()
        self._baseline = _resident()

    def allocate(self, length: int, dtype: DTypeLike) -> np.ndarray:
        size = length * np.dtype(dtype).itemsize
        if size <= self.spare or not size:
            table = aligned(length, dtype)
            self.spare -= size
            weakref.finalize(table if table.base is None else table.base, self._give_back, size)
            return table
        return self.on_disk(length, dtype)

    def allow(self, size: int) -> None:
        """Let further tables lie in memory until the process has grown by `size` bytes in all."""
        self._release_all()
        self.spare = max(size - (_resident() - self._baseline), 0)

    def on_disk(self, length: int, dtype: DTypeLike) -> np.ndarray:
        """Zeros in a file, whatever is left of the budget."""
        size = max(length, 1) * np.dtype(dtype).itemsize
        with tempfile.TemporaryFile(dir=self._folder) as file:
            for start in range(0, size, ZEROS):  # in a file with holes, a full disk would be a crash
                file.write(bytes(min(ZEROS, size - start)))
            file.flush()
            memory = mmap.mmap(file.fileno(), size)
        with self._listing:
            self._mapped.add(memory)
        return np.frombuffer(memory, dtype, length)

    def trim(self) -> None:
        """If the files' pages have taken the process past the budget, leave them to the system."""
        if self._mapped and _resident() - self._baseline > self._budget:
            self._release_all()

    @contextmanager
    def trimming(self) -> Iterator[None]:
        """Keep trimming from another thread, for loops that pass over whole tables without a pause."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(TRIM_INTERVAL):
                self.trim()

        watcher = threading.Thread(target=watch, name="gpuseg-trim", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            stop.set()
            watcher.join()

    def _release_all(self) -> None:
        with self._listing:
            mapped = list(self._mapped)
        for memory in mapped:
            _release(memory)

    def _give_back(self, size: int) -> None:
        self.spare += size


def _resident() -> int:
    import psutil

    return int(psutil.Process().memory_info().rss)
