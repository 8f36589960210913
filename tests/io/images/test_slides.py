"""A slide gives its scanned tissue, at its scanner's pixel size, as OpenSlide shows it."""

import struct
from itertools import product

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from gpuseg import InputError
from gpuseg.io.images import dependencies, formats, open_image, read_image
from tests.io.rasters import labels_for, noise, whole

TISSUE = noise(48, 64, 3)
TILED = {"tile": (16, 16), "compression": "zlib", "metadata": None}


def leica(path, *scans, overview_at=0):
    """Each scan's pixels are 250 nm wide and 500 nm high."""
    views = [(scan, 250 * scan.shape[1], 500 * scan.shape[0], 100_000 * at) for at, scan in enumerate(scans, 1)]
    views.insert(overview_at, (noise(32, 16, 3), 4_000_000, 8_000_000, 0))
    images = ""
    for page, (pixels, width, height, offset) in enumerate(views):
        size = f'sizeX="{pixels.shape[1]}" sizeY="{pixels.shape[0]}"'
        images += f'<image name="scan"><pixels {size}><dimension {size} r="0" ifd="{page}"/></pixels>'
        images += f'<view sizeX="{width}" sizeY="{height}" offsetX="{offset}" offsetY="{offset}"/></image>'
    glass = f'<collection sizeX="4000000" sizeY="8000000">{images}</collection>'
    xml = f'<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">{glass}</scn>'
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for page, (pixels, *_) in enumerate(views):
            tiff.write(pixels, description=None if page else xml, **TILED)
    return path


def with_gaps(path, values, **tags):
    corners = product(range(0, values.shape[0], 16), range(0, values.shape[1], 16))
    tiles = (None if (y + x) % 48 == 16 else values[y : y + 16, x : x + 16] for y, x in corners)
    tifffile.imwrite(path, tiles, shape=values.shape, dtype=values.dtype, **TILED | tags)
    return (np.indices(values.shape[:2]) // 16).sum(axis=0) % 3 != 1


def dicom(path, image_type, values=TISSUE):
    """One level of a whole slide, as one tile."""

    def element(tag, kind, value):
        value = struct.pack("<H", value) if kind == "US" else value.encode() if isinstance(value, str) else value
        value += (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
        length = struct.pack("<2xI", len(value)) if kind == "OB" else struct.pack("<H", len(value))
        return struct.pack("<HH", *divmod(tag, 1 << 16)) + kind.encode() + length + value

    height, width = values.shape[:2]
    slide = "1.2.840.10008.5.1.4.1.1.77.1.6"
    meta = element(0x2_0002, "UI", slide) + element(0x2_0010, "UI", "1.2.840.10008.1.2.1")
    elements = [
        (0x8_0008, "CS", image_type),
        (0x8_0016, "UI", slide),
        (0x8_0018, "UI", f"1.2.3.{height}"),
        (0x20_000E, "UI", "1.2.3"),
        (0x20_9311, "CS", "TILED_FULL"),
        (0x28_0002, "US", 3),
        (0x28_0004, "CS", "RGB"),
        (0x28_0006, "US", 0),
        (0x28_0008, "IS", "1"),
        (0x28_0010, "US", height),
        (0x28_0011, "US", width),
        *((0x28_0100 + at, "US", value) for at, value in enumerate((8, 8, 7, 0))),
        (0x48_0006, "UL", struct.pack("<I", width)),
        (0x48_0007, "UL", struct.pack("<I", height)),
        (0x7FE0_0010, "OB", values.tobytes()),
    ]
    head = bytes(128) + b"DICM" + element(0x2_0000, "UL", struct.pack("<I", len(meta))) + meta
    path.write_bytes(head + b"".join(element(*one) for one in elements))
    return path


@pytest.mark.parametrize("overview_at", [0, 1])
def test_a_leica_slide_gives_its_scan(tmp_path, overview_at):
    image, pixels = whole(leica(tmp_path / "a.scn", TISSUE, overview_at=overview_at))
    assert np.array_equal(pixels[0], TISSUE)
    assert (image.geometry.spacing, image.geometry.unit) == ((0.5, 0.25), "micrometer")


def test_series_chooses_among_a_leica_slides_scans(tmp_path):
    path = leica(tmp_path / "a.scn", TISSUE, TISSUE[::-1])
    with pytest.raises(InputError, match=r"2 separate pictures.*--series"):
        read_image(path)
    assert np.array_equal(read_image(path, series=1).pixels, TISSUE[::-1])


PHILIPS = '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport"><Attribute><DataObject '
PHILIPS += 'ObjectType="PixelDataRepresentation"><Attribute Name="DICOM_PIXEL_SPACING">"0.0005" "0.00025"'
PHILIPS += "</Attribute></DataObject></Attribute></DataObject>"


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({"description": "Aperio Image Library v12\n64x48 (16x16) |AppMag = 20|MPP = 0.4990"}, (0.499, 0.499)),
        ({"description": "Aperio Image Library v12\n64x48 (16x16) |MPP = 0,25|AppMag = 40"}, (0.25, 0.25)),
        ({"description": PHILIPS, "software": "Philips DP v1.0"}, (0.5, 0.25)),
        ({}, None),
    ],
    ids=["aperio", "aperio with a comma", "philips", "generic"],
)
def test_tiles_that_were_not_scanned_are_masked(tmp_path, tags, spacing):
    scanned = with_gaps(path := tmp_path / "a.tif", TISSUE, **tags)
    frame = read_image(path)
    assert np.array_equal(frame.mask, scanned) and np.array_equal(frame.pixels[scanned], TISSUE[scanned])
    with open_image(path) as image:
        assert np.array_equal(image.read(0, 10, 40).mask, scanned[10:40])
    assert image.geometry.spacing == whole(labels_for(path))[0].geometry.spacing == spacing


