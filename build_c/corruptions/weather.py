"""Snow, frost and fog."""

from functools import cache, lru_cache

import numpy as np
from numpy import float32, uint8

from build_c.corruptions import portable
from build_c.corruptions.assets import FROST_FILES, frost_photograph
from build_c.corruptions.filters import streak
from build_c.corruptions.jit import Bytes, Floats, at, byte, helper, kernel, rows
from build_c.corruptions.resampling import zoom_mean
from build_c.corruptions.stream import Draws
from build_c.corruptions.tones import LUMA, luma

_FROST_NAMES = tuple(FROST_FILES)


@kernel
def _flakes(field: Floats, mean: float32, sigma: float32, threshold: float32, out: Bytes) -> None:
    for i in range(len(out)):
        value = mean + sigma * field[i]
        out[i] = byte(value * float32(255) if value >= threshold else float32(0), False)


def snowflakes(image: Bytes, draws: Draws, mean: float, sigma: float, zoom: float, threshold: float) -> Bytes:
    field = zoom_mean(draws.normal((*image.shape[:2], 1)), (zoom,))
    flakes = np.empty(field.shape, uint8)
    _flakes(field.ravel(), float32(mean), float32(sigma), float32(threshold), flakes.ravel())
    return flakes


@helper
def _snowed(level: float32, grey: float32, veil: float32, snow: float32, nearest: bool) -> uint8:
    glare = max(level, float32(1.5) * grey + float32(127.5))
    return byte(level + veil * (glare - level) + snow, nearest)


@kernel
def _snow(image: Bytes, layer: Bytes, veil: float32, nearest: bool, both: Floats, out: Bytes) -> None:
    last = len(layer) - 1
    for i in range(len(layer)):
        both[i] = float32(layer[i]) + float32(layer[at(last - i)])  # and the layer turned by 180°
    if len(image) == len(layer):
        for i in range(len(layer)):
            out[i] = _snowed(float32(image[i]), float32(image[i]), veil, both[i], nearest)
    else:
        for i in range(len(layer)):
            red, green, blue = float32(image[3 * i]), float32(image[3 * i + 1]), float32(image[3 * i + 2])
            grey, snow = luma(red, green, blue), both[i]
            out[3 * i] = _snowed(red, grey, veil, snow, nearest)
            out[3 * i + 1] = _snowed(green, grey, veil, snow, nearest)
            out[3 * i + 2] = _snowed(blue, grey, veil, snow, nearest)


def under_snow(image: Bytes, layer: Bytes, keep: float, nearest: bool) -> Bytes:
    out = np.empty_like(image)
    _snow(image.ravel(), layer.ravel(), float32(1 - keep), nearest, np.empty(layer.size, float32), out.ravel())
    return out


def snow(
    image: Bytes, draws: Draws, nearest: bool, *, mean: float, sigma: float, zoom: float, threshold: float,
    blur_radius: int, blur_sigma: float, keep: float,
) -> Bytes:  # fmt: skip
    flakes = snowflakes(image, draws, mean, sigma, zoom, threshold)
    return under_snow(image, streak(flakes, blur_radius, blur_sigma, draws.number(-135, -45)), keep, nearest)


def rescaled_window(texture: Bytes, scale: float, top: int, left: int, height: int, width: int) -> Bytes:
    """Part of a texture as OpenCV would resize it: linear interpolation, with no antialiasing."""
    for axis, (start, count) in enumerate(((top, height), (left, width))):
        last = texture.shape[axis] - 1
        positions = np.clip((np.arange(start, start + count) + 0.5) / scale - 0.5, 0, last)
        lower = positions.astype(np.intp)
        share = (positions - lower).astype(float32).reshape(-1, *[1] * (2 - axis))
        first = texture.take(lower, axis).astype(float32, copy=False)
        texture = first + share * (texture.take(np.minimum(lower + 1, last), axis) - first)
    return np.ascontiguousarray(texture + float32(0.5), uint8)


@cache
def _frost_texture(name: str, scale: float, channels: int) -> Bytes:
    texture = frost_photograph(name)
    if channels == 1:
        # As OpenCV reads a grey image: libpng mixes the channels in linear light, libjpeg as they are.
        gamma, levels = 2.2 if name.endswith(".png") else 1.0, np.arange(256.0)
        light, bounds = (portable.exp(gamma * portable.log(np.maximum(x, 1e-9))) for x in (levels, levels + 0.5))
        mixed = sum((share * light)[texture[..., channel]] for channel, share in enumerate(LUMA))
        texture = np.asarray(np.searchsorted(bounds, mixed), uint8)[..., None]
    if scale == 1:
        return texture
    return rescaled_window(texture, scale, 0, 0, round(texture.shape[0] * scale), round(texture.shape[1] * scale))


@lru_cache(maxsize=8)
def _enlarged_texture(name: str, scale: float, channels: int, factor: int) -> Bytes:
    texture = _frost_texture(name, scale, channels)
    return rescaled_window(texture, factor, 0, 0, factor * texture.shape[0], factor * texture.shape[1])


