"""Patterns of sine waves, added to the image."""

import math

from build_c.corruptions import portable
from build_c.corruptions.c_bar.arithmetic import TURN, bearing, columns_from, cosine, sine
from build_c.corruptions.c_bar.layers import added, new_layers, shuffled, side_of
from build_c.corruptions.jit import Bytes, Floats, kernel
from build_c.corruptions.lanes import floor, load16, root, store, zeros16
from build_c.corruptions.stream import Draws


@kernel
def _plane_wave(per_column: float, per_row: float, phase: float, amplitude: float, out: Floats) -> None:
    for r in range(len(out)):
        start = (r * per_row + phase) % 1
        for c in range(0, out.shape[1], 16):
            store(out[r], c, amplitude * sine(columns_from(c) * per_column + start))


def single_frequency_greyscale(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    faster = draws.number(-0.5, 0.5)
    per_column, per_row = shuffled([faster, draws.number(-abs(faster), abs(faster))], draws)
    layers = new_layers(1, *image.shape[:2])
    _plane_wave(per_column, per_row, draws.number(0, 1), 19.6 * level, layers[0])
    return added(image, layers)


@kernel
def _rings(column: float, row: float, lobes: float, wobble: float, spacing: float, gain: float, out: Floats) -> None:
    for r in range(len(out)):
        down = r - row
        for c in range(0, out.shape[1], 16):
            store(out[r], c, bearing(columns_from(c) - column, down))
        for c in range(0, out.shape[1], 16):
            right = columns_from(c) - column
            distance = root(right * right + down * down) + wobble * sine(lobes * load16(out[r], c))
            rings = distance * (1 / spacing)
            store(out[r], c, gain * (rings - floor(rings) - 0.5))


def cocentric_sine_waves(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    height, width, _ = image.shape
    column, row, lobes = draws.number(0, width), draws.number(0, height), draws.number(0, 10)
    wobble, spacing = draws.numbers(0, side_of(image) / 10, 2)
    layers = new_layers(1, height, width)
    _rings(column, row, lobes, wobble, max(spacing, 1e-9), 12.8 * level, layers[0])
    return added(image, layers)


@kernel
def _plasma(time: float, sine_of_time: float, steps: int, decay: float, scale: float, gain: float, out: Floats) -> None:
    """A row's red and blue first hold its x and y. These, `time` and `scale` are in turns."""
    for r in range(out.shape[1]):
        reds, greens, blues = out[0, r], out[1, r], out[2, r]
        for c in range(0, len(reds), 16):
            store(reds, c, columns_from(c) * scale)
            store(blues, c, zeros16() + r * scale)
        frequency, phase, reach = 1.0, time, 1 / TURN
        for _ in range(steps):
            for c in range(0, len(reds), 16):
                x, y = load16(reds, c), load16(blues, c)
                a, b = reach * cosine(frequency * y + phase), reach * sine(frequency * x + phase)
                store(reds, c, x + (a - 0.3 * b))
                store(blues, c, y + (b + 0.3 * a))
            frequency, phase, reach = frequency * 1.93, phase / 1.15, reach / decay
        for c in range(0, len(reds), 16):
            x, y = load16(reds, c), load16(blues, c)
            store(reds, c, gain * sine(x - time))
            store(greens, c, gain * sine(0.5 * (x + y + sine_of_time / TURN)))
            store(blues, c, gain * sine(y + time))


def plasma_noise(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    time, steps, decay = draws.number(0, 6 * math.pi), draws.integer(4, 7), 2.25 - draws.number(0.5, 1)
    size, intensity = side_of(image) * draws.number(0.075, 0.2), 6.4 * level
    layers = new_layers(3, *image.shape[:2])
    _plasma(time / TURN, portable.sin_cos(time)[0], steps, decay, 1 / (size * TURN), intensity, layers)
    return added(image, layers, 1 - intensity / 255)
