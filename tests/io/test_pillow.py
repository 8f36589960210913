"""A Pillow image is resolved as its file would be."""

from io import BytesIO

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg import InputError
from gpuseg.io.images import read_image
from gpuseg.io.pillow import resolve

RGBA = np.random.default_rng(0).integers(0, 4, (6, 9, 4), np.uint8) * 80


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    ("mode", "suffix"),
    [*((mode, "png") for mode in ("1", "L", "LA", "P", "RGBA")), ("CMYK", "jpg"), ("CMYK", "tif"), ("RGBA", "tif")],
)
def test_it_agrees_with_the_file(tmp_path, mode, suffix, loaded):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(RGBA).convert(mode).save(tmp_path / f"a.{suffix}", exif=exif, compression="packbits")
    frame = read_image(tmp_path / f"a.{suffix}")
    with Image.open(tmp_path / f"a.{suffix}") as image:
        if loaded:
            image.load()
        for _ in range(2):
            pixels, mask = resolve(image)
            assert pixels.shape[:2] == (9, 6)
            assert np.array_equal(pixels, frame.pixels.squeeze())
            assert np.array_equal(mask, frame.mask)


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_high_bit_depth_colour_is_read_in_full_and_the_image_still_works(kind):
    values, file = RGBA[..., :3] + np.uint16(1000), BytesIO()
    if kind == "png":
        file.write(pytest.importorskip("imagecodecs").png_encode(values))
    else:
        tifffile.imwrite(file, values)
    image = Image.open(file)
    assert np.array_equal(resolve(image)[0], values)
    assert np.array_equal(image, values >> 8)


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4"])
def test_high_bit_depth_grey_in_memory_is_not_clipped(dtype):
    values = RGBA[..., 0].astype(dtype) * 200
    assert np.array_equal(resolve(Image.fromarray(values))[0], values)


@pytest.mark.parametrize("suffix", ["tif", "gif"])
def test_an_image_with_several_frames_stands_for_its_current_one(tmp_path, suffix):
    first, second = (Image.new("RGB", (4, 3), colour) for colour in ("red", "blue"))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
    with Image.open(tmp_path / f"a.{suffix}") as image:
        image.seek(1)
        assert np.array_equal(resolve(image)[0], second)


def test_what_was_drawn_on_an_image_counts(tmp_path):
    Image.new("L", (4, 3)).save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        image.putpixel((1, 2), 9)
        assert resolve(image)[0][2, 1] == 9


def test_a_cut_off_file_is_bad_input():
    Image.fromarray(RGBA).save(file := BytesIO(), "PNG")
    with pytest.raises(InputError, match="cut off"):
        resolve(Image.open(BytesIO(file.getvalue()[:70])))
