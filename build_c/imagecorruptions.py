"""The two functions of the `imagecorruptions` library, computed by the recipe of that name.

Callers may catch that library's kinds of error, so a wrong call raises those, odd as some are.
"""

import operator

import numpy as np
from numpy.typing import NDArray

from build_c.api import corrupting
from build_c.recipes.imagecorruptions import IMAGECORRUPTIONS
from build_c.recipes.recipe import BENCHMARK, EXTRA
from build_c.variants import SEVERITIES

__all__ = ["corrupt", "get_corruption_names"]


def _names(*words: str) -> tuple[str, ...]:
    return tuple(each.name for each in IMAGECORRUPTIONS.corruptions if each.group in words or each.family in words)


_NUMBERED = _names(BENCHMARK, EXTRA)
_SUBSETS = {"common": _names(BENCHMARK), "validation": _names(EXTRA), "all": _NUMBERED} | {
    family: _names(family) for family in IMAGECORRUPTIONS.families
}


def get_corruption_names(subset: str = "common") -> list[str]:
    """`subset` is common, validation, all, noise, blur, weather or digital."""
    if not isinstance(subset, str) or subset not in _SUBSETS:
        raise ValueError(f"subset must be one of {list(_SUBSETS)}; got {subset!r}.")
    return list(_SUBSETS[subset])


def corrupt(
    image: NDArray[np.uint8], severity: int = 1, corruption_name: str | None = None, corruption_number: int = -1
) -> NDArray[np.uint8]:
    """A corrupted H×W×3 copy of a uint8 array of shape (H, W), (H, W, 1) or (H, W, 3).

    `corruption_number` is a place in `get_corruption_names("all")`, and counts only when there is no name.
    Each call takes its seed from NumPy's global generator, so calls differ, and repeat after `np.random.seed`.
    """
    if not isinstance(image, np.ndarray):
        raise AttributeError(f"The image must be a numpy.ndarray, not a {type(image).__name__}.")
    if image.dtype != np.uint8:
        raise AttributeError(f"The image must be uint8, not {image.dtype}.")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)) or not image.size:
        raise AttributeError(f"The image must have shape (H, W), (H, W, 1) or (H, W, 3); got {image.shape}.")
    if severity not in SEVERITIES:
        raise AttributeError(f"The severity must be a whole number from 1 to 5; got {severity!r}.")
    name, key = _chosen(corruption_name, corruption_number), np.random.bytes(16).hex()
    if image.shape[2:] != (3,):
        image = np.atleast_3d(image).repeat(3, axis=2)
    return corrupting.corrupt(image, name, int(severity), recipe=IMAGECORRUPTIONS.name, key=key)


def _chosen(name: str | None, number: int) -> str:
    if name is not None:
        if name not in _NUMBERED:
            raise KeyError(f"Unknown corruption {name!r}; choose from {', '.join(_NUMBERED)}.")
        return name
    if number == -1:
        raise ValueError("Give a corruption_name or a corruption_number.")
    if not -len(_NUMBERED) <= operator.index(number) < len(_NUMBERED):
        raise IndexError(f"corruption_number runs from 0 to {len(_NUMBERED) - 1}; got {number}.")
    return _NUMBERED[number]
