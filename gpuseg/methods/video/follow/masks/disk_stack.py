"""A stack of records in a temporary file, for the frames that wait for the next marked one."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpuseg.methods.video.follow import records

FOOTER = 16  # bytes after each record: the lengths of its two arrays


class DiskStack:
    """The file has no name, so nothing is left after a kill. It is made at the first push, and shrinks at each pop."""

    def __init__(self, folder: str | os.PathLike[str] | None, named_tuples: Iterable[type]) -> None:
        self._folder = None if folder is None else Path(folder)
        self._named_tuples = tuple(named_tuples)
        self._file: IO[bytes] | None = None
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def push(self, record: Any) -> None:
        if self._file is None:
            if self._folder is not None:
                self._folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(prefix="gpuseg-", dir=self._folder)  # noqa: SIM115
        arrays = records.to_arrays(record)
        lengths = np.array([len(arrays["data"]), len(arrays["layout"])], np.int64)
        for part in (arrays["data"], arrays["layout"], lengths):
            self._file.write(part.data)
        self._length += 1

    def pop(self) -> Any:
        if self._file is None:
            raise IndexError("the stack is empty")
        end = self._file.seek(-FOOTER, os.SEEK_END)
        lengths = np.frombuffer(self._file.read(FOOTER), np.int64).tolist()
        start = self._file.seek(end - sum(lengths))
        data, layout = (np.frombuffer(self._file.read(length), np.uint8) for length in lengths)
        self._file.seek(start)
        self._file.truncate()
        self._length -= 1
        return records.from_arrays({"data": data, "layout": layout}, self._named_tuples)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
