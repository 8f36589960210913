"""`srm` on a picture that does not fit in memory, or that many machines share.

`layout` cuts it into slabs. `workers` contract each and `spill` what is left to scratch files. The host walks them all
once (`walking`), and `labelling` numbers the regions and paints each slab. `segmenting` runs that sequence.
"""
