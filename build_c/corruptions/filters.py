"""Linear filters that several corruptions share: Gaussian, motion and disk filters, and the matrix product."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float32

from build_c.corruptions import portable
from build_c.corruptions.buffers import (
    Edges,
    RowLayout,
    fill_border,
    input_buffer,
    output_buffer,
    pad_rows,
    padded_indices,
    plan_padding,
    scratch,
)
from build_c.corruptions.jit import Array, Bytes, Doubles, Floats, Indices, at, inline, kernel, runtime_int
from build_c.corruptions.simd import (
    Vector,
    broadcast_rows,
    concat4,
    load16,
    load64,
    load_column,
    load_tile,
    round_if,
    store,
    store_tile,
    zeros16,
    zeros64,
)

_BAND = 32  # output rows whose input is padded at a time. A whole image of floats would not stay in the CPU cache


def _gaussian_at(positions: Indices, sigma: float) -> Doubles:
    """Evaluate a Gaussian at some positions, and normalise the values to a sum of 1."""
    weights = portable.exp(np.maximum(-(positions * positions) / (2 * sigma * sigma), -700))
    return np.asarray(weights / portable.exact_sum(weights))


def _to_float32(weights: Doubles) -> Floats:
    # Tiny weights would give denormal products, which are slow, and which some machines treat as zero.
    return np.where(np.abs(weights) < 1e-12, 0, weights).astype(float32)


@lru_cache(maxsize=128)
def gaussian_weights(sigma: float, truncate: float = 4) -> Floats:
    """Return a 1-D Gaussian filter that is cut off at `truncate` standard deviations."""
    radius = int(truncate * sigma + 0.5)
    return _to_float32(_gaussian_at(np.arange(-radius, radius + 1), sigma)) if radius else np.ones(1, float32)


@inline
def _filter_vertically(image: Array, starts: Indices, i: int, weights: Floats) -> Vector:
    """Compute one tile of the vertical pass: four output rows `a`, `b`, `c` and `d`, from column `i` on.

    `starts` gives the input rows. Each is loaded once, and added to all the output rows that it affects. The weights
    must be symmetric, and there must be at least three.
    """
    n = len(weights)
    first = weights[0]
    second = weights[1]
    third = weights[2]
    x = load16(image, starts[0] + i)
    y = load16(image, starts[1] + i)
    z = load16(image, starts[2] + i)
    a = first * x + second * y + third * z
    b = first * y + second * z
    c = first * z
    d = zeros16()
    for k in range(3, n):
        x = load16(image, starts[at(k)] + i)
        a, b = a + weights[at(k)] * x, b + weights[at(k - 1)] * x
        c, d = c + weights[at(k - 2)] * x, d + weights[at(k - 3)] * x
    x = load16(image, starts[at(n)] + i)
    y = load16(image, starts[at(n + 1)] + i)
    z = load16(image, starts[at(n + 2)] + i)
    return concat4(a, b + first * x, c + second * x + first * y, d + third * x + second * y + first * z)


@kernel
def _separable(
    image: Array, lines: Floats, rounded: bool, out: Array, margin: int, stride: int, height: int, width: int,
    channels: int, row_starts: Indices, border: Indices, sources: Indices, vertical: Floats, horizontal: Floats,
) -> None:  # fmt: skip
    """Apply a separable filter, four rows at a time: vertically into `lines`, then horizontally into `out`.

    The first pass waits for arithmetic and the second for loads. So they take turns, with the second four rows behind.
    """
    first = margin - len(horizontal) // 2 * channels
    for top in range(0, height + 4, 4):
        starts, new, old = row_starts[top:], (top & 4) * stride + margin, (~top & 4) * stride + first
        for i in range((width - 1) & -16, -1, -16):
            if top < height:
                store_tile(lines, new + i, stride, _filter_vertically(image, starts, i, vertical))
            if top:
                total = horizontal[0] * load_tile(lines, old + i, stride)
                for k in range(1, len(horizontal)):
                    total = total + horizontal[at(k)] * load_tile(lines, old + i + k * channels, stride)
                store_tile(out, (top - 4) * width + i, width, round_if(total, rounded))
        fill_border(lines, new, stride, runtime_int(4), border, sources)


@lru_cache(maxsize=128)
def _gaussian_plan(
    shape: tuple[int, ...], sigma_y: float, sigma_x: float, truncate: float, edges: Edges
) -> tuple[Any, ...]:
    """Return the arguments of `_separable` from `margin` on. They depend only on the shape and the filter."""
    vertical = gaussian_weights(sigma_y, truncate)
    horizontal = gaussian_weights(sigma_x, truncate)
    if len(vertical) == 1:  # `_filter_vertically` needs three weights
        vertical = np.pad(vertical, 1)
    above, left = len(vertical) // 2, len(horizontal) // 2
    (origin, stride, height, width), *tables = plan_padding(shape, above, above, left, left, edges)
    return origin - above * stride, stride, height, width, shape[2], *tables, vertical, horizontal


def gaussian_filter(
    image: Array, sigma: float, sigma_x: float | None = None, *, truncate: float = 4, edges: Edges = "edge",
    dtype: Any = float32, rounded: bool = False,
) -> Array:  # fmt: skip
    """Blur each channel with a Gaussian, like `scipy.ndimage.gaussian_filter`.

    `sigma_x` is the horizontal sigma, if it differs from `sigma`. The result has the given `dtype`, float32 or uint8.
    """
    plan = _gaussian_plan(image.shape, sigma, sigma if sigma_x is None else sigma_x, truncate, edges)
    out, flat = output_buffer(image.shape, dtype)
    _separable(input_buffer(image), scratch("rows", 8 * plan[1]), rounded, flat, *plan)
    return out


@kernel
def _matmul(left: Floats, right: Floats, height: int, inner: int, width: int, out: Floats) -> None:
    """Multiply a (height × inner) matrix by an (inner × width) matrix. Both are flat."""
    for top in range(0, height, 4):
        for i in range((width - 1) & -16, -1, -16):
            total = zeros64()
            for k in range(inner):
                total = total + load_column(left, top * inner + k, inner) * broadcast_rows(load16(right, k * width + i))
            store_tile(out, top * width + i, width, total)


def matrix_product(left: Floats, right: Floats) -> Floats:
    """Return `left @ right`. Unlike BLAS, this always adds in the same order."""
    out, flat = output_buffer((len(left), right.shape[1]), float32)
    _matmul(input_buffer(left), input_buffer(right), len(left), len(right), right.shape[1], flat)
    return out


def _mode_count(size: int, sigma: float) -> int:
    """Return how many of the lowest DCT frequencies to keep for a Gaussian of this sigma."""
    return min(size, 32 * math.ceil(size / (4 * sigma)))


@lru_cache(maxsize=16)
def _cosine_modes(size: int, sigma: float) -> tuple[Floats, Floats, Floats]:
    """Return the first rows of the orthonormal DCT-II matrix, their transpose, and the Gaussian's gain for each row."""
    weights = gaussian_weights(sigma, 3)
    modes = np.arange(_mode_count(size, sigma))[:, None]
    cosines = portable.cosines_around(4 * size)
    basis = cosines[modes * (2 * np.arange(size) + 1) % (4 * size)] * np.sqrt(np.where(modes, 2, 1) / size)
    taps = np.arange(len(weights)) - len(weights) // 2
    gains = np.cumsum(weights * cosines[2 * modes * taps % (4 * size)], axis=1)[:, -1]
    return input_buffer(_to_float32(basis)), input_buffer(_to_float32(basis.T)), _to_float32(gains)


