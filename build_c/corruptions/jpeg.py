"""JPEG compression and decompression, as IJG libjpeg 9 does them. No file is written.

libjpeg 9 subsamples the colour inside the DCT, by keeping the lowest 8×8 frequencies of each 16×16 block. Today's
Pillow does not, so it cannot reproduce ImageNet-C.

Two blocks are always transformed together, with their values in pairs: blue with red, and each block of luma with the
one below it. A row of 8 pairs fills a vector, and half of the two blocks fills a tile.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy import float32, uint64

from build_c.corruptions import portable
from build_c.corruptions.buffers import input_buffer, output_buffer, round_up, scratch
from build_c.corruptions.colour import luma
from build_c.corruptions.jit import Bytes, Floats, at, inline, kernel, runtime_int
from build_c.corruptions.simd import (
    Vector,
    absolute,
    bit_length,
    broadcast_rows,
    evens,
    floor,
    interleave,
    load16,
    load32,
    load64,
    load_pair_column,
    load_pixels,
    maximum,
    minimum,
    odds,
    round_if,
    store,
    store_pixels,
    store_tile,
    to_bitmask,
    where,
)
from build_c.corruptions.stream import Rng

# The standard quantisation tables, from ITU-T T.81, Annex K.
_LUMA_TABLE = (
    16, 11, 10, 16, 24, 40, 51, 61, 12, 12, 14, 19, 26, 58, 60, 55,
    14, 13, 16, 24, 40, 57, 69, 56, 14, 17, 22, 29, 51, 87, 80, 62,
    18, 22, 37, 56, 68, 109, 103, 77, 24, 35, 55, 64, 81, 104, 113, 92,
    49, 64, 78, 87, 103, 121, 120, 101, 72, 92, 95, 98, 112, 100, 103, 99,
)  # fmt: skip
_CHROMA_TABLE = (
    17, 18, 24, 47, 99, 99, 99, 99, 18, 21, 26, 66, 99, 99, 99, 99,
    24, 26, 56, 99, 99, 99, 99, 99, 47, 66, 99, 99, 99, 99, 99, 99,
    *[99] * 32,
)  # fmt: skip


@lru_cache(maxsize=32)
def quantisation_tables(quality: int) -> Floats:
    """Return libjpeg's luma and chroma tables for a quality from 1 to 100."""
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    return np.asarray(np.clip((np.array([_LUMA_TABLE, _CHROMA_TABLE]) * percent + 50) // 100, 1, 255), float32)


@cache
def _dct_matrices(side: int) -> Floats:
    """Return the first 8 rows of the orthonormal DCT-II matrix, then their transpose: flat, with each value twice."""
    basis = np.array(
        [
            [
                math.sqrt((2 if u else 1) / side) * portable.sin_cos(math.pi * u * (2 * x + 1) / (2 * side))[1]
                for x in range(side)
            ]
            for u in range(8)
        ],
        float32,
    )
    return np.concatenate([basis.ravel(), basis.T.ravel()]).repeat(2)


@inline
def _round_and_clip(levels: Vector) -> Vector:
    """Round levels that are centred on 0, and clip them to 8 bits."""
    return minimum(maximum(floor(levels + 0.5), -128), 127)


@inline
def _product(
    left: Floats, first: int, left_stride: int, right: Floats, second: int, right_stride: int, terms: int
) -> Vector:
    """Compute a tile of the matrix product `left[first:] @ right[second:]`, from its first `terms` terms."""
    total = load_pair_column(left, first, left_stride) * broadcast_rows(load16(right, second))
    for k in range(1, terms):
        row = broadcast_rows(load16(right, second + k * right_stride))
        total = total + load_pair_column(left, first + 2 * k, left_stride) * row
    return total


@inline
def _nonzero_extent(coefficients: Floats, start: int) -> tuple[int, int]:
    """Return how many rows and columns (at least 1) contain all the coefficients of two blocks that are not 0."""
    upper = ~to_bitmask(load64(coefficients, start) == 0) | uint64(1)
    lower = ~to_bitmask(load64(coefficients, start + 64) == 0)
    rows = (bit_length(lower) + 64 if lower else bit_length(upper)) + 15 >> 4
    columns = upper | lower | (upper | lower) >> uint64(32)
    return rows, bit_length((columns | columns >> uint64(16)) & uint64(0xFFFF)) + 1 >> 1


@inline
def _compress(strip: Floats, side: int, stride: int, matrices: Floats, steps: Floats, spare: Floats) -> None:
    """Compress and decompress a row of pairs of `side` × `side` blocks, in place."""
    row, span = runtime_int(16), 2 * side
    transposed, halves = 16 * side, 8 * stride  # where they start in `matrices` and in `spare`
    to_eighths, from_steps = 64 / side, side / 8  # a 16×16 block's coefficients are halved, and doubled again
    for left in range(0, stride, span):
        # The horizontal DCT.
        for top in range(0, side, 4):
            half = _product(strip, top * stride + left, stride, matrices, transposed, row, side)
            store(spare, halves + 8 * left + 16 * top, half)
    for left in range(0, stride, span):
        # The vertical DCT, and quantisation. libjpeg first rounds each coefficient to 1/8.
        for top in range(0, 8, 4):
            coefficient = _product(matrices, top * span, span, spare, halves + 8 * left, row, side)
            step = load64(steps, 16 * top)
            eighths = floor(absolute(coefficient) * to_eighths + 0.5)
            size = floor(eighths / (8 * step) + 0.5) * step * from_steps
            store(spare, 8 * left + 16 * top, where(coefficient < 0, 0 - size, size))
    for left in range(0, stride, span):
        # The inverse DCT. Most coefficients are 0 now, and are skipped.
        rows, columns = _nonzero_extent(spare, 8 * left)
        for top in range(0, side, 4):
            store(spare, halves + 16 * top, _product(matrices, transposed + 16 * top, row, spare, 8 * left, row, rows))
        for top in range(0, side, 4):
            for column in range(0, span, 16):
                levels = _product(spare, halves + 16 * top, row, matrices, column, span, columns)
                store_tile(strip, top * stride + left + column, stride, levels)


@inline
def _to_luma(image: Bytes, pixel: int, channels: int, planes: Floats, place: int) -> Vector:
    """Convert 16 pixels to YCbCr, centred on 0. Return the luma, and store the pairs of blue and red."""
    if channels == 1:
        return load16(image, pixel) - 128
    red, green, blue = load_pixels(image, 3 * pixel)
    y = luma(red, green, blue)
    store(planes, place, minimum(floor(interleave((blue - y) * (1 / 1.772), (red - y) * (1 / 1.402)) + 0.5), 127))
    return floor(y - 128 + 0.5)


@kernel
def _round_trip(
    image: Bytes, height: int, width: int, channels: int, stride: int, small: Floats, large: Floats, steps: Floats,
    planes: Floats, spare: Floats, out: Bytes,
) -> None:  # fmt: skip
    """Process 16 rows at a time. The work buffer `planes` holds 8 rows of pairs of luma, then 16 of blue and red."""
    for top in range(0, height, 16):
        # The last row and column are repeated to fill the blocks.
        for r in range(8):
            upper, lower = min(top + r, height - 1) * width, min(top + r + 8, height - 1) * width
            for c in range(0, width, 16):
                i = r * stride + 2 * c
                above = _to_luma(image, upper + c, channels, planes, i + 8 * stride)
                store(planes, i, interleave(above, _to_luma(image, lower + c, channels, planes, i + 16 * stride)))
        for r in range(8 * channels):
            for i in range(r * stride + 2 * width, (r + 1) * stride):
                planes[at(i)] = planes[at(i - 2)]
        for part in range(1 if channels == 1 else 2):
            _compress(planes[8 * part * stride :], 8 << part, stride, large if part else small, steps[part], spare)
        # Convert back to RGB.
        for r in range(min(16, height - top)):
            for c in range(0, width, 16):
                lumas, target = load32(planes, (r & 7) * stride + 2 * c), (top + r) * width + c
                y = _round_and_clip(evens(lumas) if r < 8 else odds(lumas)) + 128
                if channels == 1:
                    store(out, target, y)
                else:
                    chromas = _round_and_clip(load32(planes, (8 + r) * stride + 2 * c))
                    blue, red = evens(chromas), odds(chromas)
                    green = round_if(y - 0.344136 * blue - 0.714136 * red, True)
                    red = round_if(y + 1.402 * red, True)
                    blue = round_if(y + 1.772 * blue, True)
                    store_pixels(out, 3 * target, red, green, blue)


def jpeg_compression(image: Bytes, rng: Rng, *, quality: int) -> Bytes:
    """Compress the image as a JPEG of the given `quality`, and decompress it."""
    height, width, channels = image.shape
    stride = 2 * round_up(width, 16)
    out, flat = output_buffer(image.shape)
    tables = _dct_matrices(8), _dct_matrices(16), quantisation_tables(quality).repeat(2, axis=1)
    planes = scratch("image", 24 * stride)
    spare = scratch("rows", 16 * stride)
    _round_trip(input_buffer(image), height, width, channels, stride, *tables, planes, spare, flat)
    return out
