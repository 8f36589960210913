"""A geographic file means what GDAL takes it to mean."""

from io import BytesIO

import numpy as np
import pytest
import rasterio
import rioxarray
import tifffile
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from gpuseg import InputError
from gpuseg.inputs.pictures import as_picture
from gpuseg.io.images import dependencies, open_image, read_image
from gpuseg.io.labels import write_labels
from gpuseg.io.pillow import resolve
from tests.io.rasters import PLACE, by_gdal, noise, whole

HOLE = np.indices((32, 48))[0] < 5


def labels_for(path):
    with open_image(path) as image:
        frames = [np.ones(image.shape, np.int32)] * image.times
        write_labels(path.with_name("labels.tif"), frames, image.shape, image.times, image.geometry)
    return rasterio.open(path.with_name("labels.tif"))


@pytest.mark.parametrize("compress", ["lerc", "lerc_zstd"])
def test_lerc_keeps_its_nans(tmp_path, compress):
    values = np.where(HOLE, np.nan, noise(1, 32, 48)).astype("f4")
    frame = read_image(by_gdal(tmp_path / "a.tif", values, compress=compress))
    assert np.array_equal(frame.pixels[..., 0], values[0], equal_nan=True)


@pytest.mark.parametrize("text", ["-3.402823e+38", "-3.40282e+38", "-3.4028234663852886e+38"])
@pytest.mark.parametrize("pages", [1, 2])
def test_a_rounded_no_data_value_is_the_types_extreme(tmp_path, text, pages):
    values = np.where(HOLE, np.finfo("f4").min, noise(pages, 32, 48)).astype("f4").squeeze()
    tifffile.imwrite(tmp_path / "tag.tif", values, metadata=None, extratags=[(42113, "s", 0, text)])
    tifffile.imwrite(tmp_path / "bare.tif", values)
    for frame in (read_image(tmp_path / "tag.tif"), read_image(tmp_path / "bare.tif", nodata=text)):
        assert (frame.mask == ~HOLE).all()


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.bmp"])
def test_sidecars_give_a_mask_and_a_position(tmp_path, name):
    values, path = noise(1, 32, 48), tmp_path / name
    Image.fromarray(values[0]).save(path)
    by_gdal(tmp_path / "other.tif", values)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(tmp_path / "other.tif", "r+") as other:
        other.write_mask(~HOLE)
    (tmp_path / "other.tif.msk").rename(f"{path}.msk")
    place = "<SRS>EPSG:32633</SRS><GeoTransform>500000,10,0,4000000,0,-10</GeoTransform>"
    (tmp_path / f"{name}.aux.xml").write_text(f"<PAMDataset>{place}</PAMDataset>")
    frame = read_image(path)
    assert np.array_equal(frame.pixels[..., 0], values[0]) and np.array_equal(frame.mask, ~HOLE)
    assert [file.name for file in dependencies(path)] == [name, f"{name}.aux.xml", f"{name}.msk"]
    with labels_for(path) as labels, Image.open(path) as image:
        assert (labels.crs, labels.transform, labels.nodata) == (PLACE["crs"], PLACE["transform"], 0)
        assert np.array_equal(resolve(image)[1], ~HOLE)


def test_a_sidecar_gives_no_data_and_its_statistics_change_nothing(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.where(HOLE, 0, noise(32, 48))).save(tmp_path / "a.png", exif=exif)
    for inner, masks in [
        ("<Metadata><MDI key='STATISTICS_MEAN'>9</MDI></Metadata>", 0),
        ("<NoDataValue>0</NoDataValue>", 1),
    ]:
        (tmp_path / "a.png.aux.xml").write_text(
            f"<PAMDataset><PAMRasterBand band='1'>{inner}</PAMRasterBand></PAMDataset>"
        )
        frame = read_image(tmp_path / "a.png")
        assert frame.pixels.shape == (48, 32, 1)
        assert np.array_equal(frame.mask, np.rot90(~HOLE, -1)) if masks else frame.mask is None


@pytest.mark.parametrize("options", [{"photometric": "minisblack"}, {"photometric": "ycbcr"}, {"interleave": "band"}])
def test_jpeg_bands_keep_their_values(tmp_path, options):
    values = np.broadcast_to(np.uint8([200, 100, 30])[:, None, None], (3, 32, 48))
    frame = read_image(by_gdal(tmp_path / "a.tif", values, compress="jpeg", **options))
    assert np.abs(frame.pixels - np.array([200, 100, 30])).max() <= 2
    assert frame.rgb == (options.get("photometric") != "minisblack")


@pytest.mark.parametrize(
    ("driver", "options"), [("JP2OpenJPEG", {"reversible": True, "quality": 100}), ("HFA", {}), ("COG", {})]
)
def test_other_rasters_keep_their_place(tmp_path, driver, options):
    values = noise(2, 32, 48, dtype="u2")
    path = by_gdal(tmp_path / "a.jp2", values, driver=driver, **options)
    image, pixels = whole(path)
    assert np.array_equal(pixels[0], values.transpose(1, 2, 0))
    assert (image.geometry.transform, image.geometry.spacing, image.geometry.unit) == (
        PLACE["transform"][:6],
        (10, 10),
        "meter",
    )
    with labels_for(path) as labels:
        assert (labels.crs, labels.transform) == (PLACE["crs"], PLACE["transform"])


