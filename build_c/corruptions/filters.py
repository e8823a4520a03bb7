"""Linear filters: padding, the Gaussian, the streak and the disk."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy import float32

from build_c.corruptions import portable
from build_c.corruptions.jit import (
    Array,
    Bytes,
    Doubles,
    Floats,
    Index,
    Indices,
    aligned_rows,
    at,
    helper,
    kernel,
    rows,
)
from build_c.corruptions.lanes import load16, load64, plus, store, times

# As numpy.pad names them: clamp `a a | a b c`, mirror `c b | a b c`, fold `b a | a b c`.
Edges = Literal["edge", "reflect", "symmetric"]


@helper
def weighted_sum(source: Floats, start: Index, offsets: Indices, weights: Floats, out: Floats) -> None:
    """out[i] = Σ weights[k]·source[start + offsets[k] + i], added in order. Every filter is made of these."""
    count = len(out)
    if count >= 64:
        for block in range(0, count, 64):
            i = min(block, count - 64)  # the last block overlaps the one before it
            lanes = times(weights[0], load64(source, start + offsets[0] + i))
            for k in range(1, len(weights)):
                lanes = plus(lanes, times(weights[at(k)], load64(source, start + offsets[at(k)] + i)))
            store(out, i, lanes)
    elif count >= 16:
        for block in range(0, count, 32):
            i, j = min(block, count - 16), min(block + 16, count - 16)
            first = times(weights[0], load16(source, start + offsets[0] + i))
            second = times(weights[0], load16(source, start + offsets[0] + j))
            for k in range(1, len(weights)):
                first = plus(first, times(weights[at(k)], load16(source, start + offsets[at(k)] + i)))
                second = plus(second, times(weights[at(k)], load16(source, start + offsets[at(k)] + j)))
            store(out, i, first)
            store(out, j, second)
    else:
        for i in range(count):
            value = weights[0] * source[at(start + offsets[0] + i)]
            for k in range(1, len(weights)):
                value += weights[at(k)] * source[at(start + offsets[at(k)] + i)]
            out[i] = value


@lru_cache(maxsize=256)
def padded_indices(size: int, before: int, after: int, edges: Edges, channels: int = 1) -> Indices:
    positions = np.pad(np.arange(size), (before, after), edges)
    return (positions[:, None] * channels + np.arange(channels)).ravel()


@kernel
def _pad(image: Array, row_indices: Indices, column_indices: Indices, left: int, out: Floats) -> None:
    width = image.shape[1]
    for r in range(len(out)):
        source, target = image[row_indices[r]], out[r]
        middle = target[left:]
        for i in range(width):
            middle[i] = float32(source[i])
        for i in range(left):
            target[i] = float32(source[at(column_indices[i])])
        for i in range(left + width, len(column_indices)):
            target[at(i)] = float32(source[at(column_indices[at(i)])])
        for i in range(len(column_indices), len(target)):
            target[at(i)] = 0


def pad(image: Array, above: int, below: int, left: int, right: int, edges: Edges) -> Floats:
    """The padded image as float rows, which may run on with zeros."""
    height, width, channels = image.shape
    row_indices = padded_indices(height, above, below, edges)
    column_indices = padded_indices(width, left, right, edges, channels)
    out = aligned_rows(len(row_indices), len(column_indices))
    _pad(rows(image), row_indices, column_indices, left * channels, out)
    return out


def _bell(positions: Indices, sigma: float) -> Doubles:
    weights = portable.exp(np.maximum(-(positions * positions) / (2 * sigma * sigma), -700))
    return np.asarray(weights / portable.total(weights))


def _as_weights(weights: Doubles) -> Floats:
    # Weights too small to matter would make denormal products, which are slow and which some machines flush.
    return np.where(np.abs(weights) < 1e-12, 0, weights).astype(float32)


@lru_cache(maxsize=128)
def gaussian_weights(sigma: float, cut: float = 4) -> Floats:
    radius = int(cut * sigma + 0.5)
    return _as_weights(_bell(np.arange(-radius, radius + 1), sigma)) if radius else np.ones(1, float32)


@lru_cache(maxsize=256)
def _steps(count: int, stride: int) -> Indices:
    return np.arange(count) * stride


@kernel
def _separable(
    padded: Floats,
    down: Indices,
    vertical: Floats,
    along: Indices,
    horizontal: Floats,
    line: Floats,
    out: Floats,
) -> None:
    for r in range(len(out)):
        weighted_sum(padded, r * len(line), down, vertical, line)
        weighted_sum(line, np.intp(0), along, horizontal, out[r])


def separable(image: Array, vertical: Floats, horizontal: Floats, edges: Edges = "edge") -> Floats:
    above, left = len(vertical) // 2, len(horizontal) // 2
    padded = pad(image, above, above, left, left, edges)
    out, line = np.empty(image.shape, float32), aligned_rows(1, padded.shape[1])[0]
    down, along = _steps(len(vertical), len(line)), _steps(len(horizontal), image.shape[2])
    _separable(padded.ravel(), down, vertical, along, horizontal, line, rows(out))
    return out


def gauss(image: Array, sigma: float, *, columns_only: bool = False, cut: float = 4) -> Floats:
    weights = gaussian_weights(sigma, cut)
    return separable(image, weights, gaussian_weights(0) if columns_only else weights)


@kernel
def _matrix_product(left: Floats, right: Floats, row_starts: Indices, out: Floats) -> None:
    for r in range(len(out)):
        weighted_sum(right, np.intp(0), row_starts, left[r], out[r])


def matrix_product(left: Floats, right: Floats) -> Floats:
    """In a fixed order of additions, which BLAS does not promise."""
    out = np.empty((len(left), right.shape[1]), float32)
    _matrix_product(left, right.ravel(), _steps(*right.shape), out)
    return out


def _mode_count(size: int, sigma: float) -> int:
    return min(size, 32 * math.ceil(size / (4 * sigma)))


@lru_cache(maxsize=16)
def _cosine_modes(size: int, sigma: float) -> tuple[Floats, Floats, Floats]:
    """The lowest rows of the orthonormal DCT-II, their transpose, and the filter's gain for each."""
    weights, modes = gaussian_weights(sigma, 3), np.arange(_mode_count(size, sigma))[:, None]
    cosines = portable.cosines_around(4 * size)
    basis = cosines[modes * (2 * np.arange(size) + 1) % (4 * size)] * np.sqrt(np.where(modes, 2, 1) / size)
    taps = np.arange(len(weights)) - len(weights) // 2
    gains = np.cumsum(weights * cosines[2 * modes * taps % (4 * size)], axis=1)[:, -1]
    return _as_weights(basis), _as_weights(basis.T.copy()), _as_weights(gains)


