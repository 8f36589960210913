"""HEIC and JPEG XL."""

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from gpuseg import InputError
from gpuseg.io.images import open_image, read_image
from tests.io.rasters import noise, whole

EXACT = {"quality": -1, "chroma": 444, "matrix_coefficients": 0}


def heic(path, values, mode, **options):
    pillow_heif.from_bytes(mode, values.shape[1::-1], values.tobytes()).save(path, **EXACT, **options)
    return path


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1)])
def test_heic_is_turned_once(tmp_path, orientation, turns):
    values, exif = noise(64, 80, 3), Image.Exif()
    exif[274] = orientation
    image, pixels = whole(heic(tmp_path / "a.jpg", values, "RGB", exif=exif.tobytes()))
    assert image.rgb and image.shape == pixels.shape[1:3]
    assert np.array_equal(pixels[0], np.rot90(values, turns))


def test_heic_keeps_ten_bits_and_its_alpha(tmp_path):
    values = noise(64, 64, 4, dtype="u2") * 4 + 1
    values[:9, :, 3] = 0
    frame = read_image(heic(tmp_path / "a.heic", values << 6, "RGBA;16"))
    assert np.array_equal(frame.pixels, values[..., :3]) and np.array_equal(frame.mask, values[..., 3] > 0)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 7, 1), "u1"), ((16, 24, 2), "u1"), ((600, 3, 3), "u2"), ((9, 12, 4), "f4")]
)
@pytest.mark.parametrize("boxed", [False, True])
def test_jpeg_xl_is_read_in_full(tmp_path, shape, dtype, boxed):
    values, has_alpha = noise(*shape, dtype=dtype), shape[-1] % 2 == 0
    values[0, :, -1] = 0
    (tmp_path / "a").write_bytes(imagecodecs.jpegxl_encode(values, lossless=True, usecontainer=boxed, effort=1))
    frame = read_image(tmp_path / "a")
    assert np.array_equal(frame.pixels, values[..., : shape[-1] - has_alpha]) and frame.rgb == (shape[-1] > 2)
    assert np.array_equal(frame.mask, values[..., -1] > 0) if has_alpha else frame.mask is None


def test_a_jpeg_xl_photograph_is_turned(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.tri(16, 24, dtype="u1") * 200).save(tmp_path / "a.jpg", exif=exif, quality=100)
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode_jpeg((tmp_path / "a.jpg").read_bytes()))
    assert np.array_equal(read_image(tmp_path / "a.jxl").pixels > 99, read_image(tmp_path / "a.jpg").pixels > 99)


def test_a_jpeg_xl_animation_or_giant_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(noise(2, 8, 8, 3), effort=1))
    with pytest.raises(InputError, match="animation"):
        read_image(tmp_path / "a.jxl")
    square = 0b110 | (99_999 << 3) | (1 << 33)
    (tmp_path / "a.jxl").write_bytes(b"\xff\x0a" + square.to_bytes(9, "little"))
    with pytest.raises(InputError, match="10,000,000,000 pixels"):
        read_image(tmp_path / "a.jxl")


@pytest.mark.parametrize("kind", ["heic", "jxl"])
def test_a_cut_off_file_is_refused(tmp_path, kind):
    path, values = tmp_path / "a", noise(64, 64, 3)
    content = (
        heic(path, values, "RGB").read_bytes()
        if kind == "heic"
        else imagecodecs.jpegxl_encode(values, usecontainer=True, effort=1)
    )
    for length in (*range(0, 400, 23), len(content) // 2, len(content) - 9):
        path.write_bytes(content[:length])
        with pytest.raises(InputError):
            read_image(path)


def test_a_jpeg_xl_is_described_without_decoding_it(tmp_path, monkeypatch):
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(noise(8, 9, 3, dtype="u2"), effort=1))
    monkeypatch.setattr(imagecodecs, "jpegxl_decode", None)
    with open_image(tmp_path / "a.jxl") as image:
        assert (image.shape, image.dtype, image.rgb) == ((8, 9), np.uint16, True)
        assert image.decoding_bytes > 8 * 9 * 3 * (2 + 4)


@pytest.mark.parametrize("count", [3, 4, 5])
def test_a_grey_jpeg_xls_extra_channels_are_not_colours(tmp_path, count):
    values = noise(count, 8, 9)
    encoded = imagecodecs.jpegxl_encode(values, lossless=True, planar=True, photometric="gray", effort=1)
    (tmp_path / "a.jxl").write_bytes(encoded)
    frame = read_image(tmp_path / "a.jxl")
    assert np.array_equal(frame.pixels, np.moveaxis(values, 0, -1)) and not frame.rgb


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_a_jpeg_xl_of_few_bits_runs_from_black_to_white(tmp_path, bits):
    values = noise(8, 9) % (1 << bits)
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(values, lossless=True, bitspersample=bits, effort=2))
    assert np.array_equal(read_image(tmp_path / "a.jxl").pixels[..., 0], values * (255 // ((1 << bits) - 1)))
