"""Corruptions that move pixels. Each fills three layers: the row and the column to read, and light to add."""

import numpy as np
from numpy import float32, uint8

from build_c.corruptions.c_bar.arithmetic import TURN, columns_from, cosine, look_up, power, sine
from build_c.corruptions.c_bar.layers import new_layers, side_of
from build_c.corruptions.filters import gauss
from build_c.corruptions.jit import Bytes, Floats, at, kernel
from build_c.corruptions.lanes import (
    floor,
    greater,
    lesser,
    load4,
    load16,
    magnitude,
    root,
    rounded_if,
    store,
    where,
    zeros16,
)
from build_c.corruptions.stream import Draws


@kernel
def _read(framed: Bytes, height: int, width: int, channels: int, moves: Floats, corners: Floats, out: Bytes) -> None:
    """A row's positions are first split into their whole parts, in `corners`, and their fractions, in place."""
    stride, tops, lefts = (width + 3) * channels, corners[0], corners[1]
    for r in range(height):
        downs, rights, lights = moves[0, r], moves[1, r], moves[2, r]
        for c in range(0, width, 16):
            row, column = lesser(greater(load16(downs, c), -1), height), lesser(greater(load16(rights, c), -1), width)
            store(tops, c, floor(row))
            store(lefts, c, floor(column))
            store(downs, c, row - floor(row))
            store(rights, c, column - floor(column))
        for c in range(width):
            start, right = (int(tops[at(c)]) + 1) * stride + (int(lefts[at(c)]) + 1) * channels, rights[at(c)]
            upper, lower = load4(framed, start), load4(framed, start + stride)
            upper = upper + right * (load4(framed, start + channels) - upper)
            lower = lower + right * (load4(framed, start + stride + channels) - lower)
            store(out, (r * width + c) * channels, upper + downs[at(c)] * (lower - upper) + lights[at(c)])


def _moved(image: Bytes, moves: Floats) -> Bytes:
    """Bilinear interpolation, with black outside the image."""
    height, width, channels = image.shape
    framed, flat = np.zeros((height + 4, width + 3, channels), uint8), np.empty(image.size + 4, uint8)
    framed[1 : height + 1, 1 : width + 1] = image
    _read(framed.ravel(), height, width, channels, moves, new_layers(1, 2, width, "rows")[0], flat)
    return np.ndarray(image.shape, uint8, flat)


@kernel
def _caustics(time: float, scale: float, lines: Floats, out: Floats) -> None:
    """The brightness under rippling water. `time` is in turns, as are the two phases that `lines` keeps for a row."""
    first_phases, second_phases = lines[0], lines[1]
    for r in range(len(out)):
        row, sums = r * scale % 1, out[r]
        first_start, first_radians = row + (40 - 250 / TURN), TURN * row - 250
        for c in range(0, len(sums), 16):
            column = columns_from(c) * scale
            store(first_phases, c, zeros16() + first_start)
            store(second_phases, c, column + (40 - 250 / TURN))
            store(sums, c, zeros16() + 1)
        for step in range(1, 6):
            shift = time * (1 - 3.5 / step)
            for c in range(0, len(sums), 16):
                first, second = load16(first_phases, c), load16(second_phases, c)
                second_start = columns_from(c) * scale + (40 - 250 / TURN)
                store(first_phases, c, first_start + (cosine(shift - first) + sine(shift + second)) * (1 / TURN))
                store(second_phases, c, second_start + (sine(shift - second) + cosine(shift + first)) * (1 / TURN))
            for c in range(0, len(sums), 16):
                column = columns_from(c) * scale
                sin, cos = sine(load16(first_phases, c) + shift), cosine(load16(second_phases, c) + shift)
                down, right = first_radians * cos, (TURN * (column - floor(column)) - 250) * sin
                store(sums, c, load16(sums, c) + 200 * magnitude(sin * cos) / root(down * down + right * right + 1e-12))
        for c in range(0, len(sums), 16):
            base = 1.17 - power(load16(sums, c) * 0.2, 1.4)
            for _ in range(3):
                base = base * base
            store(sums, c, lesser(base, 1))


@kernel
def _refractions(surface: Floats, depth: float, glare: float, moves: Floats) -> None:
    """`surface` has a frame of zeros."""
    for r in range(moves.shape[1]):
        for c in range(0, moves.shape[2], 16):
            down = load16(surface[r + 2], c + 1) - load16(surface[r], c + 1)
            right = load16(surface[r + 1], c + 2) - load16(surface[r + 1], c)
            upright = 1 / root(down * down + right * right + 1)
            bend = root(1 - (1 - upright * upright) * (1 / 16)) - upright * 0.25
            thousandths = where(upright < 0.999, 1000 * depth * upright * bend, 0)
            store(moves[0, r], c, r + rounded_if(thousandths * down, True) * 0.001)
            store(moves[1, r], c, columns_from(c) + rounded_if(thousandths * right, True) * 0.001)
            store(moves[2, r], c, glare * (down - right))


def caustic_refraction(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    height, width, _ = image.shape
    side, time = side_of(image), draws.number(0.5, 2)
    (brightness,) = new_layers(1, height, width, "sampled")
    _caustics(time / TURN, 1 / (side * draws.number(0.75, 1.25)), new_layers(1, 2, width, "rows")[0], brightness)
    surface = np.zeros((height + 2, brightness.shape[1] + 2), float32)
    surface[1:-1, 1 : width + 1] = gauss(brightness[:, :width, None], 1, edges="symmetric")[..., 0]
    moves = new_layers(3, height, width)
    _refractions(surface, 0.05 * level * side, 51.0 * level, moves)
    return _moved(image, moves)


@kernel
def _ripples(
    row_period: float, column_period: float, row_phase: float, column_phase: float, reach: float, moves: Floats
) -> None:
    for r in range(moves.shape[1]):
        row = r + reach * sine(zeros16() + (r / row_period + row_phase))
        for c in range(0, moves.shape[2], 16):
            store(moves[0, r], c, row)
            store(moves[1, r], c, columns_from(c) + reach * sine(columns_from(c) / column_period + column_phase))
            store(moves[2, r], c, zeros16())


def ripple(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    side, moves = side_of(image), new_layers(3, *image.shape[:2])
    _ripples(*draws.numbers(0.1 * side, 0.3 * side, 2), *draws.numbers(0, 1, 2), level * side / 400, moves)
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
