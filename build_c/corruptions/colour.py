"""Contrast, brightness, saturation and greyscale: corruptions that do not depend on a pixel's neighbours."""

from functools import lru_cache

import numpy as np
from numpy import float32, uint8

from build_c.corruptions.buffers import input_buffer, output_buffer, scratch
from build_c.corruptions.jit import Bytes, Doubles, Floats, at, inline, kernel
from build_c.corruptions.simd import (
    Vector,
    load16,
    load64,
    load_pixels,
    maximum,
    minimum,
    round_if,
    store,
    store_pixels,
    where,
    zeros16,
)
from build_c.corruptions.stream import Rng

LUMA = (0.299, 0.587, 0.114)
UNIT_LEVELS = np.arange(256) / 255


def unit_to_bytes(values: Doubles, rounded: bool) -> Bytes:
    """Convert values from 0..1 to uint8, in double precision like the published code."""
    levels = np.minimum(np.maximum(values, 0), 1) * 255
    return (np.rint(levels) if rounded else levels).astype(uint8)


@inline
def luma(red: Vector, green: Vector, blue: Vector) -> Vector:
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


@kernel
def _contrast(image: Bytes, size: int, channels: int, factor: float, rounded: bool, means: Floats, out: Bytes) -> None:
    """Find the mean of each channel, then scale around it. `means` is a work buffer for 32 RGB pixels."""
    red = green = blue = 0
    for start in range(0, size, 48 << 16):  # in chunks, so that the float32 sums are exact
        first = second = third = zeros16()
        for i in range(start, min(size, start + (48 << 16)), 48):
            first = first + load16(image, i)
            second = second + load16(image, i + 16) if i + 16 < size else second
            third = third + load16(image, i + 32) if i + 32 < size else third
        store(means, 0, first)
        store(means, 16, second)
        store(means, 32, third)
        for i in range(0, 48, 3):
            red = red + int(means[at(i)])
            green = green + int(means[at(i + 1)])
            blue = blue + int(means[at(i + 2)])
    if channels == 1:
        red = green = blue = red + green + blue
    count = size // channels
    for i in range(0, 96, 3):
        means[at(i)] = red / count
        means[at(i + 1)] = green / count
        means[at(i + 2)] = blue / count
    phase = 0
    for i in range(0, size, 64):
        mean = load64(means, phase)
        store(out, i, round_if((load64(image, i) - mean) * factor + mean, rounded))
        phase = 0 if phase == 32 else phase + 16


def contrast(image: Bytes, rng: Rng, *, factor: float, rounded: bool = False) -> Bytes:
    """Multiply each value's distance from the mean of its channel by `factor`."""
    out, flat = output_buffer(image.shape)
    _contrast(input_buffer(image), image.size, image.shape[2], float(factor), rounded, scratch("rows", 96), flat)
    return out


@kernel
def _brighten(image: Bytes, size: int, shift: float, out: Bytes) -> None:
    for i in range(0, size, 48):
        red, green, blue = load_pixels(image, i)
        value = maximum(maximum(red, green), blue)
        raised = minimum(maximum(value + shift, 0), 255)
        # Hue and saturation stay, so each channel keeps its proportion of V. Black becomes grey.
        gain = raised / maximum(value, 1)
        red = raised - (value - red) * gain
        green = raised - (value - green) * gain
        store_pixels(out, i, red, green, raised - (value - blue) * gain)


@lru_cache(maxsize=64)
def _shift_table(shift: float, rounded: bool) -> Bytes:
    return unit_to_bytes(UNIT_LEVELS + shift, rounded)


def brightness(image: Bytes, rng: Rng, *, shift: float, rounded: bool = False) -> Bytes:
    """Add `shift` to V in the HSV colour space, where white is 1."""
    if image.shape[2] == 1:
        return _shift_table(shift, rounded).take(image)
    out, flat = output_buffer(image.shape)
    _brighten(input_buffer(image), image.size, 255.0 * shift, flat)
    return out


@kernel
def _saturate(image: Bytes, size: int, factor: float, shift: float, out: Bytes) -> None:
    for i in range(0, size, 48):
        red, green, blue = load_pixels(image, i)
        value = maximum(maximum(red, green), blue)
        chroma = value - minimum(minimum(red, green), blue)
        # Grey has hue 0, so it turns red: green and blue fall as if they were the lowest channels.
        is_grey = where(chroma > 0, 0, 1)
        gain = minimum(chroma * factor + value * shift, value) / (chroma + is_grey)
        green = value - (value - green + is_grey) * gain
        blue = value - (value - blue + is_grey) * gain
        store_pixels(out, i, value - (value - red) * gain, green, blue)


def saturate(image: Bytes, rng: Rng, *, factor: float, shift: float) -> Bytes:
    """Replace S in the HSV colour space by `S * factor + shift`."""
    if image.shape[2] == 1:  # convert to RGB, and back to grey afterwards
        coloured = saturate(image.repeat(3, axis=2), rng, factor=factor, shift=shift)
        return greyscale(coloured, rng)[..., :1].copy()
    out, flat = output_buffer(image.shape)
    _saturate(input_buffer(image), image.size, float(factor), float(shift), flat)
    return out


@kernel
def _greyscale(image: Bytes, size: int, out: Bytes) -> None:
    for i in range(0, size, 48):
        level = round_if(luma(*load_pixels(image, i)), True)
        store_pixels(out, i, level, level, level)


def greyscale(image: Bytes, rng: Rng) -> Bytes:
    """Replace all channels by the luma. It is rounded, so that a grey image does not change."""
    if image.shape[2] == 1:
        return image.copy()
    out, flat = output_buffer(image.shape)
    _greyscale(input_buffer(image), image.size, flat)
    return out


@kernel
def rescale(field: Floats, offset: float, gain: float, threshold: float, ceiling: float) -> None:
    """Replace each value by `offset + gain * value`, then set it to 0 below `threshold`, and clip it at `ceiling`."""
    for i in range(len(field)):
        value = float32(offset) + float32(gain) * field[at(i)]
        value = value if value >= float32(threshold) else float32(0)
        field[at(i)] = value if value < float32(ceiling) else float32(ceiling)
