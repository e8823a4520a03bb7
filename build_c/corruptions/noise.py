"""Gaussian, speckle, impulse and shot noise. Each channel of each pixel gets its own random value."""

import math
from functools import lru_cache

import numpy as np
from numpy import float32, int32, uint32, uint64
from numpy.typing import NDArray

from build_c.corruptions import portable
from build_c.corruptions.buffers import input_buffer, output_buffer, round_up, to_bytes
from build_c.corruptions.colour import unit_to_bytes
from build_c.corruptions.jit import Bytes, Doubles, Integers, kernel
from build_c.corruptions.simd import gather16, load16, store, to_int, where
from build_c.corruptions.stream import Rng, fill_words

_INT32_MIN = -(2**31)
_MAX_TABLE_PHOTONS = 700  # with more, exp(−photons) underflows
_CHUNK = 1024  # values whose random bits are made at a time


def gaussian_noise(image: Bytes, rng: Rng, *, sigma: float, rounded: bool = False) -> Bytes:
    """Add normal noise with standard deviation `sigma`, where white is 1."""
    return rng.add_normal(image, 255.0 * sigma, 0.0, rounded)


def speckle_noise(image: Bytes, rng: Rng, *, sigma: float, rounded: bool = False) -> Bytes:
    """Add multiplicative noise: `image + image * sigma * n`, where `n` is standard normal."""
    return rng.add_normal(image, 0.0, float(sigma), rounded)


def _reserve_bits(rng: Rng, count: int) -> tuple[int, int, int, int, NDArray[uint64], Integers]:
    """Reserve 32 random bits for each value, filling the last vector.

    Returns the number of values, their position in the stream, and a work buffer as words and as int32.
    """
    count, words = round_up(count, 16), np.empty(_CHUNK // 2, uint64)
    return count, *rng.reserve(count // 2), words, words.view(int32)


@kernel
def _impulses(
    image: Bytes, size: int, first: int, key: int, used: int, words: NDArray[uint64], bits: Integers, black: int,
    white: int, out: Bytes,
) -> None:  # fmt: skip
    for start in range(0, size, _CHUNK):
        fill_words(first, key, used + start // 2, words)
        for i in range(0, min(_CHUNK, size - start), 16):
            random = load16(bits, i) + _INT32_MIN
            store(out, start + i, where(random < black, 0, where(random < white, 255, load16(image, start + i))))


def impulse_noise(image: Bytes, rng: Rng, *, amount: float) -> Bytes:
    """Add salt-and-pepper noise: a fraction `amount` of the values becomes 0 or 255, with equal chance."""
    half = round(amount * 2**31)
    out, flat = output_buffer(image.shape)
    # Vectors compare signed integers, so both the thresholds and the random bits are shifted by _INT32_MIN.
    black, white = half + _INT32_MIN, min(2 * half, 2**32 - 1) + _INT32_MIN
    _impulses(input_buffer(image), *_reserve_bits(rng, image.size), black, white, flat)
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
    image: Bytes, size: int, first: int, key: int, used: int, words: NDArray[uint64], bits: Integers,
    table: Integers, cells: int, entries: Integers, out: Bytes,
) -> None:  # fmt: skip
    """Sample each output level from the table. The low random bits choose a cell, and the high ones a level in it."""
    for start in range(0, size, _CHUNK):
        count = min(_CHUNK, size - start)
        fill_words(first, key, used + start // 2, words)
        for i in range(0, count, 16):
            store(entries, i, to_int(load16(image, start + i)) * cells + (load16(bits, i) & cells - 1))
        for i in range(0, count, 16):
            entry = gather16(table, entries, i)
            below = (load16(bits, i) >> 16 & 65535) < (entry >> 16 & 65535)
            store(out, start + i, where(below, entry >> 8, entry) & 255)


def shot_noise(image: Bytes, rng: Rng, *, photons: float, rounded: bool = False) -> Bytes:
    """Add Poisson noise: `Poisson(image * photons) / photons`, where white is 1. Fewer photons give more noise."""
    if photons > _MAX_TABLE_PHOTONS:  # so faint that normal noise with the same variance will do
        deviations = np.sqrt(np.arange(256) * 255 / photons).astype(float32)
        return to_bytes(image + deviations[image] * rng.normal(image.shape), rounded)
    table = _shot_table(photons, rounded)
    out, flat = output_buffer(image.shape)
    random, entries = _reserve_bits(rng, image.size), np.empty(_CHUNK, int32)
    _sample_alias_table(input_buffer(image), *random, table.ravel(), table.shape[1], entries, flat)
    return out
