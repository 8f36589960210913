"""The segmentation methods. They own the order of the phases, whichever back end runs them."""
