"""Snow and frost. Fog is in `fog.py`."""

import hashlib
import io
import json
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy import float32, uint8
from PIL import Image

from build_c.corruptions import portable
from build_c.corruptions.buffers import input_buffer, output_buffer, padded_copy, with_zeros
from build_c.corruptions.colour import LUMA, luma
from build_c.corruptions.filters import motion_filter
from build_c.corruptions.jit import Array, Bytes, Floats, inline, kernel
from build_c.corruptions.jpeg import jpeg_compression
from build_c.corruptions.resampling import zoom_mean, zoomed_part
from build_c.corruptions.simd import (
    Vector,
    load16,
    load_pixels,
    maximum,
    prefetch,
    reverse16,
    round_if,
    store,
    store_pixels,
    where,
)
from build_c.corruptions.stream import Rng, Stream
from build_c.errors import BuildCError

# The published generator has a sixth photograph, which it never chooses.
FROST_FILES: dict[str, str] = json.loads(Path(__file__).with_name("frost.json").read_bytes())  # name -> SHA-256


@kernel
def _flakes(field: Floats, count: int, mean: float, sigma: float, threshold: float, out: Bytes) -> None:
    for i in range(0, count, 16):
        value = mean + sigma * load16(field, i)
        store(out, i, where(value >= threshold, value * 255, 0))


def snowflakes(image: Bytes, rng: Rng, mean: float, sigma: float, zoom: float, threshold: float) -> Bytes:
    """Make a one-channel layer of flakes: normal noise, enlarged by `zoom`, and set to 0 below `threshold`."""
    field = zoom_mean(rng.normal((*image.shape[:2], 1), zoomed_part(len(image), zoom)), (zoom,))
    flakes, flat = output_buffer(field.shape)
    _flakes(input_buffer(field), field.size, float(mean), float(sigma), float(threshold), flat)
    return flakes


@inline
def _whiten(levels: Vector, glare: Vector, veil: float, snow: Vector, rounded: bool) -> Vector:
    """Blend the levels towards `max(levels, glare)` with the weight `veil`, and add the snow."""
    return round_if(levels + veil * (maximum(levels, glare) - levels) + snow, rounded)


@kernel
def _snow(
    image: Bytes, count: int, channels: int, layer: Bytes, turned: Bytes, veil: float, rounded: bool, out: Bytes
) -> None:
    """Do the work of `add_snow`.

    `turned` is the layer again, shifted so that it ends on a whole vector. Reading it backwards rotates it by 180°.
    """
    last = (count - 1) & -16
    for i in range(0, count, 16):
        snow = load16(layer, i) + reverse16(load16(turned, last - i))
        if channels == 1:
            levels = load16(image, i)
            store(out, i, _whiten(levels, 1.5 * levels + 127.5, veil, snow, rounded))
        else:
            red, green, blue = load_pixels(image, 3 * i)
            glare = 1.5 * luma(red, green, blue) + 127.5
            red = _whiten(red, glare, veil, snow, rounded)
            green = _whiten(green, glare, veil, snow, rounded)
            store_pixels(out, 3 * i, red, green, _whiten(blue, glare, veil, snow, rounded))


def add_snow(image: Bytes, layer: Bytes, keep: float, rounded: bool) -> Bytes:
    """Whiten an image, keeping the fraction `keep` of it, and add a snow layer twice: once rotated by 180°."""
    count, values = layer.size, input_buffer(layer)
    turned = np.concatenate([np.zeros(-count % 16, uint8), values]) if count % 16 else values
    out, flat = output_buffer(image.shape)
    _snow(input_buffer(image), count, image.shape[2], values, turned, 1.0 - keep, rounded, flat)
    return out


def snow(
    image: Bytes, rng: Rng, *, mean: float, sigma: float, zoom: float, threshold: float, blur_radius: int,
    blur_sigma: float, keep: float, rounded: bool = False,
) -> Bytes:  # fmt: skip
    """Add falling snow: random flakes, with motion blur at a random angle within 45° of the vertical."""
    flakes = snowflakes(image, rng, mean, sigma, zoom, threshold)
    return add_snow(image, motion_filter(flakes, blur_radius, blur_sigma, rng.number(-135, -45)), keep, rounded)


@cache
def frost_photograph(name: str) -> Bytes:
    """Read one of the frost photographs. hatch_build.py adds them to the package when build-c is installed."""
    path = Path(__file__).with_name("frost") / name
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != FROST_FILES[name]:
        raise BuildCError(
            f"frost needs the photograph {path}, which is missing or changed; install build-c again with pip."
        )
    return np.array(Image.open(io.BytesIO(content)).convert("RGB"))


