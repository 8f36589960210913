"""Hierarchical segmentation: merge neighbouring regions, the cheapest pair first, into a dendrogram.

A back end reduces the picture to `tallies` of its basins. The host then merges them by the `contour` criterion,
by `ward`'s or by the paper's `statistical` ones, into a `Tree`.
"""

from gpuseg.methods.hierarchy.building import hierarchy
from gpuseg.methods.hierarchy.dendrogram.tree import Tree

__all__ = ["Tree", "hierarchy"]
