"""Bilinear interpolation: zooming, and sampling an image at given positions."""

import math
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.buffers import output_buffer, round_up, scratch, with_zeros
from build_c.corruptions.jit import Array, Bytes, Floats, Indices, Integers, at, inline, kernel, runtime_int
from build_c.corruptions.simd import (
    REGISTER,
    Vector,
    absolute,
    concat4,
    floor,
    load6_transposed,
    load16,
    load_column,
    load_register,
    load_tile,
    minimum,
    permute,
    round_if,
    store,
    store_pixels,
    store_tile,
    to_bitmask,
    to_int,
    zeros64,
)

# The matrix (a, b, c, d, e, f): the output at (column, row) comes from (a·column + b·row + c, d·column + e·row + f).
Affine = tuple[float, float, float, float, float, float]
# The part of a zoomed image that is kept. ImageNet-C keeps the centre, and `imagecorruptions` uses the other two.
Crop = Literal["centre", "corner", "all"]
_CHUNK = 256  # the number of positions that `_sample` processes together
_ZOOM_CHUNK, _ZOOM_STRIDE = 704, 784  # values of a row that are zoomed together, and the room for them


@inline
def _lerp(first: Vector, second: Vector, fraction: Vector | float) -> Vector:
    """Interpolate linearly. A `fraction` of 0 gives `first`, and 1 gives `second`."""
    return first + fraction * (second - first)


