"""Corruptions of each pixel's tone or colour, whatever its neighbours."""

from functools import lru_cache

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.jit import Bytes, Doubles, Floats, byte, helper, kernel
from build_c.corruptions.stream import Draws

LUMA = (0.299, 0.587, 0.114)
UNIT_LEVELS = np.arange(256) / 255


def published_bytes(values: Doubles, nearest: bool) -> Bytes:
    """From the unit range to 8 bits, in the double precision of the published generators."""
    levels = np.minimum(np.maximum(values, 0), 1) * 255
    return (np.rint(levels) if nearest else levels).astype(uint8)


@helper
def luma(red: float32, green: float32, blue: float32) -> float32:
    return float32(LUMA[0]) * red + float32(LUMA[1]) * green + float32(LUMA[2]) * blue


@kernel
def _channel_sums(image: Bytes, channels: int) -> tuple[int, int, int]:
    red = green = blue = 0
    for start in range(0, len(image), 3 << 20):  # runs short enough for 32-bit sums
        run, a, b, c = image[start : start + (3 << 20)], int32(0), int32(0), int32(0)
        if channels == 3:
            for i in range(len(run) // 3):
                a = int32(a + int32(run[3 * i]))
                b = int32(b + int32(run[3 * i + 1]))
                c = int32(c + int32(run[3 * i + 2]))
        else:
            for i in range(len(run)):
                a = int32(a + int32(run[i]))
        red, green, blue = red + int(a), green + int(b), blue + int(c)
    return red, green, blue


@kernel
def _contrast(
    image: Bytes,
    means: tuple[float, float, float],
    channels: int,
    factor: float32,
    nearest: bool,
    pattern: Floats,
    out: Bytes,
) -> None:
    for i in range(len(pattern)):
        pattern[i] = float32(means[i % channels])
    for start in range(0, len(out), len(pattern)):
        run, target = image[start : start + len(pattern)], out[start:]
        for i in range(len(run)):
            target[i] = byte((float32(run[i]) - pattern[i]) * factor + pattern[i], nearest)


def contrast(image: Bytes, draws: Draws, nearest: bool, *, factor: float) -> Bytes:
    height, width, channels = image.shape
    red, green, blue = (total / (height * width) for total in _channel_sums(image.ravel(), channels))
    out = np.empty_like(image)
    _contrast(
        image.ravel(),
        (red, green, blue),
        channels,
        float32(factor),
        nearest,
        np.empty(384, float32),
        out.ravel(),
    )
    return out


@kernel
def _brighten(image: Bytes, shift: float32, out: Bytes) -> None:
    for i in range(len(out) // 3):
        red, green, blue = float32(image[3 * i]), float32(image[3 * i + 1]), float32(image[3 * i + 2])
        value = max(red, green, blue)
        raised = min(max(value + shift, float32(0)), float32(255))
        # Hue and saturation stay, so each channel keeps its proportion of V. Black becomes grey.
        gain = raised / max(value, float32(1))
        out[3 * i] = uint8(int32(raised - (value - red) * gain))
        out[3 * i + 1] = uint8(int32(raised - (value - green) * gain))
        out[3 * i + 2] = uint8(int32(raised - (value - blue) * gain))


@lru_cache(maxsize=64)
def _shift_table(shift: float, nearest: bool) -> Bytes:
    return published_bytes(UNIT_LEVELS + shift, nearest)


def brightness(image: Bytes, draws: Draws, nearest: bool, *, shift: float) -> Bytes:
    if image.shape[2] == 1:
        return _shift_table(shift, nearest).take(image)
    out = np.empty_like(image)
    _brighten(image.ravel(), float32(255 * shift), out.ravel())
    return out


@kernel
def _saturate(image: Bytes, factor: float32, shift: float32, out: Bytes) -> None:
    for i in range(len(out) // 3):
        red, green, blue = float32(image[3 * i]), float32(image[3 * i + 1]), float32(image[3 * i + 2])
        value = max(red, green, blue)
        spread = value - min(red, green, blue)
        new_spread = min(spread * factor + value * shift, value)
        # Grey has hue 0, so it turns red: green and blue fall as if they were the lowest channels.
        is_grey = float32(1) if spread == float32(0) else float32(0)
        gain = new_spread / (spread + is_grey)
        out[3 * i] = byte(value - (value - red) * gain, False)
        out[3 * i + 1] = byte(value - (value - green + is_grey) * gain, False)
        out[3 * i + 2] = byte(value - (value - blue + is_grey) * gain, False)


def saturate(image: Bytes, draws: Draws, nearest: bool, *, factor: float, shift: float) -> Bytes:
    if image.shape[2] == 1:  # what the same picture in RGB would give, made grey again
        return greyscale(saturate(image.repeat(3, axis=2), draws, nearest, factor=factor, shift=shift), draws, nearest)[
            ..., :1
        ].copy()
    out = np.empty_like(image)
    _saturate(image.ravel(), float32(factor), float32(shift), out.ravel())
    return out


@kernel
def _greyscale(image: Bytes, out: Bytes) -> None:
    for i in range(len(out) // 3):
        level = byte(luma(float32(image[3 * i]), float32(image[3 * i + 1]), float32(image[3 * i + 2])), True)
        out[3 * i] = out[3 * i + 1] = out[3 * i + 2] = level


def greyscale(image: Bytes, draws: Draws, nearest: bool) -> Bytes:
    """Rounded, so that a grey picture stays as it is."""
    out = image.copy()
    if image.shape[2] == 3:
        _greyscale(image.ravel(), out.ravel())
    return out
