"""From samples to tones."""

from typing import Protocol

import numpy as np

from gpuseg.data.picture import Array
from gpuseg.data.tones import Survey


class Toning(Protocol):
    def usable(self, values: Array, mask: Array | None) -> tuple[Array, int]: ...

    def survey(self, values: Array, mask: Array | None, pairs: bool) -> Survey: ...

    def convert(self, values: Array, mapping: np.ndarray) -> Array: ...
