"""Noise. Every value of every channel gets its own draw."""

from functools import lru_cache

import numpy as np
from numpy import float32, uint8, uint32
from numpy.typing import NDArray

from build_c.corruptions import portable
from build_c.corruptions.jit import Bytes, Doubles, Floats, at, byte, kernel
from build_c.corruptions.lanes import load64, rounded_if, store
from build_c.corruptions.stream import Draws
from build_c.corruptions.tones import published_bytes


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


@kernel
def _impulses(image: Bytes, bits: NDArray[uint32], threshold: int, out: Bytes) -> None:
    half, whole = uint32(threshold), uint32(min(2 * threshold, 2**32 - 1))
    for i in range(len(out)):
        drawn, level = bits[at(i)], image[at(i)]  # with a branch, this would not vectorise before AVX-512
        out[at(i)] = (level | uint8(255) * uint8(drawn < whole)) * uint8(drawn >= half)


def impulse_noise(image: Bytes, draws: Draws, nearest: bool, *, amount: float) -> Bytes:
    out = np.empty(image.shape, uint8)
    _impulses(image.ravel(), draws.bits(image.size), round(amount * 2**31), out.ravel())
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
def _shot_table(photons: int, nearest: bool) -> NDArray[uint32]:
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
    return table


@kernel
def _shots(
    image: Bytes,
    bits: NDArray[uint32],
    table: NDArray[uint32],
    cells: uint32,
    entries: NDArray[uint32],
    out: Bytes,
) -> None:
    # In runs that stay in cache, so that only the look-up itself is not vectorised.
    for start in range(0, len(out), len(entries)):
        levels, drawn, target = image[start : start + len(entries)], bits[start:], out[start:]
        for i in range(len(levels)):
            entries[i] = uint32(uint32(levels[i]) * cells) + uint32(drawn[i] & uint32(cells - uint32(1)))
        for i in range(len(levels)):
            entries[i] = table[entries[i]]
        for i in range(len(levels)):
            entry = entries[i]
            below = uint32(drawn[i] | uint32(65535)) < uint32(entry & uint32(0xFFFF0000))
            target[i] = uint8((uint32(entry >> uint32(8)) if below else entry) & uint32(255))


def shot_noise(image: Bytes, draws: Draws, nearest: bool, *, photons: int) -> Bytes:
    out, table = np.empty(image.shape, uint8), _shot_table(photons, nearest)
    _shots(
        image.ravel(),
        draws.bits(image.size),
        table.ravel(),
        uint32(table.shape[1]),
        np.empty(1024, uint32),
        out.ravel(),
    )
    return out
