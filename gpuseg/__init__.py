"""Exact region merging for images, volumes and video, on the GPU and the CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuseg.errors import BackendError, BackendWarning, InputError

if TYPE_CHECKING:
    from gpuseg import metrics
    from gpuseg.analysis.measuring import adjacency, regions
    from gpuseg.analysis.polygons import polygons
    from gpuseg.analysis.rendering import render
    from gpuseg.analysis.tracking import track
    from gpuseg.methods.following import follow
    from gpuseg.methods.settings import settings
    from gpuseg.methods.srm import srm
    from gpuseg.methods.streaming import stream
    from gpuseg.methods.superpixels import superpixels
    from gpuseg.methods.trees import Tree, hierarchy

__all__ = [
    "BackendError",
    "BackendWarning",
    "InputError",
    "Tree",
    "adjacency",
    "follow",
    "hierarchy",
    "metrics",
    "polygons",
    "regions",
    "render",
    "settings",
    "srm",
    "stream",
    "superpixels",
    "track",
]

# Loaded on first use, so that the command line starts without NumPy and Numba.
_HOMES = {
    "Tree": "methods.trees",
    "adjacency": "analysis.measuring",
    "follow": "methods.following",
    "hierarchy": "methods.trees",
    "polygons": "analysis.polygons",
    "regions": "analysis.measuring",
    "render": "analysis.rendering",
    "settings": "methods.settings",
    "srm": "methods.srm",
    "stream": "methods.streaming",
    "superpixels": "methods.superpixels",
    "track": "analysis.tracking",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("gpuseg.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuseg' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"gpuseg.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
