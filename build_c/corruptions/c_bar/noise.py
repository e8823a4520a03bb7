"""Spatially correlated noise: brownish, blue and Perlin noise.

Brownish and blue noise are inverse Fourier transforms of a spectrum with random phases. The FFT is written here,
because a library's FFT may add in another order on another machine. It computes 16 transforms at once in a *strip*: a
buffer in which each row has 16 real parts and then 16 imaginary parts.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32, int16
from numpy.typing import NDArray

from build_c.corruptions import portable
from build_c.corruptions.buffers import scratch
from build_c.corruptions.c_bar.layers import add_layers, fade_to, new_layers, side_of
from build_c.corruptions.c_bar.simd_math import columns_from, cosine, look_up, sine
from build_c.corruptions.jit import Bytes, Floats, Indices, at, inline, kernel
from build_c.corruptions.simd import Vector, absolute, floor, load16, load_transposed, minimum, sqrt, store, zeros16
from build_c.corruptions.stream import Rng


def brownish_noise(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Add noise whose amplitude falls with the square of the frequency, independently to each channel."""
    height, width, channels = image.shape
    rng, layers = rng.reseeded(), new_layers(channels, height, width)
    for layer in layers:
        layer *= 6.4 * level / fill_with_noise(image, rng, layer, blue=False)
    return add_layers(image, layers)


