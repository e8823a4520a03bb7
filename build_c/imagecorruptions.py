"""A drop-in replacement for the two functions of the `imagecorruptions` library.

A wrong call raises the same type of exception as in that library, because callers may catch it.
"""

import operator

import numpy as np
from numpy.typing import NDArray

from build_c.api import transforms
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
    """Return the names of the corruptions in a subset.

    Args:
        subset: "common", "validation", "all", "noise", "blur", "weather" or "digital".

    Example:
        >>> get_corruption_names("noise")
        ['gaussian_noise', 'shot_noise', 'impulse_noise']
    """
    if not isinstance(subset, str) or subset not in _SUBSETS:
        raise ValueError(f"subset must be one of {list(_SUBSETS)}; got {subset!r}.")
    return list(_SUBSETS[subset])


def corrupt(
    image: NDArray[np.uint8], severity: int = 1, corruption_name: str | None = None, corruption_number: int = -1
) -> NDArray[np.uint8]:
    """Return a corrupted copy of an image, with shape (H, W, 3).

    Each call takes its seed from NumPy's global generator. So calls differ, and `np.random.seed` makes them repeat.

    Args:
        image: A uint8 array of shape (H, W), (H, W, 1) or (H, W, 3).
        severity: From 1 to 5.
        corruption_name: One of `get_corruption_names("all")`.
        corruption_number: An index into that list. It is used only if there is no name.

    Example:
        >>> corrupt(np.zeros((32, 32), np.uint8), severity=3, corruption_name="snow").shape
        (32, 32, 3)
    """
    if not isinstance(image, np.ndarray):
        raise AttributeError(f"The image must be a numpy.ndarray, not a {type(image).__name__}.")
    if image.dtype != np.uint8:
        raise AttributeError(f"The image must be uint8, not {image.dtype}.")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)) or not image.size:
        raise AttributeError(f"The image must have shape (H, W), (H, W, 1) or (H, W, 3); got {image.shape}.")
    if severity not in SEVERITIES:
        raise AttributeError(f"The severity must be an integer from 1 to 5; got {severity!r}.")
    name, key = _find_name(corruption_name, corruption_number), np.random.bytes(16).hex()
    return transforms.corrupt(image, name, int(severity), recipe=IMAGECORRUPTIONS.name, key=key)


def _find_name(name: str | None, number: int) -> str:
    if name is not None:
        if name not in _NUMBERED:
            raise KeyError(f"Unknown corruption {name!r}; choose from {', '.join(_NUMBERED)}.")
        return name
    if number == -1:
        raise ValueError("Give a corruption_name or a corruption_number.")
    if not -len(_NUMBERED) <= operator.index(number) < len(_NUMBERED):
        raise IndexError(f"corruption_number runs from 0 to {len(_NUMBERED) - 1}; got {number}.")
    return _NUMBERED[number]