@pytest.mark.parametrize(
    "crs",
    [
        *("EPSG:4326", "EPSG:2263", "EPSG:8857", "ESRI:54009", "EPSG:7415", "EPSG:4979", "ESRI:54030"),
        "+proj=laea +lat_0=9 +lon_0=7 +R=3396190",
        # GeoTIFF has no keys for these.
        "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=40 +lon_0=10 +R=6371000",
        "+proj=eqearth +lon_0=-90 +datum=WGS84",
        "+proj=geos +h=35786023 +lon_0=-75 +sweep=x +ellps=GRS80",
        "+proj=healpix +ellps=WGS84",
    ],
)
def test_labels_keep_any_coordinate_system_and_a_rotation(tmp_path, crs):
    transform = rasterio.Affine(0.3, 0.1, 5, 0.2, -0.4, 7)
    path = by_gdal(tmp_path / "a.tif", noise(1, 4, 4), crs=crs, transform=transform)
    with labels_for(path) as labels, rasterio.open(path) as picture:
        assert (labels.crs, labels.transform) == (picture.crs, transform)


@pytest.mark.parametrize(
    ("crs", "transform", "spacing"),
    [
        ("EPSG:32633", (10, 0, 200_000, 0, -20, 4e6), (20, 10)),
        ("EPSG:32633", (8, 6, 500_000, 6, -8, 4e6), (10, 10)),
        ("EPSG:2263", (10, 0, 1e6, 0, -10, 200_000), (10, 10)),
        ("EPSG:7415", (10, 0, 155_000, 0, -10, 463_000), (10, 10)),
        ("EPSG:27572", (10, 0, 600_000, 0, -10, 2.2e6), (10, 10)),
        ("+proj=eqc +R=3396190", (10, 0, 0, 0, -10, 0), (10, 10)),
        ('LOCAL_CS["site",UNIT["metre",1]]', (2, 0, 0, 0, -2, 0), (2, 2)),
        ("EPSG:3857", (10, 0, 0, 0, -10, 100_000), (10, 10)),
        ("EPSG:3857", (10, 0, 0, 0, -10, 8_399_738), pytest.approx((5.004, 5.013), abs=1e-3)),  # at 60° north
        ("EPSG:3857", (1e5, 0, 0, 0, -1e5, 8_399_738), None),  # no one size fits
        ("EPSG:32633", (10, 5, 500_000, 0, -10, 4e6), None),
        ("ESRI:54008", (500, 0, 9e6, 0, -500, 6e6), None),  # sheared on the ground
        ("+proj=ortho +R=6371000", (1e6, 0, -8e6, 0, -1e6, 8e6), None),  # partly off the globe
        ("EPSG:4326", (0.1, 0, 5, 0, -0.1, 50), None),
        (None, (10, 0, 500_000, 0, -10, 4e6), None),
    ],
)
def test_a_pixels_size_is_physical_only_where_it_holds_on_the_ground(tmp_path, crs, transform, spacing):
    path = by_gdal(tmp_path / "a.tif", noise(1, 16, 16), crs=crs, transform=rasterio.Affine(*transform))
    assert whole(path)[0].geometry.physical_spacing == spacing


@pytest.mark.parametrize(("crs", "spacing"), [("EPSG:32633", (10, 10)), ("EPSG:4326", None)])
def test_a_world_file_takes_its_coordinate_system_from_a_prj_file(tmp_path, crs, spacing):
    Image.new("L", (4, 3)).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("10\n0\n0\n-10\n500005\n3999995\n")
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_string(crs).to_wkt(version="WKT1_ESRI"))
    assert whole(tmp_path / "a.png")[0].geometry.physical_spacing == spacing
    with labels_for(tmp_path / "a.png") as labels:
        assert labels.crs == crs
    (tmp_path / "a.prj").write_text("PROJCS[")
    with pytest.raises(InputError, match=r"a\.prj"):
        whole(tmp_path / "a.png")


def test_labels_keep_control_points_and_rpcs(tmp_path):
    points = [GroundControlPoint(row, column, 9 + column, 50 - row, 3) for row in (0, 4) for column in (0, 4)]
    terms = [1.0] + [0.0] * 19
    rpcs = RPC(1, 2, 3, 4, terms, terms, 5, 6, 7, 8, terms, terms, 9, 10, 1, 1)
    path = by_gdal(tmp_path / "a.tif", noise(1, 4, 4), transform=None, gcps=points, rpcs=rpcs)
    with labels_for(path) as labels:
        assert [(it.row, it.col, it.x, it.y, it.z) for it in labels.gcps[0]] == [
            (it.row, it.col, it.x, it.y, 3) for it in points
        ]
        assert (labels.gcps[1], labels.rpcs) == (PLACE["crs"], rpcs)
    path = by_gdal(tmp_path / "b.tif", noise(1, 4, 4), transform=None, crs=None, rpcs=rpcs, profile="BASELINE")
    assert tmp_path / "b.RPB" in dependencies(path)
    with labels_for(path) as labels:
        assert labels.rpcs == rpcs


