"""Patterns that are drawn over the image: waves, stars, squares and lines."""

import math

import numpy as np
from numpy import int32, uint8

from build_c.corruptions import portable
from build_c.corruptions.buffers import scratch
from build_c.corruptions.c_bar.layers import add_layers, fade_to, new_layers, shuffled, side_of
from build_c.corruptions.c_bar.simd_math import (
    TURN,
    as_table,
    atan2,
    columns_from,
    cosine,
    look_up,
    modulo,
    power,
    sine,
)
from build_c.corruptions.jit import Array, Bytes, Floats, Integers, inline, kernel
from build_c.corruptions.simd import floor, load16, minimum, sqrt, store, where, zeros16
from build_c.corruptions.stream import Rng

_GREY = 128


@kernel
def _plane_wave(per_column: float, per_row: float, phase: float, amplitude: float, out: Floats) -> None:
    for r in range(len(out)):
        start = (r * per_row + phase) % 1
        for c in range(0, out.shape[1], 16):
            store(out[r], c, amplitude * sine(columns_from(c) * per_column + start))


def single_frequency_greyscale(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Add a grey sine wave with a random frequency, direction and phase."""
    faster = rng.number(-0.5, 0.5)
    per_column, per_row = shuffled([faster, rng.number(-abs(faster), abs(faster))], rng)
    layers = new_layers(1, *image.shape[:2])
    _plane_wave(per_column, per_row, rng.number(0, 1), 19.6 * level, layers[0])
    return add_layers(image, layers)


@kernel
def _rings(column: float, row: float, lobes: float, wobble: float, spacing: float, gain: float, out: Floats) -> None:
    """Fill a layer with a sawtooth wave of the distance from a centre. A sine of the angle makes the rings wobble."""
    for r in range(len(out)):
        down = r - row
        for c in range(0, out.shape[1], 16):
            store(out[r], c, atan2(columns_from(c) - column, down))
        for c in range(0, out.shape[1], 16):
            right = columns_from(c) - column
            distance = sqrt(right * right + down * down) + wobble * sine(lobes * load16(out[r], c))
            rings = distance * (1 / spacing)
            store(out[r], c, gain * (rings - floor(rings) - 0.5))


def cocentric_sine_waves(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Add wavy rings around a random centre."""
    height, width, _ = image.shape
    column = rng.number(0, width)
    row = rng.number(0, height)
    lobes = rng.number(0, 10)
    wobble, spacing = rng.numbers(0, side_of(image) / 10, 2)
    layers = new_layers(1, height, width)
    _rings(column, row, lobes, wobble, max(spacing, 1e-9), 12.8 * level, layers[0])
    return add_layers(image, layers)


@kernel
def _plasma(time: float, sine_of_time: float, steps: int, decay: float, scale: float, gain: float, out: Floats) -> None:
    """Warp the pixel coordinates with sines of rising frequency, then colour them with three more sines.

    During the warping, the red and blue layers hold x and y. These, `time` and `scale` are in turns.
    """
    for r in range(out.shape[1]):
        reds, greens, blues = out[0, r], out[1, r], out[2, r]
        for c in range(0, len(reds), 16):
            store(reds, c, columns_from(c) * scale)
            store(blues, c, zeros16() + r * scale)
        frequency, phase, reach = 1.0, time, 1 / TURN
        for _ in range(steps):
            for c in range(0, len(reds), 16):
                x, y = load16(reds, c), load16(blues, c)
                a = reach * cosine(frequency * y + phase)
                b = reach * sine(frequency * x + phase)
                store(reds, c, x + (a - 0.3 * b))
                store(blues, c, y + (b + 0.3 * a))
            frequency, phase, reach = frequency * 1.93, phase / 1.15, reach / decay
        for c in range(0, len(reds), 16):
            x, y = load16(reds, c), load16(blues, c)
            store(reds, c, gain * sine(x - time))
            store(greens, c, gain * sine(0.5 * (x + y + sine_of_time / TURN)))
            store(blues, c, gain * sine(y + time))


def plasma_noise(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Blend the image with a pattern of swirling colours."""
    time = rng.number(0, 6 * math.pi)
    steps = rng.integer(4, 7)
    decay = 2.25 - rng.number(0.5, 1)
    size, intensity = side_of(image) * rng.number(0.075, 0.2), 6.4 * level
    layers = new_layers(3, *image.shape[:2])
    _plasma(time / TURN, portable.sin_cos(time)[0], steps, decay, 1 / (size * TURN), intensity, layers)
    return add_layers(image, layers, 1 - intensity / 255)


@kernel
def _star(
    row: float, column: float, rays: int, lengths: Floats, exponent: float, inverse: bool, line: Floats, kept: Floats
) -> None:
    """Draw a star whose `rays` have the given `lengths`.

    It multiplies `kept` by the fraction of each pixel that the star leaves visible. With `inverse`, it sets `kept` to
    the star itself.
    """
    for r in range(len(kept)):
        down = r - row
        for c in range(0, kept.shape[1], 16):
            store(line, c, rays * (atan2(columns_from(c) - column, down) + 0.5))
        for c in range(0, kept.shape[1], 16):
            position, right = load16(line, c), columns_from(c) - column
            ray = floor(position)
            fraction, length = position - ray, look_up(lengths, ray)
            length = length + fraction * (look_up(lengths[1:], ray) - length)
            falloff = length * length / (right * right + (down * down + 0.0001))
            profile = 1 - (fraction - 0.5) * (fraction - 0.5)
            if inverse:
                store(kept[r], c, minimum(profile * power(minimum(falloff, 1e9), exponent), 1))
            else:
                store(kept[r], c, load16(kept[r], c) * (1 - minimum(profile * falloff, 1)))


def _draw_star(row: float, column: float, lengths: Array, exponent: float, kept: Floats, *, inverse: bool) -> None:
    cyclic = np.concatenate([lengths, lengths[:16]])  # the last ray's neighbour is the first
    _star(row, column, len(lengths), cyclic, exponent, inverse, scratch("rows", kept.shape[1]), kept)


def sparkles(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Draw five white stars at random positions."""
    height, width, _ = image.shape
    centres, ray_rng = rng.numbers(0, 1, 10), rng.reseeded()
    counts = rng.integers(50, 200, (5,)).tolist()
    lengths = np.maximum(1, 0.01 * level * side_of(image) * (1 + ray_rng.normal((sum(counts),)) / 4))
    (kept,) = new_layers(1, height, width)
    kept.fill(1)
    for row, column, count in zip(centres[::2], centres[1::2], counts, strict=True):
        _draw_star(row * height, column * width, lengths[:count], 1.0, kept, inverse=False)
        lengths = lengths[count:]
    return fade_to(image, 255, kept)


def inverse_sparkles(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Fade the image to white, except inside one large star."""
    height, width, _ = image.shape
    row, column = rng.numbers(0.25, 0.75, 2)
    ray_rng = rng.reseeded()
    lengths = side_of(image) / 4 * (1 + ray_rng.normal((rng.integer(50, 200),)) / 4)
    (kept,) = new_layers(1, height, width)
    _draw_star(row * height, column * width, lengths, 0.13 * level, kept, inverse=True)
    return fade_to(image, 255, kept)


@kernel
def _checkerboard(sin: float, cos: float, squares: Floats, count: int, kept: Floats) -> None:
    """Set `kept` to 0 on the hidden squares of a rotated checkerboard, and to 1 elsewhere.

    `sin` and `cos` are divided by the size of a square. A dark square is hidden if its entry in the `count` × `count`
    table `squares` is 0.
    """
    for r in range(len(kept)):
        for c in range(0, kept.shape[1], 16):
            u = floor(r * cos + columns_from(c) * sin)
            v = floor(columns_from(c) * cos - r * sin)
            middle = 0.5 * (u + v)
            # The published code truncates indices toward zero, so two rows of squares use the same table entries.
            u = modulo(where(u < 0, u + 1, u), count)
            v = modulo(where(v < 0, v + 1, v), count)
            store(kept[r], c, where(middle > floor(middle), 1, look_up(squares, u * count + v)))


def checkerboard_cutout(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Cover a random subset of the dark squares of a rotated checkerboard with grey."""
    side = side_of(image)
    sin, cos = portable.sin_cos(rng.number(0, TURN))
    size = max(1, side * rng.number(0.1, 0.25))
    count = int(4 * side / size)
    visible = rng.reseeded().uniform((count, count)) >= level / 5 - 1
    (kept,) = new_layers(1, *image.shape[:2])
    _checkerboard(sin / size, cos / size, as_table(visible), count, kept)
    return fade_to(image, _GREY, kept)


@inline
def _shade(image: Bytes, r: int, c: int, distance: float, line: int, last_lines: Integers) -> None:
    """Blend one pixel with grey, according to its distance from a line. Each line changes a pixel only once."""
    if 0 <= r < image.shape[0] and 0 <= c < image.shape[1] and last_lines[r, c] != line:
        last_lines[r, c] = line
        for channel in range(image.shape[2]):
            image[r, c, channel] = uint8(_GREY + distance * (float(image[r, c, channel]) - _GREY))


@kernel
def _draw_line(image: Bytes, r: int, c: int, last_r: int, last_c: int, line: int, last_lines: Integers) -> None:
    """Draw an anti-aliased line with Zingl's algorithm. It has the same pixels and weights as `skimage.draw.line_aa`.

    `aside` is the signed distance of the current pixel from the line, times the length of the line.
    """
    rows, columns = abs(last_r - r), abs(last_c - c)
    down = 1 if r < last_r else -1
    right = 1 if c < last_c else -1
    length, aside = max(1.0, math.sqrt(rows * rows + columns * columns)), 0
    while True:
        _shade(image, r, c, abs(aside) / length, line, last_lines)
        below = aside + columns
        beside = aside - rows
        diagonal = aside + columns - rows
        steps_right = 2 * diagonal >= -columns
        steps_down = 2 * diagonal <= rows
        if steps_right:
            if c == last_c:
                return
            if below < length:
                _shade(image, r + down, c, abs(below) / length, line, last_lines)
        if steps_down:
            if r == last_r:
                return
            if -beside < length:
                _shade(image, r, c + right, abs(beside) / length, line, last_lines)
            r, aside = r + down, aside + columns
        if steps_right:
            c, aside = c + right, aside - rows


def lines(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Draw long grey lines at random positions, in roughly one direction."""
    height, width, _ = image.shape
    side = side_of(image)
    direction = rng.number(0, TURN)
    spread = rng.number(0.1, 1)
    rng = rng.reseeded()
    out = image.copy()
    last_lines = np.zeros((height, width), int32)
    for line in range(1, int(side * level / 10) + 1):
        row, column, fraction = rng.numbers(0, 1, 3)
        sin, cos = portable.sin_cos(direction + TURN * spread * (fraction - 0.5))
        first = int(height * row - side * cos), int(width * column - side * sin)
        last = int(height * row + side * cos), int(width * column + side * sin)
        _draw_line(out, *first, *last, line, last_lines)
    return out
