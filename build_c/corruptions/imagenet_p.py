"""The perturbation sequences of ImageNet-P.

Each takes an image whose short side is 256, and returns frames of 224×224 as an array of shape (frames, H, W, C).
"""

import math
from collections.abc import Callable

import numpy as np
from numpy import float32

from build_c.corruptions import colour, noise, portable
from build_c.corruptions.buffers import to_bytes
from build_c.corruptions.filters import gaussian_filter, motion_filter
from build_c.corruptions.jit import Bytes, Floats, kernel
from build_c.corruptions.resampling import affine_positions, sample, sample_zero_padded
from build_c.corruptions.spatter import add_water, liquid_layer
from build_c.corruptions.stream import Rng
from build_c.corruptions.weather import add_snow, snowflakes

SIDE = 224
_FRAMES = range(31)


def _crop_corner(image: Bytes) -> tuple[int, int]:
    """Return the top and the left of the centre crop."""
    return round((image.shape[0] - SIDE) / 2), round((image.shape[1] - SIDE) / 2)


def crop(image: Bytes) -> Bytes:
    """Return the central 224×224 pixels."""
    top, left = _crop_corner(image)
    return image[top : top + SIDE, left : left + SIDE].copy()


@kernel
def _clamp_positions(positions: Floats, last_column: float32, last_row: float32, inside: Bytes) -> None:
    """Record which positions are `inside` the image, then clamp them all to it."""
    columns, lines, half = positions[0], positions[1], float32(0.5)
    for i in range(len(inside)):
        x, y = columns[i], lines[i]
        inside[i] = (x >= -half) & (x < last_column + half) & (y >= -half) & (y < last_row + half)
        columns[i] = min(max(x, float32(0)), last_column)
        lines[i] = min(max(y, float32(0)), last_row)


def affine(image: Bytes, *, angle: float = 0, shear: float = 0, scale: float = 1, shift: float = 0) -> Bytes:
    """Apply Pillow's bilinear affine transform, and crop the centre. Angles are in degrees.

    Pillow is not called, because its rounding may depend on the processor.
    """
    height, width, _ = image.shape
    sine, cosine = portable.sin_cos_degrees(angle)
    skew_sine, skew_cosine = portable.sin_cos_degrees(angle + shear)
    divisor = scale * portable.sin_cos_degrees(shear)[1]
    a = skew_cosine / divisor
    b = skew_sine / divisor
    d = -sine / divisor
    e = cosine / divisor
    # The published centre is off by half a pixel. Counted from pixel centres, it is (width / 2, height / 2).
    top, left = _crop_corner(image)
    x, y = left - width / 2 - shift, top - height / 2
    matrix = a, b, a * x + b * y + width / 2, d, e, d * x + e * y + height / 2
    positions = affine_positions(matrix, SIDE, SIDE, snap=False)
    inside = np.empty((SIDE, SIDE), np.uint8)
    _clamp_positions(positions.reshape(2, -1), float32(width - 1), float32(height - 1), inside.ravel())
    frame = sample(image, positions, dtype=np.uint8)
    if not inside.all():
        frame[inside == 0] = 0
    return frame


def _tilt_frame(image: Bytes, degrees: float) -> Bytes:
    """Rotate the image's plane in 3-D around both of its axes, project it, and crop the centre."""
    height, width, _ = image.shape
    sine, cosine = portable.sin_cos_degrees(degrees)
    focal = math.sqrt(width * width + height * height)
    top, left = _crop_corner(image)
    # The rows of the matrix that maps (X, Y, 1) to the rotated point, with the focal length added to its depth.
    across = cosine, 0.0, -sine
    down = -sine * sine, cosine, -sine * cosine
    depth = sine * cosine, sine, cosine * cosine + focal
    u = (np.arange(SIDE) + left - width / 2) / focal
    v = (np.arange(SIDE)[:, None] + top - height / 2) / focal
    a, b, c = (across[k] - u * depth[k] for k in range(3))
    d, e, f = (down[k] - v * depth[k] for k in range(3))
    determinant = a * e - b * d
    exact = np.stack([(b * f - c * e) / determinant + width / 2, (c * d - a * f) / determinant + height / 2])
    return to_bytes(sample_zero_padded(image, (np.floor(exact * 32 + 0.5) / 32).astype(float32)) + float32(0.5))