def test_tiles_that_a_plain_grey_tiff_leaves_out_are_zero(tmp_path):
    written = with_gaps(tmp_path / "a.tif", TISSUE[..., 0])
    frame = read_image(tmp_path / "a.tif")
    assert frame.mask is None and np.array_equal(frame.pixels[..., 0], TISSUE[..., 0] * written)


def test_a_fluorescence_slide_gives_its_stains(tmp_path):
    stains = noise(2, 48, 64, dtype="u2")
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as tiff:
        for name, stain in zip(("DAPI", "Opal 520"), stains, strict=True):
            xml = f"<PerkinElmer-QPI-ImageDescription><Name>{name}</Name></PerkinElmer-QPI-ImageDescription>"
            tiff.write(stain, software="PerkinElmer-QPI", description=xml, **TILED)
        tiff.write(TISSUE[:9, :12], metadata=None)
    image, pixels = whole(tmp_path / "a.qptiff")
    assert np.array_equal(pixels[0], np.moveaxis(stains, 0, -1)) and image.channel_names == ("DAPI", "Opal 520")


def test_overlapping_tiles_are_stitched(tmp_path):
    path = tmp_path / "a.tif"
    tags = {"tile": (32, 32), "software": "MedScan v3.4", "description": "OverlapsXY= 8 8", "resolution": (0.5, 0.5)}
    tifffile.imwrite(path, noise(320, 96, 3), **TILED | tags)
    with openslide.OpenSlide(path) as slide, open_image(path) as image:
        expected = np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3]
        assert (image.shape, image.geometry.spacing) == ((320 - 9 * 8, 96 - 2 * 8), (0.5, 0.5))
        assert np.array_equal(image.read(0, 7, 240).pixels, expected[7:240])


def test_a_dicom_slide_is_found_once_among_its_files(tmp_path):
    full = dicom(tmp_path / "b.dcm", r"ORIGINAL\PRIMARY\VOLUME\NONE", noise(300, 64, 3))
    half = dicom(tmp_path / "a.dcm", r"DERIVED\PRIMARY\VOLUME\RESAMPLED", noise(150, 32, 3))
    assert list(filter(formats.is_picture, tmp_path.iterdir())) == [full]
    assert dependencies(full) == [full, half]
    with open_image(half) as image:
        assert np.array_equal(image.read(0, 250, 300).pixels, noise(300, 64, 3)[250:])


@pytest.mark.parametrize(
    "suffix", ["svs", "SVS", "ndpi", "scn", "qptiff", "bif", "avs", "mrxs", "vms", "vmu", "svslide"]
)
def test_a_folder_search_finds_each_slide_format(tmp_path, suffix):
    tifffile.imwrite(tmp_path / f"a.{suffix}", TISSUE)
    assert formats.is_picture(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize(("pixel_type", "is_found"), [(3, True), (1, False)], ids=["colour", "fluorescence"])
def test_a_folder_search_finds_only_the_czis_that_openslide_reads(tmp_path, pixel_type, is_found):
    directory = b"ZISRAWDIRECTORY".ljust(160, b"\0") + b"DV" + struct.pack("<i", pixel_type)
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE".ljust(84, b"\0") + struct.pack("<Q", 92) + directory)
    assert formats.is_picture(tmp_path / "a.czi") == is_found


@pytest.mark.parametrize(
    ("name", "kind", "cause"), [("a.mrxs", "JPEG", "no slide"), ("a.vsi", "TIFF", "VSI"), ("a.NEF", "TIFF", "raw")]
)
def test_a_preview_is_not_taken_for_the_picture(tmp_path, name, kind, cause):
    Image.fromarray(TISSUE).save(tmp_path / name, kind)
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path / name)
