"""Bilinear resizing of an RGB image, to exactly the pixels that `preprocessing.resize_bilinear` gives.

It is several times as fast as Pillow. The arithmetic is Pillow's: weights with 22 bits after the point, and rounding to
bytes after each direction.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import int32, uint8

from build_c.corruptions.jit import Bytes, Indices, Integers, at, kernel
from build_c.corruptions.simd import load4, store

_BITS = 22
_HALF = 1 << (_BITS - 1)


class Axis(NamedTuple):
    """For each new pixel along one axis: the first old pixel that it reads, and the weights of those from there on."""

    starts: Indices
    weights: Integers

    def part(self, start: int, count: int) -> "Axis":
        """Keep only some of the new pixels."""
        return Axis(self.starts[start : start + count], self.weights[start : start + count])

    def shifted(self, pixels: int) -> "Axis":
        return Axis(self.starts + pixels, self.weights)

    def mirrored(self, size: int) -> "Axis":
        """Read `size` old pixels from the other end."""
        return Axis(size - self.weights.shape[1] - self.starts, self.weights[:, ::-1])

    def span(self) -> tuple[int, int]:
        """Return the first old pixel that is read, and the one after the last."""
        return int(self.starts.min()), int(self.starts.max()) + self.weights.shape[1]


def resize(image: Bytes, across: Axis, down: Axis) -> Bytes:
    """Resize a contiguous image. Only the old pixels that the new ones need are read."""
    (left, right), (top, bottom) = across.span(), down.span()
    width, height = len(across.starts), len(down.starts)
    rows = image.reshape(len(image), -1)[top:bottom]
    narrow, out = np.empty((len(rows), 3 * width), uint8), np.empty((height, width, 3), uint8)
    # A vector of four values holds one pixel, so each row has room for one value more.
    row, sums = np.zeros(3 * (right - left) + 1, int32), np.empty(3 * width + 1, int32)
    _resize_across(rows, 3 * left, 3 * (across.starts - left), across.weights.repeat(4), row, sums, narrow)
    _resize_down(narrow, *down.shifted(-top), sums, out.reshape(height, -1))
    return out


@lru_cache(maxsize=1024)
def resized_axis(size: int, side: int) -> Axis:
    """Plan how `size` old pixels become `side` new ones."""
    scale = size / side
    reach, centres = max(scale, 1.0), (np.arange(side)[:, None] + 0.5) * scale
    first = np.maximum((centres - reach + 0.5).astype(np.intp), 0)
    stop = np.minimum((centres + reach + 0.5).astype(np.intp), size)
    taps = (stop - first).max()
    positions = np.minimum(first, size - taps) + np.arange(taps)
    weights = np.maximum(1 - np.abs((positions - centres + 0.5) * (1 / reach)), 0)
    weights *= (first <= positions) & (positions < stop)
    weights /= weights.cumsum(axis=1)[:, -1:]  # unlike `sum`, it adds in a fixed order
    return Axis(positions[:, 0].copy(), (0.5 + weights * (1 << _BITS)).astype(int32))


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
