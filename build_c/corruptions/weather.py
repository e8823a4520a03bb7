"""Snow, frost and fog."""

from functools import cache, lru_cache

import numpy as np
from numpy import float32, uint8

from build_c.corruptions import portable
from build_c.corruptions.assets import FROST_FILES, frost_photograph
from build_c.corruptions.buffers import readable, writable
from build_c.corruptions.filters import streak
from build_c.corruptions.jit import Array, Bytes, Floats, at, byte, helper, kernel
from build_c.corruptions.lanes import (
    Lanes,
    greater,
    in_every_channel,
    load16,
    load48,
    load_pixels,
    reversed16,
    rounded_if,
    store,
    store_pixels,
    where,
)
from build_c.corruptions.plasma import plasma
from build_c.corruptions.resampling import zoom_mean, zoomed_part
from build_c.corruptions.stream import Draws
from build_c.corruptions.tones import LUMA, luma

_FROST_NAMES = tuple(FROST_FILES)


@kernel
def _flakes(field: Floats, count: int, mean: float, sigma: float, threshold: float, out: Bytes) -> None:
    for i in range(0, count, 16):
        value = mean + sigma * load16(field, i)
        store(out, i, where(value >= threshold, value * 255, 0))


def snowflakes(image: Bytes, draws: Draws, mean: float, sigma: float, zoom: float, threshold: float) -> Bytes:
    field = zoom_mean(draws.normal((*image.shape[:2], 1), zoomed_part(len(image), zoom)), (zoom,))
    flakes, flat = writable(field.shape)
    _flakes(readable(field), field.size, float(mean), float(sigma), float(threshold), flat)
    return flakes


@helper
def _veiled(levels: Lanes, glare: Lanes, veil: float, snow: Lanes, nearest: bool) -> Lanes:
    return rounded_if(levels + veil * (greater(levels, glare) - levels) + snow, nearest)


@kernel
def _snow(
    image: Bytes, count: int, channels: int, layer: Bytes, turned: Bytes, veil: float, nearest: bool, out: Bytes
) -> None:
    """`turned` is the layer again, ending on a whole vector. Read backwards, it is turned by 180°."""
    last = (count - 1) & -16
    for i in range(0, count, 16):
        snow = load16(layer, i) + reversed16(load16(turned, last - i))
        if channels == 1:
            levels = load16(image, i)
            store(out, i, _veiled(levels, 1.5 * levels + 127.5, veil, snow, nearest))
        else:
            red, green, blue = load_pixels(image, 3 * i)
            glare = 1.5 * luma(red, green, blue) + 127.5
            red, green = _veiled(red, glare, veil, snow, nearest), _veiled(green, glare, veil, snow, nearest)
            store_pixels(out, 3 * i, red, green, _veiled(blue, glare, veil, snow, nearest))


def under_snow(image: Bytes, layer: Bytes, keep: float, nearest: bool) -> Bytes:
    count, values = layer.size, readable(layer)
    turned = np.concatenate([np.zeros(-count % 16, uint8), values]) if count % 16 else values
    out, flat = writable(image.shape)
    _snow(readable(image), count, image.shape[2], values, turned, 1.0 - keep, nearest, flat)
    return out


def snow(
    image: Bytes, draws: Draws, nearest: bool, *, mean: float, sigma: float, zoom: float, threshold: float,
    blur_radius: int, blur_sigma: float, keep: float,
) -> Bytes:  # fmt: skip
    flakes = snowflakes(image, draws, mean, sigma, zoom, threshold)
    return under_snow(image, streak(flakes, blur_radius, blur_sigma, draws.number(-135, -45)), keep, nearest)


def rescaled_window(texture: Bytes, scale: float, top: int, left: int, height: int, width: int) -> Bytes:
    """Part of a texture as OpenCV would resize it: linear interpolation, with no antialiasing."""
    down, along = (
        np.clip((np.arange(start, start + count) + 0.5) / scale - 0.5, 0, size - 1)
        for start, count, size in zip((top, left), (height, width), texture.shape, strict=False)
    )
    skipped = int(along[0])
    # Cut first, or a thin, tall window would take the memory of a wide one.
    part: Array = texture[:, skipped : int(along[-1]) + 2]
    for axis, positions in enumerate((down, along - skipped)):
        lower = positions.astype(np.intp)
        share = (positions - lower).astype(float32).reshape(-1, *[1] * (2 - axis))
        first = part.take(lower, axis).astype(float32, copy=False)
        part = first + share * (part.take(lower + 1, axis, mode="clip") - first)
    return np.ascontiguousarray(part + float32(0.5), uint8)


@cache
def frost_texture(name: str, scale: float, channels: int) -> Bytes:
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
    texture = frost_texture(name, scale, channels)
    return rescaled_window(texture, factor, 0, 0, factor * texture.shape[0], factor * texture.shape[1])


@kernel
def _frost(
    image: Bytes, texture: Bytes, top: int, left: int, image_weight: float, frost_weight: float, nearest: bool,
    out: Bytes,
) -> None:  # fmt: skip
    height, columns, channels = image.shape
    width, stride = columns * channels, texture.shape[1] * channels
    levels, frost, target = image.flat, texture.flat, out.flat
    for r in range(height):
        start = (top + r) * stride + left * channels
        for i in range(width):
            own, added = float32(levels[at(r * width + i)]), float32(frost[at(start + i)])
            target[at(r * width + i)] = byte(float32(image_weight) * own + float32(frost_weight) * added, nearest)


def under_frost(
    image: Bytes, texture: Bytes, top: int, left: int, image_weight: float, frost_weight: float, nearest: bool
) -> Bytes:
    out = np.empty(image.shape, uint8)
    _frost(image, texture, top, left, float(image_weight), float(frost_weight), nearest, out)
    return out


def draw_photograph(draws: Draws) -> str:
    return _FROST_NAMES[draws.integer(0, len(_FROST_NAMES))]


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
    name = draw_photograph(draws)
    texture = frost_texture(name, texture_scale, channels)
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
    return under_frost(image, texture, top, left, image_weight, frost_weight, nearest)


@kernel
def _fog(
    image: Bytes, height: int, width: int, channels: int, heights: Floats, stride: int, lowest: float, depth: float,
    dimming: float, nearest: bool, out: Bytes,
) -> None:  # fmt: skip
    for r in range(height):
        for c in range(0, width, 16):
            i, haze = r * width + c, (load16(heights, r * stride + c) - lowest) * depth
            if channels == 1:
                store(out, i, rounded_if((load16(image, i) + haze) * dimming, nearest))
            else:
                store(out, 3 * i, rounded_if((load48(image, 3 * i) + in_every_channel(haze)) * dimming, nearest))


@kernel
def _brightest(levels: Bytes) -> int:
    most = uint8(0)
    for i in range(len(levels)):
        most = max(most, levels[at(i)])
    return int(most)


def fog(image: Bytes, draws: Draws, nearest: bool, *, strength: float, decay: float, map_size: int) -> Bytes:
    height, width, channels = image.shape
    size = 1 << (max(height, width, map_size) - 1).bit_length()
    heights, stride, lowest, span = plasma(size, decay, draws, height, width)
    top, (out, flat) = _brightest(image.ravel()) / 255, writable(image.shape)
    # A map of one point is flat, and black with no fog stays black.
    depth, dimming = 255 * strength / span if span else 0.0, top / (top + strength) if top else 0.0
    _fog(readable(image), height, width, channels, heights, stride, lowest, depth, dimming, nearest, flat)
    return out
