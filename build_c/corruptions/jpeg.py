"""A JPEG round trip as IJG libjpeg 9 makes it, which scales colour inside the DCT. Today's Pillow does not."""

import math
from functools import cache, lru_cache

import numpy as np
from numpy import float32

from build_c.corruptions import portable
from build_c.corruptions.jit import Bytes, Floats, Index, at, byte, helper, kernel, rows
from build_c.corruptions.lanes import load8, plus, store, times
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


@cache
def _bases(side: int) -> Floats:
    """The lowest 8 rows of the orthonormal DCT-II, and their transpose, each flat."""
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
    return np.stack([basis.ravel(), basis.T.ravel()])


@helper
def _product(
    left: Floats, left_start: Index, left_stride: Index, right: Floats, right_start: Index, right_stride: Index,
    height: Index, inner: Index, out: Floats, out_start: Index, out_stride: Index,
) -> None:  # fmt: skip
    """(height × inner) times (inner × 8), four rows at a time."""
    for r in range(0, height, 4):
        first, second = left_start + r * left_stride, left_start + (r + 1) * left_stride
        third, fourth = second + left_stride, second + 2 * left_stride
        lanes = load8(right, right_start)
        a, b = times(left[at(first)], lanes), times(left[at(second)], lanes)
        c, d = times(left[at(third)], lanes), times(left[at(fourth)], lanes)
        for k in range(1, inner):
            lanes = load8(right, right_start + k * right_stride)
            a, b = plus(a, times(left[at(first + k)], lanes)), plus(b, times(left[at(second + k)], lanes))
            c, d = plus(c, times(left[at(third + k)], lanes)), plus(d, times(left[at(fourth + k)], lanes))
        store(out, out_start + r * out_stride, a)
        store(out, out_start + (r + 1) * out_stride, b)
        store(out, out_start + (r + 2) * out_stride, c)
        store(out, out_start + (r + 3) * out_stride, d)


@helper
def _compress_plane(plane: Floats, side: int, bases: Floats, steps: Floats, scratch: Floats) -> None:
    """Every block of a strip of 16 rows, in place."""
    stride, eight, zero = len(plane) // 16, np.intp(8), np.intp(0)
    basis, transposed, half, coefficients = bases[0], bases[1], scratch[0], scratch[1]
    to_eighths, from_steps = float32(64 / side), float32(side / 8)  # chroma is halved, then doubled again
    for top in range(0, 16, side):
        for start in range(top * stride, (top + 1) * stride, side):
            _product(plane, start, stride, transposed, zero, eight, side, side, half, zero, eight)
            _product(basis, zero, side, half, zero, eight, eight, side, coefficients, zero, eight)
            for i in range(64):
                eighths = np.floor(abs(coefficients[i]) * to_eighths + float32(0.5))
                size = np.floor(eighths / (float32(8) * steps[i]) + float32(0.5)) * steps[i] * from_steps
                coefficients[i] = -size if coefficients[i] < float32(0) else size
            _product(transposed, zero, eight, coefficients, zero, eight, side, eight, half, zero, eight)
            for left in range(0, side, 8):
                _product(half, zero, eight, basis, left, side, side, eight, plane, start + left, stride)
    for i in range(len(plane)):
        plane[i] = _rounded(plane[i])


@helper
def _rounded(level: float32) -> float32:
    """To 8 bits, for a level from which 128 was taken."""
    level = np.floor(level + float32(0.5))
    level = level if level > float32(-128) else float32(-128)
    return level if level < float32(127) else float32(127)


@kernel
def _round_trip(
    image: Bytes,
    channels: int,
    small: Floats,
    large: Floats,
    steps: Floats,
    planes: Floats,
    scratch: Floats,
    out: Bytes,
) -> None:
    height, width, stride, middle = (
        len(image),
        image.shape[1] // channels,
        planes.shape[1] // 16,
        float32(128),
    )
    for top in range(0, height, 16):
        for r in range(16):
            source = image[min(top + r, height - 1)]
            ys = planes[0, r * stride :]
            if channels == 1:
                for c in range(width):
                    ys[c] = float32(source[c]) - middle
            else:
                blues, reds = planes[1, r * stride :], planes[2, r * stride :]
                for c in range(width):
                    red, green, blue = (
                        float32(source[3 * c]),
                        float32(source[3 * c + 1]),
                        float32(source[3 * c + 2]),
                    )
                    y = luma(red, green, blue)
                    ys[c] = _rounded(y - middle)
                    blues[c] = _rounded((blue - y) * float32(1 / 1.772))
                    reds[c] = _rounded((red - y) * float32(1 / 1.402))
            for plane in range(channels):
                for c in range(width, stride):
                    planes[plane, r * stride + c] = planes[plane, r * stride + width - 1]
        for plane in range(channels):
            _compress_plane(planes[plane], 16 if plane else 8, large if plane else small, steps[min(plane, 1)], scratch)
        for r in range(min(16, height - top)):
            target, ys = out[top + r], planes[0, r * stride :]
            if channels == 1:
                for c in range(width):
                    target[c] = byte(ys[c] + middle, True)
            else:
                blues, reds = planes[1, r * stride :], planes[2, r * stride :]
                for c in range(width):
                    y = ys[c] + middle
                    target[3 * c] = byte(y + float32(1.402) * reds[c], True)
                    target[3 * c + 1] = byte(y - float32(0.344136) * blues[c] - float32(0.714136) * reds[c], True)
                    target[3 * c + 2] = byte(y + float32(1.772) * blues[c], True)


def jpeg_compression(image: Bytes, draws: Draws, nearest: bool, *, quality: int) -> Bytes:
    _, width, channels = image.shape
    out, planes = np.empty_like(image), np.empty((channels, 16 * (width + -width % 16)), float32)
    _round_trip(
        rows(image),
        channels,
        _bases(8),
        _bases(16),
        quantisation_tables(quality),
        planes,
        np.empty((2, 128), float32),
        rows(out),
    )
    return out
