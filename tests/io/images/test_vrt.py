"""A VRT is a picture made of local rasters, and nothing in it or beside it reaches a network."""

import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.vrt import WarpedVRT

from gpuseg import InputError
from gpuseg.io.images import dependencies, read_image
from gpuseg.io.images.geo import gdal
from gpuseg.io.images.geo.vrt import named_by
from tests.io.rasters import PLACE, by_gdal, noise, source, vrt, whole

SHRINK = '<SrcRect xOff="0" yOff="0" xSize="64" ySize="64"/><DstRect xOff="0" yOff="0" xSize="8" ySize="8"/>'


def test_a_nested_mosaic_has_its_sources_pixels_no_data_and_files(tmp_path):
    (tmp_path / "tiles").mkdir()
    left, right = noise(1, 8, 8), noise(1, 8, 8, seed=1)
    by_gdal(tmp_path / "tiles/left é.tif", left)
    by_gdal(tmp_path / "tiles/right.png", right, driver="PNG")
    vrt(tmp_path / "tiles/inner.VRT", source("left é.tif"))
    moved = '<SrcRect xOff="0" yOff="0" xSize="8" ySize="8"/><DstRect xOff="10" yOff="0" xSize="8" ySize="8"/>'
    band = "<NoDataValue>0</NoDataValue><!-- two -->" + source("tiles/inner.VRT") + source("tiles/right.png", 1, moved)
    top = "<SRS>EPSG:32633</SRS><GeoTransform>500000,10,0,4000000,0,-10</GeoTransform>"
    top += '<Metadata><MDI key="LICENCE">https://localhost/terms</MDI></Metadata>'
    path = vrt(tmp_path / "a.vrt", band, size=(8, 18), top=top)
    frame = read_image(path)
    assert np.array_equal(frame.pixels[..., 0], np.hstack([left[0], np.zeros((8, 2)), right[0]]))
    assert np.array_equal(frame.mask, frame.pixels[..., 0] > 0)
    assert whole(path)[0].geometry.transform == PLACE["transform"][:6]
    names = ["a.vrt", "left é.tif", "inner.VRT", "right.png.aux.xml", "right.png"]
    assert [file.name for file in dependencies(path)] == names


def test_bands_of_different_types_raw_samples_and_warps_are_read(tmp_path):
    values = noise(1, 8, 8)
    path = by_gdal(tmp_path / "a.tif", values)
    (tmp_path / "b.raw").write_bytes((values.astype("<i2") - 300).tobytes())
    raw = '<VRTRasterBand dataType="Int16" subClass="VRTRawRasterBand"><SourceFilename>b.raw</SourceFilename>'
    mixed = vrt(tmp_path / "mixed.vrt", source("a.tif"), top=raw + "<ByteOrder>LSB</ByteOrder></VRTRasterBand>")
    assert np.array_equal(read_image(mixed).pixels, np.dstack([values[0] - 300.0, values[0]]))
    with rasterio.open(path) as picture, WarpedVRT(picture, crs="EPSG:32634") as warped:
        rasterio.shutil.copy(warped, tmp_path / "warped.vrt", driver="VRT")
        assert np.array_equal(read_image(tmp_path / "warped.vrt").pixels[..., 0], warped.read(1))