def rescaled_window(texture: Bytes, scale: float, top: int, left: int, height: int, width: int) -> Bytes:
    """Return a window of a texture that is resized by `scale`, like `cv2.resize`: bilinear, without anti-aliasing."""
    down, along = (
        np.clip((np.arange(start, start + count) + 0.5) / scale - 0.5, 0, size - 1)
        for start, count, size in zip((top, left), (height, width), texture.shape, strict=False)
    )
    skipped = int(along[0])
    # Crop the columns first, so that a narrow window needs little memory.
    part: Array = texture[:, skipped : int(along[-1]) + 2]
    for axis, positions in enumerate((down, along - skipped)):
        lower = positions.astype(np.intp)
        weight = (positions - lower).astype(float32).reshape(-1, *[1] * (2 - axis))
        first = part.take(lower, axis).astype(float32, copy=False)
        part = first + weight * (part.take(lower + 1, axis, mode="clip") - first)
    return padded_copy((part + float32(0.5)).astype(uint8))


@cache
def frost_texture(name: str, scale: float, channels: int) -> Bytes:
    """Return a frost photograph in grey or RGB, resized by `scale`."""
    texture = frost_photograph(name)
    if channels == 1:
        # Match OpenCV's greyscale reading: libpng mixes the channels in linear light, and libjpeg without gamma.
        gamma = 2.2 if name.endswith(".png") else 1.0
        levels = np.arange(256.0)
        light, bounds = (portable.exp(gamma * portable.log(np.maximum(x, 1e-9))) for x in (levels, levels + 0.5))
        mixed = sum((weight * light)[texture[..., channel]] for channel, weight in enumerate(LUMA))
        texture = np.asarray(np.searchsorted(bounds, mixed), uint8)[..., None]
    if scale == 1:
        return padded_copy(texture)
    return rescaled_window(texture, scale, 0, 0, round(texture.shape[0] * scale), round(texture.shape[1] * scale))


@cache
def _recompressed_texture(name: str, scale: float, channels: int) -> Bytes:
    """CCC's generator saves the photographs again before it reads them, which changes those that are JPEG files."""
    texture = frost_texture(name, scale, channels)
    return jpeg_compression(texture, Stream(0, "", 0, ""), quality=75) if name.endswith(".jpg") else texture


@lru_cache(maxsize=8)
def _enlarged_texture(name: str, scale: float, channels: int, factor: int) -> Bytes:
    texture = frost_texture(name, scale, channels)
    return rescaled_window(texture, factor, 0, 0, factor * texture.shape[0], factor * texture.shape[1])


@kernel
def _frost(
    image: Bytes, height: int, width: int, texture: Bytes, start: int, stride: int, image_weight: float,
    frost_weight: float, rounded: bool, out: Bytes,
) -> None:  # fmt: skip
    for r in range(height):
        for i in range(0, width, 16):
            prefetch(texture, start + (r + 4) * stride + i)  # the processor does not foresee the jumps between rows
            levels, added = load16(image, r * width + i), load16(texture, start + r * stride + i)
            store(out, r * width + i, round_if(image_weight * levels + frost_weight * added, rounded))


def add_frost(
    image: Bytes, texture: Bytes, top: int, left: int, image_weight: float, frost_weight: float, rounded: bool
) -> Bytes:
    """Return the weighted sum of an image and the window of `texture` that starts at (top, left)."""
    height, width, channels = image.shape
    stride, weights = texture.shape[1] * channels, (float(image_weight), float(frost_weight))
    out, flat = output_buffer(image.shape)
    start = top * stride + left * channels
    _frost(input_buffer(image), height, width * channels, with_zeros(texture), start, stride, *weights, rounded, flat)
    return out


def choose_photograph(rng: Rng) -> str:
    """Return the name of a random frost photograph."""
    return list(FROST_FILES)[rng.integer(0, len(FROST_FILES))]


def frost(
    image: Bytes, rng: Rng, *, image_weight: float, frost_weight: float, texture_scale: float,
    rounded: bool = False, recompressed: bool = False,
) -> Bytes:  # fmt: skip
    """Blend the image with a random window of a random frost photograph."""
    height, width, channels = image.shape
    name = choose_photograph(rng)
    texture = (_recompressed_texture if recompressed else frost_texture)(name, texture_scale, channels)
    # Enlarge the photograph by the smallest integer factor that makes it larger than the image.
    factor = max(height // texture.shape[0], width // texture.shape[1]) + 1
    top = rng.integer(0, factor * texture.shape[0] - height)
    left = rng.integer(0, factor * texture.shape[1] - width)
    if factor > 3:  # too large to cache
        texture = rescaled_window(texture, factor, top, left, height, width)
        top = 0
        left = 0
    elif factor > 1:
        texture = _enlarged_texture(name, texture_scale, channels, factor)
    return add_frost(image, texture, top, left, image_weight, frost_weight, rounded)
