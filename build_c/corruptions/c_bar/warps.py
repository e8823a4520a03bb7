"""Corruptions that move pixels: caustic refraction, ripple, and pinch and twirl.

Each fills three layers, called `moves`: the source row of each pixel, its source column, and light to add to it.
"""

import numpy as np
from numpy import float32

from build_c.corruptions.buffers import input_buffer, output_buffer, scratch
from build_c.corruptions.c_bar.layers import new_layers, side_of
from build_c.corruptions.c_bar.simd_math import TURN, columns_from, cosine, look_up, power, sine
from build_c.corruptions.filters import gaussian_filter
from build_c.corruptions.jit import Bytes, Floats, Integers, at, kernel
from build_c.corruptions.simd import (
    absolute,
    broadcast_channels,
    floor,
    load4,
    load16,
    load48,
    maximum,
    minimum,
    round_if,
    sqrt,
    store,
    to_int,
    where,
    zeros16,
)
from build_c.corruptions.stream import Rng

# The caustics' phases start at −250 radians, where float32 is coarse. Adding 40 turns brings them close to 0.
_LIFT = 40
_CAUSTIC_START = _LIFT - 250 / TURN


@kernel
def _pad_with_black(image: Bytes, height: int, width: int, channels: int, out: Floats) -> None:
    """Copy the image with a black border of one pixel before it and two after it, on both axes."""
    count, stride = width * channels, (width + 3) * channels
    out[: stride + channels] = 0
    for r in range(height):
        start = (r + 1) * stride + channels
        for c in range(0, count, 16):
            store(out, start + c, load16(image, r * count + c))
        store(out, start + count, zeros16())
    out[(height + 1) * stride : (height + 3) * stride + 4] = 0


@kernel
def _sample_bilinear(
    padded: Floats, height: int, width: int, channels: int, moves: Floats, starts: Integers, line: Floats, out: Bytes
) -> None:
    stride = (width + 3) * channels
    for r in range(height):
        downs, rights = moves[0, r], moves[1, r]
        for c in range(0, width, 16):
            row = minimum(maximum(load16(downs, c), -1), height)
            column = minimum(maximum(load16(rights, c), -1), width)
            store(starts, c, (to_int(floor(row)) + 1) * stride + (to_int(floor(column)) + 1) * channels)
            store(downs, c, row - floor(row))
            store(rights, c, column - floor(column))
        for c in range(width):
            start, right = np.intp(starts[at(c)]), rights[at(c)]
            upper, lower = load4(padded, start), load4(padded, start + stride)
            upper = upper + right * (load4(padded, start + channels) - upper)
            lower = lower + right * (load4(padded, start + stride + channels) - lower)
            store(line, c * channels, upper + downs[at(c)] * (lower - upper))
        for c in range(0, width, 16):
            light = load16(moves[2, r], c)
            if channels == 1:
                store(out, r * width + c, load16(line, c) + light)
            else:
                store(out, 3 * (r * width + c), load48(line, 3 * c) + broadcast_channels(light))


def _warp(image: Bytes, moves: Floats) -> Bytes:
    """Sample the image at the positions in `moves`, and add the light. It is bilinear, with black outside the image."""
    height, width, channels = image.shape
    padded = scratch("sampled", (height + 3) * (width + 3) * channels + 16)
    line = scratch("rows", 3 * width + 48)
    _pad_with_black(input_buffer(image), height, width, channels, padded)
    out, flat = output_buffer(image.shape)
    _sample_bilinear(padded, height, width, channels, moves, np.empty(moves.shape[2], np.int32), line, flat)
    return out


@kernel
def _caustics(time: float, scale: float, lines: Floats, out: Floats) -> None:
    """Compute the pattern of light under rippling water.

    Two phases, one from the row and one from the column, perturb each other in five steps. Each step needs six sines
    and cosines, which follow from those of the two phases by the angle-sum identities. The work buffer `lines` holds
    those four for the current row, and the values that all rows share.
    """
    first_sines = lines[0]
    first_cosines = lines[1]
    second_sines = lines[2]
    second_cosines = lines[3]
    column_turns = lines[4]
    column_sines = lines[5]
    column_cosines = lines[6]
    shifts = lines[7]
    turns = time / TURN * (1 - 3.5 / (columns_from(0) + 1))
    store(shifts, 0, sine(turns))
    store(shifts, 16, cosine(turns))
    for c in range(0, out.shape[1], 16):
        turns = columns_from(c) * scale - floor(columns_from(c) * scale) + _CAUSTIC_START
        store(column_turns, c, turns)
        store(column_sines, c, sine(turns))
        store(column_cosines, c, cosine(turns))
    for r in range(len(out)):
        row_turns, sums = zeros16() + (r * scale % 1 + _CAUSTIC_START), out[r]
        for c in range(0, len(sums), 16):
            store(first_sines, c, sine(row_turns))
            store(first_cosines, c, cosine(row_turns))
            store(second_sines, c, load16(column_sines, c))
            store(second_cosines, c, load16(column_cosines, c))
            store(sums, c, zeros16() + 1)
        for step in range(5):
            sin, cos = shifts[step], shifts[16 + step]
            for c in range(0, len(sums), 16):
                both = cos / float32(TURN) * load16(first_cosines, c) + sin / float32(TURN) * load16(second_cosines, c)
                apart = sin / float32(TURN) * load16(first_sines, c) + cos / float32(TURN) * load16(second_sines, c)
                first = row_turns + (both + apart)
                second = load16(column_turns, c) + (both - apart)
                store(first_sines, c, sine(first))
                store(first_cosines, c, cosine(first))
                store(second_sines, c, sine(second))
                store(second_cosines, c, cosine(second))
            for c in range(0, len(sums), 16):
                first = cos * load16(first_sines, c) + sin * load16(first_cosines, c)
                second = cos * load16(second_cosines, c) - sin * load16(second_sines, c)
                down = (row_turns - _LIFT) * second
                right = (load16(column_turns, c) - _LIFT) * first
                gain = 200 / TURN * absolute(first * second) / sqrt(down * down + right * right + 1e-12)
                store(sums, c, load16(sums, c) + gain)
        for c in range(0, len(sums), 16):
            base = 1.17 - power(load16(sums, c) * 0.2, 1.4)
            for _ in range(3):
                base = base * base
            store(sums, c, minimum(base, 1))


