"""Move a picture's borders by a pixel, towards smoother outlines and more uniform regions."""

from gpuseg.backends.cuda.runtime import kernels
from gpuseg.data.picture import Array


def polish(labels: Array, values: Array, means: Array, pulls: Array) -> None:
    depth, height, width = labels.shape
    arguments = labels, depth, height, width, values, means, means.shape[1], pulls
    for parity_y in range(2):
        for parity_x in range(2):
            kernels("polishing").launch("polish", depth * (height // 2) * (width // 2), *arguments, parity_y, parity_x)