def _noise_frames(image: Bytes, rng: Rng, add_noise: Callable[..., Bytes], **parameters: float) -> Bytes:
    """Return the clean crop, followed by copies of it with independent noise."""
    cropped = crop(image)
    return np.stack([cropped, *(add_noise(cropped, rng, **parameters) for _ in _FRAMES[1:])])


def gaussian_noise(image: Bytes, rng: Rng, *, difficulty: int) -> Bytes:
    return _noise_frames(image, rng, noise.gaussian_noise, sigma=(0.03, 0.05, 0.08)[difficulty - 1])


def shot_noise(image: Bytes, rng: Rng, *, difficulty: int) -> Bytes:
    return _noise_frames(image, rng, noise.shot_noise, photons=(300, 120, 60)[difficulty - 1])


def speckle_noise(image: Bytes, rng: Rng, *, difficulty: int) -> Bytes:
    return _noise_frames(image, rng, noise.speckle_noise, sigma=(0.05, 0.10, 0.15)[difficulty - 1])


def motion_blur(image: Bytes, rng: Rng) -> Bytes:
    """Turn the direction of a motion blur by 4° in each frame."""
    return np.stack([motion_filter(crop(image), 10, 3, 4 * (i - 30)) for i in _FRAMES])


def gaussian_blur(image: Bytes, rng: Rng) -> Bytes:
    """Blur a little more in each frame."""
    return np.stack([gaussian_filter(crop(image), 0.25 + 0.035 * i, truncate=6, dtype=np.uint8) for i in _FRAMES])


def zoom_blur(image: Bytes, rng: Rng) -> Bytes:
    """Make each frame the mean of all zooms so far, which grow by 0.4% a frame."""
    total, frames = np.zeros((SIDE, SIDE, image.shape[2]), float32), []
    for i in _FRAMES:
        total += affine(image, scale=1 + 0.004 * i)
        frames.append(to_bytes(total / float32(i + 1)))
    return np.stack(frames)


def snow(image: Bytes, rng: Rng) -> Bytes:
    """Turn the direction of the same snowflakes by 4° in each frame."""
    cropped = crop(image)
    flakes = snowflakes(cropped, rng, mean=0.05, sigma=0.3, zoom=3, threshold=0.5)
    return np.stack([add_snow(cropped, motion_filter(flakes, 14, 4, 4 * i - 150), 0.85, False) for i in _FRAMES])


def spatter(image: Bytes, rng: Rng) -> Bytes:
    """Let water drops run down the image."""
    cropped, frames = crop(image), []
    liquid = liquid_layer(cropped, rng, mean=0.65, sigma=0.27, smooth=3.7, threshold=0.69)
    for _ in _FRAMES:
        frames.append(add_water(cropped, liquid, 0.6, False))
        tall = np.pad(liquid, ((2, 1), (0, 0), (0, 0)))
        liquid = (
            float32(0.7) * tall[:-3] + float32(0.15) * tall[1:-2] + float32(0.1) * tall[2:-1] + float32(0.05) * tall[3:]
        )
        liquid[liquid < 1e-12] = 0  # before the trails become denormal
    return np.stack(frames)


def brightness(image: Bytes, rng: Rng) -> Bytes:
    """Shift the brightness from −0.3 to 0.3."""
    return np.stack([colour.brightness(crop(image), rng, shift=0.02 * (i - 15)) for i in _FRAMES])


def translate(image: Bytes, rng: Rng) -> Bytes:
    """Shift horizontally from −20 to 20 pixels."""
    return np.stack([affine(image, shift=i - 20) for i in range(41)])


def rotate(image: Bytes, rng: Rng) -> Bytes:
    """Rotate from −15° to 15°."""
    return np.stack([affine(image, angle=i - 15) for i in _FRAMES])


def tilt(image: Bytes, rng: Rng) -> Bytes:
    """Tilt in 3-D from −15° to 15°."""
    return np.stack([_tilt_frame(image, i - 15) for i in _FRAMES])


def scale(image: Bytes, rng: Rng) -> Bytes:
    """Zoom from 0.4 to 1.15."""
    return np.stack([affine(image, scale=0.4 + 0.025 * i) for i in _FRAMES])


def shear(image: Bytes, rng: Rng) -> Bytes:
    """Shear from −15° to 15°."""
    return np.stack([affine(image, shear=i - 15) for i in _FRAMES])
