"""The part of region merging that must run in order. It runs on the host, and both back ends share it."""