def blue_noise_sample(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Turn pixels black where blue noise, whose amplitude rises with the frequency, is below a threshold."""
    (layer,) = new_layers(1, *image.shape[:2])
    deviation = fill_with_noise(image, rng.reseeded(), layer, blue=True)
    layer[:] = layer > (0.3 * level - 2.5) * deviation
    return fade_to(image, 0, layer)


@kernel
def _lattice(vectors: NDArray[int16], swaps: NDArray[int16], order: Indices, gradients: Floats) -> None:
    """Fill in Perlin's permutation `order` and his unit `gradients`.

    The lattice point (i, j) has the gradient in column `order[i mod 256] + j mod 256`.
    """
    for i in range(255, -1, -1):
        other = swaps[255 - i]
        order[i], order[other] = order[other], order[i]
    for k in range(gradients.shape[1]):
        down = float(vectors[order[k % 256], 0])
        right = float(vectors[order[k % 256], 1])
        length = max(1.0, math.sqrt(down * down + right * right))
        gradients[0, k], gradients[1, k] = down / length, right / length


@inline
def _lattice_row(downs: Floats, rights: Floats, scale: float, out: Floats) -> None:
    """Interpolate one lattice row at each pixel column. `out[0]` gets the value, and `out[1]` the vertical slope."""
    for c in range(0, out.shape[1], 16):
        position = columns_from(c) * scale
        cell = floor(position)
        fraction, j = position - cell, cell - 256 * floor(cell * (1 / 256))
        blend = fraction * fraction * (3 - 2 * fraction)
        value, slope = look_up(rights, j) * fraction, look_up(downs, j)
        store(out[0], c, value + blend * (look_up(rights[1:], j) * (fraction - 1) - value))
        store(out[1], c, slope + blend * (look_up(downs[1:], j) - slope))


@kernel
def _turbulence(order: Indices, gradients: Floats, side: float, gain: float, lines: Floats, out: Floats) -> None:
    """Sum the absolute values of five octaves of Perlin noise into `out`, which must start at zero.

    `lines` caches the lattice rows above and below the current row of pixels.
    """
    for octave in range(5):
        scale, weight, known = 7 * (1 << octave) / side, 1.5 / (1 << octave), 0
        for r in range(len(out)):
            i = int(r * scale)
            for row in range(max(i, known), i + 2):
                first = order[row % 256]
                _lattice_row(gradients[0, first:], gradients[1, first:], scale, lines[row % 2])
            known, fraction = i + 2, r * scale - i
            blend = fraction * fraction * (3 - 2 * fraction)
            above = lines[i % 2]
            below = lines[1 - i % 2]
            for c in range(0, out.shape[1], 16):
                upper = load16(above[0], c) + fraction * load16(above[1], c)
                lower = load16(below[0], c) + (fraction - 1) * load16(below[1], c)
                total = load16(out[r], c) + weight * absolute(upper + blend * (lower - upper))
                store(out[r], c, total if octave < 4 else gain * minimum(0.5 * total + 0.5, 1))


def perlin_noise(image: Bytes, rng: Rng, *, level: float) -> Bytes:
    """Blend the image with grey Perlin turbulence."""
    height, width, _ = image.shape
    rng = rng.reseeded()
    order = np.arange(256)
    gradients = np.empty((2, 520), float32)
    _lattice(rng.integers(-256, 256, (514, 2)), rng.integers(0, 256, (256,)), order, gradients)
    layers, weight = new_layers(1, height, width), level / 20
    layers.fill(0)
    _turbulence(order, gradients, side_of(image), 255 * weight, new_layers(2, 2, width, "rows"), layers[0])
    return add_layers(image, layers, 1 - weight)


class _FftPlan(NamedTuple):
    """The tables for an FFT whose length is `odd` times a power of two, by the Good-Thomas (prime-factor) algorithm.

    Frequency `k` must be put in row `places[k]` of the strip. Result `k` is then found at the offset `starts[k]`.
    """

    odd: int
    places: Indices
    starts: Indices
    cosines: Floats
    sines: Floats


@lru_cache(maxsize=64)
def _fft_plan(least: int) -> _FftPlan:
    """Plan an FFT of the shortest fast length that is a multiple of 32 and not below `least`."""
    length, odd = min((odd << bits, odd) for odd in (1, 3, 5, 7) for bits in range(5, 20) if odd << bits >= least)
    short = length // odd
    bit_reversed = np.zeros(1, np.intp)
    positions = np.arange(length)
    while len(bit_reversed) < short:
        bit_reversed = np.concatenate([2 * bit_reversed, 2 * bit_reversed + 1])
    frequencies = (odd * bit_reversed[:, None] + short * np.arange(odd)).ravel() % length
    rows = positions % short * odd + positions % odd
    cosines = portable.cosines_around(length).astype(float32)
    return _FftPlan(odd, odd + np.argsort(frequencies), 32 * rows, cosines, np.roll(cosines, length // 4))


@inline
def _get(strip: Floats, row: int) -> tuple[Vector, Vector]:
    return load16(strip, 32 * row), load16(strip, 32 * row + 16)


@inline
def _put(strip: Floats, row: int, real: Vector, imaginary: Vector) -> None:
    store(strip, 32 * row, real)
    store(strip, 32 * row + 16, imaginary)


@kernel
def _inverse_fft(strip: Floats, plan: _FftPlan) -> None:
    """Compute 16 unscaled inverse FFTs in place: first `odd` radix-2 FFTs, then DFTs of length `odd` across them.

    The input starts at row `odd`, so that each of the last DFTs can write where the one before it read.
    """
    length, odd = len(plan.places), plan.odd
    short, half = length // odd, 1
    while half < short:
        groups, apart = short // (2 * half), half * odd
        for k in range(half):
            cos = plan.cosines[at(k * groups * odd)]
            sin = plan.sines[at(k * groups * odd)]
            for group in range(groups):
                first = 2 * apart * group + (k + 1) * odd
                for row in range(first, first + odd):
                    a, b = _get(strip, row)
                    c, d = _get(strip, row + apart)
                    c, d = cos * c - sin * d, cos * d + sin * c
                    _put(strip, row, a + c, b + d)
                    _put(strip, row + apart, a - c, b - d)
        half *= 2
    for first in range(odd, odd + length, odd):
        for turn in range(odd // 2 + 1):  # the negative frequency has the same cosines, and opposite sines
            same_real, same_imaginary = _get(strip, first)
            opposed_real, opposed_imaginary, step = zeros16(), zeros16(), 0
            for part in range(1, odd // 2 + 1):
                step += turn * short
                if step >= length:
                    step -= length
                cos, sin = plan.cosines[at(step)], plan.sines[at(step)]
                a, b = _get(strip, first + part)
                c, d = _get(strip, first + odd - part)
                same_real = same_real + cos * (a + c)
                same_imaginary = same_imaginary + cos * (b + d)
                opposed_real = opposed_real + sin * (d - b)
                opposed_imaginary = opposed_imaginary + sin * (a - c)
            _put(strip, first - odd + turn, same_real + opposed_real, same_imaginary + opposed_imaginary)
            if turn:
                _put(strip, first - turn, same_real - opposed_real, same_imaginary - opposed_imaginary)


@kernel
def _transpose(strip: Floats, starts: Indices, out: Floats) -> None:
    """Copy the results from a strip to the rows of `out`, of which there are up to 32."""
    for first in range(0, out.shape[1], 8):
        for lane in range(0, len(out), 4):
            rows = load_transposed(strip, starts[first:], lane)
            for k in range(4):
                if lane + k < len(out):
                    store(out[at(lane + k)], first, rows[k])


@kernel
def _transform_columns(
    phases: Floats, blue: bool, side: float, plan: _FftPlan, units: Floats, strip: Floats, out: Floats
) -> None:
    """Build the left half of the spectrum from the `phases`, and transform its columns.

    In the published code, the right half has the phases of the left half rotated by 180°. That is their mirror image,
    shifted by one row and one column. Only the real part of the result is needed, so the right half is conjugated and
    added to the left half here.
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
            amplitude = sqrt(square) if blue else 1 / (square + 1)
            real = load16(cosines[r], 16) + load16(cosines[r - 1], 15)
            imaginary = load16(sines[r], 16) - load16(sines[r - 1], 15)
            _put(strip, plan.places[r - height // 2], amplitude * real, amplitude * imaginary)
        _inverse_fft(strip, plan)
        _transpose(strip, plan.starts, out[left // 16])


@kernel
def _transform_rows(columns: Floats, plan: _FftPlan, strip: Floats, out: Floats) -> float:
    """Transform the rows, and return the standard deviation of the whole result.

    Each complex FFT gives two real rows: one as its real part, and one as its imaginary part.
    """
    width, height = len(plan.places), columns.shape[2]
    total = squares = 0.0
    for top in range(0, height, 32):
        for c in range(width // 2 + 1):
            reals = columns[c // 16, c % 16]
            imaginaries = columns[c // 16, 16 + c % 16]
            upper_real = load16(reals, top)
            upper_imaginary = load16(imaginaries, top)
            lower_real = load16(reals, top + 16)
            lower_imaginary = load16(imaginaries, top + 16)
            negative = plan.places[c - width // 2]
            positive = plan.places[width // 2 - c]
            if negative == positive:
                _put(strip, positive, 2 * upper_real, 2 * lower_real)
            else:
                _put(strip, negative, upper_real - lower_imaginary, lower_real + upper_imaginary)
                _put(strip, positive, upper_real + lower_imaginary, lower_real - upper_imaginary)
        _inverse_fft(strip, plan)
        _transpose(strip, plan.starts, out[top : top + 32])
        sums = sums_of_squares = zeros16()
        for c in range(width):
            upper, lower = _get(strip, c)
            sums = sums + (upper + lower)
            sums_of_squares = sums_of_squares + (upper * upper + lower * lower)
        store(strip, 0, sums)
        store(strip, 16, sums_of_squares)
        for lane in range(16):
            total = total + np.float64(strip[lane])
            squares = squares + np.float64(strip[16 + lane])
    mean = total / (width * height)
    return math.sqrt(squares / (width * height) - mean * mean)


def fill_with_noise(image: Bytes, rng: Rng, out: Floats, *, blue: bool) -> float:
    """Fill a layer with blue or brownish noise, and return its standard deviation.

    The layer is the top left of a field whose sides are fast FFT lengths, as 224 and 32 are.
    """
    down, along = _fft_plan(image.shape[0]), _fft_plan(image.shape[1])
    height, width = len(down.places), len(along.places)
    strip = scratch("rows", 32 * (max(height, width) + 7))
    columns = new_layers(width // 32 + 1, 32, height, "sampled")
    phases = rng.uniform((height, width // 2))
    units = new_layers(2, height, 32, "runs")
    _transform_columns(phases, blue, side_of(image), down, units, strip, columns)
    return _transform_rows(columns, along, strip, out)
