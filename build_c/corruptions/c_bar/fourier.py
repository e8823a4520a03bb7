"""Random fields with a given spectrum, through a Fourier transform whose additions have a fixed order.

Sixteen transforms run side by side in a strip, each of whose rows has 16 real parts and then 16 imaginary ones.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32

from build_c.corruptions import portable
from build_c.corruptions.buffers import scratch
from build_c.corruptions.c_bar.arithmetic import columns_from, cosine, sine
from build_c.corruptions.c_bar.layers import new_layers, side_of
from build_c.corruptions.jit import Bytes, Floats, Indices, at, helper, kernel
from build_c.corruptions.lanes import Lanes, load16, load_across, root, store, zeros16
from build_c.corruptions.stream import Draws


class _Plan(NamedTuple):
    """A transform of `odd` times a power of two, as Good and Thomas split it: with no factors between the two parts.

    It wants each frequency in its row of `places`, and leaves each result at its one of `starts`.
    """

    odd: int
    places: Indices
    starts: Indices
    cosines: Floats
    sines: Floats


@lru_cache(maxsize=64)
def _plan(least: int) -> _Plan:
    """For the shortest length from `least` up that is a multiple of 32 and quick to transform."""
    length, odd = min((odd << bits, odd) for odd in (1, 3, 5, 7) for bits in range(5, 20) if odd << bits >= least)
    short, bit_reversed, positions = length // odd, np.zeros(1, np.intp), np.arange(length)
    while len(bit_reversed) < short:
        bit_reversed = np.concatenate([2 * bit_reversed, 2 * bit_reversed + 1])
    frequencies = (odd * bit_reversed[:, None] + short * np.arange(odd)).ravel() % length
    rows, cosines = positions % short * odd + positions % odd, portable.cosines_around(length).astype(float32)
    return _Plan(odd, odd + np.argsort(frequencies), 32 * rows, cosines, np.roll(cosines, length // 4))


@helper
def _get(strip: Floats, row: int) -> tuple[Lanes, Lanes]:
    return load16(strip, 32 * row), load16(strip, 32 * row + 16)


@helper
def _put(strip: Floats, row: int, real: Lanes, imaginary: Lanes) -> None:
    store(strip, 32 * row, real)
    store(strip, 32 * row + 16, imaginary)


@kernel
def _transform(strip: Floats, plan: _Plan) -> None:
    """The inverse transform, unscaled: `odd` interleaved short ones by butterflies, and then those across them.

    The frequencies start `odd` rows down, so that each transform across can go where the one before it was.
    """
    length, odd = len(plan.places), plan.odd
    short, half = length // odd, 1
    while half < short:
        groups, apart = short // (2 * half), half * odd
        for k in range(half):
            cos, sin = plan.cosines[at(k * groups * odd)], plan.sines[at(k * groups * odd)]
            for group in range(groups):
                first = 2 * apart * group + (k + 1) * odd
                for row in range(first, first + odd):
                    (a, b), (c, d) = _get(strip, row), _get(strip, row + apart)
                    c, d = cos * c - sin * d, cos * d + sin * c
                    _put(strip, row, a + c, b + d)
                    _put(strip, row + apart, a - c, b - d)
        half *= 2
    for first in range(odd, odd + length, odd):
        for turn in range(odd // 2 + 1):  # and its mirror image, whose cosines are the same and sines opposed
            same_real, same_imaginary = _get(strip, first)
            opposed_real, opposed_imaginary, step = zeros16(), zeros16(), 0
            for part in range(1, odd // 2 + 1):
                step += turn * short
                if step >= length:
                    step -= length
                cos, sin = plan.cosines[at(step)], plan.sines[at(step)]
                (a, b), (c, d) = _get(strip, first + part), _get(strip, first + odd - part)
                same_real, same_imaginary = same_real + cos * (a + c), same_imaginary + cos * (b + d)
                opposed_real, opposed_imaginary = opposed_real + sin * (d - b), opposed_imaginary + sin * (a - c)
            _put(strip, first - odd + turn, same_real + opposed_real, same_imaginary + opposed_imaginary)
            if turn:
                _put(strip, first - turn, same_real - opposed_real, same_imaginary - opposed_imaginary)


@kernel
def _transpose(strip: Floats, starts: Indices, out: Floats) -> None:
    """Into up to 32 rows."""
    for first in range(0, out.shape[1], 8):
        for lane in range(0, len(out), 4):
            rows = load_across(strip, starts[first:], lane)
            for k in range(4):
                if lane + k < len(out):
                    store(out[at(lane + k)], first, rows[k])


@kernel
def _down_columns(
    phases: Floats, blue: bool, side: float, plan: _Plan, units: Floats, strip: Floats, out: Floats
) -> None:
    """The spectrum's right half has the phases of its left, turned by 180°: that is one row and one column short of
    their mirror image. As only the real part is wanted, it is folded onto the left half, conjugated and so shifted.
    """
    height, half_width = phases.shape
    per_row, per_column = side / height, side / (2 * half_width)
    cosines, sines = units[0], units[1]  # each row has the 16 columns before this strip, then the strip's
    for left in range(0, half_width + 1, 16):
        for r in range(height):
            store(cosines[r], 0, load16(cosines[r], 16) if left else zeros16())
            store(sines[r], 0, load16(sines[r], 16) if left else zeros16())
            cos = sin = zeros16()
            if left < half_width:
                turns = 0.5 * load16(phases[r], left) + 0.5
                cos, sin = cosine(turns), sine(turns)
            store(cosines[r], 16, cos)
            store(sines[r], 16, sin)
        across = (columns_from(left) - half_width) * per_column
        for r in range(height):
            down = (r - height // 2) * per_row
            square = across * across + down * down
            amplitude = root(square) if blue else 1 / (square + 1)
            real = load16(cosines[r], 16) + load16(cosines[r - 1], 15)
            imaginary = load16(sines[r], 16) - load16(sines[r - 1], 15)
            _put(strip, plan.places[r - height // 2], amplitude * real, amplitude * imaginary)
        _transform(strip, plan)
        _transpose(strip, plan.starts, out[left // 16])


@kernel
def _along_rows(columns: Floats, plan: _Plan, strip: Floats, out: Floats) -> float:
    """Each transform gives two real rows, one as its imaginary part. Returns the whole field's deviation."""
    width, height = len(plan.places), columns.shape[2]
    total = squares = 0.0
    for top in range(0, height, 32):
        for c in range(width // 2 + 1):
            reals, imaginaries = columns[c // 16, c % 16], columns[c // 16, 16 + c % 16]
            upper_real, upper_imaginary = load16(reals, top), load16(imaginaries, top)
            lower_real, lower_imaginary = load16(reals, top + 16), load16(imaginaries, top + 16)
            negative, positive = plan.places[c - width // 2], plan.places[width // 2 - c]
            if negative == positive:
                _put(strip, positive, 2 * upper_real, 2 * lower_real)
            else:
                _put(strip, negative, upper_real - lower_imaginary, lower_real + upper_imaginary)
                _put(strip, positive, upper_real + lower_imaginary, lower_real - upper_imaginary)
        _transform(strip, plan)
        _transpose(strip, plan.starts, out[top : top + 32])
        sums = sums_of_squares = zeros16()
        for c in range(width):
            upper, lower = _get(strip, c)
            sums, sums_of_squares = sums + (upper + lower), sums_of_squares + (upper * upper + lower * lower)
        store(strip, 0, sums)
        store(strip, 16, sums_of_squares)
        for lane in range(16):
            total, squares = total + np.float64(strip[lane]), squares + np.float64(strip[16 + lane])
    mean = total / (width * height)
    return math.sqrt(squares / (width * height) - mean * mean)


def fill_field(image: Bytes, draws: Draws, out: Floats, *, blue: bool) -> float:
    """Fill a layer with blue or brownish noise, and return its standard deviation.

    It is the corner of a field whose sides are quick to transform, as 224 and 32 are.
    """
    down, along = _plan(image.shape[0]), _plan(image.shape[1])
    height, width = len(down.places), len(along.places)
    strip = scratch("rows", 32 * (max(height, width) + 7))
    columns = new_layers(width // 32 + 1, 32, height, "sampled")
    phases, units = draws.uniform((height, width // 2)), new_layers(2, height, 32, "runs")
    _down_columns(phases, blue, side_of(image), down, units, strip, columns)
    return _along_rows(columns, along, strip, out)