@pytest.mark.parametrize("name", ["a.tif", "a.xml", "a"])
def test_only_a_file_named_vrt_is_one(tmp_path, name):
    by_gdal(tmp_path / "tile.tif", noise(1, 8, 8))
    with pytest.raises(InputError, match="not a picture"):
        read_image(vrt(tmp_path / name, source("tile.tif")))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone.tif", "missing"), ("a.vrt", "names itself"), ("pipe", "ordinary"), ("cut.tif", "cut off")],
)
def test_a_source_that_is_not_a_sound_raster_is_refused(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    cut = by_gdal(tmp_path / "cut.tif", noise(1, 8, 8))
    cut.write_bytes(cut.read_bytes()[:-20])
    with pytest.raises(InputError, match=cause):
        read_image(vrt(tmp_path / "a.vrt", source(name)))


def test_python_in_a_vrt_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    code = f"<PixelFunctionCode>open({str(tmp_path / 'ran')!r}, 'w')</PixelFunctionCode>"
    band = '<VRTRasterBand subClass="VRTDerivedRasterBand"><PixelFunctionType>f</PixelFunctionType>'
    band += f"<PixelFunctionLanguage>Python</PixelFunctionLanguage>{code}</VRTRasterBand>"
    with pytest.raises(InputError, match="Python code"):
        read_image(vrt(tmp_path / "a.vrt", top=band))
    assert not (tmp_path / "ran").exists()


def test_a_reprojection_may_not_download_its_grids(tmp_path, monkeypatch):
    monkeypatch.setenv("PROJ_NETWORK", "ON")
    with pytest.raises(InputError, match="PROJ_NETWORK"):
        named_by(vrt(tmp_path / "a.vrt", top="<GDALWarpOptions><ReprojectionTransformer/></GDALWarpOptions>"))


class Counting(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_error(404)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def listening():
    with HTTPServer(("127.0.0.1", 0), Counting) as server:
        server.requests, server.numbers = [], count()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(listening, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "2")
    listening.requests.clear()
    listening.url = f"http://127.0.0.1:{listening.server_port}/{next(listening.numbers)}/x.tif"  # GDAL remembers a miss
    return listening


def service(url):
    window = (
        "<UpperLeftX>0</UpperLeftX><UpperLeftY>8</UpperLeftY><LowerRightX>8</LowerRightX><LowerRightY>0</LowerRightY>"
    )
    window += "<SizeX>8</SizeX><SizeY>8</SizeY><TileLevel>0</TileLevel>"
    tiles = f'<Service name="TMS"><ServerUrl>{url}</ServerUrl></Service>'
    return f"<GDAL_WMS>{tiles}<DataWindow>{window}</DataWindow></GDAL_WMS>"


def naming(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return vrt(folder / "a.vrt", source(name))


def remote(folder, url, name="inner.vrt"):
    return vrt(folder / name, source(url).replace('"1"', '"0"'))


def with_sidecar(folder, ending, content, through_vrt):
    path = by_gdal(folder / "a.tif", noise(1, 64, 64))
    flags = '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>'
    (folder / f"a.tif{ending}").write_text(content.replace("<VRTRasterBand", flags + "<VRTRasterBand"))
    return vrt(folder / "a.vrt", source("a.tif", 1, SHRINK)) if through_vrt else path


def with_overview_tag(folder, url):
    with rasterio.open(by_gdal(folder / "a.tif", noise(1, 64, 64)), "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=url)
    return vrt(folder / "a.vrt", source("a.tif", 1, SHRINK))


def warping(folder, old, new):
    with (
        rasterio.open(by_gdal(folder / "a.tif", noise(1, 8, 8))) as picture,
        WarpedVRT(picture, crs="EPSG:32634") as warped,
    ):
        rasterio.shutil.copy(warped, folder / "a.vrt", driver="VRT")
    start, _, rest = (folder / "a.vrt").read_text().partition(f"<{old}")
    (folder / "a.vrt").write_text(f"{start}<{old}>{new}</{old}>{rest.partition(f'</{old}>')[2]}")
    return folder / "a.vrt"


ROUTES = {
    "address": lambda at, url: remote(at, url),
    "vsicurl": lambda at, url: remote(at, f"/vsicurl/{url}"),
    "quoted vsicurl": lambda at, url: remote(at, "/vsicurl?url=" + url.replace(":", "%3A").replace("/", "%2F")),
    "archive": lambda at, url: remote(at, f"/vsizip//vsicurl/{url}.zip/a.tif"),
    "driver's prefix": lambda at, url: remote(at, f"GTIFF_DIR:1:/vsicurl/{url}"),
    "entities": lambda at, url: remote(at, url.replace(":", "&#58;")),
    "inline XML": lambda at, url: remote(at, service(url).replace("<", "&lt;")),
    "other case": lambda at, url: vrt(
        at / "a.vrt", f"<SimpleSource><SOURCEFILENAME>{url}</SOURCEFILENAME></SimpleSource>"
    ),
    "attribute": lambda at, url: vrt(at / "a.vrt", f'<SimpleSource SourceFilename="{url}"/>'),
    "nested": lambda at, url: vrt(at / "a.vrt", source(vrt(at / "b.vrt", source(remote(at, url).name)).name)),
    "VRT called TIFF": lambda at, url: vrt(at / "a.vrt", source(remote(at, url, "b.tif").name)),
    "VRT behind a signature": lambda at, url: naming(at, "b.bmp", f"BM{remote(at, url).read_text()}"),
    "service": lambda at, url: naming(at, "b.tif", service(url)),
    "service called VRT": lambda at, url: naming(at, "b.vrt", service(url)),
    "mask band": lambda at, url: vrt(
        at / "a.vrt", "", top=f"<MaskBand><VRTRasterBand>{source(url)}</VRTRasterBand></MaskBand>"
    ),
    "mask file": lambda at, url: with_sidecar(at, ".msk", remote(at, url).read_text().replace('"8"', '"64"'), False),
    "overview file": lambda at, url: with_sidecar(at, ".ovr", remote(at, url).read_text(), True),
    "overview in a sidecar": lambda at, url: with_sidecar(
        at,
        ".aux.xml",
        f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{url}</MDI></Metadata></PAMDataset>',
        True,
    ),
    "overview in a tag": with_overview_tag,
    "warp's source": lambda at, url: warping(at, "SourceDataset", url),
    "warp's coordinate system": lambda at, url: warping(at, "SourceSRS", url),
}


@pytest.mark.parametrize("route", ROUTES)
def test_nothing_reaches_a_server(tmp_path, server, route):
    path = ROUTES[route](tmp_path, server.url)
    server.requests.clear()
    with pytest.raises(InputError):
        read_image(path)
    assert not server.requests
    with suppress(Exception), rasterio.open(path) as unguarded:
        unguarded.read(masked=True)
    assert server.requests, "GDAL itself does not take this route, so the case shows nothing"


def test_gdal_is_told_to_refuse_addresses_too(server):
    with gdal.environment(), pytest.raises(rasterio.RasterioIOError):
        gdal.open_raster(f"/vsicurl/{server.url}", "GTiff")
    assert not server.requests


def test_a_mosaic_by_a_pixel_function_is_read_right_or_refused(tmp_path):
    tiles = ""
    for top, value in ((0, 50), (150, 90)):
        by_gdal(tmp_path / f"{top}.tif", np.full((1, 160, 8), value, "u1"))
        size = 'xOff="0" xSize="8" ySize="160"'
        tiles += source(f"{top}.tif", extra=f'<SrcRect yOff="0" {size}/><DstRect yOff="{top}" {size}/>')
    tiles += "<PixelFunctionType>max</PixelFunctionType><SkipNonContributingSources>{}</SkipNonContributingSources>"
    band = f'<VRTRasterBand dataType="Byte" subClass="VRTDerivedRasterBand">{tiles}</VRTRasterBand>'
    for skips in ("false", "true"):
        path = vrt(tmp_path / "a.vrt", size=(310, 8), top=band.format(skips))
        if skips == "true" and not rasterio.env.GDALVersion.runtime().at_least("3.12"):
            with pytest.raises(InputError, match="misreads"):
                read_image(path)
        else:
            assert read_image(path).pixels[:, 0, 0].tolist() == [50] * 150 + [90] * 160
