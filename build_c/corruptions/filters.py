"""Linear filters: the Gaussian, the streak, the disk and the matrix product. Each adds its terms in a fixed order."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float32, uint8

from build_c.corruptions import portable
from build_c.corruptions.buffers import readable, scratch, writable
from build_c.corruptions.jit import Array, Bytes, Doubles, Floats, Indices, at, helper, kernel
from build_c.corruptions.lanes import (
    Lanes,
    in_every_row,
    joined,
    load16,
    load64,
    load_column,
    load_tile,
    rounded_if,
    store,
    store_tile,
    zeros16,
    zeros64,
)
from build_c.corruptions.padding import Edges, fill_margins, layout, pad, padded_indices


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


@helper
def _down_columns(image: Array, starts: Indices, i: int, weights: Floats) -> Lanes:
    """A tile of the vertical pass. Each of the rows at `starts` is loaded once, for all of the four that it reaches."""
    n, first, second, third = len(weights), weights[0], weights[1], weights[2]
    x, y, z = load16(image, starts[0] + i), load16(image, starts[1] + i), load16(image, starts[2] + i)
    a, b, c, d = first * x + second * y + third * z, first * y + second * z, first * z, zeros16()
    for k in range(3, n):
        x = load16(image, starts[at(k)] + i)
        a, b = a + weights[at(k)] * x, b + weights[at(k - 1)] * x
        c, d = c + weights[at(k - 2)] * x, d + weights[at(k - 3)] * x
    x, y = load16(image, starts[at(n)] + i), load16(image, starts[at(n + 1)] + i)
    z = load16(image, starts[at(n + 2)] + i)
    return joined(a, b + first * x, c + second * x + first * y, d + third * x + second * y + first * z)


@kernel
def _separable(
    image: Array, lines: Floats, nearest: bool, out: Array, margin: int, stride: int, height: int, width: int,
    channels: int, row_starts: Indices, places: Indices, sources: Indices, vertical: Floats, horizontal: Floats,
) -> None:  # fmt: skip
    first = margin - len(horizontal) // 2 * channels
    for top in range(0, height, 4):
        starts = row_starts[top:]
        for i in range(0, width, 16):
            store_tile(lines, margin + i, stride, _down_columns(image, starts, i, vertical))
        for r in range(4):
            fill_margins(lines, margin + r * stride, places, sources)
        for i in range((width - 1) & -16, -1, -16):
            total = horizontal[0] * load_tile(lines, first + i, stride)
            for k in range(1, len(horizontal)):
                total = total + horizontal[at(k)] * load_tile(lines, first + i + k * channels, stride)
            store_tile(out, top * width + i, width, rounded_if(total, nearest))


@lru_cache(maxsize=128)
def _gauss_plan(shape: tuple[int, ...], down: float, along: float, cut: float, edges: Edges) -> tuple[Any, ...]:
    vertical, horizontal = gaussian_weights(down, cut), gaussian_weights(along, cut)
    if len(vertical) == 1:  # `_down_columns` needs three
        vertical = np.pad(vertical, 1)
    above, left = len(vertical) // 2, len(horizontal) // 2
    (origin, stride, height, width), *tables = layout(shape, above, above, left, left, edges)
    return origin - above * stride, stride, height, width, shape[2], *tables, vertical, horizontal


def gauss(
    image: Array, sigma: float, along: float | None = None, *, cut: float = 4, edges: Edges = "edge",
    nearest: bool | None = None,
) -> Array:  # fmt: skip
    """With another sigma `along` the rows, if given. The result is floats, or bytes if `nearest` says how."""
    plan = _gauss_plan(image.shape, sigma, sigma if along is None else along, cut, edges)
    out, flat = writable(image.shape, float32 if nearest is None else uint8)
    _separable(readable(image), scratch("rows", 4 * plan[1]), bool(nearest), flat, *plan)
    return out


@kernel
def multiply(left: Floats, right: Floats, height: int, inner: int, width: int, out: Floats) -> None:
    """(height × inner) times (inner × width)."""
    for top in range(0, height, 4):
        for i in range((width - 1) & -16, -1, -16):
            total = zeros64()
            for k in range(inner):
                total = total + load_column(left, top * inner + k, inner) * in_every_row(load16(right, k * width + i))
            store_tile(out, top * width + i, width, total)


def matrix_product(left: Floats, right: Floats) -> Floats:
    """In a fixed order of additions, which BLAS does not promise."""
    out, flat = writable((len(left), right.shape[1]), float32)
    multiply(readable(left), readable(right), len(left), len(right), right.shape[1], flat)
    return out


def _mode_count(size: int, sigma: float) -> int:
    return min(size, 32 * math.ceil(size / (4 * sigma)))


@lru_cache(maxsize=16)
def _cosine_modes(size: int, sigma: float) -> tuple[Floats, Floats, Floats]:
    """The lowest rows of the orthonormal DCT-II and their transpose, both flat, and the filter's gain for each."""
    weights, modes = gaussian_weights(sigma, 3), np.arange(_mode_count(size, sigma))[:, None]
    cosines = portable.cosines_around(4 * size)
    basis = cosines[modes * (2 * np.arange(size) + 1) % (4 * size)] * np.sqrt(np.where(modes, 2, 1) / size)
    taps = np.arange(len(weights)) - len(weights) // 2
    gains = np.cumsum(weights * cosines[2 * modes * taps % (4 * size)], axis=1)[:, -1]
    return readable(_as_weights(basis)), readable(_as_weights(basis.T)), _as_weights(gains)