def zoomed_part(size: int, factor: float) -> slice:
    """Return the central rows or columns that a zoom by `factor` enlarges."""
    crop = math.ceil(size / factor)
    return slice((size - crop) // 2, (size - crop) // 2 + crop)


def _zoom_axis(size: int, factor: float, keep: Crop) -> tuple[Indices, Floats, bool]:
    """Plan the zoom of one axis.

    For each output index, return the lower input neighbour and the weight of the upper one. The third result says
    whether the last output is 0, as it is in SciPy when a rounding error puts its position outside the input.
    """
    part = zoomed_part(size, factor)
    crop = part.stop - part.start
    stretched = round(crop * factor)
    indices = np.arange(stretched if keep == "all" else size) + ((stretched - size) // 2 if keep == "centre" else 0)
    positions = part.start + indices * (crop - 1) / max(1, stretched - 1)
    lower = np.floor(positions)
    overshoots = int(indices[-1]) * ((crop - 1) / max(1, stretched - 1)) > crop - 1
    return lower.astype(np.intp), (positions - lower).astype(float32), overshoots and keep != "centre"


def gather_plan(lower: Indices, channels: int) -> tuple[Indices, Bytes]:
    """Plan how to gather the pixels at `lower` from a row, with one load and one `permute` for each register.

    Returns the start of each load, and the order for each `permute`. `lower` must rise in steps of 0 or 1.
    """
    sources = (lower[:, None] * channels + np.arange(channels)).ravel()
    blocks = sources.take(np.arange(round_up(len(sources), REGISTER)), mode="clip").reshape(-1, REGISTER)
    starts = blocks.min(axis=1)
    return starts, (blocks - starts[:, None]).astype(uint8).ravel()


@lru_cache(maxsize=256)
def _zoom_rows(
    height: int, factors: tuple[float, ...], copies: int, keep: Crop
) -> tuple[int, slice, tuple[Indices, Floats]]:
    """Return the height of the result, the input rows that are needed, and the vertical tables for `_zoom_mean`."""
    read, layers = zoomed_part(height, 1 if copies else min(factors)), []
    for factor in factors:
        tops, downs, is_blank = _zoom_axis(height, factor, keep)
        if is_blank:
            tops[-1], downs[-1] = read.stop, 0  # read the zeros that `zoom_mean` appends after the last row
        rows = np.arange(round_up(len(tops), 4))
        layers.append((tops.take(rows, mode="clip") - read.start, downs.take(rows, mode="clip")))
    all_tops, all_downs = map(np.concatenate, zip(*layers, strict=True))
    return len(tops), read, (all_tops, all_downs)


@lru_cache(maxsize=64)
def _zoom_columns(width: int, channels: int, factors: tuple[float, ...], keep: Crop) -> tuple[int, list[Any]]:
    """Return the width of the result, and the horizontal tables. Photographs often share only their width."""
    layers = []
    for factor in factors:
        lefts, rights, is_blank = _zoom_axis(width, factor, keep)
        end = lefts[-1] + 1 + (rights[-1] > 0)
        if is_blank:
            rights[-1] = 1  # read the zeros that `_zoom_vertically` writes at `end`
        starts, orders = gather_plan(lefts, channels)
        layers.append(([end * channels], starts, orders, rights.take(np.arange(len(orders)) // channels, mode="clip")))
    return len(lefts), [np.concatenate(table) for table in zip(*layers, strict=True)]


@inline
def _zoom_vertically(image: Array, width: int, tops: Indices, down: Vector, begin: int, end: int, out: Floats) -> None:
    """Interpolate four rows between the input rows at `tops` and the rows below them.

    Only the columns from `begin` to `end` are computed, and zeros are written after them.
    """
    a, b, c, d = tops[0] * width + begin, tops[1] * width + begin, tops[2] * width + begin, tops[3] * width + begin
    in_order = b - a == c - b == d - c == width  # the usual case, in which five loads are enough
    for i in range(0, end - begin, 16):
        first = load16(image, a + i)
        second = load16(image, b + i)
        third = load16(image, c + i)
        fourth, fifth = load16(image, d + i), load16(image, d + width + i)
        upper = concat4(first, second, third, fourth)
        if not in_order:
            second = load16(image, a + width + i)
            third = load16(image, b + width + i)
            fourth = load16(image, c + width + i)
        store_tile(out, i, _ZOOM_STRIDE, _lerp(upper, concat4(second, third, fourth, fifth), down))
    store_tile(out, end - begin, _ZOOM_STRIDE, zeros64())


@kernel
def _zoom_mean(
    image: Array, source_width: int, height: int, width: int, channels: int, copies: int, rows: Floats,
    rounded: bool, out: Array, tops: Indices, downs: Floats, ends: Indices, starts: Indices, orders: Bytes,
    rights: Floats,
) -> None:  # fmt: skip
    """Average several zooms. Each is done vertically first, then horizontally.

    It works on a chunk of four rows at a time, which stays in the CPU cache. `rows` has four rows of running totals,
    then four rows of the current vertical zoom.
    """
    layers, blocks, zoomed = len(ends), (width + REGISTER - 1) // REGISTER, rows[4 * _ZOOM_STRIDE :]
    for top in range(0, height, 4):
        for left in range((width - 1) // _ZOOM_CHUNK * _ZOOM_CHUNK, -1, -_ZOOM_CHUNK):
            corner, count = top * width + left, min(_ZOOM_CHUNK, width - left)
            for i in range(0, count, 16):
                store_tile(rows, i, _ZOOM_STRIDE, copies * load_tile(image, corner + i, width) if copies else zeros64())
            for k in range(layers):
                row, first = k * ((height + 3) & -4) + top, k * blocks + left // REGISTER
                last = first + (count - 1) // REGISTER
                begin, end = starts[at(first)] & -16, min(starts[at(last)] + REGISTER + channels, ends[at(k)])
                _zoom_vertically(image, source_width, tops[row:], load_column(downs, row, 1), begin, end, zoomed)
                for block in range(first, last + 1):
                    window, i = starts[at(block)] - begin, REGISTER * (block - first)
                    fraction, order = load_register(rights, REGISTER * block), load_register(orders, REGISTER * block)
                    # With a small factor, many blocks use no input pixel twice. Long ones are not worth the test.
                    repeats = REGISTER > 8 or orders[at(8 * block + 7)] != 7
                    for r in range(4):
                        source, target = window + r * _ZOOM_STRIDE, i + r * _ZOOM_STRIDE
                        here, beside = load_register(zoomed, source), load_register(zoomed, source + channels)
                        if repeats:
                            here, beside = permute(here, order), permute(beside, order)
                        store(rows, target, load_register(rows, target) + _lerp(here, beside, fraction))
            for i in range((count - 1) & -16, -1, -16):
                total = load_tile(rows, i, _ZOOM_STRIDE)
                mean = total if layers + copies == 1 else total / (layers + copies)
                store_tile(out, corner + i, width, round_if(mean, rounded))


def zoom_mean(
    image: Array, factors: tuple[float, ...], copies: int = 0, keep: Crop = "centre", *, dtype: Any = float32,
    rounded: bool = False,
) -> Array:  # fmt: skip
    """Return the mean of the image zoomed by each factor (at least 1), and of `copies` unzoomed copies.

    The result has the given `dtype`, float32 or uint8.
    """
    if not factors:  # a zoom by 1 changes nothing, so it can stand for one copy
        factors, copies = (1,), copies - 1
    source_height, source_columns, channels = image.shape
    height, read, down = _zoom_rows(source_height, factors, copies, keep)
    columns, along = _zoom_columns(source_columns, channels, factors, keep)
    out, flat = output_buffer((height, columns, channels), dtype)
    _zoom_mean(
        with_zeros(image[read]), source_columns * channels, height, columns * channels, channels, copies,
        scratch("rows", 8 * _ZOOM_STRIDE), rounded, flat, *down, *along,
    )  # fmt: skip
    return out


@kernel
def _affine_positions(per_column: float, per_row: float, offset: float, snap: bool, out: Floats) -> None:
    for r in range(len(out)):
        start = per_row * r + offset
        for c in range(out.shape[1]):
            position = per_column * np.float64(int32(c)) + start
            out[at(r), at(c)] = float32(np.floor(position * 32 + 0.5) * (1 / 32) if snap else position)


def affine_positions(matrix: Affine, height: int, width: int, *, snap: bool) -> Floats:
    """Return the source column and row of each output pixel, with shape (2, height, width).

    With `snap`, they are rounded to 1/32 of a pixel, as in OpenCV.
    """
    out = np.empty((2, height, width), float32)
    _affine_positions(*matrix[:3], snap, out[0])
    _affine_positions(*matrix[3:], snap, out[1])
    return out


@inline
def _reflect(positions: Vector, size: int) -> Vector:
    """Reflect positions into the range from 0 to `size - 1`."""
    last = float32(size - 1)
    if to_bitmask((positions > 0) & (positions < last)) == (1 << REGISTER) - 1:  # all are inside
        return positions
    periods = round_if(positions * (float32(0.5) / float32(max(size - 1, 1))), True)
    return minimum(absolute(positions - (last + last) * periods), last)


@inline
def _lerp_horizontally(
    image: Array, starts: Integers, offset: int, channels: int, fraction: Vector
) -> tuple[Vector, Vector, Vector]:
    """Interpolate between some pixels and their right neighbours. For a grey image, only the first result is valid."""
    a, b, c, d, e, f = load6_transposed(image, starts, offset)
    return _lerp(a, b if channels == 1 else d, fraction), _lerp(b, e, fraction), _lerp(c, f, fraction)


@kernel
def _sample(
    image: Array, height: int, width: int, channels: int, positions: Floats, count: int, starts: Integers,
    fractions: Floats, rounded: bool, out: Array,
) -> None:  # fmt: skip
    """Sample at `count` positions. `positions` holds all the columns, followed by all the rows."""
    stride, rights, downs = width * channels, fractions, fractions[_CHUNK:]
    below = stride if height > 1 else 0
    for first in range(0, count, _CHUNK):
        run = min(_CHUNK, count - first)
        for i in range(0, run, REGISTER):
            # Find the top left neighbour of each position, and the distances from it.
            x = _reflect(load_register(positions, first + i), width)
            y = _reflect(load_register(positions, count + first + i), height)
            left, top = floor(x), minimum(floor(y), max(height - 2, 0))
            store(rights, i, x - left)
            store(downs, i, y - top)
            store(starts[i // REGISTER], 0, to_int(top) * stride + to_int(left) * channels)
        for i in range(0, run, REGISTER):
            # Interpolate between the four neighbours.
            right, down = load_register(rights, i), load_register(downs, i)
            upper = _lerp_horizontally(image, starts[i // REGISTER], runtime_int(0), channels, right)
            lower = _lerp_horizontally(image, starts[i // REGISTER], below, channels, right)
            red = round_if(_lerp(upper[0], lower[0], down), rounded)
            if channels == 1:
                store(out, first + i, red)
            else:
                green = _lerp(upper[1], lower[1], down)
                blue = _lerp(upper[2], lower[2], down)
                store_pixels(out, 3 * (first + i), red, round_if(green, rounded), round_if(blue, rounded))


def sample(image: Array, *maps: Floats, dtype: Any = float32, rounded: bool = False) -> Array:
    """Sample an image at positions of shape (2, H, W), which are columns and rows, with reflected edges.

    With several `maps`, each one samples the result of the one before. The result has the given `dtype`, float32 or
    uint8.
    """
    height, width, channels = image.shape
    values = with_zeros(image)
    starts = np.empty((_CHUNK // REGISTER, REGISTER), int32)
    fractions = scratch("rows", 2 * _CHUNK)
    for step, positions in enumerate(maps, 1):
        _, rows, columns = positions.shape
        count, size = rows * columns, rows * columns * channels
        is_last = step == len(maps)
        buffer_name = "sampled" if step % 2 else "image"  # intermediate results alternate between two buffers
        out = np.empty(size + 48, dtype) if is_last else scratch(buffer_name, size + 48)
        flat = with_zeros(positions.reshape(-1, 1)) if count % REGISTER else positions.ravel()
        rounds = is_last and rounded
        _sample(values, height, width, channels, flat, count, starts, fractions, rounds, out)
        out[size : size + 48] = 0
        values, height, width = out, rows, columns
    return np.ndarray((height, width, channels), values.dtype, values)


def sample_zero_padded(image: Array, positions: Floats) -> Floats:
    """Like `sample`, but everything outside the image is 0."""
    height, width, channels = image.shape
    framed = np.zeros((height + 2, width + 2, channels), float32)
    framed[1:-1, 1:-1] = image
    limits = np.array([width + 1, height + 1], float32)[:, None, None]
    return sample(framed, np.minimum(np.maximum(positions + float32(1), float32(0)), limits))
