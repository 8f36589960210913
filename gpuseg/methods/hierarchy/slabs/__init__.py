"""Out-of-core hierarchies and superpixels, with the labels of the whole picture.

Pixels go through in slabs, and the graph of basins is merged whole. `rasters.py` keeps what has a value for each pixel
in scratch files, and `passes.py` has workers go over them. `ward.py` and `contour.py` hold each criterion's passes,
`labels.py` numbers and reads the results, and `building.py` makes a `Tree` of them.
"""
