"""Numbers that no float can hold are bad input, in whichever option."""

from fractions import Fraction

import numpy as np
import pytest

import gpuseg
from tests.commands import blocks


@pytest.mark.parametrize("huge", [10**400, -(10**400), Fraction(10**400)], ids=["int", "negative", "fraction"])
def test_a_number_too_large_for_a_float(huge):
    image, labels = blocks(), np.ones((4, 4), np.int32)
    tree = gpuseg.hierarchy(image)
    calls = [
        lambda: gpuseg.srm(image, huge),
        lambda: gpuseg.srm(image, memory=huge),
        lambda: gpuseg.srm(image, value_range=(0, huge)),
        lambda: gpuseg.hierarchy(image, criterion="kl", weighted=False, alpha=huge),
        lambda: gpuseg.superpixels(image, size=huge),
        lambda: gpuseg.polygons(labels, simplify=huge),
        lambda: gpuseg.polygons(labels, transform=(huge, 0, 0, 0, 1, 0)),
        lambda: tree.cut(level=huge),
        lambda: tree.cut(size=huge),
    ]
    for call in calls:
        with pytest.raises(gpuseg.InputError):
            call()
