"""A TIFF's axes, colours and no-data come from its tags."""

from itertools import permutations

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg import InputError
from gpuseg.io.images import open_image, read_image

pytest.importorskip("imagecodecs")

GEO = [(33550, "d", 3, (30, 30, 0)), (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32618))]


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(1, 256, shape).astype(dtype)


@pytest.fixture
def saved(tmp_path):
    def save(values, **tags):
        tifffile.imwrite(tmp_path / "a.tif", values, **tags)
        return tmp_path / "a.tif"

    return save


def all_frames(path, **options):
    with open_image(path, **options) as image:
        return image.axes, np.stack([frame.pixels for frame in image.frames()])


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dialect", [{}, {"ome": True}, {"imagej": True}], ids=["plain", "ome", "imagej"])
def test_time_depth_and_channels_come_from_the_tags(saved, dialect, compression):
    values = noise(2, 5, 3, 6, 7, dtype=np.uint16)
    path = saved(values, metadata={"axes": "TZCYX"}, photometric="minisblack", compression=compression, **dialect)
    axes, frames = all_frames(path)
    assert axes == "TZCYX"
    assert np.array_equal(frames, values.transpose(0, 1, 3, 4, 2))


@pytest.mark.parametrize("order", ["".join(order) for order in permutations("TZCYX")][::7])
def test_axes_may_come_in_any_order(saved, order):
    expected = noise(2, 5, 6, 7, 8)
    path = saved(expected.transpose(["TZYXC".index(letter) for letter in order]), photometric="minisblack")
    axes, frames = all_frames(path, axes=order.lower())
    assert axes == order
    assert np.array_equal(frames, expected)


def test_a_big_endian_imagej_stack_that_lists_one_page(saved):
    values = noise(3, 2, 6, 7, dtype=np.uint16)
    path = saved(values, imagej=True, truncate=True, byteorder=">", metadata={"axes": "TZYX"})
    assert np.array_equal(all_frames(path)[1][..., 0], values)


@pytest.mark.parametrize("metadata", [None, {}], ids=["bare", "described"])
def test_unlabelled_pages_are_depth_and_thumbnails_are_not(tmp_path, metadata):
    values = noise(3, 6, 8)
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for page in values:
            tiff.write(page, metadata=metadata)
        tiff.write(values[0, :2, :5], subfiletype=1, metadata=metadata)
    assert np.array_equal(read_image(tmp_path / "a.tif").pixels[..., 0], values)


def test_ambiguous_axes_ask_for_the_option(saved):
    path = saved(noise(2, 5, 6, 7))
    with pytest.raises(InputError, match=r"\(2, 5, 6, 7\).*--axes"):
        read_image(path)
    with pytest.raises(InputError, match=r"names 3 axes.*\(2, 5, 6, 7\)"):
        read_image(path, axes="ZYX")


def test_axes_of_length_one_may_be_named_or_not(saved):
    path = saved(noise(1, 5, 6, 7))
    assert read_image(path).pixels.shape == (5, 6, 7, 1)
    assert read_image(path, axes="CYX").pixels.shape == read_image(path, axes="TCYX").pixels.shape == (6, 7, 5)


def test_slices_that_were_saved_as_rgba_can_be_called_depth(saved):
    values = noise(4, 6, 7) - 1
    frame = read_image(saved(values, photometric="rgb", planarconfig="separate"), axes="ZYX")
    assert np.array_equal(frame.pixels[..., 0], values)
    assert frame.mask is None


@pytest.mark.parametrize("ome", [False, True])
def test_separate_pictures_are_chosen_not_dropped(tmp_path, ome):
    pictures = [noise(6, 7), noise(9, 8)]
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as tiff:
        for picture in pictures:
            tiff.write(picture)
    with pytest.raises(InputError, match=r"2 separate pictures.*--series"):
        read_image(tmp_path / "a.tif")
    assert np.array_equal(all_frames(tmp_path / "a.tif", series=1)[1][0, ..., 0], pictures[1])
    with pytest.raises(InputError, match="has 0 to 1"):
        all_frames(tmp_path / "a.tif", series=2)


