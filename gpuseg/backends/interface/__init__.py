"""What a back end supplies. Each group of stages is a module, which mypy checks against its Protocol.

An `Array` lies in the back end's memory, and an `np.ndarray` on the host. Pictures and labels have three spatial axes.
The CPU's modules define each stage to the last bit.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.backends.interface.intensities import Quantising
from gpuseg.backends.interface.labels import Adjacency, Measuring, Pooling, Tracking
from gpuseg.backends.interface.merging import Edges, GradientWeighing, Phases
from gpuseg.backends.interface.motion import Motion
from gpuseg.backends.interface.superpixels import Halving, Polishing, WardBasins, WardGraph, WardRounds
from gpuseg.backends.interface.trees import Colours, Counting, Gradients, Painting
from gpuseg.data.picture import Array


@dataclass(kw_only=True)
class Backend:
    name: str
    xp: Any  # NumPy or CuPy
    working_on: Callable[[Array], AbstractContextManager[None]]  # stages run in it; it raises a device's BackendError
    to_device: Callable[[Array], Array]  # contiguous, and in the back end's memory
    all_to_device: Callable[[list[np.ndarray]], Array]  # host arrays of one shape, joined along the first axis
    to_host: Callable[[Array], np.ndarray]
    all_to_host: Callable[[list[Array]], list[np.ndarray]]

    intensities: Quantising
    edges: Edges
    gradient_weights: GradientWeighing
    phases: Phases
    regions: Measuring
    pooling: Pooling
    adjacency: Adjacency
    tracking: Tracking
    colours: Colours
    counting: Counting
    gradients: Gradients
    painting: Painting
    halving: Halving
    ward_basins: WardBasins
    ward_graph: WardGraph
    ward_rounds: WardRounds
    polishing: Polishing
    motion: Motion