def smooth_field(field: Floats, sigma: float) -> Floats:
    """The elastic transform's Gaussian of a one-channel field: cut at 3σ, with fold edges."""
    height, width, _ = field.shape
    weights = gaussian_weights(sigma, 3)
    if sigma < 1 or len(weights) <= 3 * _mode_count(max(height, width), sigma):
        return separable(field, weights, weights, "symmetric")
    # With fold edges a filter only scales each cosine, and a long one leaves next to nothing of the fast ones:
    # in ImageNet-C those left out would move a pixel by about a thousandth of its width.
    to_rows, from_rows, row_gains = _cosine_modes(height, sigma)
    from_columns, to_columns, column_gains = _cosine_modes(width, sigma)
    modes = matrix_product(matrix_product(to_rows, rows(field)), to_columns) * row_gains[:, None] * column_gains
    return matrix_product(from_rows, matrix_product(modes, from_columns)).reshape(field.shape)


@lru_cache(maxsize=32)
def _streak_weights(radius: int, sigma: float) -> Floats:
    weights = _bell(np.arange(2 * radius + 1), sigma)
    return weights[weights > 1e-9].astype(float32)  # the rest are below float32's resolution


@kernel
def _streak(
    padded: Floats, start: int, stride: int, channels: int, sine: float, cosine: float,
    weights: Floats, offsets: Indices, line: Floats, out: Bytes,
) -> None:  # fmt: skip
    for k in range(len(weights)):
        offsets[k] = math.ceil(k * sine - 0.5) * stride + math.ceil(k * cosine - 0.5) * channels
    for r in range(len(out)):
        weighted_sum(padded, start + r * stride, offsets, weights, line)
        target = out[r]
        for i in range(len(line)):  # ImageMagick rounds to 16 bits, then cuts to 8
            target[i] = np.uint8(np.int32(line[i] + float32(1 / 514)))


