"""Comparing two sets of raw outputs, within the precision that the model computes in."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

# How far the outputs of one network may be apart, as a fraction of the largest. TF32 is as coarse as float16.
TOLERANCES = {"": 1e-4, "float16": 2**-7, "bfloat16": 2**-4}
_SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11}


def distance(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return the largest difference, as a fraction of the largest value in `first`."""
    if first.shape != second.shape:
        return np.inf
    difference = np.abs(first.astype(np.float64) - second).max(initial=0)
    return float(difference / (np.abs(first).max(initial=0) or 1))


def half_precision_of(values: NDArray[Any]) -> str:
    """Return the half precision that these values were rounded to, or "". A function does not say which it uses."""
    if not (values % 1).any():
        return ""
    fractions, exponents = np.frexp(values)
    for name, bits in _SIGNIFICANT_BITS.items():
        if not (np.ldexp(fractions, bits) % 1).any():
            is_on_one_grid = not (np.ldexp(values, bits - exponents.max()) % 1).any()  # such as exact eighths
            return "" if is_on_one_grid else name
    return ""


def device_tolerance() -> float:
    """On CUDA, torch computes float32 convolutions in TF32."""
    torch = sys.modules.get("torch")
    return TOLERANCES["float16" if torch and torch.cuda.is_initialized() else ""]
