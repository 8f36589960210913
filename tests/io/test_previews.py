"""A preview of any shape opens with its pixels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from gpuseg.io.authorship import SOFTWARE
from gpuseg.io.previews import write_png

pytest.importorskip("imagecodecs")


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((30, 40, 3), "u1"), ((30, 40), "u2"), ((1, 1), "u1"), ((5000, 1, 3), "u1"), ((1, 1_000_001), "u1")],
)
def test_a_preview_holds_its_pixels_and_names_its_maker(tmp_path, shape, dtype):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    write_png(tmp_path / "preview.png", pixels)
    with Image.open(tmp_path / "preview.png") as written:
        assert_array_equal(np.asarray(written), pixels)
        assert written.text == {"Software": SOFTWARE}