@kernel
def _scale_modes(
    field: Floats, height: int, width: int, to_rows: Floats, from_rows: Floats, row_gains: Floats,
    from_columns: Floats, to_columns: Floats, column_gains: Floats, half: Floats, modes: Floats, out: Floats,
) -> None:  # fmt: skip
    """Filter in the frequency domain: take the 2-D DCT, multiply by the gains, and take the inverse DCT."""
    rows, columns = len(row_gains), len(column_gains)
    _matmul(to_rows, field, rows, height, width, half)
    _matmul(half, to_columns, rows, width, columns, modes)
    for r in range(rows):
        for c in range(columns):
            modes[at(r * columns + c)] = modes[at(r * columns + c)] * row_gains[at(r)] * column_gains[at(c)]
    _matmul(modes, from_columns, rows, columns, width, half)
    _matmul(from_rows, half, height, rows, width, out)


def smooth_field(field: Floats, sigma: float) -> Floats:
    """Smooth a one-channel displacement field with a Gaussian that is cut off at 3σ, with symmetric edges."""
    height, width, _ = field.shape
    if sigma < 1 or len(gaussian_weights(sigma, 3)) <= 3 * _mode_count(max(height, width), sigma):
        return gaussian_filter(field, sigma, truncate=3, edges="symmetric")
    # With symmetric edges, a filter only scales each DCT coefficient. A wide Gaussian removes nearly all of the high
    # frequencies, so they are not computed. In ImageNet-C that changes a displacement by about 0.001 pixels.
    down, along = _cosine_modes(height, sigma), _cosine_modes(width, sigma)
    room = (len(down[2]) + 3) * width + 16
    out, flat = output_buffer(field.shape, float32)
    _scale_modes(input_buffer(field), height, width, *down, *along, scratch("along", room), scratch("down", room), flat)
    return out


