"""Linear interpolation: zooming, and reading an image at given positions."""

import math
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.buffers import rounded_up, scratch, widened, writable
from build_c.corruptions.jit import Array, Bytes, Floats, Indices, Integers, at, helper, kernel
from build_c.corruptions.lanes import (
    load4,
    load8,
    load16,
    load_tile,
    pick,
    rounded_if,
    store,
    store_tile,
    zeros16,
    zeros64,
)

# Output (column, row) reads (a·column + b·row + c, d·column + e·row + f).
Affine = tuple[float, float, float, float, float, float]
# What a zoom keeps of the stretched image. ImageNet-C keeps the centre; the others are the imagecorruptions recipe's.
Kept = Literal["centre", "corner", "all"]


def _zoom_axis(size: int, factor: float, kept: Kept) -> tuple[Indices, Floats, bool]:
    """For each output index the lower neighbour and the share of the upper one; and whether the last is left blank."""
    crop = math.ceil(size / factor)
    stretched = round(crop * factor)
    indices = np.arange(stretched if kept == "all" else size) + ((stretched - size) // 2 if kept == "centre" else 0)
    positions = (size - crop) // 2 + indices * (crop - 1) / max(1, stretched - 1)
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
def _zoom_plan(shape: tuple[int, ...], factors: tuple[float, ...], kept: Kept) -> tuple[tuple[int, ...], list[Any]]:
    """The result's shape, and `_zoom_mean`'s tables, which have a row for each factor."""
    height, _, channels = shape
    layers = []
    for factor in factors:
        (tops, downs, blank_row), (lefts, rights, blank_column) = (_zoom_axis(n, factor, kept) for n in shape[:2])
        if blank_row:
            tops[-1], downs[-1] = height, 0  # zeros follow the image
        end = lefts[-1] + 1 + (rights[-1] > 0)
        if blank_column:
            rights[-1] = 1  # and the row's `end`
        starts, orders = windows(lefts, channels)
        rows = np.arange(rounded_up(len(tops), 4))
        shares = rights.take(np.arange(len(orders)) // channels, mode="clip")
        span = np.array([lefts[0] * channels // 16 * 16, end * channels])
        layers.append((tops.take(rows, mode="clip"), downs.take(rows, mode="clip"), span, starts, orders, shares))
    if not layers:
        return shape, [table[:0] for table in _zoom_plan(shape, (1,), kept)[1]]
    return (len(tops), len(lefts), channels), [np.concatenate(table) for table in zip(*layers, strict=True)]


@kernel
def _zoom_mean(
    image: Floats, source_width: int, height: int, width: int, channels: int, copies: int, stride: int, rows: Floats,
    nearest: bool, out: Array, tops: Indices, downs: Floats, spans: Indices, starts: Indices, orders: Bytes,
    rights: Floats,
) -> None:  # fmt: skip
    """`rows` holds four totals, then the four rows of one layer, zoomed down the columns only."""
    layers, blocks = len(spans) // 2, (width + 7) // 8
    for top in range(0, height, 4):
        for i in range(0, width, 16):
            store_tile(rows, i, stride, copies * load_tile(image, top * width + i, width) if copies else zeros64())
        for k in range(layers):
            end = spans[at(2 * k + 1)]
            for r in range(4):
                row = at(k * ((height + 3) & -4) + top + r)
                source, down, line = tops[row] * source_width, downs[row], (4 + r) * stride
                for i in range(spans[at(2 * k)], end, 16):
                    upper = load16(image, source + i)
                    store(rows, line + i, upper + down * (load16(image, source + source_width + i) - upper))
                store(rows, line + end, zeros16())
            for block in range(blocks):
                entry = k * blocks + block
                window, order, right = (
                    starts[at(entry)] + 4 * stride,
                    load8(orders, 8 * entry),
                    load8(rights, 8 * entry),
                )
                for r in range(4):
                    source, target = window + r * stride, 8 * block + r * stride
                    left = pick(load8(rows, source), order)
                    zoomed = left + right * (pick(load8(rows, source + channels), order) - left)
                    store(rows, target, load8(rows, target) + zoomed)
        for i in range((width - 1) & -16, -1, -16):
            mean = load_tile(rows, i, stride) / (layers + copies)
            store_tile(out, top * width + i, width, rounded_if(mean, nearest))


def zoom_mean(
    image: Array, factors: tuple[float, ...], copies: int = 0, kept: Kept = "centre", nearest: bool | None = None
) -> Array:
    """The mean of the centre zoomed by each factor, none below 1, and of `copies` of the image as it is.

    The result is floats, or bytes if `nearest` says how.
    """
    shape, tables = _zoom_plan(image.shape, factors, kept)
    height, columns, channels = shape
    source_width, width = image.shape[1] * channels, columns * channels
    stride = rounded_up(width + 16, 16) | 16
    out, flat = writable(shape, float32 if nearest is None else uint8)
    _zoom_mean(
        widened(image, 3 * source_width + 16), source_width, height, width, channels, copies, stride,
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
def _mirrored(position: float32, last: float32, per_period: float32) -> float32:
    position = abs(position - (last + last) * np.rint(position * per_period))
    return position if position < last else last


@kernel
def _sample(
    image: Floats, height: int, width: int, channels: int, positions: Floats, starts: Integers, shares: Floats,
    out: Floats,
) -> None:  # fmt: skip
    last_column, last_row = float32(width - 1), float32(height - 1)
    per_width = float32(0.5) / max(last_column, float32(1))
    per_height = float32(0.5) / max(last_row, float32(1))
    last_top = float32(max(height - 2, 0))
    stride, count = width * channels, len(starts)
    below = stride if height > 1 else 0
    for r in range(positions.shape[1]):
        for c in range(count):
            x = _mirrored(positions[0, at(r), at(c)], last_column, per_width)
            y = _mirrored(positions[1, at(r), at(c)], last_row, per_height)
            left, top = np.floor(x), np.floor(y)
            top = top if top < last_top else last_top
            shares[at(c)], shares[at(count + c)] = x - left, y - top
            starts[at(c)] = int32(top) * int32(stride) + int32(left) * int32(channels)
        for c in range(count):
            start, right = np.intp(starts[at(c)]), shares[at(c)]
            upper, lower = load4(image, start), load4(image, start + below)
            upper = upper + right * (load4(image, start + channels) - upper)
            lower = lower + right * (load4(image, start + below + channels) - lower)
            store(out, (r * count + c) * channels, upper + shares[at(count + c)] * (lower - upper))
    store(out, positions.shape[1] * count * channels, zeros16())


def sample(image: Array, *maps: Floats) -> Floats:
    """Read the image at (columns, rows), with mirror edges; and that at the next map's, if there is one.

    The result is in scratch memory, until this thread's next filter.
    """
    values, (height, width, channels) = widened(image, 16), image.shape
    for turn, positions in enumerate(maps):
        _, rows, columns = positions.shape
        out = scratch("image" if turn % 2 else "sampled", rows * columns * channels + 16)
        _sample(values, height, width, channels, positions, np.empty(columns, int32), scratch("rows", 2 * columns), out)
        values, height, width = out, rows, columns
    return np.ndarray((height, width, channels), float32, values)


def sample_among_zeros(image: Array, positions: Floats) -> Floats:
    """Read the image at (columns, rows), as if zeros surrounded it."""
    height, width, channels = image.shape
    framed = np.zeros((height + 2, width + 2, channels), float32)
    framed[1:-1, 1:-1] = image
    limits = np.array([width + 1, height + 1], float32)[:, None, None]
    return sample(framed, np.minimum(np.maximum(positions + float32(1), float32(0)), limits))
