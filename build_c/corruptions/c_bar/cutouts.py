"""Grey squares and lines that hide parts of the image."""

import math

import numpy as np
from numpy import int32, uint8

from build_c.corruptions import portable
from build_c.corruptions.c_bar.arithmetic import TURN, as_table, columns_from, look_up, wrapped
from build_c.corruptions.c_bar.layers import faded, new_layers, side_of
from build_c.corruptions.jit import Bytes, Floats, Integers, helper, kernel
from build_c.corruptions.lanes import floor, store, where
from build_c.corruptions.stream import Draws

_GREY = 128


@kernel
def _checkerboard(sin: float, cos: float, squares: Floats, count: int, kept: Floats) -> None:
    """`sin` and `cos` are in squares a pixel. Of `count` × `count` `squares`, those at 0 are hidden if dark."""
    for r in range(len(kept)):
        for c in range(0, kept.shape[1], 16):
            u, v = floor(r * cos + columns_from(c) * sin), floor(columns_from(c) * cos - r * sin)
            middle = 0.5 * (u + v)
            # As published, the indices are cut toward zero, so that two rows of squares share their draws.
            u, v = wrapped(where(u < 0, u + 1, u), count), wrapped(where(v < 0, v + 1, v), count)
            store(kept[r], c, where(middle > floor(middle), 1, look_up(squares, u * count + v)))


def checkerboard_cutout(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    side, (sin, cos) = side_of(image), portable.sin_cos(draws.number(0, TURN))
    size = max(1, side * draws.number(0.1, 0.25))
    count = int(4 * side / size)
    spared = draws.reseeded().uniform((count, count)) >= level / 5 - 1
    (kept,) = new_layers(1, *image.shape[:2])
    _checkerboard(sin / size, cos / size, as_table(spared), count, kept)
    return faded(image, _GREY, kept)


@helper
def _shade(image: Bytes, r: int, c: int, distance: float, line: int, last_lines: Integers) -> None:
    """Once for each line, by how near it passes."""
    if 0 <= r < image.shape[0] and 0 <= c < image.shape[1] and last_lines[r, c] != line:
        last_lines[r, c] = line
        for channel in range(image.shape[2]):
            image[r, c, channel] = uint8(_GREY + distance * (float(image[r, c, channel]) - _GREY))


@kernel
def _draw_line(image: Bytes, r: int, c: int, last_r: int, last_c: int, line: int, last_lines: Integers) -> None:
    """Zingl's anti-aliased line, with the pixels and shares of scikit-image's `line_aa`.

    `aside` is the present pixel's signed distance from the line, times the line's length.
    """
    rows, columns = abs(last_r - r), abs(last_c - c)
    down, right = 1 if r < last_r else -1, 1 if c < last_c else -1
    length, aside = max(1.0, math.sqrt(rows * rows + columns * columns)), 0
    while True:
        _shade(image, r, c, abs(aside) / length, line, last_lines)
        below, beside, diagonal = aside + columns, aside - rows, aside + columns - rows
        steps_right, steps_down = 2 * diagonal >= -columns, 2 * diagonal <= rows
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


def lines(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    height, width, _ = image.shape
    side, direction, spread = side_of(image), draws.number(0, TURN), draws.number(0.1, 1)
    draws, out, last_lines = draws.reseeded(), image.copy(), np.zeros((height, width), int32)
    for line in range(1, int(side * level / 10) + 1):
        row, column, share = draws.numbers(0, 1, 3)
        sin, cos = portable.sin_cos(direction + TURN * spread * (share - 0.5))
        first = int(height * row - side * cos), int(width * column - side * sin)
        last = int(height * row + side * cos), int(width * column + side * sin)
        _draw_line(out, *first, *last, line, last_lines)
    return out
