import numpy as np
from numpy.testing import assert_allclose
from scipy import ndimage

from gpuseg.methods.objects.box_means import box_means


def test_random_boxes_agree_with_scipy_even_where_they_outgrow_the_picture():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        shape, sides = rng.integers(1, 12, 3), tuple((2 * rng.integers(0, 14, 3) + 1).tolist())
        signal = rng.integers(0, 256, shape, np.uint8)
        mask = rng.random(shape) < 0.8 if seed % 2 else None
        filled = signal if mask is None else np.where(mask, signal, 77)
        expected = ndimage.uniform_filter(filled, sides, np.float64)
        assert_allclose(box_means(signal, mask, sides, 77.5), expected, atol=1e-4, err_msg=f"seed {seed}")