@kernel
def _refractions(surface: Floats, steepness: float, depth: float, glare: float, moves: Floats) -> None:
    """Fill `moves` from the slopes of a water `surface`, by Snell's law. `surface` has a border of zeros."""
    for r in range(moves.shape[1]):
        for c in range(0, moves.shape[2], 16):
            down = steepness * (load16(surface[r + 2], c + 1) - load16(surface[r], c + 1))
            right = steepness * (load16(surface[r + 1], c + 2) - load16(surface[r + 1], c))
            upright = 1 / sqrt(down * down + right * right + 1)
            bend = sqrt(1 - (1 - upright * upright) * (1 / 16)) - upright * 0.25
            thousandths = where(upright < 0.999, 1000 * depth * upright * bend, 0)
            store(moves[0, r], c, r + round_if(thousandths * down, True) * 0.001)
            store(moves[1, r], c, columns_from(c) + round_if(thousandths * right, True) * 0.001)
            store(moves[2, r], c, glare * (down - right))


def caustic_refraction(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Show the image through rippling water.

    In an image larger than 224 pixels, slopes are scaled to that size. Otherwise the effect would vanish.
    """
    height, width, _ = image.shape
    side, time = side_of(image), rng.number(0.5, 2)
    (brightness,) = new_layers(1, height, width, "sampled")
    lines = new_layers(1, 8, width + 16, "rows")[0]
    _caustics(time, 1 / (side * rng.number(0.75, 1.25)), lines, brightness)
    surface = np.zeros((height + 2, brightness.shape[1] + 2), float32)
    surface[1:-1, 1 : width + 1] = gaussian_filter(brightness[:, :width, None], 1, edges="symmetric")[..., 0]
    moves = new_layers(3, height, width)
    _refractions(surface, max(1.0, side / 224), 0.05 * level * side, 51.0 * level, moves)
    return _warp(image, moves)


@kernel
def _ripples(periods: tuple[float, ...], phases: tuple[float, ...], reach: float, moves: Floats) -> None:
    for r in range(moves.shape[1]):
        row = r + reach * sine(zeros16() + (r / periods[0] + phases[0]))
        for c in range(0, moves.shape[2], 16):
            store(moves[0, r], c, row)
            store(moves[1, r], c, columns_from(c) + reach * sine(columns_from(c) / periods[1] + phases[1]))
            store(moves[2, r], c, zeros16())


def ripple(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Shift the rows and the columns by sine waves with random periods."""
    side, moves = side_of(image), new_layers(3, *image.shape[:2])
    periods = tuple(rng.numbers(0.1 * side, 0.3 * side, 2))
    phases = tuple(rng.numbers(0, 1, 2))
    _ripples(periods, phases, level * side / 400, moves)
    return _warp(image, moves)


@kernel
def _twirls(signs: Floats, size: int, pinch: float, twirl: float, moves: Floats) -> None:
    """Fill `moves` for all cells at once, which is possible because they do not overlap.

    `signs` gives the direction of each cell's twirl. A cell whose sign is 0 does not change.
    """
    radius = size / 2
    for r in range(moves.shape[1]):
        down = r % size - radius
        for c in range(0, moves.shape[2], 16):
            columns = columns_from(c)
            cells = floor((columns + 0.5) / size)
            sign = look_up(signs[r // size], cells)
            right = columns - cells * size - radius
            distance = sqrt(right * right + down * down) / radius
            inside = (distance < 1) & (absolute(sign) > 0)
            stretch = power(sine(0.25 * distance), -pinch)
            turns = sign * twirl * (1 - distance) * (1 - distance)
            cos, sin = stretch * cosine(turns), stretch * sine(turns)
            store(moves[0, r], c, where(inside, (r - down) + (down * cos - right * sin), r))
            store(moves[1, r], c, where(inside, (columns - right) + (down * sin + right * cos), columns))
            store(moves[2, r], c, zeros16())


def pinch_and_twirl(image: Bytes, rng: Rng, *, level: float, cells: int) -> Bytes:
    """Divide the image into square cells, and pinch and twist a disk in each.

    A square image has `cells` × `cells` of them. Any other image has as many whole cells as fit.
    """
    height, width, _ = image.shape
    size = max(1, min(int(side_of(image) / cells), height, width))
    rows, columns = height // size, width // size
    signs = np.zeros((rows + 1, columns + 24), float32)
    moves = new_layers(3, height, width)
    signs[:rows, :columns] = 1 - 2 * rng.integers(0, 2, (columns, rows)).T
    _twirls(signs, size, 0.04 * level + 0.1, level / 40, moves)
    return _warp(image, moves)
