"""Previews of pictures that would be nearly black in the range that suits merging."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage import data

import gpuseg

STRIPES = np.repeat(np.arange(6, dtype=np.uint8), 20)[None].repeat(60, axis=0)


def preview(run, image, *options, command="segment"):
    tifffile.imwrite("a.tif", image, photometric="minisblack", metadata={"axes": "YXC"[: image.ndim]})
    assert run(command, "a.tif", "-o", "out", "--style", "image", *options).status == 0
    name = {"segment": "a.preview.png", "hierarchy": "a.cut.preview.png"}[command]
    return np.asarray(Image.open(f"out/{name}"))


def reflectance(bright):
    """Land that reflects under 15%, in ten-thousandths, with glints or a cloud that reflect 90%."""
    land = 200 + 5.0 * data.immunohistochemistry()[::3, ::3]
    cover = np.zeros(land.shape[:2])
    if bright == "glints":
        cover[20::60, 20::60] = 9
    else:
        cover[:50, :60] = 1
    cover = ndimage.gaussian_filter(cover, 1.2)[..., None]
    return (land + 9000 * cover).astype(np.uint16)


@pytest.mark.parametrize("command", ["segment", "hierarchy"])
def test_a_class_map_is_stretched(run, command):
    assert preview(run, STRIPES, command=command)[30, 10::20, 0].tolist() == [0, 51, 102, 153, 204, 255]


def test_a_stated_range_is_shown_as_it_is(run):
    assert_array_equal(preview(run, STRIPES, "--value-range", "0,255")[30, 10::20, 0], range(6))


@pytest.mark.parametrize("bright", ["glints", "a cloud"])
@pytest.mark.parametrize("options", [[], ["--memory", "80MB"]])
def test_land_is_visible_beside_what_is_far_brighter(run, bright, options):
    image = reflectance(bright)
    plain = gpuseg.render(np.ones(image.shape[:2], int), image, style="image")
    assert np.median(plain) < 35 and 70 < np.median(preview(run, image, *options)) < 200


def test_8_bit_bands_are_stretched_too(run):
    assert preview(run, 60 + data.immunohistochemistry()[::3, ::3] // 4).std() > 30


def test_an_empty_background_stays_dark(run):
    spots = np.zeros((150, 150))
    spots[70:80, 70:80] = 3000
    image = np.random.default_rng(0).normal(200 + ndimage.gaussian_filter(spots, 2), 8).astype(np.uint16)
    shown = preview(run, image)
    assert np.median(shown) < 25 and shown[75, 75, 0] > 200


@pytest.mark.parametrize("value", [7, np.nan])
def test_a_flat_or_empty_picture_has_a_black_preview(run, value):
    assert not preview(run, np.full((20, 20), value, np.float32)).any()
