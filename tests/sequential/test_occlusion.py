import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.sequential import occlusion
from gpuseg.sequential.rule import statistical_rule
from tests import reference


@pytest.mark.parametrize("regions_a_group", [0, 4, 10**6], ids=["ask groups", "both", "ask regions"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.usefixtures("whole_and_in_slabs")
@pytest.mark.slow
def test_it_equals_the_reference(monkeypatch, channels, regions_a_group):
    monkeypatch.setattr(occlusion, "REGIONS_A_GROUP", regions_a_group)
    merged = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        image = rng.integers(0, 256, (12, 13, channels), np.uint8).repeat(2, 0).repeat(2, 1)
        options = {"q": 2.0 ** rng.uniform(8, 12), "rule": ["psis", "srm"][seed % 2], "occlusion": True}
        labels = gpuseg.srm(image, **options)
        assert_array_equal(labels, reference.srm(image, **options), f"seed {seed}")
        merged += gpuseg.srm(image, options["q"], rule=options["rule"]).max() - labels.max()
    assert merged > 100


def test_the_work_does_not_grow_with_the_pairs():
    """Two of 200,000 regions are alike. Trying all pairs at each weight would take hours."""
    colours = np.random.default_rng(0).permutation(np.indices((50, 64, 64)).reshape(3, -1).T * 4)[:200_000]
    colours[-1] = colours[5] + 1
    table = occlusion.merge_occluded(
        np.pad(colours, ((0, 0), (1, 0)), constant_values=1), statistical_rule("psis", 1e7, 10**6, 3)
    )
    assert table[-1] == 6 and table.max() == 199_999


def test_too_many_regions_are_refused():
    with pytest.raises(gpuseg.InputError, match=r"at most 5,000 regions of 200 channels.*min_size"):
        occlusion.merge_occluded(np.ones((5001, 201), np.int64), statistical_rule("psis", 32, 5001, 200))
