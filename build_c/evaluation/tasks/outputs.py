"""Finding the scores in whatever a model returns, and copying them from its device."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.evaluation.models.model import report_errors

_SCORE_NAMES = ("logits", "out")  # those of transformers, and of torchvision's segmenters
_MAX_PARTS_DESCRIBED = 4

ShapeTest = Callable[[tuple[int, ...]], bool]


def find_arrays(output: Any, fits: ShapeTest) -> list[Any]:
    """Return the arrays or tensors whose shape fits: the output itself, or else parts of a tuple, list or dict."""
    output = _named_part(output)
    if isinstance(output, Mapping):
        return _fitting(output.values(), fits)
    if isinstance(output, tuple):  # more likely several outputs than a row for each image
        return _fitting(output, fits) or _fitting([output], fits)
    if isinstance(output, list):
        return _fitting([output], fits) or _fitting(output, fits)
    return _fitting([output], fits)


def describe(output: Any) -> str:
    """Describe an output for an error message, as in "a tuple of 2 (the shape (8, 10); the shape (8, 512))"."""
    output = _named_part(output)
    if isinstance(output, Mapping):
        parts = [f"{key}: {describe(value)}" for key, value in list(output.items())[:_MAX_PARTS_DESCRIBED]]
    elif isinstance(output, tuple) or (isinstance(output, list) and as_array(output) is None):
        parts = list(dict.fromkeys(map(describe, output[:_MAX_PARTS_DESCRIBED])))
    elif (array := as_array(output)) is not None:
        return f"the shape {tuple(array.shape)}"
    else:
        return "None" if output is None else f"a {type(output).__name__}"
    return f"a {type(output).__name__} of {len(output)} ({'; '.join(parts)})"


def as_array(value: Any) -> Any:
    """Return a tensor as it is, other numbers as an array, and None for anything else."""
    if is_tensor(value):
        return value
    try:
        array = np.asarray(value)
        if array.dtype.kind == "V":  # the bfloat16 of JAX and TensorFlow
            return array.astype(np.float32)
        return array if array.dtype.kind in "biufc" else None
    except (ValueError, TypeError, RuntimeError):  # ragged, or made of tensors that NumPy cannot read
        return None


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def is_complex(array: Any) -> bool:
    return "complex" in str(array.dtype)


def start_copy(array: Any) -> Callable[[], NDArray[Any]]:
    """Start to copy an array or a tensor to NumPy, and return a function that waits for the copy.

    On CUDA nothing waits until then, so the device can be given its next batch first.
    """
    if not is_tensor(array):
        copy = np.array(array)
        return lambda: copy
    if array.is_floating_point() and array.element_size() < 4:  # NumPy has no bfloat16
        array = array.float()
    on_host = array.detach().to("cpu", non_blocking=array.is_cuda, copy=True)
    if not array.is_cuda:
        return lambda: on_host.numpy()
    import torch

    copied = torch.cuda.Event(blocking=True)  # waiting then leaves the core to the workers
    copied.record(torch.cuda.current_stream(array.device))

    def wait() -> Any:
        with report_errors("The model failed on its device"):
            copied.synchronize()
        return on_host.numpy()

    return wait


def _named_part(output: Any) -> Any:
    for name in _SCORE_NAMES:
        part = output.get(name) if isinstance(output, Mapping) else getattr(output, name, None)
        if part is not None:
            return part
    return vars(output) if is_dataclass(output) and not isinstance(output, Mapping) else output


def _fitting(parts: Iterable[Any], fits: ShapeTest) -> list[Any]:
    return [array for array in map(as_array, parts) if array is not None and fits(tuple(array.shape))]