def save_ome_set(folder, *images):
    """Each image is a list of names: the files that hold its slices, one each. Returns every file's pixels."""
    xml = ""
    for number, names in enumerate(images):
        size = f'SizeX="7" SizeY="6" SizeZ="{len(names)}" SizeC="1" SizeT="1" PhysicalSizeX="{number + 1}"'
        xml += f'<Image Name="{number}"><Pixels DimensionOrder="XYZCT" Type="uint8" {size}><Channel/>'
        for z, name in enumerate(names):
            xml += f'<TiffData IFD="0" FirstZ="{z}" PlaneCount="1"><UUID FileName="{name}">{name}</UUID></TiffData>'
        xml += "</Pixels></Image>"
    planes = {name: noise(6, 7) ^ ord(name[0]) for names in images for name in names}
    for name, plane in planes.items():
        root = f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{name}">'
        tifffile.imwrite(folder / name, plane, description=f"{root}{xml}</OME>", metadata=None)
    return planes


@pytest.mark.parametrize("alone", [False, True])
def test_a_file_of_an_ome_set_gives_the_position_that_it_holds(tmp_path, alone):
    planes = save_ome_set(tmp_path, ["a.tif"], ["b.tif"])
    if alone:
        (tmp_path / "a.tif").unlink()
    with open_image(tmp_path / "b.tif") as image:
        assert np.array_equal(next(image.frames()).pixels[..., 0], planes["b.tif"])
        assert image.geometry.ome == {"PhysicalSizeX": "2"}


def test_a_volume_that_spans_files_needs_them_all(tmp_path):
    planes = save_ome_set(tmp_path, ["a.tif", "b.tif"])
    assert np.array_equal(read_image(tmp_path / "a.tif").pixels[..., 0], [*planes.values()])
    (tmp_path / "b.tif").unlink()
    with pytest.raises(InputError, match="planes are missing"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i2", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("planar", [False, True])
def test_colour_of_any_depth_is_read_in_full(saved, dtype, planar):
    values = noise(20, 18, 3, dtype=dtype)
    stored = values.transpose(2, 0, 1) if planar else values
    frame = read_image(saved(stored, photometric="rgb", planarconfig=1 + planar, tile=(16, 16), compression="lzw"))
    assert np.array_equal(frame.pixels, values)
    assert frame.rgb and frame.pixels.dtype == np.dtype(dtype).newbyteorder("=")


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "YCbCr", "LAB", "RGBA", "LA", "PA"])
def test_colour_models_agree_with_pillow(tmp_path, mode):
    image = Image.fromarray(noise(9, 8, 4), "CMYK") if mode == "CMYK" else Image.fromarray(noise(9, 8, 3)).convert(mode)
    image.save(tmp_path / "a.tif", compression="tiff_lzw")
    expected = Image.open(tmp_path / "a.tif").convert("L" if mode in ("1", "L", "LA") else "RGB")
    assert np.array_equal(read_image(tmp_path / "a.tif").pixels, np.atleast_3d(expected))


def test_white_may_be_zero(saved):
    values = noise(6, 7, dtype=np.uint16)
    assert np.array_equal(read_image(saved(values, photometric="miniswhite")).pixels[..., 0], 65535 - values)
    assert np.array_equal(read_image(saved(values > 99, photometric="miniswhite")).pixels[..., 0], (values <= 99) * 255)


def test_cmyk_keeps_its_bit_depth(saved):
    inks = np.array([[[65535, 0, 1, 0], [0, 0, 0, 65534]]], np.uint16)
    assert read_image(saved(inks, photometric="separated")).pixels.tolist() == [[[0, 65535, 65534], [1, 1, 1]]]


def test_alpha_masks_and_other_extra_samples_are_bands(saved):
    values = noise(6, 7, 5)
    values[:2, :, 3] = 0
    frame = read_image(saved(values, photometric="rgb", extrasamples=["unassalpha", "unspecified"]))
    assert np.array_equal(frame.pixels, values[..., [0, 1, 2, 4]])
    assert np.array_equal(frame.mask, values[..., 3] > 0)


def test_channels_are_selected_in_the_order_given(saved):
    values = noise(6, 7, 5)
    path = saved(values, photometric="minisblack", planarconfig="contig")
    assert np.array_equal(read_image(path, channels=(4, 0)).pixels, values[..., [4, 0]])
    with pytest.raises(InputError, match="channel 5, but the picture has 0 to 4"):
        read_image(path, channels=(5,))


