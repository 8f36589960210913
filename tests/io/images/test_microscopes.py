"""The dialects of TIFF that microscopes and their programs write."""

import json
import logging
import struct
import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg import InputError
from gpuseg.io.images import dependencies, read_image
from tests.io.rasters import noise, whole

OME = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{}">{}</OME>'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize(
    ("calibration", "stored", "expected"),
    [
        ("cf=0\nc0=-32768.0\nc1=1.0", np.uint16([0, 31768, 65535]), np.int16([-32768, -1000, 32767])),
        ("cf=0\nc0=-1024.0\nc1=1.0", np.uint16([0, 24, 65535]), np.int32([-1024, -1000, 64511])),
        ("cf=1\nc0=1\nc1=0.5\nc2=2", np.uint8([0, 1, 3]), np.float64([1, 3.5, 20.5])),
        ("cf=5\nc0=2\nc1=0.5", np.uint8([0, 4, 9]), np.float64([0, 4, 6])),
        ("cf=0\nc0=0\nc1=1", np.uint8([0, 4, 9]), np.uint8([0, 4, 9])),
        ("cf=0\nc0=-32768.0\nc1=1.0", np.int16([-5, 0, 9]), np.int16([-5, 0, 9])),
    ],
)
def test_imagejs_calibration_gives_the_values(path, calibration, stored, expected):
    tifffile.imwrite(path, stored[None], description=f"ImageJ=1.54f\n{calibration}\n", metadata=None)
    image, pixels = whole(path)
    assert image.dtype == pixels.dtype == expected.dtype
    assert np.array_equal(pixels.ravel(), expected)
    assert read_image(path, nodata=expected[1]).mask.tolist() == [[True, False, True]]


def test_an_unknown_calibration_is_refused(path):
    tifffile.imwrite(path, noise(2, 2), description="ImageJ=1.54f\ncf=19\nc0=1\n", metadata=None)
    with pytest.raises(InputError, match="function 19"):
        read_image(path)


@pytest.mark.parametrize("table", [{"colormap": noise(3, 256, dtype="u2") * 256}, {"photometric": "miniswhite"}])
def test_a_display_table_is_not_data(path, table):
    values = noise(6, 7)
    tifffile.imwrite(path, values, description="ImageJ=1.54f\n", metadata=None, **table)
    assert np.array_equal(read_image(path).pixels, values[..., None])


@pytest.mark.parametrize("shape", [(6, 7, 2), (6, 7, 3), (5, 6, 7, 2), (6, 7, 4)])
@pytest.mark.parametrize("metadata", [{}, None], ids=["described", "bare"])
def test_a_short_last_axis_with_no_meaning_is_channels(path, shape, metadata):
    values = noise(*shape[-3 if metadata is None else 0 :])
    tifffile.imwrite(path, values, photometric="minisblack", metadata=metadata)
    assert np.array_equal(read_image(path).pixels, values)
    tifffile.imwrite(path, values, photometric="minisblack", metadata={"axes": "TZYX"[-values.ndim :]})
    assert whole(path)[1].shape[-2:] == (shape[-1], 1)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_a_fourth_stain_that_is_tagged_as_alpha_is_asked_about(path, planar, dtype):
    values = noise(6, 7, 4, dtype=dtype)
    values[..., 3] = np.where(np.tri(6, 7), 90, 0)
    tifffile.imwrite(path, values.transpose(2, 0, 1) if planar else values, photometric="rgb", planarconfig=1 + planar)
    with pytest.raises(InputError, match=r"stain.*--channels 0-3"):
        read_image(path)
    frame = read_image(path, channels=(0, 1, 2, 3))
    assert np.array_equal(frame.pixels, values) and frame.mask is None


def test_a_paint_programs_soft_alpha_is_alpha(path):
    values = noise(6, 7, 4) - 1
    Image.fromarray(values).save(path)
    assert read_image(path).pixels.shape == (6, 7, 3)


def micro_manager(path, planes, **summary):
    """`planes` maps (time, position) to 16-bit pixels."""
    summary = json.dumps({"MicroManagerVersion": "2.0", "Frames": 2, "Positions": 3, **summary}).encode().ljust(200)
    content, index = bytearray(40) + summary, b""
    for number, ((time, position), plane) in enumerate(planes.items(), start=1):
        index += struct.pack("<5I", 0, 0, time, position, len(content))
        start = len(content) + 2 + 9 * 12 + 4
        end = start + plane.nbytes
        tags = {
            256: plane.shape[1],
            257: len(plane),
            258: 16,
            259: 1,
            262: 1,
            273: start,
            278: len(plane),
            279: plane.nbytes,
        }
        content += struct.pack("<H", 9) + b"".join(
            struct.pack("<HHII", code, 4, 1, value) for code, value in tags.items()
        )
        content += struct.pack("<HHIII", 51123, 2, 8, end, 0 if number == len(planes) else end + 8)
        content += plane.astype("<u2").tobytes() + b'{"a": 1}'
    content[:40] = struct.pack("<2sH9I", b"II", 42, 240, 54773648, len(content), 0, 0, 0, 0, 2355492, 200)
    path.write_bytes(content + struct.pack("<II", 3453623, len(planes)) + index + bytes(200))
    return path