@kernel
def _frost(
    image: Bytes,
    texture: Bytes,
    top: int,
    left: int,
    weights: tuple[float32, float32],
    nearest: bool,
    out: Bytes,
) -> None:
    for r in range(len(out)):
        source, patch, target = image[r], texture[top + r, left:], out[r]
        for i in range(len(target)):
            target[i] = byte(weights[0] * float32(source[i]) + weights[1] * float32(patch[i]), nearest)


def frost(
    image: Bytes,
    draws: Draws,
    nearest: bool,
    *,
    image_weight: float,
    frost_weight: float,
    texture_scale: float,
) -> Bytes:
    height, width, channels = image.shape
    name = _FROST_NAMES[draws.integer(0, len(_FROST_NAMES))]
    texture = _frost_texture(name, texture_scale, channels)
    # A photograph too small for the window is enlarged by the least whole factor that leaves room to move.
    factor = max(height // texture.shape[0], width // texture.shape[1]) + 1
    top, left = (
        draws.integer(0, factor * texture.shape[0] - height),
        draws.integer(0, factor * texture.shape[1] - width),
    )
    if factor > 3:  # too large to keep
        texture, top, left = rescaled_window(texture, factor, top, left, height, width), 0, 0
    elif factor > 1:
        texture = _enlarged_texture(name, texture_scale, channels, factor)
    out = np.empty_like(image)
    _frost(
        rows(image),
        rows(texture),
        top,
        left * channels,
        (float32(image_weight), float32(frost_weight)),
        nearest,
        rows(out),
    )
    return out


@kernel
def _refine(coarse: Floats, noise: Floats, amplitude: float32, centres: Floats, fine: Floats) -> None:
    """One step of diamond-square on a torus: the map at twice the resolution.

    Each map has its first column again at its end; `centres` has its last column again at its start.
    """
    n, quarter = len(coarse), float32(0.25)
    for r in range(n):
        upper, lower, drawn, centre = coarse[r], coarse[(r + 1) % n], noise[0, r], centres[r]
        for c in range(n):
            centre[c + 1] = ((upper[c] + upper[c + 1]) + (lower[c] + lower[c + 1])) * quarter + amplitude * drawn[c]
        centre[0] = centre[n]
    for r in range(n):
        upper, lower, centre, above = coarse[r], coarse[(r + 1) % n], centres[r], centres[(r + n - 1) % n]
        even, odd, along, down = fine[2 * r], fine[2 * r + 1], noise[1, r], noise[2, r]
        for c in range(n):
            even[2 * c] = upper[c]
            even[2 * c + 1] = (
                (above[c + 1] + centre[c + 1]) + (upper[c] + upper[c + 1])
            ) * quarter + amplitude * along[c]
        for c in range(n):
            odd[2 * c] = ((upper[c] + lower[c]) + (centre[c] + centre[c + 1])) * quarter + amplitude * down[c]
            odd[2 * c + 1] = centre[c + 1]
        even[2 * n], odd[2 * n] = even[0], odd[0]


def plasma(size: int, decay: float, draws: Draws) -> Floats:
    """Not yet rescaled, and with the first column again at the end."""
    noise, heights, wibble = draws.uniform((size * size - 1,)), np.zeros((1, 2), float32), 100.0
    while (n := len(heights)) < size:
        finer = np.empty((2 * n, 2 * n + 1), float32)
        # The published noise grows with the square of the wibble.
        _refine(
            heights,
            noise[n * n - 1 : 4 * n * n - 1].reshape(3, n, n),
            float32(wibble * wibble),
            np.empty_like(heights),
            finer,
        )
        heights, wibble = finer, wibble / decay
    return heights


@kernel
def _fog(
    image: Bytes,
    heights: Floats,
    channels: int,
    lowest: float32,
    depth: float32,
    dimming: float32,
    nearest: bool,
    out: Bytes,
) -> None:
    for r in range(len(out)):
        source, cloud, target = image[r], heights[r], out[r]
        if channels == 1:
            for c in range(len(target)):
                target[c] = byte((float32(source[c]) + (cloud[c] - lowest) * depth) * dimming, nearest)
        else:
            for c in range(len(target) // 3):
                haze = (cloud[c] - lowest) * depth
                target[3 * c] = byte((float32(source[3 * c]) + haze) * dimming, nearest)
                target[3 * c + 1] = byte((float32(source[3 * c + 1]) + haze) * dimming, nearest)
                target[3 * c + 2] = byte((float32(source[3 * c + 2]) + haze) * dimming, nearest)


def fog(image: Bytes, draws: Draws, nearest: bool, *, strength: float, decay: float, map_size: int) -> Bytes:
    heights = plasma(max(map_size, 1 << (max(image.shape[:2]) - 1).bit_length()), decay, draws)
    lowest, top, out = heights.min(), int(image.max()) / 255, np.empty_like(image)
    depth = float32(255 * strength / float(heights.max() - lowest))
    _fog(
        rows(image),
        heights,
        image.shape[2],
        lowest,
        depth,
        float32(top / (top + strength)),
        nearest,
        rows(out),
    )
    return out
