"""The project's random stream: counter-based, and keyed by seed, corruption, severity and sample key.

Word `i` is SplitMix64's mix of `first + i·γ`, with a second key folded in half-way so that no two streams are
shifts of each other. Both keys come from BLAKE2b.
"""

import hashlib
import math
import struct
from collections.abc import Callable
from functools import cache
from typing import Protocol

import numpy as np
from numpy import float32, int16, int32, uint16, uint32, uint64
from numpy.typing import NDArray

from build_c.corruptions import portable
from build_c.corruptions.jit import Floats, at, kernel
from build_c.corruptions.lanes import as_bits, load64, lowest_bit

Shape = tuple[int, ...]
Bits = NDArray[uint32]  # floats that are only moved, which is quicker as integers

_GAMMA, _FIRST_MIX, _SECOND_MIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_KEYS = struct.Struct("<qq")
_CELLS = 65_536
_TAIL_CELLS = 16  # at each end; a second draw places the value within them, so normal draws reach 5.9 sigma


class Draws(Protocol):
    """All the randomness a corruption gets. Upper bounds are excluded."""

    def number(self, low: float, high: float) -> float: ...

    def numbers(self, low: float, high: float, count: int) -> list[float]: ...

    def integer(self, low: int, high: int) -> int: ...

    def integers(self, low: int, high: int, shape: Shape) -> NDArray[int16]: ...

    def uniform(self, shape: Shape) -> Floats:
        """Between −1 and 1."""

    def uniform_in_parts(self, count: int) -> Callable[[int, int], Floats]:
        """Draws as `uniform` does, and gives a function for the values from a start up to a stop."""

    def normal(self, shape: Shape, rows: slice | None = None) -> Floats:
        """With mean 0 and standard deviation 1. All are drawn, but only `rows` need be filled in."""

    def bits(self, count: int) -> NDArray[np.uint32]: ...

    def swaps(self, reach: int, shape: Shape) -> NDArray[int16]:
        """Pairs of offsets along a last axis; half of the pairs, at random, are (0, 0)."""

    def reseeded(self) -> "Draws":
        """Where a published generator starts a second stream from a draw of its first."""