def test_series_chooses_a_micro_manager_position(tmp_path):
    values = noise(2, 3, 6, 7, dtype="u2")
    path = micro_manager(tmp_path / "a_MMStack.ome.tif", {at: values[at] for at in np.ndindex(2, 3)})
    with pytest.raises(InputError, match=r"3 separate pictures.*--series"):
        whole(path)
    for position in range(3):
        image, pixels = whole(path, series=position)
        assert image.axes == "TYX" and np.array_equal(pixels[..., 0], values[:, position])
    assert np.array_equal(whole(path, axes="TZYX")[1][..., 0], values)


def test_a_micro_manager_file_of_a_set_gives_its_own_position(tmp_path):
    values = noise(2, 3, 6, 7, dtype="u2")
    paths = [
        micro_manager(tmp_path / f"a_MMStack_Pos{n}.ome.tif", {(t, n): values[t, n] for t in range(2)})
        for n in range(3)
    ]
    assert np.array_equal(whole(paths[1])[1][..., 0], values[:, 1])
    assert np.array_equal(whole(paths[1], series=2)[1][..., 0], values[:, 2])
    assert dependencies(paths[1]) == [paths[1], paths[0], paths[2]]


def test_a_companion_file_says_what_the_pages_are(tmp_path):
    values, planes = noise(2, 6, 7), ""
    for time, name in enumerate(("a.tif", "b.tif")):
        pointer = OME.format(name, '<BinaryOnly MetadataFile="set.companion.ome" UUID="set"/>')
        tifffile.imwrite(tmp_path / name, values[time], description=pointer, metadata=None)
        planes += f'<TiffData IFD="0" FirstT="{time}"><UUID FileName="{name}">{name}</UUID></TiffData>'
    sizes = 'SizeX="7" SizeY="6" SizeZ="1" SizeC="1" SizeT="2" '
    sizes += 'PhysicalSizeX="2" PhysicalSizeY="3000" PhysicalSizeYUnit="nm"'
    described = f'<Image><Pixels DimensionOrder="XYZCT" Type="uint8" {sizes}><Channel/>{planes}</Pixels></Image>'
    (tmp_path / "set.companion.ome").write_text(OME.format("set", described))
    image, pixels = whole(tmp_path / "b.tif")
    assert image.axes == "TYX" and np.array_equal(pixels[..., 0], values)
    assert (image.geometry.spacing, image.geometry.unit) == (pytest.approx((3, 2)), "micrometer")
    assert [file.name for file in dependencies(tmp_path / "b.tif")] == ["b.tif", "a.tif", "set.companion.ome"]


@pytest.mark.parametrize(
    ("tags", "spacing", "unit"),
    [
        (
            {"imagej": True, "resolution": (4, 8), "metadata": {"spacing": 3, "unit": "\\u00B5m"}},
            (3, 0.125, 0.25),
            "micrometer",
        ),
        ({"imagej": True, "resolution": (2, 2), "metadata": {"unit": "mm"}}, (1, 0.5, 0.5), "millimeter"),
        (
            {"ome": True, "metadata": {f"PhysicalSize{axis}": 2 + (axis == "Z") for axis in "XYZ"}},
            (3, 2, 2),
            "micrometer",
        ),
        ({"ome": True, "metadata": {"PhysicalSizeX": 2, "PhysicalSizeY": 2}}, None, None),
        ({"imagej": True, "metadata": {}}, None, None),
        ({"resolution": (300, 300), "metadata": {}}, None, None),
    ],
)
def test_spacing_is_known_for_every_axis_or_for_none(path, tags, spacing, unit):
    tifffile.imwrite(path, noise(5, 6, 7), **{**tags, "metadata": {"axes": "ZYX", **tags["metadata"]}})
    geometry = whole(path)[0].geometry
    assert (geometry.spacing, geometry.unit) == (spacing, unit)


