"""Finding the scores in whatever a model returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from build_c.evaluation.models.transfers import is_tensor

_USUAL_NAMES = ("logits", "out")  # transformers', and torchvision's segmenters'
_MOST_DESCRIBED = 4

Fits = Callable[[tuple[int, ...]], bool]


def arrays_that_fit(answer: Any, fits: Fits) -> list[Any]:
    """The answer itself if it has a shape that `fits`, or else those of its parts that have."""
    answer = _named_part(answer)
    if isinstance(answer, Mapping):
        return _fitting(answer.values(), fits)
    if isinstance(answer, tuple):  # more likely several outputs than a row for each image
        return _fitting(answer, fits) or _fitting([answer], fits)
    if isinstance(answer, list):
        return _fitting([answer], fits) or _fitting(answer, fits)
    return _fitting([answer], fits)


def described(answer: Any) -> str:
    """For a refusal, such as "a tuple of 2 (the shape (8, 10); the shape (8, 512))"."""
    answer = _named_part(answer)
    if isinstance(answer, Mapping):
        parts = [f"{key}: {described(value)}" for key, value in list(answer.items())[:_MOST_DESCRIBED]]
    elif isinstance(answer, tuple) or (isinstance(answer, list) and as_numbers(answer) is None):
        parts = list(dict.fromkeys(map(described, answer[:_MOST_DESCRIBED])))
    elif (array := as_numbers(answer)) is not None:
        return f"the shape {tuple(array.shape)}"
    else:
        return "None" if answer is None else f"a {type(answer).__name__}"
    return f"a {type(answer).__name__} of {len(answer)} ({'; '.join(parts)})"


def several_fit(model: str, count: int) -> str:
    return (
        f"{model} returns {count} arrays that could be its scores, and the first is taken. Return only the right one."
    )


def is_complex(values: Any) -> bool:
    return "complex" in str(values.dtype)


def _named_part(answer: Any) -> Any:
    for name in _USUAL_NAMES:
        part = answer.get(name) if isinstance(answer, Mapping) else getattr(answer, name, None)
        if part is not None:
            return part
    return vars(answer) if is_dataclass(answer) and not isinstance(answer, Mapping) else answer


def _fitting(parts: Iterable[Any], fits: Fits) -> list[Any]:
    return [array for array in map(as_numbers, parts) if array is not None and fits(tuple(array.shape))]


def as_numbers(part: Any) -> Any:
    """A tensor, an array, or None if `part` cannot be one."""
    if is_tensor(part):
        return part
    try:
        array = np.asarray(part)
        if array.dtype.kind == "V":  # the bfloat16 of JAX and TensorFlow
            return array.astype(np.float32)
        return array if array.dtype.kind in "biufc" else None
    except (ValueError, TypeError, RuntimeError):  # ragged, or made of tensors that NumPy cannot read
        return None
