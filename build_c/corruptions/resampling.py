"""Linear interpolation: zooming, and reading an image at given positions."""

import math
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.buffers import rounded_up, run_on, scratch, writable
from build_c.corruptions.jit import Array, Bytes, Floats, Indices, Integers, at, helper, kernel, variable
from build_c.corruptions.lanes import (
    Lanes,
    as_bits,
    floor,
    joined,
    lesser,
    load8,
    load16,
    load_column,
    load_six_across,
    load_tile,
    magnitude,
    pick,
    rounded_if,
    store,
    store_pixels,
    store_tile,
    whole,
    zeros64,
)

# Output (column, row) reads (a·column + b·row + c, d·column + e·row + f).
Affine = tuple[float, float, float, float, float, float]
# What a zoom keeps of the stretched image. ImageNet-C keeps the centre; the others are the imagecorruptions recipe's.
Kept = Literal["centre", "corner", "all"]
_RUN = 256  # pixels whose neighbours are found before any is read


@helper
def _between(first: Lanes, second: Lanes, share: Lanes | float) -> Lanes:
    return first + share * (second - first)


def zoomed_part(size: int, factor: float) -> slice:
    """The rows or columns that a zoom stretches."""
    crop = math.ceil(size / factor)
    return slice((size - crop) // 2, (size - crop) // 2 + crop)


def _zoom_axis(size: int, factor: float, kept: Kept) -> tuple[Indices, Floats, bool]:
    """For each output index the lower neighbour and the share of the upper one; and whether the last is left blank."""
    part = zoomed_part(size, factor)
    crop = part.stop - part.start
    stretched = round(crop * factor)
    indices = np.arange(stretched if kept == "all" else size) + ((stretched - size) // 2 if kept == "centre" else 0)
    positions = part.start + indices * (crop - 1) / max(1, stretched - 1)
    lower = np.floor(positions)
    overshoots = int(indices[-1]) * ((crop - 1) / max(1, stretched - 1)) > crop - 1
    return lower.astype(np.intp), (positions - lower).astype(float32), overshoots and kept != "centre"


def windows(lower: Indices, channels: int) -> tuple[Indices, Bytes]:
    """For a row whose pixels read `lower`, each at most one on from the last: what to load and `pick` for 8 values."""
    sources = (lower[:, None] * channels + np.arange(channels)).ravel()
    blocks = sources.take(np.arange(rounded_up(len(sources), 8)), mode="clip").reshape(-1, 8)
    starts = blocks.min(axis=1)
    return starts, (blocks - starts[:, None]).astype(uint8).ravel()


@lru_cache(maxsize=64)
def _zoom_plan(
    shape: tuple[int, ...], factors: tuple[float, ...], copies: int, kept: Kept
) -> tuple[tuple[int, ...], slice, list[Any]]:
    """The result's shape, the rows that are read, and `_zoom_mean`'s tables, which have a row for each factor."""
    height, width, channels = shape
    read = zoomed_part(height, 1 if copies else min(factors))
    layers = []
    for factor in factors:
        (tops, downs, blank_row), (lefts, rights, blank_column) = (_zoom_axis(n, factor, kept) for n in shape[:2])
        if blank_row:
            tops[-1], downs[-1] = read.stop, 0  # zeros follow the rows
        end = lefts[-1] + 1 + (rights[-1] > 0)
        if blank_column:
            rights[-1] = 1  # and the row's `end`
        starts, orders = windows(lefts, channels)
        rows = np.arange(rounded_up(len(tops), 4))
        shares = rights.take(np.arange(len(orders)) // channels, mode="clip")
        span = np.array([lefts[0] * channels // 16 * 16, end * channels])
        row_starts = (tops.take(rows, mode="clip") - read.start) * width * channels
        layers.append((row_starts, downs.take(rows, mode="clip"), span, starts, orders, shares))
    if not layers:
        return shape, read, [table[:0] for table in _zoom_plan(shape, (1,), copies, kept)[2]]
    return (len(tops), len(lefts), channels), read, [np.concatenate(table) for table in zip(*layers, strict=True)]


@helper
def _zoom_down(image: Array, width: int, tops: Indices, down: Lanes, span: Indices, stride: int, out: Floats) -> None:
    """Four rows, between the image's that start at `tops` and those below them. Zeros follow the `span`."""
    a, b, c, d = tops[0], tops[1], tops[2], tops[3]
    in_order = b - a == c - b == d - c == width  # as is usual, and then five rows serve for eight
    for i in range(span[0], span[1], 16):
        first, second, third = load16(image, a + i), load16(image, b + i), load16(image, c + i)
        fourth, fifth = load16(image, d + i), load16(image, d + width + i)
        upper = joined(first, second, third, fourth)
        if not in_order:
            second, third = load16(image, a + width + i), load16(image, b + width + i)
            fourth = load16(image, c + width + i)
        store_tile(out, i, stride, _between(upper, joined(second, third, fourth, fifth), down))
    store_tile(out, span[1], stride, zeros64())


@kernel
def _zoom_mean(
    image: Array, source_width: int, height: int, width: int, channels: int, copies: int, stride: int, rows: Floats,
    nearest: bool, out: Array, tops: Indices, downs: Floats, spans: Indices, starts: Indices, orders: Bytes,
    rights: Floats,
) -> None:  # fmt: skip
    """`rows` holds four totals, then the four rows of one layer, zoomed down the columns only."""
    layers, blocks = len(spans) // 2, (width + 7) // 8
    for top in range(0, height, 4):
        for i in range(0, width, 16):
            store_tile(rows, i, stride, copies * load_tile(image, top * width + i, width) if copies else zeros64())
        for k in range(layers):
            row = k * ((height + 3) & -4) + top
            down = load_column(downs, row, 1)
            _zoom_down(image, source_width, tops[row:], down, spans[2 * k :], stride, rows[4 * stride :])
            for block in range(blocks):
                entry = k * blocks + block
                window, share = starts[at(entry)] + 4 * stride, load8(rights, 8 * entry)
                order, repeats = load8(orders, 8 * entry), orders[at(8 * entry + 7)] != 7
                for r in range(4):
                    source, target = window + r * stride, 8 * block + r * stride
                    left, right = load8(rows, source), load8(rows, source + channels)
                    if repeats:  # few blocks of a slight zoom have a pixel twice
                        left, right = pick(left, order), pick(right, order)
                    store(rows, target, load8(rows, target) + _between(left, right, share))
        for i in range((width - 1) & -16, -1, -16):
            total = load_tile(rows, i, stride)
            mean = total if layers + copies == 1 else total / (layers + copies)
            store_tile(out, top * width + i, width, rounded_if(mean, nearest))


def zoom_mean(
    image: Array, factors: tuple[float, ...], copies: int = 0, kept: Kept = "centre", nearest: bool | None = None
) -> Array:
    """The mean of the centre zoomed by each factor, none below 1, and of `copies` of the image as it is.

    The result is floats, or bytes if `nearest` says how.
    """
    shape, read, tables = _zoom_plan(image.shape, factors, copies, kept)
    height, columns, channels = shape
    source_width, width = image.shape[1] * channels, columns * channels
    stride = rounded_up(width + 16, 16) | 16
    out, flat = writable(shape, float32 if nearest is None else uint8)
    _zoom_mean(
        run_on(image[read], 3 * source_width + 16), source_width, height, width, channels, copies, stride,
        scratch("rows", 8 * stride), bool(nearest), flat, *tables,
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
    """The columns and the rows that each pixel reads; `snap` rounds them to 1/32 pixel, as OpenCV does."""
    out = np.empty((2, height, width), float32)
    _affine_positions(*matrix[:3], snap, out[0])
    _affine_positions(*matrix[3:], snap, out[1])
    return out


@helper
def _mirrored(positions: Lanes, size: int) -> Lanes:
    last = float32(size - 1)
    if as_bits((positions > 0) & (positions < last)) == 0xFF:  # all eight are inside
        return positions
    periods = rounded_if(positions * (float32(0.5) / float32(max(size - 1, 1))), True)
    return lesser(magnitude(positions - (last + last) * periods), last)


@helper
def _along_row(image: Array, starts: Integers, offset: int, channels: int, share: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The three channels between eight pixels and their right neighbours."""
    a, b, c, d, e, f = load_six_across(image, starts, offset)
    return _between(a, b if channels == 1 else d, share), _between(b, e, share), _between(c, f, share)


@kernel
def _sample(
    image: Array, height: int, width: int, channels: int, positions: Floats, count: int, starts: Integers,
    shares: Floats, nearest: bool, out: Array,
) -> None:  # fmt: skip
    """`positions` are `count` columns and then the rows."""
    stride, rights, downs = width * channels, shares, shares[_RUN:]
    below = stride if height > 1 else 0
    for first in range(0, count, _RUN):
        run = min(_RUN, count - first)
        for i in range(0, run, 8):
            x, y = _mirrored(load8(positions, first + i), width), _mirrored(load8(positions, count + first + i), height)
            left, top = floor(x), lesser(floor(y), max(height - 2, 0))
            store(rights, i, x - left)
            store(downs, i, y - top)
            store(starts[i // 8], 0, whole(top) * stride + whole(left) * channels)
        for i in range(0, run, 8):
            right, down = load8(rights, i), load8(downs, i)
            upper = _along_row(image, starts[i // 8], variable(0), channels, right)
            lower = _along_row(image, starts[i // 8], below, channels, right)
            red = rounded_if(_between(upper[0], lower[0], down), nearest)
            if channels == 1:
                store(out, first + i, red)
            else:
                green, blue = _between(upper[1], lower[1], down), _between(upper[2], lower[2], down)
                store_pixels(out, 3 * (first + i), red, rounded_if(green, nearest), rounded_if(blue, nearest))


def sample(image: Array, *maps: Floats, nearest: bool | None = None) -> Array:
    """Read the image at (columns, rows), with mirror edges; and that at the next map's, if there is one.

    The result is floats, or bytes if `nearest` says how.
    """
    (height, width, channels), values = image.shape, run_on(image, 24)
    starts, shares = np.empty((_RUN // 8, 8), int32), scratch("rows", 2 * _RUN)
    for turn, positions in enumerate(maps, 1):
        _, rows, columns = positions.shape
        count, size = rows * columns, rows * columns * channels
        if turn < len(maps):
            out = scratch("sampled" if turn % 2 else "image", size + 24)
        else:
            out = np.empty(size + 24, float32 if nearest is None else uint8)
        flat, rounds = run_on(positions, 8) if count % 8 else positions.ravel(), turn == len(maps) and bool(nearest)
        _sample(values, height, width, channels, flat, count, starts, shares, rounds, out)
        out[size : size + 24] = 0
        values, height, width = out, rows, columns
    return np.ndarray((height, width, channels), values.dtype, values)


def sample_among_zeros(image: Array, positions: Floats) -> Floats:
    """Read the image at (columns, rows), as if zeros surrounded it."""
    height, width, channels = image.shape
    framed = np.zeros((height + 2, width + 2, channels), float32)
    framed[1:-1, 1:-1] = image
    limits = np.array([width + 1, height + 1], float32)[:, None, None]
    return sample(framed, np.minimum(np.maximum(positions + float32(1), float32(0)), limits))
