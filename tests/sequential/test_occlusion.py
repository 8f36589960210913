import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg.sequential import occlusion
from tests import reference


@pytest.mark.parametrize("few", [0, 12, 2048], ids=["by colour", "both", "by group"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("tests_per_search", [0, 500])
def test_both_searches_equal_the_reference(monkeypatch, few, channels, tests_per_search):
    monkeypatch.setattr(occlusion, "TESTS_PER_SEARCH", tests_per_search)
    monkeypatch.setattr(occlusion, "FEW_GROUPS", few)
    merged = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        image = rng.integers(0, 256, (12, 13, channels), np.uint8).repeat(2, 0).repeat(2, 1)
        options = {"q": 2.0 ** rng.uniform(8, 12), "rule": ["psis", "srm"][seed % 2], "occlusion": True}
        labels = gpuseg.srm(image, **options)
        assert_array_equal(labels, reference.srm(image, **options), f"seed {seed}")
        merged += gpuseg.srm(image, options["q"], rule=options["rule"]).max() - labels.max()
    assert merged > 100
