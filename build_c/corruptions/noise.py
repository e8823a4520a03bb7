"""Gaussian, speckle, impulse and shot noise. Each channel of each pixel gets its own random value."""

import math
from functools import lru_cache

import numpy as np
from numpy import float32, int32, uint8, uint32
from numpy.typing import NDArray

from build_c.corruptions import portable
from build_c.corruptions.buffers import input_buffer, output_buffer, round_up, to_bytes
from build_c.corruptions.colour import unit_to_bytes
from build_c.corruptions.jit import Bytes, Doubles, Floats, Integers, at, kernel, to_uint8
from build_c.corruptions.simd import load16, load64, round_if, store, to_int, where
from build_c.corruptions.stream import Rng

_INT32_MIN = -(2**31)
_MAX_TABLE_PHOTONS = 700  # with more, exp(−photons) underflows


@kernel
def _add_normal(image: Bytes, normal: Floats, fixed: float, proportional: float, rounded: bool, out: Bytes) -> None:
    """Add normal noise whose standard deviation is `fixed + proportional * level`."""
    whole_vectors = len(out) & -64
    for i in range(0, whole_vectors, 64):
        levels = load64(image, i)
        store(out, i, round_if(levels + (fixed + proportional * levels) * load64(normal, i), rounded))
    for i in range(whole_vectors, len(out)):
        level = float32(image[at(i)])
        out[at(i)] = to_uint8(level + (float32(fixed) + float32(proportional) * level) * normal[at(i)], rounded)


def _normal_noise(image: Bytes, rng: Rng, rounded: bool, fixed: float, proportional: float) -> Bytes:
    out = np.empty(image.shape, uint8)
    _add_normal(image.ravel(), rng.normal((image.size,)), float(fixed), float(proportional), rounded, out.ravel())
    return out


def gaussian_noise(image: Bytes, rng: Rng, *, sigma: float, rounded: bool = False) -> Bytes:
    """Add normal noise with standard deviation `sigma`, where white is 1."""
    return _normal_noise(image, rng, rounded, 255 * sigma, 0)


def speckle_noise(image: Bytes, rng: Rng, *, sigma: float, rounded: bool = False) -> Bytes:
    """Add multiplicative noise: `image + image * sigma * n`, where `n` is standard normal."""
    return _normal_noise(image, rng, rounded, 0, sigma)


def _signed_bits(rng: Rng, count: int) -> Integers:
    """Return at least `count` random int32 values, filling the last vector."""
    return rng.bits(round_up(count, 16)).view(int32)


@kernel
def _impulses(image: Bytes, bits: Integers, black: int, white: int, out: Bytes) -> None:
    for i in range(0, len(bits), 16):
        random = load16(bits, i) + _INT32_MIN
        store(out, i, where(random < black, 0, where(random < white, 255, load16(image, i))))


def impulse_noise(image: Bytes, rng: Rng, *, amount: float) -> Bytes:
    """Add salt-and-pepper noise: a fraction `amount` of the values becomes 0 or 255, with equal chance."""
    half = round(amount * 2**31)
    out, flat = output_buffer(image.shape)
    # Vectors compare signed integers, so both the thresholds and the random bits are shifted by _INT32_MIN.
    black, white = half + _INT32_MIN, min(2 * half, 2**32 - 1) + _INT32_MIN
    _impulses(input_buffer(image), _signed_bits(rng, image.size), black, white, flat)
    return out


@kernel
def _fill_alias_table(masses: Doubles, levels: Bytes, stack: NDArray[np.intp], out: NDArray[uint32]) -> None:
    """Build a table for Walker's alias method from each row of `masses`, which are probabilities × the number of cells.

    To sample, choose a cell uniformly, and compare 16 random bits with its threshold. A cell holds the threshold in its
    high 16 bits, then the level for bits below the threshold, then the level for all other bits.
    """
    cells = masses.shape[1]
    for row in range(len(masses)):
        mass, light, heavy = masses[row], 0, cells
        for cell in range(cells):
            out[row, cell] = int(levels[cell]) * 257
            if mass[cell] < 1:
                stack[light] = cell
                light += 1
            else:
                heavy -= 1
                stack[heavy] = cell
        while light > 0 and heavy < cells:
            cell, donor = stack[light - 1], stack[heavy]
            threshold = min(int(mass[cell] * 65536 + 0.5), 65535)
            out[row, cell] = threshold * 65536 + int(levels[cell]) * 256 + int(levels[donor])
            mass[donor] -= 1 - mass[cell]
            if mass[donor] < 1:
                stack[light - 1] = donor
                heavy += 1
            else:
                light -= 1


@lru_cache(maxsize=32)
def _shot_table(photons: float, rounded: bool) -> Integers:
    """Tabulate the distribution of the output level for each input level. All counts from `photons` up give white."""
    rates, white = np.arange(256)[:, None] / 255 * photons, math.ceil(photons)
    ratios = np.concatenate([portable.exp(-rates), rates / np.arange(1, white)], axis=1)
    at_most = np.concatenate([np.cumsum(np.cumprod(ratios, axis=1), axis=1), np.ones((256, 1))], axis=1)
    levels, first_counts = np.unique(unit_to_bytes(np.arange(white + 1) / photons, rounded), return_index=True)
    masses = np.maximum(np.diff(at_most[:, np.append(first_counts[1:] - 1, white)], axis=1, prepend=0), 0)
    cells = 1 << (len(levels) - 1).bit_length()
    spare = cells - len(levels)
    table = np.empty((256, cells), uint32)
    _fill_alias_table(
        np.pad(masses * cells, ((0, 0), (0, spare))),
        np.pad(levels, (0, spare)),
        np.empty(cells, np.intp),
        table,
    )
    return table.view(int32)


@kernel
def _sample_alias_table(
    image: Bytes, bits: Integers, table: Integers, cells: int, entries: Integers, out: Bytes
) -> None:
    """Sample each output level from the table. The low random bits choose a cell, and the high ones a level in it."""
    # Three loops over a chunk that stays in the CPU cache. Only the middle one, the lookup, cannot use SIMD.
    for start in range(0, len(bits), len(entries)):
        count = min(len(entries), len(bits) - start)
        for i in range(0, count, 16):
            store(entries, i, to_int(load16(image, start + i)) * cells + (load16(bits, start + i) & cells - 1))
        for i in range(count):
            entries[at(i)] = table[at(entries[at(i)])]
        for i in range(0, count, 16):
            entry = load16(entries, i)
            below = (load16(bits, start + i) >> 16 & 65535) < (entry >> 16 & 65535)
            store(out, start + i, where(below, entry >> 8, entry) & 255)


def shot_noise(image: Bytes, rng: Rng, *, photons: float, rounded: bool = False) -> Bytes:
    """Add Poisson noise: `Poisson(image * photons) / photons`, where white is 1. Fewer photons give more noise."""
    if photons > _MAX_TABLE_PHOTONS:  # so faint that normal noise with the same variance will do
        deviations = np.sqrt(np.arange(256) * 255 / photons).astype(float32)
        return to_bytes(image + deviations[image] * rng.normal(image.shape), rounded)
    table = _shot_table(photons, rounded)
    out, flat = output_buffer(image.shape)
    _sample_alias_table(
        input_buffer(image), _signed_bits(rng, image.size), table.ravel(), table.shape[1], np.empty(1024, int32), flat
    )
    return out
