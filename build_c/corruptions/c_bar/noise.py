"""Noise whose neighbouring pixels are related: brownish, blue and Perlin's."""

import math

import numpy as np
from numpy import float32, int16
from numpy.typing import NDArray

from build_c.corruptions.c_bar.arithmetic import columns_from, look_up
from build_c.corruptions.c_bar.fourier import fill_field
from build_c.corruptions.c_bar.layers import added, faded, new_layers, side_of
from build_c.corruptions.jit import Bytes, Floats, Indices, helper, kernel
from build_c.corruptions.lanes import floor, lesser, load16, magnitude, store
from build_c.corruptions.stream import Draws


def brownish_noise(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    height, width, channels = image.shape
    draws, layers = draws.reseeded(), new_layers(channels, height, width)
    for layer in layers:
        layer *= 6.4 * level / fill_field(image, draws, layer, blue=False)
    return added(image, layers)


def blue_noise_sample(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    (layer,) = new_layers(1, *image.shape[:2])
    deviation = fill_field(image, draws.reseeded(), layer, blue=True)
    layer[:] = layer > (0.3 * level - 2.5) * deviation
    return faded(image, 0, layer)


@kernel
def _lattice(vectors: NDArray[int16], swaps: NDArray[int16], order: Indices, gradients: Floats) -> None:
    """Shuffles `order`. Point (i, j) then has the gradient in column `order[i mod 256] + j mod 256`."""
    for i in range(255, -1, -1):
        other = swaps[255 - i]
        order[i], order[other] = order[other], order[i]
    for k in range(gradients.shape[1]):
        down, right = float(vectors[order[k % 256], 0]), float(vectors[order[k % 256], 1])
        length = max(1.0, math.sqrt(down * down + right * right))
        gradients[0, k], gradients[1, k] = down / length, right / length


@helper
def _lattice_row(downs: Floats, rights: Floats, scale: float, out: Floats) -> None:
    """What one row of the lattice adds to each column of pixels: its value on that row, and its slope downwards."""
    for c in range(0, out.shape[1], 16):
        position = columns_from(c) * scale
        cell = floor(position)
        past, j = position - cell, cell - 256 * floor(cell * (1 / 256))
        blend = past * past * (3 - 2 * past)
        value, slope = look_up(rights, j) * past, look_up(downs, j)
        store(out[0], c, value + blend * (look_up(rights[1:], j) * (past - 1) - value))
        store(out[1], c, slope + blend * (look_up(downs[1:], j) - slope))


@kernel
def _turbulence(order: Indices, gradients: Floats, side: float, gain: float, lines: Floats, out: Floats) -> None:
    """`lines` keeps the last two rows of the lattice, and `out` starts at zero."""
    for octave in range(5):
        scale, weight, known = 7 * (1 << octave) / side, 1.5 / (1 << octave), 0
        for r in range(len(out)):
            i = int(r * scale)
            for row in range(max(i, known), i + 2):
                first = order[row % 256]
                _lattice_row(gradients[0, first:], gradients[1, first:], scale, lines[row % 2])
            known, past = i + 2, r * scale - i
            blend, above, below = past * past * (3 - 2 * past), lines[i % 2], lines[1 - i % 2]
            for c in range(0, out.shape[1], 16):
                upper = load16(above[0], c) + past * load16(above[1], c)
                lower = load16(below[0], c) + (past - 1) * load16(below[1], c)
                total = load16(out[r], c) + weight * magnitude(upper + blend * (lower - upper))
                store(out[r], c, total if octave < 4 else gain * lesser(0.5 * total + 0.5, 1))


def perlin_noise(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    height, width, _ = image.shape
    draws, order, gradients = draws.reseeded(), np.arange(256), np.empty((2, 520), float32)
    _lattice(draws.integers(-256, 256, (514, 2)), draws.integers(0, 256, (256,)), order, gradients)
    layers, share = new_layers(1, height, width), level / 20
    layers.fill(0)
    _turbulence(order, gradients, side_of(image), 255 * share, new_layers(2, 2, width, "rows"), layers[0])
    return added(image, layers, 1 - share)
