"""The corruptions that only MNIST-C has, or that it computes differently from ImageNet-C.

They were published for 28×28 images. At other sizes, a position in pixels keeps its distance from the nearer edge.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy import float32

from build_c.corruptions import portable
from build_c.corruptions.buffers import to_bytes
from build_c.corruptions.colour import UNIT_LEVELS, unit_to_bytes
from build_c.corruptions.edges import skimage_canny
from build_c.corruptions.filters import gaussian_filter, matrix_product
from build_c.corruptions.jit import Bytes, Doubles, Floats, kernel
from build_c.corruptions.resampling import affine_positions, sample_zero_padded
from build_c.corruptions.stream import Rng

MATRIX_SIDE = 196
_STROKE_REACH = 2.3  # pixels from the centre line
_PROFILE_STEPS = 4096


def gaussian_blur(image: Bytes, rng: Rng, *, sigma: float) -> Bytes:
    """Blur vertically only, as published."""
    return gaussian_filter(image, sigma, 0, dtype=np.uint8, rounded=True)


@lru_cache(maxsize=8)
def _saturation_table(factor: float, shift: float) -> Bytes:
    # The published code scales and shifts hue, saturation and value alike.
    hue = saturation = min(shift, 1)
    sectors = ((phase + 6 * hue) % 6 for phase in (5, 3, 1))
    red, green, blue = (1 - saturation * max(0, min(sector, 4 - sector, 1)) for sector in sectors)
    value = np.clip(UNIT_LEVELS * factor + shift, 0, 1)
    return unit_to_bytes(0.2125 * (value * red) + 0.7154 * (value * green) + 0.0721 * (value * blue), True)


def saturate(image: Bytes, rng: Rng, *, factor: float, shift: float) -> Bytes:
    """Replace H, S and V by `x * factor + shift`, and convert back to grey."""
    return _saturation_table(factor, shift).take(image)


def quantize(image: Bytes, rng: Rng, *, bits: int) -> Bytes:
    """Reduce the image to `2**bits` levels."""
    steps = 2**bits - 1
    return unit_to_bytes(np.rint(UNIT_LEVELS * steps) / steps, True).take(image)


def inverse(image: Bytes, rng: Rng) -> Bytes:
    """Swap black and white."""
    return ~image


def stripe(image: Bytes, rng: Rng) -> Bytes:
    """Invert the left and right quarters of the image."""
    out, quarter = ~image, image.shape[1] // 4
    middle = slice(quarter, image.shape[1] - quarter)
    out[:, middle] = image[:, middle]
    return out


def canny_edges(image: Bytes, rng: Rng) -> Bytes:
    """Replace each channel by its Canny edges."""
    return np.concatenate([skimage_canny(image[..., channel, None]) for channel in range(image.shape[2])], axis=2)


def pessimal_noise(image: Bytes, rng: Rng, *, norm: float, matrix: bytes) -> Bytes:
    """Add a repeating 14×14 pattern: normal noise times the authors' adversarial `matrix`, scaled to this L2 `norm`."""
    weights = np.frombuffer(matrix, "<f4").reshape(MATRIX_SIDE, MATRIX_SIDE).astype(float32)
    noise = matrix_product(rng.normal((1, MATRIX_SIDE)), weights).reshape(14, 14, 1)
    noise *= float32(255 * norm / math.sqrt(portable.exact_sum((noise * noise).ravel().tolist())))
    height, width, _ = image.shape
    return to_bytes(image + noise[np.arange(height) % 14][:, np.arange(width) % 14], True)


def _random_sign(rng: Rng) -> int:
    return 2 * rng.integer(0, 2) - 1


def _warp(image: Bytes, a: float, b: float, d: float, e: float, right: int = 0, down: int = 0) -> Bytes:
    """Apply an affine warp around the centre. [[a, b], [d, e]] maps output positions to input positions."""
    height, width, _ = image.shape
    x, y = (width - 1) / 2, (height - 1) / 2
    matrix = a, b, x + right - a * x - b * y, d, e, y + down - d * x - e * y
    return to_bytes(sample_zero_padded(image, affine_positions(matrix, height, width, snap=False)), True)


def shear(image: Bytes, rng: Rng, *, angle: float) -> Bytes:
    """Shear by `angle` radians, in a random direction. It also stretches the image, as published."""
    sine, cosine = portable.sin_cos(_random_sign(rng) * angle)
    return _warp(image, 1.0, -sine, 0.0, cosine)


def rotate(image: Bytes, rng: Rng, *, angle: float) -> Bytes:
    """Rotate by `angle` radians, in a random direction."""
    sine, cosine = portable.sin_cos(_random_sign(rng) * angle)
    return _warp(image, cosine, -sine, sine, cosine)


def scale(image: Bytes, rng: Rng, *, factor: float) -> Bytes:
    """Resize the content by `factor`, around the centre."""
    return _warp(image, 1 / factor, 0.0, 0.0, 1 / factor)


def translate(image: Bytes, rng: Rng, *, pixels: int) -> Bytes:
    """Shift by `pixels` along both axes, each in a random direction."""
    return _warp(image, 1.0, 0.0, 0.0, 1.0, pixels * _random_sign(rng), pixels * _random_sign(rng))


@lru_cache(maxsize=1)
def _stroke_profile() -> Doubles:
    """Tabulate the brightness of a stroke against the distance from its centre line."""
    return np.asarray(255 * np.maximum(0, 1 + portable.log(1 - np.arange(_PROFILE_STEPS) / _PROFILE_STEPS)))


@kernel
def _add_stroke(levels: Floats, c0: float, r0: float, c1: float, r1: float, dotted: bool, profile: Doubles) -> None:
    """Add a stroke from column `c0` and row `r0` to column `c1` and row `r1`."""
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


def _draw_polyline(image: Bytes, corners: list[tuple[float, float]], dotted: bool = False) -> Bytes:
    """Draw strokes through the `corners`, which are (column, row) pairs."""
    levels = image.astype(float32)
    for (c0, r0), (c1, r1) in pairwise(corners):
        _add_stroke(levels, float(c0), float(r0), float(c1), float(r1), dotted, _stroke_profile())
    return to_bytes(levels, True)


def _random_row(image: Bytes, rng: Rng) -> int:
    return rng.integer(0, max(1, len(image) - 1))


def line(image: Bytes, rng: Rng) -> Bytes:
    """Draw a random white line from left to right."""
    c0, c1 = rng.integer(0, 5), rng.integer(22, 27) + image.shape[1] - 28
    return _draw_polyline(image, [(c0, _random_row(image, rng)), (c1, _random_row(image, rng))])


def dotted_line(image: Bytes, rng: Rng) -> Bytes:
    """Draw a random dotted line across the image."""
    return _draw_polyline(
        image, [(0, _random_row(image, rng)), (image.shape[1] - 1, _random_row(image, rng))], dotted=True
    )


def zigzag(image: Bytes, rng: Rng) -> Bytes:
    """Draw a zigzag along a random, nearly horizontal line."""
    row = _random_row(image, rng)
    rise = rng.integer(-5, 5)
    span = max(23, image.shape[1] - 5)
    length = math.sqrt(span * span + rise * rise)
    corners = [(0.0, 0.0), *((4.0 * i + 2, -2.0 if i % 2 else 2.0) for i in range(int((length - 2) / 4) + 1))]
    if length % 4:
        corners.append((length, corners[-1][1] / (2 * (length % 4))))
    sine, cosine = rise / length, span / length
    return _draw_polyline(image, [(a * cosine - b * sine + 2, a * sine + b * cosine + row) for a, b in corners])
