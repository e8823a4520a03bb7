"""Memory for the kernels, which load and store whole vectors, and so run on past the end of a row or an image."""

import math
import threading
from typing import Any

import numpy as np
from numpy import float32, uint8

from build_c.corruptions.jit import Array, Bytes, Floats, kernel
from build_c.corruptions.lanes import load64, rounded_if, store

_MOST_KEPT = 1 << 21  # floats in one scratch buffer: enough for 640×640 in colour


def rounded_up(count: int, step: int) -> int:
    return count + -count % step


def _room(shape: tuple[int, ...]) -> int:
    return (shape[0] + 3) * math.prod(shape[1:]) + 64


def readable(image: Array) -> Array:
    """An image's values, flat, and running on with zeros to whole tiles and whole runs of 16 pixels."""
    shape = image.shape
    if not (shape[0] % 4 or shape[1] % 16):
        return image.ravel()
    flat = np.zeros(_room(shape), image.dtype)
    flat[: image.size] = image.ravel()
    return flat


def run_on(array: Array, zeros: int) -> Array:
    """A flat copy, followed by `zeros`."""
    return np.concatenate([array.ravel(), np.zeros(zeros, array.dtype)])


def writable(shape: tuple[int, ...], dtype: Any = uint8) -> tuple[Array, Array]:
    """A new image, and its values, flat and with the same room as `readable` gives.

    What a kernel stores past the end of a row lands in the next, so tiles are stored from right to left.
    """
    if not (shape[0] % 4 or shape[1] % 16):
        image = np.empty(shape, dtype)
        return image, image.ravel()
    flat = np.empty(_room(shape), dtype)
    return np.ndarray(shape, dtype, flat), flat


def aligned(count: int, dtype: Any) -> Array:
    """Zeros that start on a line of the processor's cache."""
    memory = np.zeros(count * np.dtype(dtype).itemsize + 63, uint8)
    return np.ndarray(count, dtype, memory, -memory.ctypes.data % 64)


class _Kept(threading.local):
    def __init__(self) -> None:
        self.buffers: dict[str, Floats] = {}


_kept = _Kept()


def scratch(name: str, count: int) -> Floats:
    """At least `count` floats of any value, which are the caller's until its thread asks for that name again.

    Unlike new memory, they are still in the processor's cache.
    """
    buffer = _kept.buffers.get(name)
    if buffer is None or len(buffer) < count:
        buffer = aligned(count, float32)
        if count <= _MOST_KEPT:
            _kept.buffers[name] = buffer
    return buffer


@kernel
def _convert(values: Array, count: int, nearest: bool, out: Array) -> None:
    for i in range(0, count, 64):
        store(out, i, rounded_if(load64(values, i), nearest))


def to_bytes(levels: Floats, nearest: bool = False) -> Bytes:
    """Clip, then drop the fraction as ImageNet-C does, or round to `nearest` as MNIST-C does."""
    out, flat = writable(levels.shape)
    _convert(readable(levels), levels.size, nearest, flat)
    return out