@pytest.mark.parametrize("compression", ["zlib", "jpegxl"])
@pytest.mark.parametrize("shape", [(32, 48), (2, 32, 48)])
def test_what_gdal_cannot_decode_keeps_its_pixels_and_its_place(tmp_path, shape, compression):
    values = np.where(HOLE, 0, noise(*shape))
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 500_000, 4_000_000, 0)), (42113, "s", 0, "0")]
    tifffile.imwrite(tmp_path / "a.tif", values, compression=compression, extratags=tags)
    frame = read_image(tmp_path / "a.tif")
    assert np.array_equal(frame.pixels[..., 0], values) and (frame.mask == ~HOLE).all()
    with labels_for(tmp_path / "a.tif") as labels:
        assert labels.transform == PLACE["transform"]
    assert tifffile.imread(tmp_path / "labels.tif").shape == shape


def test_a_format_that_gdal_lacks_has_its_world_file(tmp_path):
    Image.new("RGB", (4, 3)).save(tmp_path / "a.qoi")
    (tmp_path / "a.wld").write_text("10\n0\n0\n-10\n500005\n3999995\n")
    assert whole(tmp_path / "a.qoi")[0].geometry.transform == PLACE["transform"][:6]


def test_a_maps_own_position_comes_before_a_world_file(tmp_path):
    (tmp_path / "a.tfw").write_text("1\n0\n0\n-1\n5\n5\n")
    assert whole(by_gdal(tmp_path / "a.tif", noise(1, 4, 4)))[0].geometry.transform == PLACE["transform"][:6]


def test_a_palette_and_single_bits_are_shown_as_in_any_tiff(tmp_path):
    bits = noise(1, 8, 8) % 2
    assert np.array_equal(read_image(by_gdal(tmp_path / "a.tif", bits, nbits=1)).pixels[..., 0], bits[0] * 255)
    with rasterio.open(by_gdal(tmp_path / "a.tif", bits, nodata=0, photometric="palette"), "r+") as file:
        file.write_colormap(1, {0: (1, 2, 3), 1: (0, 5, 6)})
    frame = read_image(tmp_path / "a.tif")
    assert np.array_equal(frame.mask, bits[0]) and (frame.pixels[frame.mask] == [0, 5, 6]).all()


@pytest.mark.parametrize("how", ["tag", "option", "xarray", "pillow"])
@pytest.mark.parametrize(("dtype", "needs_all"), [("u1", True), ("u2", False)])
def test_no_data_in_any_band_masks_but_8_bit_colours_need_all_three(tmp_path, how, dtype, needs_all):
    values = np.ones((3, 1, 3), dtype)
    values[:, 0, 0] = values[2, 0, 1] = 0
    path = by_gdal(tmp_path / "a.tif", values, photometric="rgb", nodata=1 if how == "option" else 0)
    if how == "xarray":
        with rioxarray.open_rasterio(path) as array:
            mask = as_picture(array, channel_axis=0).mask[0]
    elif how == "pillow":
        mask = resolve(Image.open(BytesIO(path.read_bytes())))[1]
    else:
        mask = read_image(path, nodata="0" if how == "option" else None).mask
    assert mask.tolist() == [[False, needs_all, True]]


def test_no_data_counts_only_in_the_bands_in_use(tmp_path):
    values = np.ones((4, 1, 4), "u1")
    values[:3, 0, 0] = values[1, 0, 1] = values[3, 0, 2] = 0
    bands = by_gdal(tmp_path / "bands.tif", values, photometric="minisblack", nodata=0)
    colours = by_gdal(tmp_path / "colours.tif", values, photometric="rgb", alpha="unspecified", nodata=0)
    assert read_image(bands, channels=(3, 2)).mask.tolist() == [[False, True, False, True]]
    assert read_image(bands, channels=(0, 1, 2)).mask.tolist() == [[False, False, True, True]]
    assert read_image(colours).mask.tolist() == [[False, True, False, True]]
    assert read_image(colours, channels=(1,)).mask.tolist() == [[False, True, True, True]]
    assert read_image(bands, nodata="nan").mask is None


@pytest.mark.parametrize("text", ["", "none", "1,5", "snan"])
def test_no_data_must_be_a_number(tmp_path, text):
    with pytest.raises(InputError, match="must be a number"):
        read_image(by_gdal(tmp_path / "a.tif", noise(1, 4, 4)), nodata=text)


@pytest.mark.parametrize("options", [{}, {"compress": "deflate", "tiled": True, "blockxsize": 16, "blockysize": 16}])
def test_a_cut_off_map_never_gives_other_pixels(tmp_path, options):
    path = by_gdal(tmp_path / "a.tif", noise(1, 32, 48), ~HOLE, **options)
    content = path.read_bytes()
    for length in range(0, len(content) - 4, 37):
        path.write_bytes(content[:length])
        with pytest.raises(InputError):
            read_image(path)
