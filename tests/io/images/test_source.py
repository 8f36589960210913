"""Any rows of a file are those rows of a whole read, and cost only their own chunks."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from rasterio.env import get_gdal_config

from gpuseg import InputError
from gpuseg.io.images import open_image
from gpuseg.io.images.geo import gdal
from tests.io.rasters import by_gdal, noise, ome_zarr, source, vrt

TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}


def tiff(values, **tags):
    def save(folder):
        tifffile.imwrite(folder / "a.tif", values, **tags)
        return folder / "a.tif"

    return save


def pyramid(folder):
    with tifffile.TiffWriter(folder / "a.tif", ome=True) as file:
        file.write(noise(70, 40, 3), tile=(32, 16), subifds=1, compression="jpeg")
        file.write(noise(35, 20, 3), tile=(32, 16), subfiletype=1, compression="jpeg")
    return folder / "a.tif"


def resampling(folder):
    by_gdal(folder / "a.tif", noise(1, 70, 40) % 9, **TILED)
    rectangles = (
        '<SrcRect xOff="0.3" yOff="0.4" xSize="39" ySize="69"/><DstRect xOff="1" yOff="3" xSize="27" ySize="291"/>'
    )
    band = source("a.tif", 1, rectangles).replace("<SimpleSource", '<SimpleSource resampling="cubic"')
    return vrt(folder / "a.vrt", "<NoDataValue>0</NoDataValue>" + band, size=(300, 30), kind="Float32")


def nifti(name):
    def save(folder):
        nibabel.Nifti1Image(noise(7, 6, 9, 2, 2, dtype="i2"), np.eye(4)).to_filename(folder / name)
        return folder / name

    return save


def png(folder):
    Image.fromarray(noise(70, 40, 4) % 3).save(folder / "a.png")
    return folder / "a.png"


FILES = {  # and the height of their chunks
    "raw": (tiff(noise(70, 40, 3, dtype=">u2"), photometric="rgb", byteorder=">"), 1),
    "strips": (tiff(noise(70, 40) > 99, rowsperstrip=9, compression="lzw"), 9),
    "one strip": (tiff(noise(70, 40), compression="zlib"), 70),
    "planar tiles": (
        tiff(noise(3, 70, 40), photometric="rgb", planarconfig=2, tile=(16, 32), compression="zlib", predictor=True),
        16,
    ),
    "upside down": (tiff(noise(70, 40), rowsperstrip=9, compression="zlib", extratags=[(274, "H", 1, 3)]), 9),
    "sideways": (tiff(noise(70, 40), rowsperstrip=9, compression="zlib", extratags=[(274, "H", 1, 6)]), 40),
    "channels in pages": (tiff(noise(2, 2, 70, 40), ome=True, metadata={"axes": "TCYX"}, tile=(16, 16)), 16),
    "channels last": (tiff(noise(70, 40, 2), compression="zlib"), 1),
    "stack": (tiff(noise(2, 9, 2, 6, 7), imagej=True, truncate=True, metadata={"axes": "TZCYX"}), 1),
    "3-d tiles": (tiff(noise(9, 20, 20), volumetric=True, tile=(4, 16, 16), compression="zlib"), 4),
    "pyramid": (pyramid, 32),
    "map": (lambda at: by_gdal(at / "a.tif", noise(2, 70, 40) % 9, nodata=0, interleave="band", **TILED), 16),
    "masked map": (lambda at: by_gdal(at / "a.tif", noise(3, 70, 40), noise(70, 40) > 9, blockysize=8), 8),
    "cog": (lambda at: by_gdal(at / "a.tif", noise(4, 300, 40) % 2 * 255, driver="COG", blocksize=128), 128),
    "vrt": (resampling, 128),
    "zarr": (lambda at: ome_zarr(at / "a.zarr", noise(2, 2, 9, 6, 7), "tczyx", chunks=(1, 1, 4, 6, 4)), 4),
    "nifti": (nifti("a.nii"), 1),
    "gzipped nifti": (nifti("a.nii.gz"), 1),
    "png": (png, 70),
}


@pytest.mark.parametrize("kind", FILES)
def test_any_rows_are_those_of_the_whole(tmp_path, monkeypatch, kind):
    save, chunk_height = FILES[kind]
    monkeypatch.chdir(tmp_path)
    with open_image(save(tmp_path).relative_to(tmp_path)) as image:
        assert (image.chunk_height, image.in_parts) == (chunk_height, chunk_height < image.shape[0])
        *_, frame = image.frames()
        pickled = pickle.dumps(image.source(image.times - 1))
    monkeypatch.chdir(tmp_path.parent)
    rows = pickle.loads(pickled)
    assert ((*rows.shape, rows.channels), rows.dtype, rows.rgb) == (frame.pixels.shape, frame.pixels.dtype, frame.rgb)
    rng, shown = np.random.default_rng(0), np.ones(rows.shape, bool) if frame.mask is None else frame.mask
    starts = rng.integers(0, rows.shape[0], 12)
    stops = starts + rng.integers(1, rows.shape[0], 12)
    with ThreadPoolExecutor(3) as pool:
        for start, stop, part in zip(starts, stops, pool.map(rows.read, starts, stops), strict=True):
            assert np.array_equal(part.pixels, frame.pixels[start:stop])
            assert (shown[start:stop] == (True if part.mask is None else part.mask)).all()
    rows.close()


@pytest.mark.parametrize("kind", ["strips", "planar tiles", "3-d tiles", "pyramid", "channels last", "stack", "raw"])
def test_a_whole_read_is_tifffiles(tmp_path, kind):
    path = FILES[kind][0](tmp_path)
    with open_image(path) as image:
        frames = np.stack([frame.pixels for frame in image.frames()])
    expected = tifffile.imread(path)
    expected = np.moveaxis(expected, -3, -1) if kind in ("planar tiles", "stack") else expected
    assert np.array_equal(frames.squeeze(), ~expected * 255 if kind == "strips" else expected)


@pytest.mark.parametrize("kind", ["planar tiles", "map"])
def test_only_the_tiles_in_the_window_are_decoded(tmp_path, kind):
    path = FILES[kind][0](tmp_path)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.filehandle.seek(file.pages.first.dataoffsets[-1])
        file.filehandle.write(b"damage")
    with open_image(path) as image:
        assert len(image.read(0, 0, 64).pixels) == 64
        with pytest.raises(InputError, match="damaged"):
            image.read(0, 63, 65)


def test_a_hundred_gigapixels_open_and_give_their_last_rows(tmp_path):
    by_gdal(tmp_path / "a.tif", noise(1, 8, 8))
    corner = '<SrcRect xOff="0" yOff="0" xSize="8" ySize="8"/><DstRect xOff="9992" yOff="9999992" xSize="8" ySize="8"/>'
    with open_image(vrt(tmp_path / "a.vrt", source("a.tif", 1, corner), size=(10**7, 10**4))) as image:
        assert np.array_equal(image.source().read(10**7 - 8, 10**7).pixels[:, -8:, 0], noise(8, 8))
        with pytest.raises(InputError, match="limit"):
            next(image.frames())
    with pytest.raises(InputError, match="limit"), open_image(vrt(tmp_path / "a.vrt", "", size=(10**8, 10**5))):
        pass


@pytest.mark.parametrize("rows", [64, 1500], ids=["judged whole", "judged by some rows"])
def test_windows_agree_on_whether_alpha_is_a_band(tmp_path, rows):
    values = np.zeros((4, rows, 3000), "u1")
    values[3, 16:] = 99
    with open_image(by_gdal(tmp_path / "a.tif", values, compress="packbits"), channels=(0, 1, 2)) as image:
        assert image.read(0, 0, 16).mask is None and next(image.frames()).mask is None


def test_a_source_notices_that_its_file_has_changed(tmp_path):
    with open_image(FILES["raw"][0](tmp_path)) as image:
        rows = image.source()
    rows.read(0, 1)
    FILES["strips"][0](tmp_path)
    with pytest.raises(InputError, match="changed"):
        rows.read(0, 1)


def test_gdals_cache_is_small_only_while_gpuseg_uses_it():
    before = get_gdal_config("GDAL_CACHEMAX")
    with gdal.environment():
        with gdal.environment():
            pass
        assert get_gdal_config("GDAL_CACHEMAX") <= gdal.CACHE_BYTES
    assert get_gdal_config("GDAL_CACHEMAX") == before
