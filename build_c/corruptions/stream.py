"""The project's random stream: counter-based, and keyed by seed, corruption, severity and sample key.

Word `i` is SplitMix64's mix of `first + i·γ`, with a second key folded in half-way so that no two streams are
shifts of each other. Both keys come from BLAKE2b.
"""

import hashlib
import math
import struct
from functools import cache
from typing import Protocol

import numpy as np
from numpy import float32, int16, int32, uint16, uint64
from numpy.typing import NDArray

from build_c.corruptions import portable
from build_c.corruptions.jit import Floats, at, kernel

Shape = tuple[int, ...]

_GAMMA, _FIRST_MIX, _SECOND_MIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_CELLS = 65_536
_TAIL_CELLS = 16  # at each end; a second draw places the value within them, so normal draws reach 5.9 sigma


class Draws(Protocol):
    """All the randomness a corruption gets. Upper bounds are excluded."""

    def number(self, low: float, high: float) -> float: ...

    def integer(self, low: int, high: int) -> int: ...

    def integers(self, low: int, high: int, shape: Shape) -> NDArray[int16]: ...

    def uniform(self, shape: Shape) -> Floats:
        """Between −1 and 1."""

    def normal(self, shape: Shape) -> Floats:
        """With mean 0 and standard deviation 1."""

    def bits(self, count: int) -> NDArray[np.uint32]: ...

    def swaps(self, reach: int, shape: Shape) -> NDArray[int16]:
        """Pairs of offsets along a last axis; half of the pairs, at random, are (0, 0)."""


class Stream:
    def __init__(self, seed: int, corruption: str, severity: int, key: str) -> None:
        name = f"{seed}/{corruption}/{severity}/{key}".encode(errors="surrogatepass")
        self._counter, self._key = struct.unpack("<qq", hashlib.blake2b(name, digest_size=16).digest())

    def words(self, count: int) -> NDArray[uint64]:
        words = np.empty(count, uint64)
        _fill_words(self._counter, self._key, words)
        self._counter = (self._counter + count * _GAMMA + 2**63) % 2**64 - 2**63
        return words

    def number(self, low: float, high: float) -> float:
        return low + (high - low) * ((int(self.words(1)[0]) >> 11) / 2**53)

    def integer(self, low: int, high: int) -> int:
        return low + (int(self.words(1)[0]) * (high - low) >> 64)

    def integers(self, low: int, high: int, shape: Shape) -> NDArray[int16]:
        out = np.empty(shape, int16)
        _fill_integers(self._cells(out.size), low, high - low, out.ravel())
        return out

    def uniform(self, shape: Shape) -> Floats:
        out = np.empty(shape, float32)
        _fill_uniform(self._cells(out.size), out.ravel())
        return out

    def normal(self, shape: Shape) -> Floats:
        out = np.empty(shape, float32)
        cells = self._cells(out.size)
        body, tail = _normal_quantiles()
        tails = _fill_normal(cells, body, out.ravel())
        if tails:
            _refine_tails(cells, self._cells(tails), tail, out.ravel())
        return out

    def bits(self, count: int) -> NDArray[np.uint32]:
        return self.words(-(-count // 2)).view(np.uint32)[:count]

    def swaps(self, reach: int, shape: Shape) -> NDArray[int16]:
        return self.integers(-reach, reach, (*shape, 2)) * self.integers(0, 2, (*shape, 1))

    def _cells(self, count: int) -> NDArray[uint16]:
        return self.words(-(-count // 4)).view(uint16)[:count]


@kernel
def _fill_words(counter: int, key: int, out: NDArray[uint64]) -> None:
    state, second_key = uint64(np.int64(counter)), uint64(np.int64(key))
    for i in range(len(out)):
        word = (state ^ (state >> uint64(30))) * uint64(_FIRST_MIX) ^ second_key
        word = (word ^ (word >> uint64(27))) * uint64(_SECOND_MIX)
        out[i] = word ^ (word >> uint64(31))
        state += uint64(_GAMMA)


@kernel
def _fill_integers(cells: NDArray[uint16], low: int, span: int, out: NDArray[int16]) -> None:
    for i in range(len(out)):
        out[i] = int16(low) + int16(np.uint32(np.uint32(cells[i]) * np.uint32(uint16(span))) >> np.uint32(16))


@kernel
def _fill_uniform(cells: NDArray[uint16], out: Floats) -> None:
    for i in range(len(out)):
        out[i] = (float32(int32(cells[i])) - float32(32767.5)) * float32(1 / 32768)


@kernel
def _fill_normal(cells: NDArray[uint16], body: Floats, out: Floats) -> int:
    for i in range(len(out)):
        out[i] = body[cells[i]]
    tails = int32(0)
    for i in range(len(out)):
        tails = int32(tails + int32(cells[i] < uint16(2 * _TAIL_CELLS)))
    return int(tails)


@kernel
def _refine_tails(cells: NDArray[uint16], finer: NDArray[uint16], tail: Floats, out: Floats) -> None:
    used = 0
    for start in range(0, len(out), 64):
        run = cells[start : start + 64]
        lowest = uint16(_CELLS - 1)
        for i in range(len(run)):  # vectorised, and nearly every run is passed over
            lowest = min(lowest, run[i])
        if lowest < 2 * _TAIL_CELLS:
            for i in range(len(run)):
                if run[i] < 2 * _TAIL_CELLS:
                    value = tail[finer[at(used)]]
                    out[at(start + i)] = -value if run[i] % 2 else value
                    used += 1


@cache
def _normal_quantiles() -> tuple[Floats, Floats]:
    """The value for each 16-bit cell, outermost first and signs alternating; and a finer table for the tails."""
    step = 1 / 1024
    edges = np.arange(-8 * 1024, 1) * step
    middles = edges[:-1] + step / 2
    below = np.concatenate([[0], np.cumsum(portable.exp(-middles * middles / 2))]) * step / math.sqrt(2 * math.pi)

    def quantiles(probabilities: NDArray[np.float64]) -> Floats:
        cell = np.searchsorted(below, probabilities) - 1
        values = edges[cell] + step * (probabilities - below[cell]) / (below[cell + 1] - below[cell])
        return np.asarray(values, float32)

    half = quantiles((np.arange(_CELLS // 2) + 0.5) / _CELLS)
    tail = quantiles((np.arange(_CELLS) + 0.5) / _CELLS * _TAIL_CELLS / _CELLS)
    return np.stack([half, -half], axis=1).ravel(), tail
