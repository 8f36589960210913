"""Move a picture's borders by a pixel, towards smoother outlines and more uniform regions."""

import numpy as np

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.backends.cuda.transfers import to_device
from gpuseg.data.picture import Array


def polish(labels: Array, values: Array, means: np.ndarray, pull: int) -> None:
    _, height, width = labels.shape
    arguments = labels, height, width, values, to_device(means), means.shape[1], pull
    for turn in range(4):
        kernels("polishing").launch("polish", (height // 2) * (width // 2), *arguments, turn // 2, turn % 2)