def _band_buffer(layout: RowLayout, row_starts: Indices) -> Floats:
    """Return room for a band and its border, and for the vectors that are read past its end."""
    return scratch("image", (min(len(row_starts), len(row_starts) - layout.height + _BAND) + 1) * layout.stride + 64)


@kernel
def _weighted_sum(
    image: Array, band: Floats, origin: int, stride: int, height: int, width: int, row_starts: Indices,
    border: Indices, sources: Indices, offsets: Indices, weights: Floats, bias: float, rounded: bool, out: Bytes,
) -> None:  # fmt: skip
    """Apply a sparse filter: each output is `bias` plus the weighted sum of the inputs at `offsets` from it."""
    rows = _BAND + len(row_starts) - ((height + 3) & -4)
    for top in range(0, height, 4):
        if top % _BAND == 0:
            pad_rows(image, origin % stride, stride, width, row_starts[top : top + rows], border, sources, band)
        for i in range((width - 1) & -16, -1, -16):
            total, corner = zeros64(), origin + top % _BAND * stride + i
            for k in range(len(offsets)):
                total = total + weights[at(k)] * load_tile(band, corner + offsets[at(k)], stride)
            store_tile(out, top * width + i, width, round_if(total + bias, rounded))


@lru_cache(maxsize=32)
def _motion_weights(radius: int, sigma: float) -> Floats:
    weights = _gaussian_at(np.arange(2 * radius + 1), sigma)
    return weights[weights > 1e-9].astype(float32)  # the rest are below float32's resolution


@kernel
def _motion_offsets(
    sine: float, cosine: float, stride: int, channels: int, height: int, width: int, offsets: Indices
) -> int:
    """Fill in the offsets of the pixels along a line, and return how many there are.

    The line stops before the first pixel that is `height` rows or `width` columns away.
    """
    for k in range(len(offsets)):
        down, right = math.ceil(k * sine - 0.5), math.ceil(k * cosine - 0.5)
        if abs(down) >= height or abs(right) >= width:
            return k
        offsets[at(k)] = down * stride + right * channels
    return len(offsets)


def motion_filter(
    image: Array, radius: int, sigma: float, degrees: float, *, within_image: bool = False, bias: float = 1 / 514,
    rounded: bool = False,
) -> Bytes:  # fmt: skip
    """Blur along a line in one direction, with the weights of half a Gaussian.

    The defaults match ImageMagick's motion blur, which ImageNet-C uses. Its `bias` comes from rounding to 16 bits and
    then truncating to 8. With `within_image`, the line is no longer than the image, and the lost weight is not made up
    for.
    """
    weights = _motion_weights(radius, sigma)
    sine, cosine = portable.sin_cos_degrees(degrees)
    taps = len(weights)
    height, width, channels = image.shape
    # Round the border up to a multiple of 8, so that many angles share one cached padding plan.
    down = 8 * math.ceil(abs(sine) * taps / 8)
    right = 8 * math.ceil(abs(cosine) * taps / 8)
    above, left = down * (sine < 0), right * (cosine < 0)
    plan = plan_padding(image.shape, above, down - above, left, right - left, "edge")
    layout, offsets = plan[0], np.empty(taps, np.intp)
    rows, columns = (height, width) if within_image else (taps, taps)
    kept = _motion_offsets(sine, cosine, layout.stride, channels, rows, columns, offsets)
    out, flat = output_buffer(image.shape)
    band = _band_buffer(layout, plan[1])
    _weighted_sum(input_buffer(image), band, *layout, *plan[1:], offsets[:kept], weights, bias, rounded, flat)
    return out


