"""Label files open through the one picture reader, whoever wrote them."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg import InputError
from gpuseg.io.images import open_image
from gpuseg.io.label_images import read_label_image
from tests.io.rasters import PLACE, noise

QUARTERS = np.array([[1, 2], [3, 4]]).repeat(16, 0).repeat(24, 1)
STORED = Path(__file__).with_name("be2836a")  # what that release wrote for pictures of four flat quarters


@pytest.mark.parametrize(
    ("name", "outer", "spacing"),
    [
        ("plain", (), None),
        ("imagej", (2, 3), (2, 0.25, 0.25)),
        ("ome", (3,), (2, 0.25, 0.25)),
        ("map", (), (10, 10)),
        ("world", (), (10, 10)),
        ("clip", (3,), None),
    ],
)
def test_labels_of_the_first_release_open_whole(name, outer, spacing):
    expected = np.broadcast_to(QUARTERS, (*outer, 32, 48)).copy()
    if name == "map":
        expected[:4] = 0
    assert np.array_equal(read_label_image(STORED / f"{name}.labels.tif"), expected)
    with open_image(STORED / f"{name}.labels.tif") as image:
        assert image.geometry.spacing == spacing
        assert image.geometry.transform == (PLACE["transform"][:6] if name in ("map", "world") else None)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_a_palettes_indices_are_turned_like_a_picture(tmp_path, suffix, orientation, turns):
    indices, exif = noise(6, 6) % 4, Image.Exif()
    exif[274] = orientation
    image = Image.fromarray(indices, "P")
    image.putpalette([9] * 12)  # one colour for them all
    image.save(tmp_path / f"a.{suffix}", exif=exif)
    assert np.array_equal(read_label_image(tmp_path / f"a.{suffix}"), np.rot90(indices, turns))


def test_no_data_is_one_more_region_at_every_time(tmp_path):
    values = np.int16([[[0, 5, -1, 5, 5]], [[-1, -1, 0, 7, 7]]])
    tifffile.imwrite(tmp_path / "a.tif", values, metadata={"axes": "TYX"}, extratags=[(42113, "s", 0, "-1")])
    names = read_label_image(tmp_path / "a.tif")
    assert len({*zip(names.ravel(), values.ravel(), strict=True)}) == len(np.unique(names)) == 4


def test_an_array_with_a_huge_header_is_refused(tmp_path):
    np.lib.format.write_array_header_1_0(
        header := BytesIO(), {"descr": "<i4", "fortran_order": False, "shape": (10**6,) * 2}
    )
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with pytest.raises(InputError, match="cannot hold"):
        read_label_image(tmp_path / "a.npy")