class Stream:
    __slots__ = ("_keys", "_name", "_used")

    def __init__(self, seed: int, corruption: str, severity: int, key: str) -> None:
        self._name, self._used = (seed, corruption, severity, key), 0
        self._keys: tuple[int, int] | None = None  # many corruptions draw nothing

    def _keyed(self) -> tuple[int, int]:
        if self._keys is None:
            seed, corruption, severity, key = self._name
            name = f"{seed}/{corruption}/{severity}/{key}".encode("utf-8", "surrogatepass")
            self._keys = _KEYS.unpack(hashlib.blake2b(name, digest_size=16).digest())
        return self._keys

    def words(self, count: int) -> NDArray[uint64]:
        words, (first, key) = np.empty(count, uint64), self._keyed()
        _fill_words(first, key, self._used, words)
        self._used += count
        return words

    def number(self, low: float, high: float) -> float:
        return low + (high - low) * ((self.words(1).item() >> 11) / 2**53)

    def numbers(self, low: float, high: float, count: int) -> list[float]:
        return [low + (high - low) * ((word >> 11) / 2**53) for word in self.words(count).tolist()]

    def integer(self, low: int, high: int) -> int:
        return low + (self.words(1).item() * (high - low) >> 64)

    def integers(self, low: int, high: int, shape: Shape) -> NDArray[int16]:
        words = self.words((math.prod(shape) + 3) // 4)
        _to_integers(words.view(uint16), uint16(low % _CELLS), uint16(high - low))
        return np.ndarray(shape, int16, words)

    def uniform(self, shape: Shape) -> Floats:
        out = np.empty(shape, float32)
        _fill_uniform(self.words((out.size + 3) // 4).view(uint16), out.ravel())
        return out

    def uniform_in_parts(self, count: int) -> Callable[[int, int], Floats]:
        used = self._used
        self._used += (count + 3) // 4

        def part(start: int, stop: int) -> Floats:
            words, out = np.empty((stop + 3) // 4 - start // 4, uint64), np.empty(stop - start, float32)
            _fill_words(*self._keyed(), used + start // 4, words)
            _fill_uniform(words.view(uint16)[start % 4 :], out)
            return out

        return part

    def normal(self, shape: Shape, rows: slice | None = None) -> Floats:
        out, words = np.empty(shape, float32), np.empty(513, uint64)
        begin, end = (rows.start * out[0].size, rows.stop * out[0].size) if rows else (0, out.size)
        bits = np.ndarray(out.size, uint32, out)
        self._used = _fill_normal(
            *self._keyed(), self._used, begin, end, *_normal_quantiles(), words, words.view(uint16), bits
        )
        return out

    def bits(self, count: int) -> NDArray[np.uint32]:
        return np.ndarray(count, np.uint32, self.words((count + 1) // 2))

    def swaps(self, reach: int, shape: Shape) -> NDArray[int16]:
        return self.integers(-reach, reach, (*shape, 2)) * self.integers(0, 2, (*shape, 1))

    def reseeded(self) -> "Stream":
        return self


@kernel
def _fill_words(first: int, key: int, used: int, out: NDArray[uint64]) -> None:
    state, second_key = uint64(np.int64(first)) + uint64(used) * uint64(_GAMMA), uint64(np.int64(key))
    for i in range(len(out)):
        word = (state ^ (state >> uint64(30))) * uint64(_FIRST_MIX) ^ second_key
        word = (word ^ (word >> uint64(27))) * uint64(_SECOND_MIX)
        out[at(i)] = word ^ (word >> uint64(31))
        state += uint64(_GAMMA)


@kernel
def _to_integers(cells: NDArray[uint16], low: uint16, span: uint16) -> None:
    for i in range(len(cells)):
        cells[at(i)] = uint16(uint16(uint32(uint32(cells[at(i)]) * uint32(span)) >> uint32(16)) + low)


@kernel
def _fill_uniform(cells: NDArray[uint16], out: Floats) -> None:
    for i in range(len(out)):
        out[at(i)] = (float32(int32(cells[at(i)])) - float32(32767.5)) * float32(1 / 32768)


@kernel
def _fill_normal(
    first: int, key: int, used: int, begin: int, end: int, body: Bits, tail: Bits, words: NDArray[uint64],
    cells: NDArray[uint16], out: Bits,
) -> int:  # fmt: skip
    """`cells` are the `words`, which are made a few at a time. The tails' second draws follow all of the first.

    Returns how many words are used by then.
    """
    after, tails, run = used + (len(out) + 3) // 4, 0, len(cells) - 4
    for start in range(0, len(out), run):
        count = min(run, len(out) - start)
        _fill_words(first, key, used + start // 4, words[: (count + 3) // 4])
        target = out[start:]
        if start < end and start + count > begin:
            for i in range(count):
                target[at(i)] = body[cells[at(i)]]
        for group in range(0, count, 64):
            in_tails = as_bits(load64(cells, group) < 2 * _TAIL_CELLS)
            while in_tails:
                i = group + lowest_bit(in_tails)
                if i >= count:
                    break
                _fill_words(first, key, after + tails // 4, words[-1:])
                value = tail[cells[at(run + tails % 4)]]
                target[at(i)] = value ^ uint32(cells[at(i)] % 2) << uint32(31)  # the sign
                tails, in_tails = tails + 1, in_tails & (in_tails - uint64(1))
    return after + (tails + 3) // 4


@cache
def _normal_quantiles() -> tuple[Bits, Bits]:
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
    return np.stack([half, -half], axis=1).ravel().view(uint32), tail.view(uint32)
