"""The 5,000 ImageNet validation images on which RobustBench (Croce et al., 2021) evaluates, in its order."""

import re
from collections.abc import Collection, Iterable
from functools import cache

from build_c.errors import UsageError, some_of
from build_c.sources.classes import read_list

NAME = "robustbench"
_VALIDATION_IMAGE = re.compile(r"ILSVRC2012_val_([0-9]{8})", re.IGNORECASE)


@cache
def validation_numbers() -> tuple[int, ...]:
    """Return the numbers of the images: 293 stands for ILSVRC2012_val_00000293."""
    return tuple(map(int, read_list("robustbench.txt").split()))


@cache
def _places() -> dict[int, int]:
    return {number: place for place, number in enumerate(validation_numbers())}


def place_of(key: str) -> int | None:
    """Return a sample's place in the list, from 0, or None if it is not in the list."""
    match = _VALIDATION_IMAGE.search(key)
    return _places().get(int(match[1])) if match else None


def is_the_subset(keys: Collection[str]) -> bool:
    return len(keys) == len(_places()) and set(map(place_of, keys)) == set(_places().values())


def keys_in_order(keys: Iterable[str], count: int | None = None) -> list[str]:
    """Return the keys of the list's images, or of its first `count`. Each must be among `keys` exactly once."""
    keys = list(keys)
    if not any(map(_VALIDATION_IMAGE.search, keys)):
        raise UsageError(
            "RobustBench's subset lists ImageNet's validation images by names such as ILSVRC2012_val_00000293, "
            f"but these are named {some_of(keys, 2)}. Pass a copy that has the original file names."
        )
    found: dict[int, str] = {}
    for key in keys:
        place = place_of(key)
        if place is not None and found.setdefault(place, key) != key:
            raise UsageError(f"The source holds one of RobustBench's images twice: {found[place]} and {key}.")
    wanted = validation_numbers()[:count]
    if missing := [f"ILSVRC2012_val_{number:08}" for place, number in enumerate(wanted) if place not in found]:
        raise UsageError(
            f"The source lacks {len(missing):,} of RobustBench's {len(wanted):,} images: {some_of(missing, 3)}. "
            "Pass the whole validation set."
        )
    return [found[place] for place in range(len(wanted))]
