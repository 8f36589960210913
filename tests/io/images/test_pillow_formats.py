"""JPEG, PNG and their kind are read as a viewer shows them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from gpuseg import InputError
from gpuseg.io.images import open_image, read_image

imagecodecs = pytest.importorskip("imagecodecs")


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def png(width, height, depth, kind, rows, *chunks):
    """A PNG that Pillow cannot write, from rows that are already packed."""
    parts = [
        (b"IHDR", struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0)),
        *chunks,
        (b"IDAT", zlib.compress(b"".join(b"\0" + bytes(row) for row in rows))),
        (b"IEND", b""),
    ]
    framed = (struct.pack(">I", len(b)) + a + b + struct.pack(">I", zlib.crc32(a + b)) for a, b in parts)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("suffix", ["png", "bmp", "ppm", "tga", "qoi", "webp", "jp2"])
def test_lossless_formats_give_their_pixels_whatever_the_file_is_called(tmp_path, suffix):
    pixels = noise(9, 7, 3)
    Image.fromarray(pixels).save(tmp_path / f"a.{suffix}", lossless=True)
    frame = read_image((tmp_path / f"a.{suffix}").rename(tmp_path / "a.jpg"))
    assert np.array_equal(frame.pixels, pixels)
    assert frame.rgb and frame.mask is None


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(noise(16, 24, 3)).save(path, exif=exif, subsampling="4:4:4")
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    with open_image(path) as image:
        assert image.shape == upright.shape[:2] == ((24, 16) if orientation > 4 else (16, 24))
        assert np.abs(next(image.frames()).pixels.astype(int) - upright).max() <= (2 if suffix == "avif" else 0)


def test_a_pngs_exif_may_follow_its_pixels(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    start = png(2, 1, 8, 0, [[1, 2]])[:-12]
    chunk = b"eXIf" + exif.tobytes()[6:]
    (tmp_path / "a.png").write_bytes(
        start + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    )
    assert read_image(tmp_path / "a.png").pixels.tolist() == [[[1]], [[2]]]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_is_read_in_full(tmp_path, channels):
    values = noise(6, 5, channels, dtype=np.uint16)
    values[0, :2, -1] = 0, 1
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    frame = read_image(tmp_path / "a.png")
    has_alpha = channels % 2 == 0
    assert np.array_equal(frame.pixels, values[..., : channels - has_alpha])
    assert np.array_equal(frame.mask, values[..., -1] > 0) if has_alpha else frame.mask is None


@pytest.mark.parametrize(
    "encode",
    [
        lambda values: b"P6\n5 6\n4095\n" + values.astype(">u2").tobytes(),
        lambda values: f"P3\n5 6\n4095\n# text\n{' '.join(map(str, values.ravel()))}\n".encode(),
        lambda values: imagecodecs.jpeg2k_encode(values, reversible=True, codecformat="jp2"),
        lambda values: imagecodecs.avif_encode(values, level=100, bitspersample=12),
    ],
    ids=["ppm", "plain ppm", "jpeg2000", "avif"],
)
def test_other_high_bit_depth_colour_is_read_in_full(tmp_path, encode):
    values = noise(6, 5, 3, dtype=np.uint16) >> 4
    (tmp_path / "a").write_bytes(encode(values))
    assert np.array_equal(read_image(tmp_path / "a").pixels, values)


@pytest.mark.parametrize(
    ("depth", "kind", "row", "key", "first"),
    [
        (4, 0, [0x5F], struct.pack(">H", 15), [0x55]),
        (8, 0, [7, 9], struct.pack(">H", 9), [7]),
        (16, 0, [1, 2, 1, 3], bytes([1, 3]), [0x102]),
        (8, 2, [1, 2, 3, 1, 2, 4], struct.pack(">3H", 1, 2, 4), [1, 2, 3]),
        (16, 2, [0, 1, 0, 2, 0, 3, 0, 1, 0, 2, 0, 4], struct.pack(">3H", 1, 2, 4), [1, 2, 3]),
    ],
)
def test_a_transparent_colour_is_masked(tmp_path, depth, kind, row, key, first):
    (tmp_path / "a.png").write_bytes(png(2, 1, depth, kind, [row], (b"tRNS", key)))
    frame = read_image(tmp_path / "a.png")
    assert frame.mask.tolist() == [[True, False]]
    assert frame.pixels[0, 0].tolist() == first


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_a_palette_becomes_its_colours(tmp_path, suffix):
    indices, palette = noise(8, 8) % 5, noise(5, 3)
    image = Image.fromarray(indices, "P")
    image.putpalette(palette.tobytes())
    image.save(tmp_path / f"a.{suffix}", transparency=2)
    frame = read_image(tmp_path / f"a.{suffix}")
    assert np.array_equal(frame.mask, indices != 2)
    assert np.array_equal(frame.pixels[frame.mask], palette[indices][frame.mask])


@pytest.mark.parametrize("suffix", ["avif", "jp2", "tga", "webp"])
@pytest.mark.parametrize("mode", ["L", "LA", "RGBA"])
def test_grey_and_alpha_in_the_rarer_formats(tmp_path, suffix, mode):
    values = np.dstack([np.full((16, 16, 3), 90, np.uint8), np.tri(16, dtype=np.uint8) * 255])
    Image.fromarray(values).convert(mode).save(tmp_path / f"a.{suffix}", quality=100, lossless=True, exact=True)
    frame = read_image(tmp_path / f"a.{suffix}")
    assert frame.pixels.shape == (16, 16, 3 if frame.rgb else 1)
    assert np.abs(frame.pixels - 90.0).max() <= 1
    assert frame.mask is None if mode == "L" else np.array_equal(frame.mask, np.tri(16))


def test_high_bit_depth_grey_avif_with_alpha(tmp_path):
    values = noise(8, 8, 2, dtype=np.uint16) >> 6
    values[0, :, 1] = 0
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(values, level=100, bitspersample=10))
    frame = read_image(tmp_path / "a.avif")
    assert (frame.pixels == values[..., :1]).all()
    assert np.array_equal(frame.mask, values[..., 1] > 0)


def test_a_photoshop_file_gives_its_merged_picture(tmp_path):
    pixels = noise(4, 5, 3)
    header = b"8BPS" + struct.pack(">H6xHIIHH", 1, 3, 4, 5, 8, 3) + bytes(14)
    (tmp_path / "a.psd").write_bytes(header + pixels.transpose(2, 0, 1).tobytes())
    assert np.array_equal(read_image(tmp_path / "a.psd").pixels, pixels)


def test_cmyk_becomes_rgb(tmp_path):
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "a.jpg", quality=100)
    assert np.abs(read_image(tmp_path / "a.jpg").pixels - np.array([0, 255, 255])).max() <= 2


def test_black_and_white_becomes_0_and_255(tmp_path):
    bits = noise(4, 9) > 127
    Image.fromarray(bits).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png").pixels[..., 0], bits * 255)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_is_refused(tmp_path, suffix):
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
    with pytest.raises(InputError, match=r"animation.*gpuseg video"):
        read_image(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("ending", [b"", b"a motion photograph's clip"])
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        ((), {}),
        ((3,), {"keep_rgb": True}),
        ((3,), {"progressive": True}),
        *(((3,), {"subsampling": n}) for n in range(3)),
    ],
)
def test_a_jpeg_has_pillow_s_pixels(tmp_path, channels, options, ending):
    Image.fromarray(noise(37, 51, *channels)).save(path := tmp_path / "a.jpg", **options)
    path.write_bytes(path.read_bytes() + ending)
    assert np.array_equal(read_image(path).pixels, np.atleast_3d(Image.open(path)))


def test_a_phones_second_jpeg_is_no_animation(tmp_path):
    first, second = Image.new("RGB", (8, 6), "white"), Image.new("RGB", (4, 3))
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[second])
    assert np.array_equal(read_image(tmp_path / "a.jpg").pixels, np.full((6, 8, 3), 255))


def test_the_limit_is_ours_and_is_applied_from_the_header(tmp_path):
    (tmp_path / "huge.png").write_bytes(png(50_000, 50_000, 8, 0, []))
    with pytest.raises(InputError, match="2,500,000,000 pixels, and the limit is"):
        read_image(tmp_path / "huge.png")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["png", "jpg", "webp", "gif", "bmp", "avif", "jp2", "ppm"])
def test_pillow_s_own_limit_neither_applies_nor_changes(tmp_path, monkeypatch, kind):
    Image.fromarray(noise(30, 30, 3)).save(tmp_path / f"large.{kind}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_image(tmp_path / f"large.{kind}").pixels.shape == (30, 30, 3) and Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.parametrize("kind", ["jpg", "png", "16-bit png", "gif", "bmp", "webp", "ppm", "jp2"])
def test_a_cut_off_file_never_gives_other_pixels(tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    if kind == "16-bit png":
        path.write_bytes(imagecodecs.png_encode(noise(16, 16, 3, dtype=np.uint16)))
    else:
        Image.fromarray(noise(16, 16, 3)).save(path)
    content, whole, refused = path.read_bytes(), read_image(path).pixels, 0
    lengths = range(0, len(content), 13)
    for length in lengths:
        path.write_bytes(content[:length])
        try:
            assert np.array_equal(read_image(path).pixels, whole)
        except InputError:
            refused += 1
    assert refused >= len(lengths) - 3


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"<html>Not found</html>", "not a picture")])
def test_other_files_are_refused_by_name_and_cause(tmp_path, content, cause):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.png: .*{cause}"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("kind", ["png", "jpg", "gif", "bmp", "ppm", "qoi"])
def test_a_tiny_file_with_a_huge_header_is_refused_on_opening(tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    Image.new("RGB", (263, 263)).save(path)
    content = path.read_bytes()[:3000]
    spell = (
        (lambda side: b"%d" % side) if kind == "ppm" else struct.Struct("<H" if kind in ("gif", "bmp") else ">H").pack
    )
    content = content.replace(spell(263), spell(30_000), 2)
    path.write_bytes(png(30_000, 30_000, 8, 2, []) if kind == "png" else content)
    with pytest.raises(InputError, match="cannot hold"), open_image(path):
        pass
