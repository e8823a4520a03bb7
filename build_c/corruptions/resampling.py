"""Linear interpolation: zooming, and reading an image at given positions."""

import math
from functools import lru_cache

import numpy as np
from numpy import float32, int32

from build_c.corruptions.jit import Array, Floats, Integers, aligned_rows, at, helper, kernel, rows
from build_c.corruptions.lanes import Lanes, load4, load8, load16, minus, plus, store, times

# Output (column, row) reads (a·column + b·row + c, d·column + e·row + f).
Affine = tuple[float, float, float, float, float, float]

_SLACK = 16  # whole vectors are loaded and stored, so buffers run on a little


@helper
def _between(first: Lanes, second: Lanes, share: float32 | Lanes) -> Lanes:
    return plus(first, times(share, minus(second, first)))


@kernel
def _widen(values: Array, out: Floats) -> None:
    for i in range(len(values)):
        out[i] = float32(values[i])
    for i in range(len(values), len(out)):
        out[at(i)] = 0


def _with_slack(image: Array) -> Floats:
    flat = aligned_rows(1, image.size + _SLACK).ravel()
    _widen(image.ravel(), flat)
    return flat


@lru_cache(maxsize=64)
def _zoom_positions(size: int, factors: tuple[float, ...]) -> tuple[Integers, Floats]:
    """For each factor and output index: the lower neighbour, and the share of the upper one."""
    positions = []
    for factor in factors:
        crop = math.ceil(size / factor)
        stretched = round(crop * factor)
        kept = np.arange(size) + (stretched - size) // 2
        positions.append((size - crop) // 2 + kept * (crop - 1) / max(1, stretched - 1))
    lower = np.floor(positions)
    return lower.astype(int32), (positions - lower).astype(float32)


@lru_cache(maxsize=64)
def _zoom_pieces(width: int, channels: int, factors: tuple[float, ...]) -> tuple[Integers, Integers, Floats]:
    """Cut each zoomed row into pieces of up to 8 values whose sources are consecutive too.

    Gives the bounds of each factor's pieces, each piece's (target, source), and every value's share.
    """
    lower, shares = _zoom_positions(width, factors)
    targets = np.arange(width * channels)
    sources = lower.repeat(channels, axis=1) * channels + targets % channels
    jumps = np.diff(sources, axis=1, prepend=-2) != 1
    layers, starts = np.nonzero((targets - np.maximum.accumulate(jumps * targets, axis=1)) % 8 == 0)
    bounds = np.searchsorted(layers, np.arange(len(factors) + 1)).astype(int32)
    pieces = np.stack([starts, sources[layers, starts]], axis=1).astype(int32).ravel()
    return bounds, pieces, np.pad(shares.repeat(channels, axis=1), ((0, 0), (0, _SLACK)))


@kernel
def _zoom_mean(
    image: Floats, tops: Integers, downs: Floats, bounds: Integers, pieces: Integers, rights: Floats,
    channels: int, copies: float32, scratch: Floats, out: Floats,
) -> None:  # fmt: skip
    height, width = out.shape
    line, count = scratch[2], float32(len(tops)) + copies
    for r in range(height):
        total = scratch[0]
        for i in range(0, width, 16):
            store(total, i, times(copies, load16(image, r * width + i)))
        for k in range(len(tops)):
            mine, right, down = pieces[2 * bounds[k] : 2 * bounds[k + 1]], rights[k], downs[k, r]
            upper, lower = int(tops[k, r]) * width, min(int(tops[k, r]) + 1, height - 1) * width
            for i in range(mine[1] // 16 * 16, min(mine[-1] + 8 + channels, width), 16):
                store(line, i, _between(load16(image, upper + i), load16(image, lower + i), down))
            # Into a second row, so that what a short piece stores too much is replaced by the next piece.
            earlier, total = total, scratch[(k + 1) % 2]
            for i in range(len(mine) // 2):
                target, source = np.intp(mine[2 * i]), np.intp(mine[2 * i + 1])
                zoomed = _between(load8(line, source), load8(line, source + channels), load8(right, target))
                store(total, target, plus(load8(earlier, target), zoomed))
        mean = out[r]
        for i in range(width):
            mean[i] = total[i] / count


def zoom_mean(image: Array, factors: tuple[float, ...], copies: int = 0) -> Floats:
    """The mean of the centre zoomed by each factor, and of `copies` of the image as it is."""
    height, width, channels = image.shape
    out, scratch = np.empty(image.shape, float32), aligned_rows(3, width * channels + _SLACK)
    scratch.fill(0)
    tops, downs = _zoom_positions(height, factors)
    bounds, pieces, rights = _zoom_pieces(width, channels, factors)
    _zoom_mean(_with_slack(image), tops, downs, bounds, pieces, rights, channels, float32(copies), scratch, rows(out))
    return out


@kernel
def _affine_positions(matrix: Affine, snap: bool, out: Floats) -> None:
    for axis in range(2):
        per_column, per_row, offset = matrix[3 * axis], matrix[3 * axis + 1], matrix[3 * axis + 2]
        for r in range(out.shape[1]):
            target, start = out[axis, r], per_row * r + offset
            for c in range(len(target)):
                position = per_column * np.float64(int32(c)) + start
                target[c] = float32(np.floor(position * 32 + 0.5) * (1 / 32) if snap else position)


def affine_positions(matrix: Affine, height: int, width: int, *, snap: bool) -> Floats:
    """The columns and the rows that each pixel reads; `snap` rounds them to 1/32 pixel, as OpenCV does."""
    out = np.empty((2, height, width), float32)
    _affine_positions(matrix, snap, out)
    return out


@helper
def _mirrored(position: float32, last: float32, per_period: float32) -> float32:
    position = abs(position - (last + last) * np.rint(position * per_period))
    return position if position < last else last


@kernel
def _sample(
    image: Floats, height: int, width: int, channels: int, positions: Floats,
    starts: Integers, rights: Floats, downs: Floats, out: Floats,
) -> None:  # fmt: skip
    last_column, last_row = float32(width - 1), float32(height - 1)
    per_width = float32(0.5) / max(last_column, float32(1))
    per_height = float32(0.5) / max(last_row, float32(1))
    last_top = float32(max(height - 2, 0))
    stride = width * channels
    below = stride if height > 1 else 0
    for r in range(positions.shape[1]):
        columns, lines = positions[0, r], positions[1, r]
        for c in range(len(starts)):
            x, y = _mirrored(columns[c], last_column, per_width), _mirrored(lines[c], last_row, per_height)
            left, top = np.floor(x), np.floor(y)
            top = top if top < last_top else last_top
            rights[c], downs[c] = x - left, y - top
            starts[c] = int32(top) * int32(stride) + int32(left) * int32(channels)
        for c in range(len(starts)):
            start = np.intp(starts[c])
            upper = _between(load4(image, start), load4(image, start + channels), rights[c])
            lower = _between(load4(image, start + below), load4(image, start + below + channels), rights[c])
            store(out, (r * len(starts) + c) * channels, _between(upper, lower, downs[c]))


def sample(image: Array, positions: Floats) -> Floats:
    """Read the image at (columns, rows), with mirror edges."""
    _, height, width = positions.shape
    size = height * width * image.shape[2]
    out, shares = np.empty(size + _SLACK, float32), np.empty((2, width), float32)
    shape = image.shape[0], image.shape[1], image.shape[2]
    _sample(_with_slack(image), *shape, positions, np.empty(width, int32), shares[0], shares[1], out)
    return out[:size].reshape(height, width, -1)


def sample_among_zeros(image: Array, positions: Floats) -> Floats:
    """Read the image at (columns, rows), as if zeros surrounded it."""
    height, width, channels = image.shape
    framed = np.zeros((height + 2, width + 2, channels), float32)
    framed[1:-1, 1:-1] = image
    limits = np.array([width + 1, height + 1], float32)[:, None, None]
    return sample(framed, np.minimum(np.maximum(positions + float32(1), float32(0)), limits))
