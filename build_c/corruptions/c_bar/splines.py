"""Corruptions that read the image through cubic B-splines, with mirror edges."""

import math
from functools import lru_cache

import numpy as np
from numpy import float32, uint8

from build_c.corruptions import portable
from build_c.corruptions.c_bar.arithmetic import columns_from
from build_c.corruptions.c_bar.layers import new_layers, shuffled
from build_c.corruptions.jit import Bytes, Floats, Indices, at, kernel
from build_c.corruptions.lanes import floor, load4, load16, store, where, zeros16
from build_c.corruptions.padding import padded_indices
from build_c.corruptions.stream import Draws

Taps = tuple[Indices, Floats]  # for each place in the result, the places that it reads and their weights

# The weights of four neighbours, as polynomials in the fraction: a row for each power, from the constant up.
_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_SPLINE_BY_CHANNEL = _SPLINE.repeat(4, axis=1).astype(float32).ravel()
_PREFILTER_REACH = 12  # further weights are below float32's resolution


@kernel
def _filter_and_transpose(layer: Floats, sources: Indices, weights: Floats, line: Floats, out: Floats) -> None:
    for r in range(len(sources)):
        for c in range(0, layer.shape[1], 16):
            total = zeros16()
            for k in range(sources.shape[1]):
                total = total + weights[at(r), at(k)] * load16(layer[at(sources[at(r), at(k)])], c)
            store(line, c, total)
        for c in range(len(out)):
            out[at(c), at(r)] = line[at(c)]


def _filtered(channel: Bytes, down: Taps, along: Taps) -> Floats:
    """In scratch memory."""
    (height, width), new_height, new_width = channel.shape, len(down[0]), len(along[0])
    (layer,) = new_layers(1, height, width)
    (transposed,) = new_layers(1, width, new_height, "sampled")
    line = new_layers(1, 1, max(width, new_height), "rows").ravel()
    layer[:, :width] = channel
    _filter_and_transpose(layer, *down, line, transposed)
    layers = new_layers(1, new_height, new_width)
    _filter_and_transpose(transposed, *along, line, layers[0])
    return layers[0, :, :new_width]


@lru_cache(maxsize=64)
def _stretch(size: int, factor: float) -> Taps:
    stretched = round(size * factor)
    positions = (np.arange(size) + (stretched - size) // 2) * (size - 1) / max(1, stretched - 1)
    lower, past = np.divmod(positions[:, None], 1)
    weights = _SPLINE[0] + past * (_SPLINE[1] + past * (_SPLINE[2] + past * _SPLINE[3]))
    return padded_indices(size, 1, 2, "reflect")[lower.astype(np.intp) + np.arange(4)], weights.astype(float32)


def transverse_chromatic_abberation(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    """As published, there is no prefilter, so even the channel that is not stretched is blurred."""
    height, width, channels = image.shape
    factors, out = shuffled([1, 1 + level / 40, 1 + level / 20], draws), np.empty_like(image)
    for channel, factor in enumerate(factors[:channels]):
        out[..., channel] = _filtered(image[..., channel], _stretch(height, factor), _stretch(width, factor)) + 0.5
    return out


@lru_cache(maxsize=8)
def _prefilter(size: int) -> Taps:
    """Gives the coefficients of the spline through the pixels, from one before the first to two after the last."""
    decay = np.cumprod(np.full(_PREFILTER_REACH, math.sqrt(3) - 2))
    weights = math.sqrt(3) * np.concatenate([decay[::-1], [1], decay])
    mirrored = padded_indices(size, _PREFILTER_REACH + 1, _PREFILTER_REACH + 2, "reflect")
    sources = mirrored[np.arange(size + 3)[:, None] + np.arange(len(weights))]
    return sources, np.tile(weights.astype(float32), (size + 3, 1))


@lru_cache(maxsize=16)
def _rotations(level: float) -> Floats:
    """The sine, the cosine and the weight of each."""
    shares = np.arange(-10, 11) / 10
    weights = portable.exp(-2 * shares * shares)
    angles = [portable.sin_cos(1.5 * level * share * math.pi / 180) for share in shares.tolist()]
    return np.column_stack([angles, weights / portable.total(weights)]).astype(float32)


@kernel
def _spin(
    spline: Floats, height: int, width: int, channels: int, rotations: Floats, lines: Floats, totals: Floats, out: Bytes
) -> None:
    """`spline` has four floats a pixel, so that 16 lanes hold the four neighbours in a row, in every channel.

    For each rotation, `lines` holds of 16 pixels the weights of their four rows, then their first row and column in
    `spline`, and how far they lie past that column.
    """
    middle_row, middle_column, stride = (height - 1) / 2, (width - 1) / 2, 4 * (width + 3)
    constant, linear = load16(_SPLINE_BY_CHANNEL, 0), load16(_SPLINE_BY_CHANNEL, 16)
    quadratic, cubic = load16(_SPLINE_BY_CHANNEL, 32), load16(_SPLINE_BY_CHANNEL, 48)
    for r in range(height):
        for first in range(0, width, 16):
            down, right = zeros16() + (r - middle_row), columns_from(first) - middle_column
            for k in range(len(rotations)):
                sin, cos, line = rotations[k, 0], rotations[k, 1], lines[k]
                row, column = middle_row + (cos * down + sin * right), middle_column + (cos * right - sin * down)
                inside = (row >= 0) & (height - 1 >= row) & (column >= 0) & (width - 1 >= column)
                row, column = where(inside, row, 0), where(inside, column, 0)
                past, weight = row - floor(row), where(inside, rotations[k, 2], 0)
                store(line[4], 0, floor(row))
                store(line[5], 0, floor(column))
                store(line[6], 0, column - floor(column))
                for tap in range(4):
                    terms = _SPLINE_BY_CHANNEL[4 * tap :: 16]
                    store(line[tap], 0, weight * (terms[0] + past * (terms[1] + past * (terms[2] + past * terms[3]))))
            for lane in range(min(16, width - first)):
                total = zeros16()
                for k in range(len(rotations)):
                    line = lines[k]
                    start, fraction = int(line[4, lane]) * stride + 4 * int(line[5, lane]), line[6, lane]
                    upper = line[0, lane] * load16(spline, start) + line[1, lane] * load16(spline, start + stride)
                    start += 2 * stride
                    lower = line[2, lane] * load16(spline, start) + line[3, lane] * load16(spline, start + stride)
                    across = constant + fraction * (linear + fraction * (quadratic + fraction * cubic))
                    total = total + (upper + lower) * across
                store(totals, 0, total)
                pixel = (load4(totals, 0) + load4(totals, 4)) + (load4(totals, 8) + load4(totals, 12))
                store(out, (r * width + first + lane) * channels, pixel)


def circular_motion_blur(image: Bytes, draws: Draws, nearest: bool, *, level: float) -> Bytes:
    height, width, channels = image.shape
    spline, flat = np.zeros((height + 3, width + 3, 4), float32), np.empty(image.size + 4, uint8)
    for channel in range(channels):
        spline[..., channel] = _filtered(image[..., channel], _prefilter(height), _prefilter(width))
    rotations = _rotations(level)
    lines = new_layers(len(rotations), 7, 16, "rows")
    _spin(spline.ravel(), height, width, channels, rotations, lines, np.empty(16, float32), flat)
    return np.ndarray(image.shape, uint8, flat)