@kernel
def _scale_modes(
    field: Floats, height: int, width: int, to_rows: Floats, from_rows: Floats, row_gains: Floats,
    from_columns: Floats, to_columns: Floats, column_gains: Floats, half: Floats, modes: Floats, out: Floats,
) -> None:  # fmt: skip
    rows, columns = len(row_gains), len(column_gains)
    multiply(to_rows, field, rows, height, width, half)
    multiply(half, to_columns, rows, width, columns, modes)
    for r in range(rows):
        for c in range(columns):
            modes[at(r * columns + c)] = modes[at(r * columns + c)] * row_gains[at(r)] * column_gains[at(c)]
    multiply(modes, from_columns, rows, columns, width, half)
    multiply(from_rows, half, height, rows, width, out)


def smooth_field(field: Floats, sigma: float) -> Floats:
    """The elastic transform's Gaussian of a one-channel field: cut at 3σ, with fold edges."""
    height, width, _ = field.shape
    if sigma < 1 or len(gaussian_weights(sigma, 3)) <= 3 * _mode_count(max(height, width), sigma):
        return gauss(field, sigma, cut=3, edges="symmetric")
    # With fold edges a filter only scales each cosine, and a long one leaves next to nothing of the fast ones:
    # in ImageNet-C those left out would move a pixel by about a thousandth of its width.
    down, along = _cosine_modes(height, sigma), _cosine_modes(width, sigma)
    room, (out, flat) = (len(down[2]) + 3) * width + 16, writable(field.shape, float32)
    _scale_modes(readable(field), height, width, *down, *along, scratch("along", room), scratch("down", room), flat)
    return out


@kernel
def _weighted_sum(
    padded: Floats, origin: int, stride: int, height: int, width: int, offsets: Indices, weights: Floats,
    bias: float, nearest: bool, out: Bytes,
) -> None:  # fmt: skip
    for top in range(0, height, 4):
        for i in range((width - 1) & -16, -1, -16):
            total = zeros64()
            for k in range(len(offsets)):
                total = total + weights[at(k)] * load_tile(padded, origin + top * stride + i + offsets[at(k)], stride)
            store_tile(out, top * width + i, width, rounded_if(total + bias, nearest))


@lru_cache(maxsize=32)
def _streak_weights(radius: int, sigma: float) -> Floats:
    weights = _bell(np.arange(2 * radius + 1), sigma)
    return weights[weights > 1e-9].astype(float32)  # the rest are below float32's resolution


