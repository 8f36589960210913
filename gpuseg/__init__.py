"""Exact region merging for images, volumes and video, on the GPU and the CPU."""

# SciPy, which is loaded later, needs this, and it cannot be imported once the main thread has ended.
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuseg.errors import AlignmentWarning, BackendError, BackendWarning, InputError

if TYPE_CHECKING:
    from gpuseg import metrics, typing
    from gpuseg.analysis.measuring import adjacency, regions
    from gpuseg.analysis.polygons import polygons
    from gpuseg.analysis.pooling import mean_features
    from gpuseg.analysis.rendering import render
    from gpuseg.analysis.tracking import track
    from gpuseg.methods.hierarchy import Tree, hierarchy
    from gpuseg.methods.objects import object_settings, objects
    from gpuseg.methods.srm import srm
    from gpuseg.methods.srm.settings import settings
    from gpuseg.methods.superpixels import superpixels
    from gpuseg.methods.video.follow import follow
    from gpuseg.methods.video.stream import stream
    from gpuseg.runtime.thread_limit import get_num_threads, set_num_threads

__all__ = [
    "AlignmentWarning",
    "BackendError",
    "BackendWarning",
    "InputError",
    "Tree",
    "adjacency",
    "follow",
    "get_num_threads",
    "hierarchy",
    "mean_features",
    "metrics",
    "object_settings",
    "objects",
    "polygons",
    "regions",
    "render",
    "set_num_threads",
    "settings",
    "srm",
    "stream",
    "superpixels",
    "track",
    "typing",
]

# Loaded on first use, so that the command line starts without NumPy and Numba.
_HOMES = {
    "Tree": "methods.hierarchy",
    "adjacency": "analysis.measuring",
    "follow": "methods.video.follow",
    "get_num_threads": "runtime.thread_limit",
    "hierarchy": "methods.hierarchy",
    "mean_features": "analysis.pooling",
    "object_settings": "methods.objects",
    "objects": "methods.objects",
    "polygons": "analysis.polygons",
    "regions": "analysis.measuring",
    "render": "analysis.rendering",
    "set_num_threads": "runtime.thread_limit",
    "settings": "methods.srm.settings",
    "srm": "methods.srm",
    "stream": "methods.video.stream",
    "superpixels": "methods.superpixels",
    "track": "analysis.tracking",
}


def _load(name: str) -> Any:
    if name in ("metrics", "typing"):
        return import_module(f"gpuseg.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuseg' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"gpuseg.{_HOMES[name]}"), name)
    return globals()[name]


if not TYPE_CHECKING:  # a type checker that saw it would accept any misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
