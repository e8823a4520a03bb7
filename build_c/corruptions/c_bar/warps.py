"""Corruptions that move pixels. Each fills three layers: the row and the column to read, and light to add."""

import numpy as np
from numpy import float32

from build_c.corruptions.buffers import readable, scratch, writable
from build_c.corruptions.c_bar.arithmetic import TURN, as_integers, columns_from, cosine, look_up, power, sine
from build_c.corruptions.c_bar.layers import new_layers, side_of
from build_c.corruptions.filters import gauss
from build_c.corruptions.jit import Bytes, Floats, Integers, at, kernel
from build_c.corruptions.lanes import (
    floor,
    greater,
    in_every_channel,
    lesser,
    load4,
    load16,
    load48,
    magnitude,
    root,
    rounded_if,
    store,
    where,
    zeros16,
)
from build_c.corruptions.stream import Draws

_LIFT = 40  # whole turns added to the caustics' phases, which start at −250 radians, where float32 is coarse
_CAUSTIC_START = _LIFT - 250 / TURN


@kernel
def _frame(image: Bytes, height: int, width: int, channels: int, out: Floats) -> None:
    """The image with a pixel of black before it and two after, on both axes."""
    count, stride = width * channels, (width + 3) * channels
    out[: stride + channels] = 0
    for r in range(height):
        start = (r + 1) * stride + channels
        for c in range(0, count, 16):
            store(out, start + c, load16(image, r * count + c))
        store(out, start + count, zeros16())
    out[(height + 1) * stride : (height + 3) * stride + 4] = 0


@kernel
def _read(
    framed: Floats, height: int, width: int, channels: int, moves: Floats, starts: Integers, line: Floats, out: Bytes
) -> None:
    stride = (width + 3) * channels
    for r in range(height):
        downs, rights = moves[0, r], moves[1, r]
        for c in range(0, width, 16):
            row, column = lesser(greater(load16(downs, c), -1), height), lesser(greater(load16(rights, c), -1), width)
            store(starts, c, (as_integers(floor(row)) + 1) * stride + (as_integers(floor(column)) + 1) * channels)
            store(downs, c, row - floor(row))
            store(rights, c, column - floor(column))
        for c in range(width):
            start, right = np.intp(starts[at(c)]), rights[at(c)]
            upper, lower = load4(framed, start), load4(framed, start + stride)
            upper = upper + right * (load4(framed, start + channels) - upper)
            lower = lower + right * (load4(framed, start + stride + channels) - lower)
            store(line, c * channels, upper + downs[at(c)] * (lower - upper))
        for c in range(0, width, 16):
            light = load16(moves[2, r], c)
            if channels == 1:
                store(out, r * width + c, load16(line, c) + light)
            else:
                store(out, 3 * (r * width + c), load48(line, 3 * c) + in_every_channel(light))


def _moved(image: Bytes, moves: Floats) -> Bytes:
    """Bilinear interpolation, with black outside the image."""
    height, width, channels = image.shape
    framed, line = scratch("sampled", (height + 3) * (width + 3) * channels + 16), scratch("rows", 3 * width + 48)
    _frame(readable(image), height, width, channels, framed)
    out, flat = writable(image.shape)
    _read(framed, height, width, channels, moves, np.empty(moves.shape[2], np.int32), line, flat)
    return out


@kernel
def _caustics(time: float, scale: float, lines: Floats, out: Floats) -> None:
    """The brightness under rippling water: two phases, one from the row and one from the column, stir each other.

    A step's six sines and cosines follow from those of the two phases, by the rules for sums of angles. `lines` holds
    these four for one row, and what all rows share.
    """
    first_sines, first_cosines, second_sines, second_cosines = lines[0], lines[1], lines[2], lines[3]
    column_turns, column_sines, column_cosines, shifts = lines[4], lines[5], lines[6], lines[7]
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
                first, second = row_turns + (both + apart), load16(column_turns, c) + (both - apart)
                store(first_sines, c, sine(first))
                store(first_cosines, c, cosine(first))
                store(second_sines, c, sine(second))
                store(second_cosines, c, cosine(second))
            for c in range(0, len(sums), 16):
                first = cos * load16(first_sines, c) + sin * load16(first_cosines, c)
                second = cos * load16(second_cosines, c) - sin * load16(second_sines, c)
                down, right = (row_turns - _LIFT) * second, (load16(column_turns, c) - _LIFT) * first
                gain = 200 / TURN * magnitude(first * second) / root(down * down + right * right + 1e-12)
                store(sums, c, load16(sums, c) + gain)
        for c in range(0, len(sums), 16):
            base = 1.17 - power(load16(sums, c) * 0.2, 1.4)
            for _ in range(3):
                base = base * base
            store(sums, c, lesser(base, 1))


