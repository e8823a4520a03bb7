"""The random number generator. It gives the same numbers on every machine and with every version of NumPy.

It is counter-based: BLAKE2b hashes the seed, corruption, severity and sample key into two 64-bit keys. Word `i` is
SplitMix64's mix of `first key + i·γ`. The second key is XORed in half-way, so that no stream is a shifted copy of
another.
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
from build_c.corruptions.simd import load64, lowest_set_bit, to_bitmask

Shape = tuple[int, ...]
Bits = NDArray[uint32]  # the bits of float32 values, which are faster to copy as integers

_GAMMA = 0x9E3779B97F4A7C15
_FIRST_MIX = 0xBF58476D1CE4E5B9
_SECOND_MIX = 0x94D049BB133111EB
_KEYS = struct.Struct("<qq")
_CELLS = 65_536
_TAIL_CELLS = 16  # at each end. These cells are subdivided, so that normal values reach 5.9 sigma


class Rng(Protocol):
    """The random number generator that a corruption receives. All ranges exclude their upper bound.

    Example:
        >>> def add_noise(image, rng, *, sigma):
        ...     return (image + sigma * rng.normal(image.shape)).clip(0, 255).astype("uint8")
    """

    def number(self, low: float, high: float) -> float:
        """Return a uniform float from `low` to `high`."""

    def numbers(self, low: float, high: float, count: int) -> list[float]:
        """Return `count` uniform floats from `low` to `high`."""

    def integer(self, low: int, high: int) -> int:
        """Return a uniform integer from `low` to `high`."""

    def integers(self, low: int, high: int, shape: Shape) -> NDArray[int16]:
        """Return an int16 array of integers from `low` to `high`. Each uses 16 random bits, so keep the range small."""

    def uniform(self, shape: Shape) -> Floats:
        """Return a float32 array of uniform values from −1 to 1."""

    def uniform_in_parts(self, count: int) -> Callable[[int, int], Floats]:
        """Reserve `count` values of `uniform`, and return a function that computes those from a start to a stop."""

    def normal(self, shape: Shape, rows: slice | None = None) -> Floats:
        """Return a float32 array of standard normal values. With `rows`, the other rows may be left unfilled."""

    def bits(self, count: int) -> NDArray[np.uint32]:
        """Return `count` random 32-bit words."""

    def swaps(self, reach: int, shape: Shape) -> NDArray[int16]:
        """Return offsets from −reach to reach, in pairs along a last axis. A random half of the pairs are (0, 0)."""

    def reseeded(self) -> "Rng":
        """Return the generator to use where the published code seeds a second generator from its first."""


class Stream:
    """The project's `Rng`, for one corruption of one image. The golden tests use another, which replays NumPy's."""

    __slots__ = ("_keys", "_name", "_used")

    def __init__(self, seed: int, corruption: str, severity: int, key: str) -> None:
        self._name, self._used = (seed, corruption, severity, key), 0
        self._keys: tuple[int, int] | None = None  # hashed on demand, because many corruptions are not random

    def _get_keys(self) -> tuple[int, int]:
        if self._keys is None:
            seed, corruption, severity, key = self._name
            name = f"{seed}/{corruption}/{severity}/{key}".encode("utf-8", "surrogatepass")
            self._keys = _KEYS.unpack(hashlib.blake2b(name, digest_size=16).digest())
        return self._keys

    def words(self, count: int) -> NDArray[uint64]:
        """Return the next `count` random 64-bit words."""
        words = np.empty(count, uint64)
        first, key = self._get_keys()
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
            words = np.empty((stop + 3) // 4 - start // 4, uint64)
            out = np.empty(stop - start, float32)
            _fill_words(*self._get_keys(), used + start // 4, words)
            _fill_uniform(words.view(uint16)[start % 4 :], out)
            return out

        return part

    def normal(self, shape: Shape, rows: slice | None = None) -> Floats:
        out, words = np.empty(shape, float32), np.empty(513, uint64)
        begin, end = (rows.start * out[0].size, rows.stop * out[0].size) if rows else (0, out.size)
        bits = np.ndarray(out.size, uint32, out)
        self._used = _fill_normal(
            *self._get_keys(), self._used, begin, end, *_normal_quantiles(), words, words.view(uint16), bits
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
    """Compute the words of a stream, starting at word number `used`."""
    state = uint64(np.int64(first)) + uint64(used) * uint64(_GAMMA)
    second_key = uint64(np.int64(key))
    for i in range(len(out)):
        word = (state ^ (state >> uint64(30))) * uint64(_FIRST_MIX) ^ second_key
        word = (word ^ (word >> uint64(27))) * uint64(_SECOND_MIX)
        out[at(i)] = word ^ (word >> uint64(31))
        state += uint64(_GAMMA)


@kernel
def _to_integers(cells: NDArray[uint16], low: uint16, span: uint16) -> None:
    """Map 16-bit values to the range from `low` to `low + span`, in place."""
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
    """Fill `out[begin:end]` with normal values, and return the number of words that the stream has used by then.

    Each 16-bit cell selects one quantile from the table `body`. The most extreme cells take a second cell, which
    selects from the finer table `tail`; those second cells come after all the first ones in the stream. `words` is a
    work buffer, and `cells` is a view of it.
    """
    after, tails, chunk = used + (len(out) + 3) // 4, 0, len(cells) - 4
    for start in range(0, len(out), chunk):
        count = min(chunk, len(out) - start)
        _fill_words(first, key, used + start // 4, words[: (count + 3) // 4])
        target = out[start:]
        if start < end and start + count > begin:
            for i in range(count):
                target[at(i)] = body[cells[at(i)]]
        for group in range(0, count, 64):
            in_tails = to_bitmask(load64(cells, group) < 2 * _TAIL_CELLS)
            while in_tails:
                i = group + lowest_set_bit(in_tails)
                if i >= count:
                    break
                _fill_words(first, key, after + tails // 4, words[-1:])
                value = tail[cells[at(chunk + tails % 4)]]
                target[at(i)] = value ^ uint32(cells[at(i)] % 2) << uint32(31)  # the sign
                tails, in_tails = tails + 1, in_tails & (in_tails - uint64(1))
    return after + (tails + 3) // 4


@cache
def _normal_quantiles() -> tuple[Bits, Bits]:
    """Tabulate the inverse of the normal CDF, by integrating the density numerically.

    The first table has a value for each 16-bit cell, with the most extreme first and with alternating signs. The second
    is a finer table for the negative tail.
    """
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
