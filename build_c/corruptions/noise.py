"""Noise. Every value of every channel gets its own draw."""

from functools import lru_cache

import numpy as np
from numpy import float32, int32, uint8, uint32
from numpy.typing import NDArray

from build_c.corruptions import portable
from build_c.corruptions.buffers import readable, rounded_up, writable
from build_c.corruptions.jit import Bytes, Doubles, Floats, Integers, at, byte, kernel
from build_c.corruptions.lanes import load16, load64, rounded_if, store, where, whole
from build_c.corruptions.stream import Draws
from build_c.corruptions.tones import published_bytes

_LOWEST = -(2**31)


@kernel
def _add_normal(image: Bytes, normal: Floats, fixed: float, proportional: float, nearest: bool, out: Bytes) -> None:
    whole_vectors = len(out) & -64
    for i in range(0, whole_vectors, 64):
        levels = load64(image, i)
        store(out, i, rounded_if(levels + (fixed + proportional * levels) * load64(normal, i), nearest))
    for i in range(whole_vectors, len(out)):
        level = float32(image[at(i)])
        out[at(i)] = byte(level + (float32(fixed) + float32(proportional) * level) * normal[at(i)], nearest)


def _normal_noise(image: Bytes, draws: Draws, nearest: bool, fixed: float, proportional: float) -> Bytes:
    out = np.empty(image.shape, uint8)
    _add_normal(image.ravel(), draws.normal((image.size,)), float(fixed), float(proportional), nearest, out.ravel())
    return out


def gaussian_noise(image: Bytes, draws: Draws, nearest: bool, *, sigma: float) -> Bytes:
    return _normal_noise(image, draws, nearest, 255 * sigma, 0)


def speckle_noise(image: Bytes, draws: Draws, nearest: bool, *, sigma: float) -> Bytes:
    return _normal_noise(image, draws, nearest, 0, sigma)


def _signed_bits(draws: Draws, count: int) -> Integers:
    """Some more than `count`, to fill the last vector."""
    return draws.bits(rounded_up(count, 16)).view(int32)


@kernel
def _impulses(image: Bytes, bits: Integers, black: int, white: int, out: Bytes) -> None:
    for i in range(0, len(bits), 16):
        drawn = load16(bits, i) + _LOWEST
        store(out, i, where(drawn < black, 0, where(drawn < white, 255, load16(image, i))))


def impulse_noise(image: Bytes, draws: Draws, nearest: bool, *, amount: float) -> Bytes:
    """Draws and thresholds are unsigned, but are compared with `_LOWEST` added, as signed numbers."""
    half, (out, flat) = round(amount * 2**31), writable(image.shape)
    black, white = half + _LOWEST, min(2 * half, 2**32 - 1) + _LOWEST
    _impulses(readable(image), _signed_bits(draws, image.size), black, white, flat)
    return out


@kernel
def _fill_alias_table(masses: Doubles, levels: Bytes, stack: NDArray[np.intp], out: NDArray[uint32]) -> None:
    """Walker's method: each equally likely cell holds a 16-bit threshold and the levels below and above it."""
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


@lru_cache(maxsize=16)
def _shot_table(photons: int, nearest: bool) -> Integers:
    """For each input level, the distribution of the output level. Counts from `photons` up all clip to white."""
    rates = np.arange(256)[:, None] / 255 * photons
    ratios = np.concatenate([portable.exp(-rates), rates / np.arange(1, photons)], axis=1)
    at_most = np.concatenate([np.cumsum(np.cumprod(ratios, axis=1), axis=1), np.ones((256, 1))], axis=1)
    levels, first_counts = np.unique(published_bytes(np.arange(photons + 1) / photons, nearest), return_index=True)
    masses = np.maximum(np.diff(at_most[:, np.append(first_counts[1:] - 1, photons)], axis=1, prepend=0), 0)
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
def _shots(image: Bytes, bits: Integers, table: Integers, cells: int, entries: Integers, out: Bytes) -> None:
    # In runs that stay in cache, so that only the look-up itself is not vectorised.
    for start in range(0, len(bits), len(entries)):
        count = min(len(entries), len(bits) - start)
        for i in range(0, count, 16):
            store(entries, i, whole(load16(image, start + i)) * cells + (load16(bits, start + i) & cells - 1))
        for i in range(count):
            entries[at(i)] = table[at(entries[at(i)])]
        for i in range(0, count, 16):
            entry = load16(entries, i)
            below = (load16(bits, start + i) >> 16 & 65535) < (entry >> 16 & 65535)
            store(out, start + i, where(below, entry >> 8, entry) & 255)


def shot_noise(image: Bytes, draws: Draws, nearest: bool, *, photons: int) -> Bytes:
    table, (out, flat) = _shot_table(photons, nearest), writable(image.shape)
    _shots(readable(image), _signed_bits(draws, image.size), table.ravel(), table.shape[1], np.empty(1024, int32), flat)
    return out
