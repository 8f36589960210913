"""Measure speed and memory. `gpuseg bench` and the suite in `bench/` both use this package."""