def test_a_geotiffs_graded_alpha_may_be_infrared(saved):
    values = noise(6, 7, 4)
    values[0, 0, 3] = 0
    path = saved(values, photometric="rgb", extratags=GEO)
    with pytest.raises(InputError, match=r"infrared.*--channels 0-3.*--channels 0,1,2"):
        read_image(path)
    for channels in [(0, 1, 2), (0, 1, 2, 3)]:
        frame = read_image(path, channels=channels)
        assert np.array_equal(frame.pixels, values[..., channels])
        assert frame.mask is None
    values[..., 3] = np.where(values[..., 3], 255, 0)
    assert np.array_equal(read_image(saved(values, photometric="rgb", extratags=GEO)).mask, values[..., 3] > 0)


@pytest.mark.parametrize(
    ("dtype", "text", "value", "masks"),
    [
        ("u1", "0", 0, True),
        ("i2", "-9999.0", -9999, True),
        ("f4", "-3.39999999999999996e+38", -3.4e38, True),
        ("f4", "0.1", 0.1, True),
        ("i8", "9007199254740993", 2**53 + 1, True),
        ("i8", "9007199254740993", 2**53, False),
        ("u1", "-9999", -9999 % 256, False),
        ("u1", "0.5", 0, False),
        ("u1", "nan", 0, False),
    ],
)
def test_no_data_is_compared_in_the_files_type_and_any_band_may_hold_it(saved, dtype, text, value, masks):
    values = np.ones((1, 3, 2), dtype)
    values[0, 0], values[0, 1, 0] = value, value
    path = saved(values, photometric="minisblack", planarconfig="contig", extratags=[(42113, "s", 0, text)])
    mask = read_image(path).mask
    assert mask.tolist() == [[False, False, True]] if masks else mask is None


def test_tiles_that_a_sparse_file_leaves_out_hold_no_data(saved):
    tiles = iter([np.ones((16, 16), "f4"), None])
    path = saved(tiles, shape=(16, 32), dtype="f4", tile=(16, 16), extratags=[(42113, "s", 0, "-3.4e38")])
    assert read_image(path).mask.sum(0).tolist() == [16] * 16 + [0] * 16


def test_gdals_mask_page_masks(tmp_path):
    keep = noise(16, 16) > 99
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(noise(16, 16, 3), metadata=None)
        tiff.write(keep, subfiletype=4, photometric="mask", metadata=None)
    assert np.array_equal(read_image(tmp_path / "a.tif").mask, keep)


@pytest.mark.parametrize(("shape", "cause"), [((50_000, 50_000), "pixels"), ((2000, 2, 2), "channels")])
def test_limits_are_applied_before_a_pixel_is_read(saved, shape, cause):
    path = saved(None, shape=shape, dtype="u1", photometric="minisblack", metadata={"axes": "CYX"[-len(shape) :]})
    with pytest.raises(InputError, match=f"{cause}, and the limit is"):
        read_image(path)


def test_the_limit_admits_1024_cubed_at_each_of_several_times(saved):
    path = saved(None, shape=(2, 1024, 1024, 1024), dtype="u1", metadata={"axes": "TZYX"})
    with open_image(path) as image:
        assert (image.times, image.shape) == (2, (1024, 1024, 1024))


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"metadata": None, "compression": "lzw"},
        {"metadata": None, "compression": "packbits"},
        {"metadata": None, "compression": "jpeg"},
        {"imagej": True, "metadata": {"axes": "TYX"}},
        {"imagej": True, "truncate": True},
        {"truncate": True},
        {"ome": True, "metadata": {"axes": "TYX"}, "compression": "zlib"},
    ],
    ids=str,
)
def test_a_cut_off_stack_never_gives_fewer_or_other_pixels(saved, tags):
    path = saved(noise(3, 8, 8), photometric="minisblack", **tags)
    content, (axes, whole), refused = path.read_bytes(), all_frames(path), 0
    lengths = range(0, len(content), 7)
    for length in lengths:
        path.write_bytes(content[:length])
        try:
            found, frames = all_frames(path)
            assert found == axes and np.array_equal(frames, whole)
        except InputError:
            refused += 1
    assert refused > 0.9 * len(lengths)


def test_complex_samples_are_refused(saved):
    with pytest.raises(InputError, match="complex"):
        read_image(saved(noise(4, 4, dtype=np.complex64)))
