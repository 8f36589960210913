"""The stages as CUDA kernels. Importing this package needs CuPy."""

import cupy

from gpuseg.backends.cuda import (
    adjacency,
    colours,
    counting,
    edges,
    frames,
    gradients,
    levels,
    merging,
    painting,
    regions,
    runtime,
    tracking,
    transfers,
)
from gpuseg.backends.cuda.transfers import adopt, all_to_host, to_device, to_host

__all__ = [
    "adjacency",
    "adopt",
    "all_to_host",
    "colours",
    "counting",
    "edges",
    "frames",
    "gradients",
    "levels",
    "merging",
    "name",
    "painting",
    "regions",
    "runtime",
    "to_device",
    "to_host",
    "tracking",
    "transfers",
    "xp",
]

name = "cuda"
xp = cupy