def streak(image: Bytes, radius: int, sigma: float, degrees: float) -> Bytes:
    """ImageMagick's one-sided motion blur."""
    weights = _streak_weights(radius, sigma)
    sine, cosine = portable.sin_cos_degrees(degrees)
    # Rounded up, so that few different paddings need their indices worked out.
    down, right = (8 * math.ceil(abs(part) * len(weights) / 8) for part in (sine, cosine))
    above, left = down * (sine < 0), right * (cosine < 0)
    padded = pad(image, above, down - above, left, right - left, "edge")
    stride, channels, out = padded.shape[1], image.shape[2], np.empty_like(image)
    offsets, line = np.empty(len(weights), np.intp), np.empty(out[0].size, float32)
    _streak(
        padded.ravel(),
        above * stride + left * channels,
        stride,
        channels,
        sine,
        cosine,
        weights,
        offsets,
        line,
        rows(out),
    )
    return out


def disk_weights(radius: float, alias_sigma: float) -> Doubles:
    """The defocus kernel. From radius 8 it sums to about 1.01, as the published one does."""
    reach, smoothing = int(max(8, radius)), 1 if radius <= 8 else 2
    squares = np.arange(-reach, reach + 1) ** 2
    inside = squares[:, None] + squares <= radius * radius
    grid = inside / np.count_nonzero(inside)
    bell = _bell(np.arange(-smoothing, smoothing + 1), alias_sigma)
    for _axis in range(2):
        mirrored = grid[padded_indices(len(grid), smoothing, smoothing, "reflect")]
        grid = sum((weight * mirrored[k : k + len(grid)] for k, weight in enumerate(bell)), np.zeros_like(grid)).T
    return grid


@lru_cache(maxsize=32)
def _disk_terms(radius: float, alias_sigma: float) -> tuple[Indices, Indices, Floats]:
    """Each column of the kernel's right half as a few weighted runs of rows, centred on the middle row.

    A column's terms lie between two of the first array's bounds; a term is a run's half length and its weight.
    """
    grid = disk_weights(radius, alias_sigma)
    quarter = grid[len(grid) // 2 :, len(grid) // 2 :]
    drops = -np.diff(quarter, axis=0, append=0).T
    columns, runs = np.nonzero(np.abs(drops) > 1e-11)
    return (
        np.searchsorted(columns, np.arange(columns[-1] + 2)),
        runs.copy(),
        drops[columns, runs].astype(float32),
    )


@kernel
def _disk(
    padded: Floats, bounds: Indices, run_starts: Indices, weights: Floats, column_starts: Indices,
    ones: Floats, runs: Floats, columns: Floats, out: Floats,
) -> None:  # fmt: skip
    reach, stride = len(bounds) - 2, padded.shape[1]
    for r in range(len(out)):
        middle = padded[r + reach]
        for i in range(stride):
            runs[i] = middle[i]
        for k in range(1, reach + 1):
            upper, lower = padded[r + reach - k], padded[r + reach + k]
            shorter, longer = runs[(k - 1) * stride :], runs[k * stride :]
            for i in range(stride):
                longer[i] = shorter[i] + (upper[i] + lower[i])
        for k in range(reach + 1):
            first, last = bounds[k], bounds[k + 1]
            weighted_sum(
                runs,
                np.intp(0),
                run_starts[first:last],
                weights[first:last],
                columns[k * stride : (k + 1) * stride],
            )
        weighted_sum(columns, np.intp(0), column_starts, ones, out[r])


def disk(image: Bytes, radius: float, alias_sigma: float) -> Floats:
    """Convolve with `disk_weights`, with mirror edges, through running sums of rows."""
    bounds, runs, weights = _disk_terms(radius, alias_sigma)
    reach = len(bounds) - 2
    padded = pad(image, reach, reach, reach, reach, "reflect")
    stride, out = padded.shape[1], np.empty(image.shape, float32)
    taps = np.arange(2 * reach + 1)
    column_starts = np.abs(taps - reach) * stride + taps * image.shape[2]
    scratch = aligned_rows(2, (reach + 1) * stride)
    _disk(
        padded,
        bounds,
        runs * stride,
        weights,
        column_starts,
        np.ones(len(taps), float32),
        scratch[0],
        scratch[1],
        rows(out),
    )
    return out
