"""Labels as a gzipped NIfTI, under their picture's own header."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from gpuseg.data.flat_runs import painted
from gpuseg.io.authorship import SOFTWARE
from gpuseg.io.images.nifti import parse_header
from gpuseg.io.labels.slabs import LabelStack, Sink
from gpuseg.runtime import threads

SUFFIX = ".nii.gz"

_BYTES_AT_ONCE = 1 << 24
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\x04\xff"  # with no name and no time


def held_bytes(_shape: tuple[int, ...]) -> int:
    return _BYTES_AT_ONCE


@contextmanager
def writing(path: Path, stack: LabelStack) -> Iterator[Sink]:
    with path.open("wb") as file:
        stream = _Gzip(file)
        stream.write(np.frombuffer(_header(stack), np.uint8))
        yield lambda slab, _start: stream.write(np.ascontiguousarray(painted(slab)).reshape(-1).view(np.uint8))
        stream.finish()


def _header(stack: LabelStack) -> bytes:
    assert stack.geometry.nifti is not None
    header = parse_header(stack.geometry.nifti).as_byteswapped("=")
    stored = header.get_data_shape()
    sizes = header["pixdim"].copy()
    shape = (*stack.shape[::-1], 1)[: max(min(len(stored), 3), len(stack.shape))]
    if len(stack.shape) == 2 and stored[2:] == (stack.times,):  # slices that --axes calls time points
        shape = stored
    elif stack.times > 1:
        shape = (*(*shape, 1)[:3], stack.times)
    header.set_data_shape(shape)
    header.set_data_dtype(stack.dtype)
    header.set_slope_inter(1, 0)
    header.set_intent("label" if stack.are_labels else "none")
    header.set_data_offset(header.single_vox_offset)
    header["pixdim"] = sizes
    header["descrip"] = SOFTWARE
    header["aux_file"] = ""
    header["cal_min"] = header["cal_max"] = 0
    return header.binaryblock.ljust(header.single_vox_offset, b"\0")


class _Gzip:
    """One gzip stream, compressed on all cores: blocks that each end on a whole byte can simply follow each other."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._checksum = 0
        self._length = 0
        self._waiting = bytearray()
        file.write(_GZIP_HEADER)

    def write(self, data: np.ndarray) -> None:
        """Blocks start at fixed places, so the file's bytes depend neither on the slabs nor on the cores."""
        while len(data):
            space = _BYTES_AT_ONCE - len(self._waiting)
            self._waiting += data[:space].data
            data = data[space:]
            if len(self._waiting) == _BYTES_AT_ONCE:
                self._flush()

    def finish(self) -> None:
        self._flush()
        self._file.write(_deflate(b"", zlib.Z_FINISH) + struct.pack("<II", self._checksum, self._length % (1 << 32)))

    def _flush(self) -> None:
        from imagecodecs import zlibng_crc32

        data = memoryview(self._waiting)
        size = 1 << 18
        blocks = [data[at : at + size] for at in range(0, len(data), size)]
        shares = threads.split(
            lambda first, last: b"".join(_deflate(block, zlib.Z_SYNC_FLUSH) for block in blocks[first:last]),
            len(blocks),
            len(data) // 4,
        )
        self._file.writelines(shares)
        self._checksum = zlibng_crc32(self._waiting, self._checksum)
        self._length = self._length + len(data)
        self._waiting = bytearray()


def _deflate(block: bytes | memoryview, ending: int) -> bytes:
    compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    return compressor.compress(block) + compressor.flush(ending)
