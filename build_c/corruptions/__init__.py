"""Pixels in, pixels out. Importing this package, `catalogue` or `variants` does not load Numba."""
