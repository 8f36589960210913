"""`srm` on a picture that does not fit in memory, or that many machines share.

`layout` cuts it into bands. `workers` contract each and `spill` what is left to scratch files. The host walks them all
once (`walking`), and `labelling` numbers the regions and paints each band. `segmenting` runs that sequence.
"""
