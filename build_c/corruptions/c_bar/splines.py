"""Chromatic aberration and circular motion blur. Both interpolate with cubic B-splines, with reflected edges."""

import math
from functools import lru_cache

import numpy as np
from numpy import float32, uint8

from build_c.corruptions import portable
from build_c.corruptions.buffers import padded_indices
from build_c.corruptions.c_bar.layers import new_layers, shuffled
from build_c.corruptions.c_bar.simd_math import columns_from
from build_c.corruptions.jit import Bytes, Floats, Indices, at, kernel
from build_c.corruptions.simd import floor, load4, load16, store, where, zeros16
from build_c.corruptions.stream import Rng

Taps = tuple[Indices, Floats]  # a 1-D filter: for each output index, the input indices and their weights

# The B-spline weights of four neighbours, as cubic polynomials in the fractional position. Row k is for power k.
_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_SPLINE_BY_CHANNEL = _SPLINE.repeat(4, axis=1).astype(float32).ravel()
_PREFILTER_REACH = 12  # further weights are below float32's resolution


@kernel
def _filter_and_transpose(layer: Floats, sources: Indices, weights: Floats, line: Floats, out: Floats) -> None:
    """Make each column of `out` a weighted sum of some rows of `layer`."""
    for r in range(len(sources)):
        for c in range(0, layer.shape[1], 16):
            total = zeros16()
            for k in range(sources.shape[1]):
                total = total + weights[at(r), at(k)] * load16(layer[at(sources[at(r), at(k)])], c)
            store(line, c, total)
        for c in range(len(out)):
            out[at(c), at(r)] = line[at(c)]


def _apply_taps(channel: Bytes, down: Taps, along: Taps) -> Floats:
    """Filter one channel vertically and then horizontally. The result is in a scratch buffer."""
    height, width = channel.shape
    new_height = len(down[0])
    new_width = len(along[0])
    (layer,) = new_layers(1, height, width)
    (transposed,) = new_layers(1, width, new_height, "sampled")
    line = new_layers(1, 1, max(width, new_height), "rows").ravel()
    layer[:, :width] = channel
    _filter_and_transpose(layer, *down, line, transposed)
    layers = new_layers(1, new_height, new_width)
    _filter_and_transpose(transposed, *along, line, layers[0])
    return layers[0, :, :new_width]


