"""Labels change only on purpose. Other tests compare the back ends under emulation."""

import pytest

from tests.pinned.cases import CASES
from tests.pinned.digests import digest_of, stored


@pytest.mark.parametrize("backend", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_the_labels_are_the_stored_ones(name, backend):
    assert digest_of(name, backend) == stored()[name], "if that is meant, run `python -m tests.pinned`"
