"""A file that lost pixels is refused, and a machine that lacks memory or file handles is not the file's fault."""

import errno
import os
import resource

import numpy as np
import psutil
import pytest
import tifffile
import zarr

from gpuseg import InputError
from gpuseg.io.damage import decoding
from gpuseg.io.images import read_image
from tests.io.rasters import by_gdal, noise, source, vrt, whole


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


@pytest.mark.parametrize("spare", range(0, 12, 2))
def test_a_mosaic_without_enough_file_handles_is_not_damaged(tmp_path, spare):
    tiles = [by_gdal(tmp_path / f"{number}.tif", noise(1, 8, 8, seed=number)) for number in range(20)]
    path = vrt(tmp_path / "a.vrt", "".join(source(tile.name) for tile in tiles))
    expected = read_image(path).pixels
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + spare, limits[1]))
    try:
        assert np.array_equal(read_image(path).pixels, expected)
    except OSError as error:
        assert error.errno == errno.EMFILE
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def assert_cuts_are_refused(path, part):
    expected, content = read_image(path).pixels, part.read_bytes()
    for length in (0, 9, len(content) // 3, len(content) // 2, len(content) - 30):
        part.write_bytes(content[:length])
        try:
            assert np.array_equal(read_image(path).pixels, expected) and length > len(content) // 2
        except InputError:
            continue


@pytest.mark.parametrize("driver", ["GTiff", "PNG", "JPEG", "GIF", "BMP", "PNM", "HFA", "AAIGrid", "JP2OpenJPEG"])
def test_a_cut_off_source_of_a_vrt_is_refused(tmp_path, driver):
    tile = by_gdal(tmp_path / "tile.pgm", noise(1, 64, 64), driver=driver)
    assert_cuts_are_refused(vrt(tmp_path / "a.vrt", source(tile.name), size=(64, 64)), tile)


@pytest.mark.parametrize(
    "layout",
    [
        "",
        "<ImageOffset>2</ImageOffset><PixelOffset>4</PixelOffset><LineOffset>32</LineOffset>",
        "<ImageOffset>112</ImageOffset><LineOffset>-16</LineOffset>",
    ],
    ids=["plain", "interleaved", "upwards"],
)
def test_a_raw_band_needs_its_last_byte(tmp_path, layout):
    length = 256 if "PixelOffset" in layout else 128
    band = '<VRTRasterBand dataType="Int16" subClass="VRTRawRasterBand"><SourceFilename>a.raw</SourceFilename>'
    path = vrt(tmp_path / "a.vrt", top=f"{band}{layout}</VRTRasterBand>")
    (tmp_path / "a.raw").write_bytes(b"\1" * length)
    assert (read_image(path).pixels == 257).all()
    (tmp_path / "a.raw").write_bytes(b"\1" * (length - 1))
    with pytest.raises(InputError, match=r"a\.raw: it is cut off"):
        read_image(path)


@pytest.mark.parametrize(
    "options",
    [
        *({"zarr_format": 2, "compressors": {"id": name}} for name in ("blosc", "zstd", "zlib", "gzip", "lz4")),
        {"zarr_format": 2, "compressors": None},
        {},
        {"compressors": {"name": "blosc", "configuration": {"typesize": 1, "shuffle": "shuffle"}}},
        {"shards": (64, 64)},
        {"shards": {"shape": (64, 64), "index_location": "start"}, "compressors": zarr.codecs.BloscCodec()},
    ],
)
def test_a_cut_off_chunk_of_a_zarr_is_refused(tmp_path, options):
    array = zarr.create_array(tmp_path / "a.zarr", data=noise(100, 64), chunks=(32, 64), **options)
    assert_cuts_are_refused(tmp_path / "a.zarr", tmp_path / "a.zarr" / array.metadata.encode_chunk_key((1, 0)))