@pytest.mark.parametrize("silence", ["level", "disabled", "all"])
@pytest.mark.parametrize("tags", [{"metadata": None}, {"imagej": True, "truncate": True}], ids=["pages", "imagej"])
def test_a_cut_is_noticed_however_logging_is_set(path, monkeypatch, silence, tags):
    tifffile.imwrite(path, noise(6, 16, 16), **tags)
    path.write_bytes(path.read_bytes()[:1000])
    logger = logging.getLogger("tifffile")
    setting = {
        "level": (logger, "level", 99),
        "disabled": (logger, "disabled", True),
        "all": (logger.manager, "disable", 99),
    }
    monkeypatch.setattr(*setting[silence])
    monkeypatch.setattr(logger, "_cache", {})
    with pytest.raises(InputError, match="cut off"):
        read_image(path)


def test_a_long_loop_of_pages_is_refused(path):
    tifffile.imwrite(path, noise(150, 5, 5), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        tiff.filehandle.write(struct.pack("<I", tiff.pages.first.offset))
    with pytest.raises(InputError, match="loop"):
        read_image(path)


def ome_declaring(path, depth=1, count=1, more=""):
    sizes = f'SizeX="7" SizeY="6" SizeC="1" SizeT="1" SizeZ="{depth}"'
    pixels = f'<Pixels DimensionOrder="XYCZT" Type="uint8" {sizes}><TiffData IFD="0" PlaneCount="{count}"/></Pixels>'
    tifffile.imwrite(path, noise(6, 7), metadata=None, description=OME.format("a", f"<Image>{pixels}</Image>{more}"))


def enlarged(path, **options):
    tifffile.imwrite(path, noise(16, 16), metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in filter(None, map(tiff.pages.first.tags.get, ("ImageWidth", "ImageLength", "RowsPerStrip"))):
            tag.overwrite(30_000, dtype=4)


MODULO = '<StructuredAnnotations><A ID="a" Namespace="modulo"><V><M>'
MODULO += '<ModuloAlongZ Type="other" Start="0" End="4e8"/></M></V></A></StructuredAnnotations>'
HUGE_HEADERS = {
    "ome depth": lambda path: ome_declaring(path, depth=400_000_000),
    "ome plane count": lambda path: ome_declaring(path, count=400_000_000),
    "ome modulo": lambda path: ome_declaring(path, more=MODULO),
    "imagej": lambda path: tifffile.imwrite(
        path, noise(6, 7), metadata=None, description="ImageJ=1\nimages=9000000\nslices=9000000\n"
    ),
    "imagej, compressed": lambda path: tifffile.imwrite(
        path, noise(6, 7), metadata=None, description="ImageJ=1\nimages=9000000\nslices=9000000\n", compression="zlib"
    ),
    "shape": lambda path: tifffile.imwrite(path, noise(6, 7), metadata=None, description='{"shape": [9000000, 6, 7]}'),
    "micro-manager": lambda path: micro_manager(
        path, {(0, 0): noise(6, 7, dtype="u2"), (400_000_000, 0): noise(6, 7, dtype="u2")}
    ),
    "strip": enlarged,
    "compressed strip": lambda path: enlarged(path, compression="zlib"),
    "tiles": lambda path: enlarged(path, compression="zlib", tile=(16, 16)),
    "geotiff": lambda path: enlarged(path, compression="lzw", extratags=[(33550, "d", 3, (1, 1, 0))]),
}


@pytest.mark.parametrize("kind", HUGE_HEADERS)
def test_a_tiny_file_with_a_huge_header_is_refused_in_little_memory(path, kind):
    HUGE_HEADERS[kind](path)
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            whole(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_channels_keep_their_names(path):
    values = noise(2, 6, 7)
    tifffile.imwrite(path, values, ome=True, metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}})
    assert whole(path, channels=(1, 0))[0].channel_names == ("GFP", "DAPI")
    tifffile.imwrite(path, values, imagej=True, metadata={"axes": "CYX", "Labels": ["DAPI", "GFP"]})
    assert whole(path)[0].channel_names == ("DAPI", "GFP")
    tifffile.imwrite(path, values, imagej=True, metadata={"axes": "ZYX", "Labels": ["top", "bottom"]})
    assert whole(path)[0].channel_names == (None,)


@pytest.mark.parametrize("inner", ['<BinaryOnly MetadataFile="lost.companion.ome" UUID="set"/>', "<Image>"])
def test_pages_whose_metadata_is_lost_are_not_taken_for_slices(path, inner):
    tifffile.imwrite(path, noise(5, 6, 7), description=OME.format("a", inner), metadata=None)
    with pytest.raises(InputError, match=r"meant by 'pages'.*--axes"):
        read_image(path)
    assert read_image(path, axes="CYX").pixels.shape == (6, 7, 5)


def test_an_axis_that_is_none_of_ours_is_refused_by_name(path):
    tifffile.imwrite(path, noise(5, 6, 7), metadata={"axes": "HYX"})
    with pytest.raises(InputError, match=r"meant by 'lifetime'.*--axes"):
        read_image(path)
