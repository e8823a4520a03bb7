"""The corruptions that only MNIST-C has, or that it computes in its own way.

They are defined at 28×28. At other sizes, positions given in pixels keep their distance from the nearer edge.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy import float32

from build_c.corruptions import portable
from build_c.corruptions.assets import MATRIX_SIDE
from build_c.corruptions.buffers import to_bytes
from build_c.corruptions.edges import skimage_canny
from build_c.corruptions.filters import gauss, matrix_product
from build_c.corruptions.jit import Bytes, Doubles, Floats, kernel
from build_c.corruptions.resampling import affine_positions, sample_among_zeros
from build_c.corruptions.stream import Draws
from build_c.corruptions.tones import UNIT_LEVELS, published_bytes

_STROKE_REACH = 2.3
_PROFILE_STEPS = 4096


def gaussian_blur(image: Bytes, draws: Draws, nearest: bool, *, sigma: float) -> Bytes:
    return gauss(image, sigma, 0, nearest=nearest)


@lru_cache(maxsize=8)
def _saturation_table(factor: float, shift: float) -> Bytes:
    # The published code scales and shifts hue, saturation and value alike.
    hue = saturation = min(shift, 1)
    sectors = ((phase + 6 * hue) % 6 for phase in (5, 3, 1))
    red, green, blue = (1 - saturation * max(0, min(sector, 4 - sector, 1)) for sector in sectors)
    value = np.clip(UNIT_LEVELS * factor + shift, 0, 1)
    return published_bytes(0.2125 * (value * red) + 0.7154 * (value * green) + 0.0721 * (value * blue), True)


def saturate(image: Bytes, draws: Draws, nearest: bool, *, factor: float, shift: float) -> Bytes:
    return _saturation_table(factor, shift).take(image)


def quantize(image: Bytes, draws: Draws, nearest: bool, *, bits: int) -> Bytes:
    steps = 2**bits - 1
    return published_bytes(np.rint(UNIT_LEVELS * steps) / steps, nearest).take(image)


def inverse(image: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return ~image


def stripe(image: Bytes, draws: Draws, nearest: bool) -> Bytes:
    out, quarter = ~image, image.shape[1] // 4
    middle = slice(quarter, image.shape[1] - quarter)
    out[:, middle] = image[:, middle]
    return out


def canny_edges(image: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.concatenate([skimage_canny(image[..., channel, None]) for channel in range(image.shape[2])], axis=2)


def pessimal_noise(image: Bytes, draws: Draws, nearest: bool, *, norm: float, matrix: bytes) -> Bytes:
    weights = np.frombuffer(matrix, "<f4").reshape(MATRIX_SIDE, MATRIX_SIDE).astype(float32)
    noise = matrix_product(draws.normal((1, MATRIX_SIDE)), weights).reshape(14, 14, 1)
    noise *= float32(255 * norm / math.sqrt(portable.total((noise * noise).ravel().tolist())))
    height, width, _ = image.shape
    return to_bytes(image + noise[np.arange(height) % 14][:, np.arange(width) % 14], nearest)


def _sign(draws: Draws) -> int:
    return 2 * draws.integer(0, 2) - 1


def _moved(image: Bytes, a: float, b: float, d: float, e: float, right: int = 0, down: int = 0) -> Bytes:
    height, width, _ = image.shape
    x, y = (width - 1) / 2, (height - 1) / 2
    matrix = a, b, x + right - a * x - b * y, d, e, y + down - d * x - e * y
    return to_bytes(sample_among_zeros(image, affine_positions(matrix, height, width, snap=False)), True)


def shear(image: Bytes, draws: Draws, nearest: bool, *, angle: float) -> Bytes:
    sine, cosine = portable.sin_cos(_sign(draws) * angle)
    return _moved(image, 1.0, -sine, 0.0, cosine)


def rotate(image: Bytes, draws: Draws, nearest: bool, *, angle: float) -> Bytes:
    sine, cosine = portable.sin_cos(_sign(draws) * angle)
    return _moved(image, cosine, -sine, sine, cosine)


def scale(image: Bytes, draws: Draws, nearest: bool, *, factor: float) -> Bytes:
    return _moved(image, 1 / factor, 0.0, 0.0, 1 / factor)


def translate(image: Bytes, draws: Draws, nearest: bool, *, pixels: int) -> Bytes:
    return _moved(image, 1.0, 0.0, 0.0, 1.0, pixels * _sign(draws), pixels * _sign(draws))


@lru_cache(maxsize=1)
def _stroke_profile() -> Doubles:
    """A stroke's level at equal steps of distance from its line."""
    return np.asarray(255 * np.maximum(0, 1 + portable.log(1 - np.arange(_PROFILE_STEPS) / _PROFILE_STEPS)))


@kernel
def _add_stroke(levels: Floats, c0: float, r0: float, c1: float, r1: float, dotted: bool, profile: Doubles) -> None:
    height, width, channels = levels.shape
    for c in range(max(0, math.floor(c0)), min(width, math.ceil(c1)) if c0 != c1 else 0):
        middle = r0 + (c - c0) * (r1 - r0) / (c1 - c0)
        for r in range(max(0, math.floor(middle) - 2), min(height, math.floor(middle) + 4)):
            position = abs(r - middle) * (_PROFILE_STEPS / _STROKE_REACH)
            step = int(position)
            if step + 1 < _PROFILE_STEPS and (c % 4 >= 2 or not dotted):
                level = float32(profile[step] + (position - step) * (profile[step + 1] - profile[step]))
                for channel in range(channels):
                    levels[r, c, channel] += level


def _stroked(image: Bytes, corners: list[tuple[float, float]], dotted: bool = False) -> Bytes:
    levels = image.astype(float32)
    for (c0, r0), (c1, r1) in pairwise(corners):
        _add_stroke(levels, float(c0), float(r0), float(c1), float(r1), dotted, _stroke_profile())
    return to_bytes(levels, True)


def _any_row(image: Bytes, draws: Draws) -> int:
    return draws.integer(0, max(1, len(image) - 1))


def line(image: Bytes, draws: Draws, nearest: bool) -> Bytes:
    c0, c1 = draws.integer(0, 5), draws.integer(22, 27) + image.shape[1] - 28
    return _stroked(image, [(c0, _any_row(image, draws)), (c1, _any_row(image, draws))])


def dotted_line(image: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return _stroked(image, [(0, _any_row(image, draws)), (image.shape[1] - 1, _any_row(image, draws))], dotted=True)


def zigzag(image: Bytes, draws: Draws, nearest: bool) -> Bytes:
    row, rise, span = _any_row(image, draws), draws.integer(-5, 5), max(23, image.shape[1] - 5)
    length = math.sqrt(span * span + rise * rise)
    corners = [(0.0, 0.0), *((4.0 * i + 2, -2.0 if i % 2 else 2.0) for i in range(int((length - 2) / 4) + 1))]
    if length % 4:
        corners.append((length, corners[-1][1] / (2 * (length % 4))))
    sine, cosine = rise / length, span / length
    return _stroked(image, [(a * cosine - b * sine + 2, a * sine + b * cosine + row) for a, b in corners])
