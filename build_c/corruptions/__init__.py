"""Pixels in, pixels out, and the random stream."""
