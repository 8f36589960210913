"""NIfTI, plain or gzipped. Its first index changes fastest, so a volume's (i, j, k) are X, Y and Z here."""

import gzip
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.data.geometry import Geometry
from gpuseg.errors import InputError
from gpuseg.io.damage import BEST_DEFLATE_RATIO, check_declared_size
from gpuseg.io.images import formats, units
from gpuseg.io.images.calibration import calibrated
from gpuseg.io.images.extras import bio
from gpuseg.io.images.layout import FileLayout, StoredSamples, Window

_GZIP = b"\x1f\x8b"
_AXES = "XYZTCuv"  # the fifth holds the parts of a vector


def _is_gzipped(path: Path) -> bool:
    """Any gzip file comes to this reader, since only its content tells."""
    if not formats.first_bytes(path).startswith(_GZIP):
        return False
    with gzip.open(path) as file:
        start = file.read(formats.SIGNATURE_LENGTH)
    if start.startswith(_GZIP) or formats.identify(None, start).reader != "nifti":
        raise formats.not_a_picture()
    return True


def parse_header(start: bytes) -> Any:
    """Without the extensions, which say nothing that labels could inherit."""
    nibabel = bio("nibabel", "NIfTI")
    kind = nibabel.Nifti2Header if start[4:7] == b"n+2" else nibabel.Nifti1Header
    return kind(start[: kind.sizeof_hdr], check=False)


@contextmanager
def opened(path: Path) -> Iterator[FileLayout]:
    gzipped = _is_gzipped(path)
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        stored_bytes = os.fstat(file.fileno()).st_size
        if gzipped:  # Python's own reader would start again from the top for each step backwards
            indexed = bio("indexed_gzip", "NIfTI").IndexedGzipFile(fileobj=file, spacing=1 << 23, buffer_size=1 << 16)
            file = stack.enter_context(indexed)
        header = parse_header(file.read(formats.SIGNATURE_LENGTH))
        shape = header.get_data_shape()
        dtype = header.get_data_dtype()
        if len(shape) < 2 or min(shape) < 0:
            raise InputError(f"this is not a picture: its shape is {shape}")
        offset = max(header.get_data_offset(), header.single_vox_offset)
        end = offset + prod(shape) * dtype.itemsize
        check_declared_size(end, stored_bytes, BEST_DEFLATE_RATIO if gzipped else 1)
        if not gzipped and end > stored_bytes:
            raise InputError("the file is cut off: its pixels run past its end")
        yield _describe(file, header, offset)


def _describe(file: Any, header: Any, offset: int) -> FileLayout:
    from nibabel.fileslice import fileslice

    shape = header.get_data_shape()
    dtype = header.get_data_dtype()
    samples = len(dtype.names or "S")  # a colour is a record of bytes
    sample_type = np.dtype(np.uint8) if dtype.names else dtype.newbyteorder("=")

    def read(window: Window) -> StoredSamples:
        values = fileslice(file, window[-2::-1], shape, dtype, offset, order="F").T
        if all(span.stop == size for span, size in zip(window[-2::-1], shape, strict=True)):
            file.read(1)  # a gzip's checksum is only tested at its end
        values = np.ascontiguousarray(values)[..., None]
        return StoredSamples((values.view(np.uint8) if dtype.names else values)[..., window[-1]])

    unit = {1: "meter", 2: "millimeter", 3: "micrometer"}.get(int(header["xyzt_units"]) % 8)
    layout = FileLayout(
        (*shape[::-1], samples),
        _AXES[: len(shape)][::-1] + "S",
        sample_type,
        read,
        chunks=(*[1] * (len(shape) - 1), shape[0], samples),
        colour="rgb" if dtype.names else "grey",
        alpha=3 if samples == 4 else None,
        steps=units.known(
            **{axis: units.step(size, unit) for axis, size in zip("XYZ", header.get_zooms(), strict=False)}
        ),
        geometry=Geometry(nifti=header.binaryblock),
    )
    slope, intercept = header.get_slope_inter()
    if dtype.kind in "Vc" or slope is None or (slope, intercept) == (1, 0):
        return layout
    return calibrated(layout, lambda values: values * slope + intercept)