@lru_cache(maxsize=64)
def _zoom_taps(size: int, factor: float) -> Taps:
    """Return the taps that zoom one axis around its centre."""
    stretched = round(size * factor)
    positions = (np.arange(size) + (stretched - size) // 2) * (size - 1) / max(1, stretched - 1)
    lower, fraction = np.divmod(positions[:, None], 1)
    weights = _SPLINE[0] + fraction * (_SPLINE[1] + fraction * (_SPLINE[2] + fraction * _SPLINE[3]))
    return padded_indices(size, 1, 2, "reflect")[lower.astype(np.intp) + np.arange(4)], weights.astype(float32)


def transverse_chromatic_abberation(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Zoom the three channels by different factors. The name has its published spelling.

    There is no spline prefilter, as published, so even the channel that is not zoomed is blurred.
    """
    height, width, channels = image.shape
    factors = shuffled([1, 1 + level / 40, 1 + level / 20], rng)
    out = np.empty_like(image)
    for channel, factor in enumerate(factors[:channels]):
        out[..., channel] = (
            _apply_taps(image[..., channel], _zoom_taps(height, factor), _zoom_taps(width, factor)) + 0.5
        )
    return out


@lru_cache(maxsize=8)
def _prefilter(size: int) -> Taps:
    """Return the taps that turn pixels into the coefficients of the spline through them.

    There is one more coefficient before the first pixel, and two more after the last.
    """
    decay = np.cumprod(np.full(_PREFILTER_REACH, math.sqrt(3) - 2))
    weights = math.sqrt(3) * np.concatenate([decay[::-1], [1], decay])
    mirrored = padded_indices(size, _PREFILTER_REACH + 1, _PREFILTER_REACH + 2, "reflect")
    sources = mirrored[np.arange(size + 3)[:, None] + np.arange(len(weights))]
    return sources, np.tile(weights.astype(float32), (size + 3, 1))


@lru_cache(maxsize=16)
def _rotations(level: float) -> Floats:
    """Return the sine, the cosine and the Gaussian weight of each of 21 rotations."""
    steps = np.arange(-10, 11) / 10
    weights = portable.exp(-2 * steps * steps)
    angles = [portable.sin_cos(1.5 * level * step * math.pi / 180) for step in steps.tolist()]
    return np.column_stack([angles, weights / portable.exact_sum(weights)]).astype(float32)


@kernel
def _mean_of_rotations(
    spline: Floats, height: int, width: int, channels: int, rotations: Floats, lines: Floats, totals: Floats, out: Bytes
) -> None:
    """Sample the spline at each rotated position, and add up the weighted results.

    `spline` has four floats for each pixel, so one vector holds four neighbouring pixels with all their channels. For
    each rotation, `lines` is a work buffer of seven rows for 16 pixels: the weights of the four spline rows, the first
    spline row, the first spline column, and the distance from that column.
    """
    middle_row = (height - 1) / 2
    middle_column = (width - 1) / 2
    stride = 4 * (width + 3)
    constant = load16(_SPLINE_BY_CHANNEL, 0)
    linear = load16(_SPLINE_BY_CHANNEL, 16)
    quadratic = load16(_SPLINE_BY_CHANNEL, 32)
    cubic = load16(_SPLINE_BY_CHANNEL, 48)
    for r in range(height):
        for first in range(0, width, 16):
            down = zeros16() + (r - middle_row)
            right = columns_from(first) - middle_column
            for k in range(len(rotations)):
                sin, cos, line = rotations[k, 0], rotations[k, 1], lines[k]
                row = middle_row + (cos * down + sin * right)
                column = middle_column + (cos * right - sin * down)
                inside = (row >= 0) & (height - 1 >= row) & (column >= 0) & (width - 1 >= column)
                row, column = where(inside, row, 0), where(inside, column, 0)
                fraction, weight = row - floor(row), where(inside, rotations[k, 2], 0)
                store(line[4], 0, floor(row))
                store(line[5], 0, floor(column))
                store(line[6], 0, column - floor(column))
                for tap in range(4):
                    terms = _SPLINE_BY_CHANNEL[4 * tap :: 16]
                    store(
                        line[tap],
                        0,
                        weight * (terms[0] + fraction * (terms[1] + fraction * (terms[2] + fraction * terms[3]))),
                    )
            for lane in range(min(16, width - first)):
                total = zeros16()
                for k in range(len(rotations)):
                    line = lines[k]
                    start = int(line[4, lane]) * stride + 4 * int(line[5, lane])
                    fraction = line[6, lane]
                    upper = line[0, lane] * load16(spline, start) + line[1, lane] * load16(spline, start + stride)
                    start += 2 * stride
                    lower = line[2, lane] * load16(spline, start) + line[3, lane] * load16(spline, start + stride)
                    across = constant + fraction * (linear + fraction * (quadratic + fraction * cubic))
                    total = total + (upper + lower) * across
                store(totals, 0, total)
                pixel = (load4(totals, 0) + load4(totals, 4)) + (load4(totals, 8) + load4(totals, 12))
                store(out, (r * width + first + lane) * channels, pixel)


def circular_motion_blur(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Average 21 rotations of the image around its centre."""
    height, width, channels = image.shape
    spline = np.zeros((height + 3, width + 3, 4), float32)
    flat = np.empty(image.size + 4, uint8)
    for channel in range(channels):
        spline[..., channel] = _apply_taps(image[..., channel], _prefilter(height), _prefilter(width))
    rotations = _rotations(level)
    lines = new_layers(len(rotations), 7, 16, "rows")
    _mean_of_rotations(spline.ravel(), height, width, channels, rotations, lines, np.empty(16, float32), flat)
    return np.ndarray(image.shape, uint8, flat)
