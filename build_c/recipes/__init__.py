"""Recipes: which corruptions a benchmark has, with which parameters, and how its images are preprocessed.

Start with `recipe.py` for the types and `imagenet.py` for an example. Only `corruptor.py` loads Numba.
"""
