"""The Kullback–Leibler and Bhattacharyya criteria of Calderero and Marques (2010)."""
