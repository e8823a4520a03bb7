"""JPEG compression and decompression, as IJG libjpeg 9 does them. No file is written.

libjpeg 9 subsamples the colour inside the DCT, by keeping the lowest 8×8 frequencies of each 16×16 block. Today's
Pillow does not, so it cannot reproduce ImageNet-C.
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
    broadcast_square_rows,
    floor,
    load8,
    load16,
    load64,
    load_pixels,
    load_square_column,
    maximum,
    minimum,
    round_if,
    store,
    store_pixels,
    store_square,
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
    """Return the first 8 rows of the orthonormal DCT-II matrix, followed by their transpose, as one flat array."""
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
    return np.concatenate([basis.ravel(), basis.T.ravel()])


@inline
def _round_and_clip(levels: Vector) -> Vector:
    """Round levels that are centred on 0, and clip them to 8 bits."""
    return minimum(maximum(floor(levels + 0.5), -128), 127)


@inline
def _product(left: Floats, left_stride: int, right: Floats, right_stride: int, terms: int) -> Vector:
    """Compute an 8×8 block of the matrix product `left @ right`, from its first `terms` terms."""
    total = load_square_column(left, 0, left_stride) * broadcast_square_rows(load8(right, 0))
    for k in range(1, terms):
        total = total + load_square_column(left, k, left_stride) * broadcast_square_rows(load8(right, k * right_stride))
    return total


@inline
def _nonzero_extent(nonzero: uint64) -> tuple[int, int]:
    """Given a bit mask of an 8×8 block, return how many rows and columns (at least 1) contain all its set bits."""
    rows = columns = 1
    for k in range(1, 8):
        rows = k + 1 if nonzero >> uint64(8 * k) else rows
        columns = k + 1 if nonzero & uint64(0x0101010101010101) << uint64(k) else columns
    return rows, columns


@inline
def _compress(strip: Floats, side: int, stride: int, transforms: Floats, steps: Floats, spare: Floats) -> None:
    """Compress and decompress one row of `side` × `side` blocks, in place."""
    basis = transforms
    transposed = transforms[8 * side :]
    eight = runtime_int(8)
    half, coefficients = spare[8 * stride :], spare
    to_eighths, from_steps = 64 / side, side / 8  # a 16×16 block's coefficients are halved, and doubled again
    for left in range(0, stride, side):
        # The horizontal DCT.
        for top in range(0, side, 8):
            store(half, 8 * (left + top), _product(strip[top * stride + left :], stride, transposed, eight, side))
    for left in range(0, stride, side):
        # The vertical DCT, and quantisation. libjpeg first rounds each coefficient to 1/8.
        coefficient = _product(basis, side, half[8 * left :], eight, side)
        step = load64(steps, 0)
        eighths = floor(absolute(coefficient) * to_eighths + 0.5)
        size = floor(eighths / (8 * step) + 0.5) * step * from_steps
        store(coefficients, 8 * left, where(coefficient < 0, 0 - size, size))
    for left in range(0, stride, side):
        # The inverse DCT. Most coefficients are 0 now, and are skipped.
        rows, columns = _nonzero_extent(~to_bitmask(load64(coefficients, 8 * left) == 0))
        for top in range(0, side, 8):
            store(half, 0, _product(transposed[8 * top :], eight, coefficients[8 * left :], eight, rows))
            for column in range(0, side, 8):
                levels = _product(half, eight, basis[column:], side, columns)
                store_square(strip, top * stride + left + column, stride, levels)


@kernel
def _round_trip(
    image: Bytes, height: int, width: int, channels: int, stride: int, small: Floats, large: Floats, steps: Floats,
    planes: Floats, spare: Floats, out: Bytes,
) -> None:  # fmt: skip
    """Process 16 rows at a time. The work buffer `planes` holds 16 rows each of Y, Cb and Cr."""
    plane = 16 * stride
    for top in range(0, height, 16):
        # Convert to YCbCr, centred on 0. The last row and column are repeated to fill the blocks.
        for r in range(16):
            source = min(top + r, height - 1) * width
            for c in range(0, width, 16):
                if channels == 1:
                    store(planes, r * stride + c, load16(image, source + c) - 128)
                else:
                    red, green, blue = load_pixels(image, 3 * (source + c))
                    y = luma(red, green, blue)
                    store(planes, r * stride + c, floor(y - 128 + 0.5))
                    store(planes, plane + r * stride + c, minimum(floor((blue - y) * (1 / 1.772) + 0.5), 127))
                    store(planes, 2 * plane + r * stride + c, minimum(floor((red - y) * (1 / 1.402) + 0.5), 127))
        for r in range(16 * channels):
            for c in range(width, stride):
                planes[at(r * stride + c)] = planes[at(r * stride + width - 1)]
        for part in range(channels + 1):  # luma is two rows of blocks
            side, first = (8, 8 * part) if part < 2 else (16, 16 * part - 16)
            _compress(planes[first * stride :], side, stride, small if part < 2 else large, steps[side // 16], spare)
        # Convert back to RGB.
        for r in range(min(16, height - top)):
            for c in range(0, width, 16):
                i, target = r * stride + c, (top + r) * width + c
                y = _round_and_clip(load16(planes, i)) + 128
                if channels == 1:
                    store(out, target, y)
                else:
                    blue = _round_and_clip(load16(planes, plane + i))
                    red = _round_and_clip(load16(planes, 2 * plane + i))
                    green = round_if(y - 0.344136 * blue - 0.714136 * red, True)
                    red = round_if(y + 1.402 * red, True)
                    blue = round_if(y + 1.772 * blue, True)
                    store_pixels(out, 3 * target, red, green, blue)


def jpeg_compression(image: Bytes, rng: Rng, *, quality: int) -> Bytes:
    """Compress the image as a JPEG of the given `quality`, and decompress it."""
    height, width, channels = image.shape
    stride = round_up(width, 16)
    out, flat = output_buffer(image.shape)
    tables = _dct_matrices(8), _dct_matrices(16), quantisation_tables(quality)
    planes = scratch("image", 48 * stride)
    spare = scratch("rows", 16 * stride)
    _round_trip(input_buffer(image), height, width, channels, stride, *tables, planes, spare, flat)
    return out
