"""ImageNet-P: the frames of each perturbation, from an image whose short side is 256.

Each kernel is named as its perturbation, and returns the frames stacked.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy import float32

from build_c.corruptions import noise, portable, tones
from build_c.corruptions.buffers import to_bytes
from build_c.corruptions.filters import gauss, streak
from build_c.corruptions.jit import Bytes, Floats, kernel
from build_c.corruptions.resampling import affine_positions, sample, sample_among_zeros
from build_c.corruptions.spatter import liquid_layer, under_water
from build_c.corruptions.stream import Draws
from build_c.corruptions.weather import snowflakes, under_snow

SIDE = 224
_FRAMES = range(31)


def _corner(big: Bytes) -> tuple[int, int]:
    return round((big.shape[0] - SIDE) / 2), round((big.shape[1] - SIDE) / 2)


def crop(big: Bytes) -> Bytes:
    top, left = _corner(big)
    return big[top : top + SIDE, left : left + SIDE].copy()


@kernel
def _keep_inside(positions: Floats, last_column: float32, last_row: float32, inside: Bytes) -> None:
    columns, lines, half = positions[0], positions[1], float32(0.5)
    for i in range(len(inside)):
        x, y = columns[i], lines[i]
        inside[i] = (x >= -half) & (x < last_column + half) & (y >= -half) & (y < last_row + half)
        columns[i], lines[i] = min(max(x, float32(0)), last_column), min(max(y, float32(0)), last_row)


def affine(big: Bytes, *, angle: float = 0, shear: float = 0, scale: float = 1, shift: float = 0) -> Bytes:
    """The crop of Pillow's bilinear affine transform, whose own rounding may depend on the processor."""
    height, width, _ = big.shape
    (sine, cosine), (skew_sine, skew_cosine) = (
        portable.sin_cos_degrees(angle),
        portable.sin_cos_degrees(angle + shear),
    )
    divisor = scale * portable.sin_cos_degrees(shear)[1]
    a, b, d, e = skew_cosine / divisor, skew_sine / divisor, -sine / divisor, cosine / divisor
    # The published centre is half a pixel off; counted from pixel centres, that makes it (w/2, h/2).
    top, left = _corner(big)
    x, y = left - width / 2 - shift, top - height / 2
    matrix = a, b, a * x + b * y + width / 2, d, e, d * x + e * y + height / 2
    positions, inside = affine_positions(matrix, SIDE, SIDE, snap=False), np.empty((SIDE, SIDE), np.uint8)
    _keep_inside(positions.reshape(2, -1), float32(width - 1), float32(height - 1), inside.ravel())
    frame = sample(big, positions, nearest=False)
    if not inside.all():
        frame[inside == 0] = 0
    return frame


def _tilted(big: Bytes, degrees: float) -> Bytes:
    height, width, _ = big.shape
    sine, cosine = portable.sin_cos_degrees(degrees)
    focal, (top, left) = math.sqrt(width * width + height * height), _corner(big)
    # The rows of the map from (X, Y, 1) to the turned point, with the focal length added to its depth.
    across = cosine, 0.0, -sine
    down = -sine * sine, cosine, -sine * cosine
    depth = sine * cosine, sine, cosine * cosine + focal
    u = (np.arange(SIDE) + left - width / 2) / focal
    v = (np.arange(SIDE)[:, None] + top - height / 2) / focal
    a, b, c = (across[k] - u * depth[k] for k in range(3))
    d, e, f = (down[k] - v * depth[k] for k in range(3))
    determinant = a * e - b * d
    exact = np.stack([(b * f - c * e) / determinant + width / 2, (c * d - a * f) / determinant + height / 2])
    return to_bytes(sample_among_zeros(big, (np.floor(exact * 32 + 0.5) / 32).astype(float32)) + float32(0.5))


def _noisy(big: Bytes, draws: Draws, add_noise: Callable[..., Bytes], **strength: float) -> Bytes:
    image = crop(big)
    return np.stack([image, *(add_noise(image, draws, False, **strength) for _ in _FRAMES[1:])])


def gaussian_noise(big: Bytes, draws: Draws, nearest: bool, *, difficulty: int) -> Bytes:
    return _noisy(big, draws, noise.gaussian_noise, sigma=(0.03, 0.05, 0.08)[difficulty - 1])


def shot_noise(big: Bytes, draws: Draws, nearest: bool, *, difficulty: int) -> Bytes:
    return _noisy(big, draws, noise.shot_noise, photons=(300, 120, 60)[difficulty - 1])


def speckle_noise(big: Bytes, draws: Draws, nearest: bool, *, difficulty: int) -> Bytes:
    return _noisy(big, draws, noise.speckle_noise, sigma=(0.05, 0.10, 0.15)[difficulty - 1])


def motion_blur(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.stack([streak(crop(big), 10, 3, 4 * (i - 30)) for i in _FRAMES])


def gaussian_blur(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.stack([gauss(crop(big), 0.25 + 0.035 * i, cut=6, nearest=False) for i in _FRAMES])


def zoom_blur(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    total, frames = np.zeros((SIDE, SIDE, big.shape[2]), float32), []
    for i in _FRAMES:
        total += affine(big, scale=1 + 0.004 * i)
        frames.append(to_bytes(total / float32(i + 1)))
    return np.stack(frames)


def snow(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    image = crop(big)
    flakes = snowflakes(image, draws, mean=0.05, sigma=0.3, zoom=3, threshold=0.5)
    return np.stack([under_snow(image, streak(flakes, 14, 4, 4 * i - 150), 0.85, False) for i in _FRAMES])


def spatter(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    image, frames = crop(big), []
    liquid = liquid_layer(image, draws, mean=0.65, sigma=0.27, smooth=3.7, threshold=0.69)
    for _ in _FRAMES:
        frames.append(under_water(image, liquid, 0.6, False))
        tall = np.pad(liquid, ((2, 1), (0, 0), (0, 0)))
        liquid = (
            float32(0.7) * tall[:-3] + float32(0.15) * tall[1:-2] + float32(0.1) * tall[2:-1] + float32(0.05) * tall[3:]
        )
        liquid[liquid < 1e-12] = 0  # before the trails become denormal
    return np.stack(frames)


def brightness(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.stack([tones.brightness(crop(big), draws, False, shift=0.02 * (i - 15)) for i in _FRAMES])


def translate(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.stack([affine(big, shift=i - 20) for i in range(41)])


def rotate(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.stack([affine(big, angle=i - 15) for i in _FRAMES])


def tilt(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.stack([_tilted(big, i - 15) for i in _FRAMES])


def scale(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.stack([affine(big, scale=0.4 + 0.025 * i) for i in _FRAMES])


def shear(big: Bytes, draws: Draws, nearest: bool) -> Bytes:
    return np.stack([affine(big, shear=i - 15) for i in _FRAMES])
