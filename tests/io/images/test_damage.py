"""A file that lost pixels is refused, and a machine that lacks memory or file handles is not the file's fault."""

import errno
import os

import numpy as np
import pytest
import tifffile

from gpuseg import InputError
from gpuseg.io.damage import decoding
from gpuseg.io.images import read_image
from tests.io.rasters import noise, whole


@pytest.mark.parametrize("cutting", [{"rowsperstrip": 16}, {"tile": (16, 32)}], ids=["strips", "tiles"])
@pytest.mark.parametrize(
    "tags",
    [
        *({"compression": scheme} for scheme in (None, "lzw", "packbits", "zlib", "zstd", "jpeg")),
        {"compression": "lzw", "predictor": True},
    ],
    ids=str,
)
def test_a_strip_or_tile_that_is_too_short_is_refused(tmp_path, cutting, tags):
    path = tmp_path / "a.tif"
    for shortened in range(3):
        tifffile.imwrite(path, noise(40, 50), metadata=None, **cutting, **tags)
        assert np.array_equal(read_image(path).pixels[..., 0], tifffile.imread(path))
        with tifffile.TiffFile(path, mode="r+") as tiff:
            page = tiff.pages.first
            lengths = [length - length // 3 * (at == shortened) for at, length in enumerate(page.databytecounts)]
            page.tags["TileByteCounts" if page.is_tiled else "StripByteCounts"].overwrite(lengths)
        try:
            pixels = read_image(path).pixels[..., 0]
        except InputError:
            continue
        assert tags["compression"] is None and np.array_equal(pixels, noise(40, 50))  # the bytes are all there


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    "description",
    [
        "ImageJ=1.54f\nimages=6\nchannels=2\nframes=3\n",
        "ImageJ=1.54f\nimages=6\nslices=6\n",
        "ImageJ=1.54f\nimages=6\n",
        '{"shape": [2, 3, 8, 9], "axes": "TZYX"}',
    ],
)
def test_a_stack_needs_every_page_that_it_announces(tmp_path, description, compression):
    path = tmp_path / "a.tif"
    for count in range(1, 7):
        with tifffile.TiffWriter(path) as tiff:
            for number, page in enumerate(noise(count, 8, 9)):
                tiff.write(page, compression=compression, metadata=None, description=None if number else description)
        if count < 6:
            with pytest.raises(InputError, match=r"cut off|missing"):
                whole(path)
    assert whole(path)[1].size == 6 * 8 * 9


def test_tifffile_logs_for_other_callers_only(tmp_path, caplog):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9), metadata=None, description='{"shape": [5, 5]}')
    read_image(tmp_path / "a.tif")
    assert not caplog.records
    tifffile.imread(tmp_path / "a.tif")
    assert caplog.records


@pytest.mark.parametrize(
    ("reported", "raised"),
    [
        (OSError("out of memory when reading image file"), MemoryError),
        (RuntimeError("ZSTD_decompress returned 'Allocation error : not enough memory'"), MemoryError),
        (RuntimeError("inflate returned Z_MEM_ERROR"), MemoryError),
        (RuntimeError("can't start new thread"), MemoryError),
        (OSError(f"tile.tif: {os.strerror(errno.EMFILE)}"), OSError),
        (RuntimeError("inflate returned Z_DATA_ERROR"), InputError),
    ],
    ids=str,
)
def test_a_decoder_that_runs_short_has_found_no_damage(reported, raised):
    with pytest.raises(raised), decoding():
        raise ValueError("read failed") from reported
