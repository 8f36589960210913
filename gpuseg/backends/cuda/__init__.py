"""The stages as CUDA kernels. Importing this package needs CuPy."""

import cupy

from gpuseg.backends.cuda import (
    adjacency,
    colours,
    counting,
    edges,
    gradient_weights,
    gradients,
    halving,
    intensities,
    motion,
    painting,
    phases,
    polishing,
    pooling,
    regions,
    tracking,
    ward_basins,
    ward_graph,
    ward_rounds,
)
from gpuseg.backends.cuda.runtime import working_on
from gpuseg.backends.cuda.transfers import all_to_device, all_to_host, to_device, to_host
from gpuseg.backends.interface import Backend

BACKEND = Backend(
    name="cuda",
    xp=cupy,
    working_on=working_on,
    to_device=to_device,
    all_to_device=all_to_device,
    to_host=to_host,
    all_to_host=all_to_host,
    intensities=intensities,
    edges=edges,
    gradient_weights=gradient_weights,
    phases=phases,
    regions=regions,
    pooling=pooling,
    adjacency=adjacency,
    tracking=tracking,
    colours=colours,
    counting=counting,
    gradients=gradients,
    painting=painting,
    halving=halving,
    ward_basins=ward_basins,
    ward_graph=ward_graph,
    ward_rounds=ward_rounds,
    polishing=polishing,
    motion=motion,
)
