"""Stars with rays of random lengths: white ones on the image, or the image in one on white."""

import numpy as np

from build_c.corruptions.buffers import scratch
from build_c.corruptions.c_bar.arithmetic import bearing, columns_from, look_up, power
from build_c.corruptions.c_bar.layers import faded, new_layers, side_of
from build_c.corruptions.jit import Array, Bytes, Floats, kernel
from build_c.corruptions.lanes import floor, lesser, load16, store
from build_c.corruptions.stream import Draws


@kernel
def _star(
    row: float, column: float, rays: int, lengths: Floats, exponent: float, inverse: bool, line: Floats, kept: Floats
) -> None:
    """Multiplies `kept` by what the star leaves of each pixel; or, if `inverse`, sets it to the star."""
    for r in range(len(kept)):
        down = r - row
        for c in range(0, kept.shape[1], 16):
            store(line, c, rays * (bearing(columns_from(c) - column, down) + 0.5))
        for c in range(0, kept.shape[1], 16):
            position, right = load16(line, c), columns_from(c) - column
            ray = floor(position)
            past, length = position - ray, look_up(lengths, ray)
            length = length + past * (look_up(lengths[1:], ray) - length)
            falloff = length * length / (right * right + (down * down + 0.0001))
            profile = 1 - (past - 0.5) * (past - 0.5)
            if inverse:
                store(kept[r], c, lesser(profile * power(lesser(falloff, 1e9), exponent), 1))
            else:
                store(kept[r], c, load16(kept[r], c) * (1 - lesser(profile * falloff, 1)))


def _lay_star(row: float, column: float, lengths: Array, exponent: float, kept: Floats, *, inverse: bool) -> None:
    going_round = np.concatenate([lengths, lengths[:16]])  # the last ray's neighbour is the first
    _star(row, column, len(lengths), going_round, exponent, inverse, scratch("rows", kept.shape[1]), kept)


def sparkles(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    height, width, _ = image.shape
    centres, ray_draws = draws.numbers(0, 1, 10), draws.reseeded()
    counts = draws.integers(50, 200, (5,)).tolist()
    lengths = np.maximum(1, 0.01 * level * side_of(image) * (1 + ray_draws.normal((sum(counts),)) / 4))
    (kept,) = new_layers(1, height, width)
    kept.fill(1)
    for row, column, count in zip(centres[::2], centres[1::2], counts, strict=True):
        _lay_star(row * height, column * width, lengths[:count], 1.0, kept, inverse=False)
        lengths = lengths[count:]
    return faded(image, 255, kept)


def inverse_sparkles(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    height, width, _ = image.shape
    (row, column), ray_draws = draws.numbers(0.25, 0.75, 2), draws.reseeded()
    lengths = side_of(image) / 4 * (1 + ray_draws.normal((draws.integer(50, 200),)) / 4)
    (kept,) = new_layers(1, height, width)
    _lay_star(row * height, column * width, lengths, 0.13 * level, kept, inverse=True)
    return faded(image, 255, kept)