@kernel
def _streak_offsets(
    sine: float, cosine: float, stride: int, channels: int, height: int, width: int, offsets: Indices
) -> int:
    """Returns how many taps come before the first that is `height` rows or `width` columns away."""
    for k in range(len(offsets)):
        down, right = math.ceil(k * sine - 0.5), math.ceil(k * cosine - 0.5)
        if abs(down) >= height or abs(right) >= width:
            return k
        offsets[at(k)] = down * stride + right * channels
    return len(offsets)


def streak(
    image: Array, radius: int, sigma: float, degrees: float, *, within_image: bool = False, bias: float = 1 / 514,
    nearest: bool = False,
) -> Bytes:  # fmt: skip
    """One-sided motion blur, by default ImageMagick's, whose `bias` comes of rounding to 16 bits and cutting to 8.

    `within_image` leaves out the taps that reach further than the image's size, and does not make up their weight.
    """
    weights = _streak_weights(radius, sigma)
    sine, cosine = portable.sin_cos_degrees(degrees)
    taps, (height, width, channels) = len(weights), image.shape
    # Rounded up, so that few different paddings need their indices worked out.
    down, right = 8 * math.ceil(abs(sine) * taps / 8), 8 * math.ceil(abs(cosine) * taps / 8)
    above, left = down * (sine < 0), right * (cosine < 0)
    padded, frame = pad(image, above, down - above, left, right - left, "edge")
    offsets, (rows, columns) = np.empty(taps, np.intp), (height, width) if within_image else (taps, taps)
    kept = _streak_offsets(sine, cosine, frame.stride, channels, rows, columns, offsets)
    out, flat = writable(image.shape)
    _weighted_sum(padded, *frame, offsets[:kept], weights, bias, nearest, flat)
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
    return np.searchsorted(columns, np.arange(columns[-1] + 2)), runs.copy(), drops[columns, runs].astype(float32)


@kernel
def _disk(
    padded: Floats, origin: int, stride: int, height: int, width: int, channels: int, bounds: Indices,
    lengths: Indices, weights: Floats, runs: Floats, columns: Floats, nearest: bool, out: Array,
) -> None:  # fmt: skip
    reach, gap = len(bounds) - 2, stride + 64  # an odd number of cache lines, as `stride` is
    margin = origin - reach * stride
    for r in range(height):
        for i in range(0, margin + width + reach * channels, 64):
            middle = (r + reach) * stride + i
            run = load64(padded, middle)
            store(runs, 0, run)
            for k in range(1, reach + 1):
                run = run + (load64(padded, middle - k * stride) + load64(padded, middle + k * stride))
                store(runs, 64 * k, run)
            for k in range(reach + 1):
                first = bounds[at(k)]
                total = weights[at(first)] * load64(runs, 64 * lengths[at(first)])
                for term in range(first + 1, bounds[at(k + 1)]):
                    total = total + weights[at(term)] * load64(runs, 64 * lengths[at(term)])
                store(columns, k * gap + i, total)
        for i in range(0, width, 64):
            total = load64(columns, reach * (gap - channels) + margin + i)
            for k in range(reach - 1, -1, -1):  # from left to right
                total = total + load64(columns, k * (gap - channels) + margin + i)
            for k in range(1, reach + 1):
                total = total + load64(columns, k * (gap + channels) + margin + i)
            store(out, r * width + i, rounded_if(total, nearest))


def disk(image: Bytes, radius: float, alias_sigma: float, nearest: bool | None = None) -> Array:
    """Convolve with `disk_weights`, with mirror edges, through running sums of rows. The result is as `gauss`'s."""
    terms = _disk_terms(radius, alias_sigma)
    reach = len(terms[0]) - 2
    padded, frame = pad(image, reach, reach, reach, reach, "reflect")
    runs, columns = scratch("runs", 64 * (reach + 1)), scratch("rows", (reach + 2) * (frame.stride + 64))
    flat = np.empty(image.size + 64, float32 if nearest is None else uint8)
    _disk(padded, *frame, image.shape[2], *terms, runs, columns, bool(nearest), flat)
    return np.ndarray(image.shape, flat.dtype, flat)
