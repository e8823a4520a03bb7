"""Which corruptions at which strengths, and how an image is prepared. Only `render` loads Numba."""