def disk_weights(radius: float, alias_sigma: float, side: int | None = None) -> Doubles:
    """Return the defocus kernel: a disk, anti-aliased with a small Gaussian.

    From radius 8 its sum is about 1.01, as in the published code.
    """
    side = side or 2 * int(max(8, radius)) + 1
    smoothing = 1 if radius <= 8 else 2
    squares = (np.arange(side) - (side - 1) / 2) ** 2
    inside = squares[:, None] + squares <= radius * radius
    grid = inside / np.count_nonzero(inside)
    gaussian = _gaussian_at(np.arange(-smoothing, smoothing + 1), alias_sigma)
    for _axis in range(2):
        mirrored = grid[padded_indices(len(grid), smoothing, smoothing, "reflect")]
        grid = sum((weight * mirrored[k : k + len(grid)] for k, weight in enumerate(gaussian)), np.zeros_like(grid)).T
    return grid


@lru_cache(maxsize=32)
def _disk_terms(radius: float, alias_sigma: float, side: int | None) -> tuple[Indices, Indices, Floats]:
    """Write each column of the kernel's right half as a weighted sum of a few box filters, centred on its middle row.

    Returns `bounds`, and the half length and the weight of each box. Column `k` has the boxes from `bounds[k]` to
    `bounds[k + 1]`.
    """
    grid = disk_weights(radius, alias_sigma, side)
    quarter = grid[len(grid) // 2 :, len(grid) // 2 :]
    drops = -np.diff(quarter, axis=0, append=0).T
    columns, runs = np.nonzero(np.abs(drops) > 1e-11)
    return np.searchsorted(columns, np.arange(columns[-1] + 2)), runs.copy(), drops[columns, runs].astype(float32)


@kernel
def _disk(
    image: Bytes, band: Floats, origin: int, stride: int, height: int, width: int, row_starts: Indices,
    border: Indices, sources: Indices, channels: int, bounds: Indices, lengths: Indices, weights: Floats, even: int,
    runs: Floats, columns: Floats, rounded: bool, out: Array,
) -> None:  # fmt: skip
    """Apply the filter that `_disk_terms` describes, one output row at a time.

    `even` is 1 if the kernel's side is even. Its middle row and column then repeat, above and to the left.
    """
    reach, gap = len(bounds) - 2, stride + 64  # an odd number of cache lines, as `stride` is
    margin, rows = origin % stride, _BAND + 2 * reach + even
    for r in range(height):
        if r % _BAND == 0:
            pad_rows(image, margin, stride, width, row_starts[r : r + rows], border, sources, band)
        for i in range(0, margin + width + reach * channels, 64):
            # Sum vertical boxes of every length around this row.
            upper = (r % _BAND + reach) * stride + i
            lower = upper + even * stride
            run = load64(band, upper) + load64(band, lower) if even else load64(band, upper)
            store(runs, 0, run)
            for k in range(1, reach + 1):
                run = run + (load64(band, upper - k * stride) + load64(band, lower + k * stride))
                store(runs, 64 * k, run)
            # Combine the boxes into the response of each kernel column.
            for k in range(reach + 1):
                first = bounds[at(k)]
                total = weights[at(first)] * load64(runs, 64 * lengths[at(first)])
                for term in range(first + 1, bounds[at(k + 1)]):
                    total = total + weights[at(term)] * load64(runs, 64 * lengths[at(term)])
                store(columns, k * gap + i, total)
        for i in range(0, width, 64):
            # Shift the responses of the kernel columns sideways, and add them.
            left = margin + i - even * channels
            total = load64(columns, reach * (gap - channels) + left)
            for k in range(reach - 1, -1, -1):  # from left to right
                total = total + load64(columns, k * (gap - channels) + left)
            for k in range(1 - even, reach + 1):
                total = total + load64(columns, k * (gap + channels) + margin + i)
            store(out, r * width + i, round_if(total, rounded))


def disk_filter(
    image: Bytes, radius: float, alias_sigma: float, side: int | None = None, *, dtype: Any = float32,
    rounded: bool = False,
) -> Array:  # fmt: skip
    """Convolve with `disk_weights`, with reflected edges. The result has the given `dtype`, float32 or uint8."""
    terms = _disk_terms(radius, alias_sigma, side)
    reach, even = len(terms[0]) - 2, 1 - (side or 1) % 2
    plan = plan_padding(image.shape, reach + even, reach, reach + even, reach, "reflect")
    layout = plan[0]
    runs = scratch("runs", 64 * (reach + 1))
    columns = scratch("rows", (reach + 2) * (layout.stride + 64))
    flat = np.empty(image.size + 64, dtype)
    band = _band_buffer(layout, plan[1])
    _disk(input_buffer(image), band, *layout, *plan[1:], image.shape[2], *terms, even, runs, columns, rounded, flat)
    return np.ndarray(image.shape, flat.dtype, flat)
