"""The Ward criterion, which keeps the regions of each cut about one size. `superpixels` is built on it."""
