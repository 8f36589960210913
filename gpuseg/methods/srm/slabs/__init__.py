"""Out-of-core `srm`, for a picture that does not fit in memory or that many machines share.

`layout` cuts the picture into slabs, which are runs of whole rows or slices. `workers` run the `tasks` that contract
each slab, and `spill` what is left to scratch files. The host walks those files once (`walking`), and `labelling`
numbers the regions and paints each slab. `segmenting` runs that sequence, and `arrays` chooses between it and the whole
picture. docs/design.md defines atoms, nodes, pieces, halos and ghosts.

A hierarchy's basins come from the same sequence, with another rule.
"""
