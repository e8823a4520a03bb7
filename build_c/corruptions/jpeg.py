"""A JPEG round trip as IJG libjpeg 9 makes it, which scales colour inside the DCT. Today's Pillow does not."""

import math
from functools import cache, lru_cache

import numpy as np
from numpy import float32

from build_c.corruptions import portable
from build_c.corruptions.buffers import readable, rounded_up, scratch, writable
from build_c.corruptions.filters import multiply
from build_c.corruptions.jit import Bytes, Floats, at, helper, kernel, variable
from build_c.corruptions.lanes import (
    Lanes,
    floor,
    greater,
    lesser,
    load16,
    load_pixels,
    magnitude,
    rounded_if,
    store,
    store_pixels,
    where,
)
from build_c.corruptions.stream import Draws
from build_c.corruptions.tones import luma

# ITU-T T.81, Annex K.
_LUMA_STEPS = (
    16, 11, 10, 16, 24, 40, 51, 61, 12, 12, 14, 19, 26, 58, 60, 55,
    14, 13, 16, 24, 40, 57, 69, 56, 14, 17, 22, 29, 51, 87, 80, 62,
    18, 22, 37, 56, 68, 109, 103, 77, 24, 35, 55, 64, 81, 104, 113, 92,
    49, 64, 78, 87, 103, 121, 120, 101, 72, 92, 95, 98, 112, 100, 103, 99,
)  # fmt: skip
_CHROMA_STEPS = (
    17, 18, 24, 47, 99, 99, 99, 99, 18, 21, 26, 66, 99, 99, 99, 99,
    24, 26, 56, 99, 99, 99, 99, 99, 47, 66, 99, 99, 99, 99, 99, 99,
    *[99] * 32,
)  # fmt: skip


@lru_cache(maxsize=32)
def quantisation_tables(quality: int) -> Floats:
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    return np.asarray(np.clip((np.array([_LUMA_STEPS, _CHROMA_STEPS]) * percent + 50) // 100, 1, 255), float32)


@lru_cache(maxsize=32)
def _steps(quality: int) -> Floats:
    """Each table's rows twice over, for two blocks side by side."""
    return np.tile(quantisation_tables(quality).reshape(16, 8), 2).ravel()


@cache
def _transforms(side: int) -> Floats:
    """Four flat matrices, from the lowest 8 rows of the orthonormal DCT-II.

    They go forward along the rows of two blocks at once, forward down the columns, back up, and back along the rows.
    """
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
    two = np.kron(np.eye(2, dtype=float32), basis)
    matrices = two.T, basis, basis.T, two if side == 8 else basis
    return np.concatenate([np.pad(matrix.ravel(), (0, 512 - matrix.size)) for matrix in matrices])


@helper
def _rounded(levels: Lanes) -> Lanes:
    """To 8 bits, for levels from which 128 was taken."""
    return lesser(greater(floor(levels + 0.5), -128), 127)


@helper
def _compress(strip: Floats, side: int, stride: int, transforms: Floats, steps: Floats, spare: Floats) -> None:
    """One row of blocks, in place."""
    eight, sixteen = variable(8), variable(16)
    width, half = stride * 8 // side, spare[8 * stride :]
    multiply(strip, transforms, stride // 2, 2 * side, sixteen, half)
    multiply(transforms[512:], half, eight, side, width, spare)
    to_eighths, from_steps = 64 / side, side / 8  # chroma is halved, then doubled again
    for row in range(8):
        step = load16(steps, 16 * row)
        for i in range(row * width, (row + 1) * width, 16):
            coefficient = load16(spare, i)
            eighths = floor(magnitude(coefficient) * to_eighths + 0.5)
            size = floor(eighths / (8 * step) + 0.5) * step * from_steps
            store(spare, i, where(coefficient < 0, 0 - size, size))
    multiply(transforms[1024:], spare, side, eight, width, half)
    multiply(half, transforms[1536:], side * stride // 16, 128 // side, sixteen, strip)


@kernel
def _round_trip(
    image: Bytes, height: int, width: int, channels: int, stride: int, small: Floats, large: Floats, steps: Floats,
    planes: Floats, spare: Floats, out: Bytes,
) -> None:  # fmt: skip
    """`planes` holds 16 rows each of Y, Cb and Cr."""
    plane = 16 * stride
    for top in range(0, height, 16):
        for r in range(16):
            source = min(top + r, height - 1) * width
            for c in range(0, width, 16):
                if channels == 1:
                    store(planes, r * stride + c, load16(image, source + c) - 128)
                else:
                    red, green, blue = load_pixels(image, 3 * (source + c))
                    y = luma(red, green, blue)
                    store(planes, r * stride + c, _rounded(y - 128))
                    store(planes, plane + r * stride + c, _rounded((blue - y) * (1 / 1.772)))
                    store(planes, 2 * plane + r * stride + c, _rounded((red - y) * (1 / 1.402)))
        for r in range(16 * channels):
            for c in range(width, stride):
                planes[at(r * stride + c)] = planes[at(r * stride + width - 1)]
        for part in range(channels + 1):  # luma is two rows of blocks
            side, first = (8, 8 * part) if part < 2 else (16, 16 * part - 16)
            _compress(
                planes[first * stride :], side, stride, small if part < 2 else large, steps[16 * (side - 8) :], spare
            )
        for r in range(min(16, height - top)):
            for c in range(0, width, 16):
                i, target = r * stride + c, (top + r) * width + c
                y = _rounded(load16(planes, i)) + 128
                if channels == 1:
                    store(out, target, y)
                else:
                    blue, red = _rounded(load16(planes, plane + i)), _rounded(load16(planes, 2 * plane + i))
                    green = rounded_if(y - 0.344136 * blue - 0.714136 * red, True)
                    red, blue = rounded_if(y + 1.402 * red, True), rounded_if(y + 1.772 * blue, True)
                    store_pixels(out, 3 * target, red, green, blue)


def jpeg_compression(image: Bytes, draws: Draws, nearest: bool, *, quality: int) -> Bytes:
    height, width, channels = image.shape
    stride, (out, flat) = rounded_up(width, 32), writable(image.shape)
    tables = _transforms(8), _transforms(16), _steps(quality)
    planes, spare = scratch("image", 48 * stride), scratch("rows", 16 * stride)
    _round_trip(readable(image), height, width, channels, stride, *tables, planes, spare, flat)
    return out
