"""Labels written band by band, and a mosaic read by windows, at 50,000 × 50,000."""

from time import perf_counter

import numpy as np
import pytest
import rasterio

import gpuseg
from gpuseg.benchmark.memory import with_peak
from gpuseg.data.geometry import Geometry
from gpuseg.io.images import open_image
from gpuseg.io.labels import labels_writer

SIDE, ROWS = 50_000, 500
TRANSFORM = (0.1, 0, 500_000, 0, -0.1, 4_000_000)


@pytest.fixture(scope="module")
def photo(photos):
    return next(iter(photos.values()))


def geometry_of(kind):
    if kind == "NIfTI":
        return Geometry(nifti=pytest.importorskip("nibabel").Nifti2Header().binaryblock)
    return Geometry(TRANSFORM) if kind == "GeoTIFF" else Geometry(ome_zarr={"zarr_format": 3, "axes": {}})


def measure(figure, name, call, pixels):
    start = perf_counter()
    _, peak = with_peak(call)
    figure(f"{name}, time", (perf_counter() - start) / pixels * 1e9, "ns/pixel")
    figure(f"{name}, added memory", peak / 1e6, "MB", at_most=500)


@pytest.mark.parametrize("kind", ["GeoTIFF", "OME-Zarr", "NIfTI"])
def test_writing(photo, tmp_path, figure, kind):
    labels = gpuseg.srm(photo[500 : 500 + ROWS], q=256, backend="cpu")
    band, geometry = np.tile(labels, (1, -(-SIDE // labels.shape[1])))[:, :SIDE].copy(), geometry_of(kind)

    def write():
        with labels_writer(tmp_path / "labels", (SIDE, SIDE), 1, geometry) as out:
            for _ in range(SIDE // ROWS):
                out.write(band)

    measure(figure, f"writing {kind}", write, SIDE * SIDE)


def test_reading_a_mosaic(photo, tmp_path, figure):
    """Its top tenth, since every row costs the same."""
    height, width, _ = photo.shape
    options = {"tiled": True, "compress": "deflate", "transform": rasterio.Affine(*TRANSFORM)}
    with rasterio.open(tmp_path / "tile.tif", "w", "GTiff", width, height, 3, dtype="uint8", **options) as file:
        file.write(photo.transpose(2, 0, 1))
    corners = [(y, x) for y in range(0, SIDE, height) for x in range(0, SIDE, width)]
    for y, x in corners:  # under one name, GDAL would decode the tile once for a whole row
        (tmp_path / f"{y}-{x}.tif").hardlink_to(tmp_path / "tile.tif")

    def source(band, y, x):
        size = f'xSize="{width}" ySize="{height}"'
        rectangles = f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x}" yOff="{y}" {size}/>'
        name = f'<SourceFilename relativeToVRT="1">{y}-{x}.tif</SourceFilename><SourceBand>{band}</SourceBand>'
        return f"<SimpleSource>{name}{rectangles}</SimpleSource>"

    bands = ("".join(source(band, *corner) for corner in corners) for band in (1, 2, 3))
    inner = "".join(f'<VRTRasterBand dataType="Byte">{band}</VRTRasterBand>' for band in bands)
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="{SIDE}" rasterYSize="{SIDE}">{inner}</VRTDataset>')

    def read():
        with open_image(tmp_path / "a.vrt") as image:
            for start in range(0, 5120, 512):
                image.read(0, start, start + 512)

    measure(figure, "reading a VRT of deflated RGB tiles", read, 5120 * SIDE)
