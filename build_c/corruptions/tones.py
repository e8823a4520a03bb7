"""Corruptions of each pixel's tone or colour, whatever its neighbours."""

from functools import lru_cache

import numpy as np
from numpy import float32, uint8

from build_c.corruptions.buffers import readable, scratch, writable
from build_c.corruptions.jit import Bytes, Doubles, Floats, at, helper, kernel
from build_c.corruptions.lanes import (
    Lanes,
    greater,
    lesser,
    load16,
    load_pixels,
    rounded_if,
    store,
    store_pixels,
    where,
    zeros16,
)
from build_c.corruptions.stream import Draws

LUMA = (0.299, 0.587, 0.114)
UNIT_LEVELS = np.arange(256) / 255


def published_bytes(values: Doubles, nearest: bool) -> Bytes:
    """From the unit range to 8 bits, in the double precision of the published generators."""
    levels = np.minimum(np.maximum(values, 0), 1) * 255
    return (np.rint(levels) if nearest else levels).astype(uint8)


@helper
def luma(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


@kernel
def _contrast(image: Bytes, size: int, channels: int, factor: float, nearest: bool, means: Floats, out: Bytes) -> None:
    """`means` is filled with the channels' means in turn, 48 in all."""
    red = green = blue = 0
    for start in range(0, size, 48 << 16):  # runs short enough for the sums to be exact
        first = second = third = zeros16()
        for i in range(start, min(size, start + (48 << 16)), 48):
            first = first + load16(image, i)
            second = second + load16(image, i + 16) if i + 16 < size else second
            third = third + load16(image, i + 32) if i + 32 < size else third
        store(means, 0, first)
        store(means, 16, second)
        store(means, 32, third)
        for i in range(0, 48, 3):
            red, green, blue = red + int(means[at(i)]), green + int(means[at(i + 1)]), blue + int(means[at(i + 2)])
    if channels == 1:
        red = green = blue = red + green + blue
    count = size // channels
    for i in range(0, 48, 3):
        means[at(i)], means[at(i + 1)], means[at(i + 2)] = red / count, green / count, blue / count
    place = 0
    for i in range(0, size, 16):
        mean = load16(means, place)
        store(out, i, rounded_if((load16(image, i) - mean) * factor + mean, nearest))
        place = 0 if place == 32 else place + 16


def contrast(image: Bytes, draws: Draws, nearest: bool, *, factor: float) -> Bytes:
    out, flat = writable(image.shape)
    _contrast(readable(image), image.size, image.shape[2], float(factor), nearest, scratch("rows", 48), flat)
    return out


@kernel
def _brighten(image: Bytes, size: int, shift: float, out: Bytes) -> None:
    for i in range(0, size, 48):
        red, green, blue = load_pixels(image, i)
        value = greater(greater(red, green), blue)
        raised = lesser(greater(value + shift, 0), 255)
        # Hue and saturation stay, so each channel keeps its proportion of V. Black becomes grey.
        gain = raised / greater(value, 1)
        red, green = raised - (value - red) * gain, raised - (value - green) * gain
        store_pixels(out, i, red, green, raised - (value - blue) * gain)


@lru_cache(maxsize=64)
def _shift_table(shift: float, nearest: bool) -> Bytes:
    return published_bytes(UNIT_LEVELS + shift, nearest)


def brightness(image: Bytes, draws: Draws, nearest: bool, *, shift: float) -> Bytes:
    if image.shape[2] == 1:
        return _shift_table(shift, nearest).take(image)
    out, flat = writable(image.shape)
    _brighten(readable(image), image.size, 255.0 * shift, flat)
    return out


@kernel
def _saturate(image: Bytes, size: int, factor: float, shift: float, out: Bytes) -> None:
    for i in range(0, size, 48):
        red, green, blue = load_pixels(image, i)
        value = greater(greater(red, green), blue)
        spread = value - lesser(lesser(red, green), blue)
        # Grey has hue 0, so it turns red: green and blue fall as if they were the lowest channels.
        is_grey = where(spread > 0, 0, 1)
        gain = lesser(spread * factor + value * shift, value) / (spread + is_grey)
        green, blue = value - (value - green + is_grey) * gain, value - (value - blue + is_grey) * gain
        store_pixels(out, i, value - (value - red) * gain, green, blue)


def saturate(image: Bytes, draws: Draws, nearest: bool, *, factor: float, shift: float) -> Bytes:
    if image.shape[2] == 1:  # what the same picture in RGB would give, made grey again
        coloured = saturate(image.repeat(3, axis=2), draws, nearest, factor=factor, shift=shift)
        return greyscale(coloured, draws, nearest)[..., :1].copy()
    out, flat = writable(image.shape)
    _saturate(readable(image), image.size, float(factor), float(shift), flat)
    return out


@kernel
def _greyscale(image: Bytes, size: int, out: Bytes) -> None:
    for i in range(0, size, 48):
        level = rounded_if(luma(*load_pixels(image, i)), True)
        store_pixels(out, i, level, level, level)


def greyscale(image: Bytes, draws: Draws, nearest: bool) -> Bytes:
    """Rounded, so that a grey picture stays as it is."""
    if image.shape[2] == 1:
        return image.copy()
    out, flat = writable(image.shape)
    _greyscale(readable(image), image.size, flat)
    return out


@kernel
def rescale(field: Floats, offset: float, gain: float, threshold: float, ceiling: float) -> None:
    """In place: `offset + gain·value`, but 0 below `threshold`, and at most `ceiling`."""
    for i in range(len(field)):
        value = float32(offset) + float32(gain) * field[at(i)]
        value = value if value >= float32(threshold) else float32(0)
        field[at(i)] = value if value < float32(ceiling) else float32(ceiling)