@kernel
def _refractions(surface: Floats, steepness: float, depth: float, glare: float, moves: Floats) -> None:
    """`surface` has a frame of zeros."""
    for r in range(moves.shape[1]):
        for c in range(0, moves.shape[2], 16):
            down = steepness * (load16(surface[r + 2], c + 1) - load16(surface[r], c + 1))
            right = steepness * (load16(surface[r + 1], c + 2) - load16(surface[r + 1], c))
            upright = 1 / root(down * down + right * right + 1)
            bend = root(1 - (1 - upright * upright) * (1 / 16)) - upright * 0.25
            thousandths = where(upright < 0.999, 1000 * depth * upright * bend, 0)
            store(moves[0, r], c, r + rounded_if(thousandths * down, True) * 0.001)
            store(moves[1, r], c, columns_from(c) + rounded_if(thousandths * right, True) * 0.001)
            store(moves[2, r], c, glare * (down - right))


def caustic_refraction(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    """In a larger image, slopes are measured as at 224 pixels: from one pixel to the next they would vanish."""
    height, width, _ = image.shape
    side, time = side_of(image), draws.number(0.5, 2)
    (brightness,) = new_layers(1, height, width, "sampled")
    lines = new_layers(1, 8, width + 16, "rows")[0]
    _caustics(time, 1 / (side * draws.number(0.75, 1.25)), lines, brightness)
    surface = np.zeros((height + 2, brightness.shape[1] + 2), float32)
    surface[1:-1, 1 : width + 1] = gauss(brightness[:, :width, None], 1, edges="symmetric")[..., 0]
    moves = new_layers(3, height, width)
    _refractions(surface, max(1.0, side / 224), 0.05 * level * side, 51.0 * level, moves)
    return _moved(image, moves)


@kernel
def _ripples(periods: tuple[float, ...], phases: tuple[float, ...], reach: float, moves: Floats) -> None:
    for r in range(moves.shape[1]):
        row = r + reach * sine(zeros16() + (r / periods[0] + phases[0]))
        for c in range(0, moves.shape[2], 16):
            store(moves[0, r], c, row)
            store(moves[1, r], c, columns_from(c) + reach * sine(columns_from(c) / periods[1] + phases[1]))
            store(moves[2, r], c, zeros16())


def ripple(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    side, moves = side_of(image), new_layers(3, *image.shape[:2])
    periods, phases = tuple(draws.numbers(0.1 * side, 0.3 * side, 2)), tuple(draws.numbers(0, 1, 2))
    _ripples(periods, phases, level * side / 400, moves)
    return _moved(image, moves)


@kernel
def _twirls(signs: Floats, size: int, pinch: float, twirl: float, moves: Floats) -> None:
    """No cell reads what an earlier one has changed, so all are done at once. One whose sign is 0 stays as it is."""
    radius = size / 2
    for r in range(moves.shape[1]):
        down = r % size - radius
        for c in range(0, moves.shape[2], 16):
            columns = columns_from(c)
            cells = floor((columns + 0.5) / size)
            sign, right = look_up(signs[r // size], cells), columns - cells * size - radius
            distance = root(right * right + down * down) / radius
            inside = (distance < 1) & (magnitude(sign) > 0)
            stretch, turns = power(sine(0.25 * distance), -pinch), sign * twirl * (1 - distance) * (1 - distance)
            cos, sin = stretch * cosine(turns), stretch * sine(turns)
            store(moves[0, r], c, where(inside, (r - down) + (down * cos - right * sin), r))
            store(moves[1, r], c, where(inside, (columns - right) + (down * sin + right * cos), columns))
            store(moves[2, r], c, zeros16())


def pinch_and_twirl(image: Bytes, draws: Draws, nearest: bool, *, level: float, cells: int) -> Bytes:
    """A square has `cells` a side. Any other shape has as many whole ones as fit."""
    height, width, _ = image.shape
    size = max(1, min(int(side_of(image) / cells), height, width))
    rows, columns = height // size, width // size
    signs, moves = np.zeros((rows + 1, columns + 24), float32), new_layers(3, height, width)
    signs[:rows, :columns] = 1 - 2 * draws.integers(0, 2, (columns, rows)).T
    _twirls(signs, size, 0.04 * level + 0.1, level / 40, moves)
    return _moved(image, moves)
