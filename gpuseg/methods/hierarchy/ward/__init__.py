"""The Ward criterion, which keeps the regions of each cut about one size. `superpixels` is built on it.

`basins.py` finds the small regions to start from, and `agglomeration.py` has a back end merge them into a dendrogram.
`cutting.py` chooses a partition from that, and `tree.py` lists its merges for a `Tree`.
"""
