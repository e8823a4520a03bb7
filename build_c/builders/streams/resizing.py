"""Bilinear resizing of a part of an RGB image, to exactly the pixels that `preprocessing.resize_bilinear` gives.

A stream resizes every image anew, and with Pillow that is a quarter of its time. The arithmetic is Pillow's: weights
with 22 bits after the point, and rounding to bytes after each direction.
"""

from functools import lru_cache

import numpy as np
from numpy import int32, uint8

from build_c.corruptions.jit import Bytes, Indices, Integers, at, kernel
from build_c.corruptions.simd import load4, store
from build_c.recipes.streams import Crop

_BITS = 22
_HALF = 1 << (_BITS - 1)


def resized_crop(image: Bytes, crop: Crop, side: int) -> Bytes:
    """Cut a part out of a contiguous image, mirror it if `crop` says so, and resize it to `side`×`side`."""
    starts, weights = _weights(crop.width, side)
    if crop.is_mirrored:
        starts, weights = crop.width - weights.shape[1] - starts, weights[:, ::-1]
    rows = image.reshape(len(image), -1)[crop.top : crop.top + crop.height]
    narrow, out = np.empty((crop.height, 3 * side), uint8), np.empty((side, side, 3), uint8)
    # A vector of four values holds one pixel, so each row has room for one value more.
    row, sums = np.zeros(3 * crop.width + 1, int32), np.empty(3 * side + 1, int32)
    _resize_across(rows, 3 * crop.left, 3 * starts, weights.repeat(4), row, sums, narrow)
    _resize_down(narrow, *_weights(crop.height, side), sums, out.reshape(side, -1))
    return out


@lru_cache(maxsize=1024)
def _weights(size: int, side: int) -> tuple[Indices, Integers]:
    """Return, for each of `side` new pixels, the first of the `size` old ones that it reads, and their weights."""
    scale = size / side
    reach, centres = max(scale, 1.0), (np.arange(side)[:, None] + 0.5) * scale
    first = np.maximum((centres - reach + 0.5).astype(np.intp), 0)
    stop = np.minimum((centres + reach + 0.5).astype(np.intp), size)
    taps = (stop - first).max()
    positions = np.minimum(first, size - taps) + np.arange(taps)
    weights = np.maximum(1 - np.abs((positions - centres + 0.5) * (1 / reach)), 0)
    weights *= (first <= positions) & (positions < stop)
    weights /= weights.cumsum(axis=1)[:, -1:]  # unlike `sum`, it adds in a fixed order
    return positions[:, 0].copy(), (0.5 + weights * (1 << _BITS)).astype(int32)


@kernel
def _resize_across(
    rows: Bytes, left: int, starts: Indices, weights: Integers, row: Integers, sums: Integers, out: Bytes
) -> None:
    taps = len(weights) // (4 * len(starts))
    for y in range(len(out)):
        for i in range(len(row) - 1):
            row[at(i)] = rows[at(y), at(left + i)]
        for x in range(len(starts)):
            start, first = starts[at(x)], 4 * taps * x
            total = load4(row, start) * load4(weights, first)
            for tap in range(1, taps):
                total = total + load4(row, start + 3 * tap) * load4(weights, first + 4 * tap)
            store(sums, 3 * x, total)
        for i in range(out.shape[1]):
            out[at(y), at(i)] = uint8(int32(sums[at(i)] + int32(_HALF)) >> int32(_BITS))


@kernel
def _resize_down(rows: Bytes, starts: Indices, weights: Integers, sums: Integers, out: Bytes) -> None:
    for y in range(len(out)):
        for i in range(out.shape[1]):
            sums[at(i)] = _HALF
        for tap in range(weights.shape[1]):
            source, weight = starts[at(y)] + tap, weights[at(y), at(tap)]
            for i in range(out.shape[1]):
                sums[at(i)] += int32(int32(rows[at(source), at(i)]) * weight)
        for i in range(out.shape[1]):
            out[at(y), at(i)] = uint8(sums[at(i)] >> int32(_BITS))
