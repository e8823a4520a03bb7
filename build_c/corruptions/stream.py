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
from typing import Any, Protocol

import numpy as np
from numpy import float32, int16, int32, uint8, uint16, uint32, uint64
from numpy.typing import NDArray

from build_c.corruptions import portable
from build_c.corruptions.buffers import input_buffer, output_buffer, padded_empty
from build_c.corruptions.jit import Array, Bytes, Floats, at, kernel
from build_c.corruptions.simd import (
    concat4,
    gather16,
    load64,
    lowest_set_bit,
    prefetch,
    round_if,
    store,
    to_bitmask,
    zeros64,
)

Shape = tuple[int, ...]
Position = tuple[int, int, int]  # in a stream: its two keys, and the number of a word

_GAMMA = 0x9E3779B97F4A7C15
_FIRST_MIX = 0xBF58476D1CE4E5B9
_SECOND_MIX = 0x94D049BB133111EB
_KEYS = struct.Struct("<qq")
_CELLS = 65_536
_TAIL_CELLS = 16  # at each end. These cells are subdivided, so that normal values reach 5.9 sigma
_CHUNK = 2048  # cells that are made at a time, which stay in the CPU cache until they are used
_NO_IMAGE = np.empty(0, uint8)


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

    def add_normal(self, image: Bytes, fixed: float, proportional: float, rounded: bool) -> Bytes:
        """Return `image + (fixed + proportional * image) * normal(image.shape)`, clipped and converted to uint8."""

    def reserve(self, count: int) -> Position:
        """Reserve `count` 64-bit words for a built-in kernel, which computes them with `fill_words`."""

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

    def reserve(self, count: int) -> Position:
        if self._keys is None:
            seed, corruption, severity, key = self._name
            name = f"{seed}/{corruption}/{severity}/{key}".encode("utf-8", "surrogatepass")
            self._keys = _KEYS.unpack(hashlib.blake2b(name, digest_size=16).digest())
        self._used += count
        return *self._keys, self._used - count

    def words(self, count: int) -> NDArray[uint64]:
        """Return the next `count` random 64-bit words."""
        words = np.empty(count, uint64)
        fill_words(*self.reserve(count), words)
        return words

    def number(self, low: float, high: float) -> float:
        return low + (high - low) * ((self.words(1).item() >> 11) / 2**53)

    def numbers(self, low: float, high: float, count: int) -> list[float]:
        return [low + (high - low) * ((word >> 11) / 2**53) for word in self.words(count).tolist()]

    def integer(self, low: int, high: int) -> int:
        return low + (self.words(1).item() * (high - low) >> 64)

    def integers(self, low: int, high: int, shape: Shape) -> NDArray[int16]:
        words = np.empty((math.prod(shape) + 3) // 4, uint64)
        _fill_integers(*self.reserve(len(words)), uint16(low % _CELLS), uint16(high - low), words, words.view(uint16))
        return np.ndarray(shape, int16, words)

    def uniform(self, shape: Shape) -> Floats:
        out, _ = _new_floats(shape)
        _fill_uniform(*self.reserve((out.size + 3) // 4), *_chunk_buffers(), out.ravel())
        return out

    def uniform_in_parts(self, count: int) -> Callable[[int, int], Floats]:
        first, key, used = self.reserve((count + 3) // 4)

        def part(start: int, stop: int) -> Floats:
            out = np.empty(stop - (start & -4), float32)
            _fill_uniform(first, key, used + start // 4, *_chunk_buffers(), out)
            return out[start % 4 :]

        return part

    def normal(self, shape: Shape, rows: slice | None = None) -> Floats:
        out, flat = _new_floats(shape)
        begin, end = (rows.start * out[0].size, rows.stop * out[0].size) if rows else (0, out.size)
        self._draw_normal(out.size, begin, end, _NO_IMAGE, 0.0, 0.0, False, flat)
        return out

    def add_normal(self, image: Bytes, fixed: float, proportional: float, rounded: bool) -> Bytes:
        out, flat = output_buffer(image.shape)
        self._draw_normal(out.size, 0, out.size, input_buffer(image), fixed, proportional, rounded, flat)
        return out

    def _draw_normal(self, size: int, *arguments: Any) -> None:
        position, spare = self.reserve((size + 3) // 4), np.empty(64, float32)
        tails = _fill_normal(*position, *_normal_quantiles(), *_chunk_buffers(), spare, size, *arguments)
        self._used += (tails + 3) // 4

    def bits(self, count: int) -> NDArray[np.uint32]:
        return np.ndarray(count, np.uint32, self.words((count + 1) // 2))

    def swaps(self, reach: int, shape: Shape) -> NDArray[int16]:
        return self.integers(-reach, reach, (*shape, 2)) * self.integers(0, 2, (*shape, 1))

    def reseeded(self) -> "Stream":
        return self


def _new_floats(shape: Shape) -> tuple[Floats, Floats]:
    """Like `output_buffer`, but for any shape that NumPy takes."""
    is_image = isinstance(shape, tuple) and len(shape) == 3
    return output_buffer(shape, float32) if is_image else padded_empty(np.broadcast_shapes(shape), float32)


def _chunk_buffers() -> tuple[NDArray[uint64], NDArray[uint16]]:
    """Return a work buffer for a chunk and one more word, as words and as 16-bit cells."""
    words = np.empty(_CHUNK // 4 + 1, uint64)
    return words, words.view(uint16)


@kernel
def fill_words(first: int, key: int, used: int, out: NDArray[uint64]) -> None:
    """Compute the words of a stream, starting at word number `used`."""
    state = uint64(np.int64(first)) + uint64(used) * uint64(_GAMMA)
    second_key = uint64(np.int64(key))
    for i in range(len(out)):
        word = (state ^ (state >> uint64(30))) * uint64(_FIRST_MIX) ^ second_key
        word = (word ^ (word >> uint64(27))) * uint64(_SECOND_MIX)
        out[at(i)] = word ^ (word >> uint64(31))
        state += uint64(_GAMMA)


@kernel
def _fill_integers(
    first: int, key: int, used: int, low: uint16, span: uint16, words: NDArray[uint64], cells: NDArray[uint16]
) -> None:
    """Fill `cells`, which is a view of `words`, with values from `low` to `low + span`."""
    for start in range(0, len(cells), _CHUNK):
        fill_words(first, key, used + start // 4, words[start // 4 : (start + _CHUNK) // 4])
        chunk = cells[start : start + _CHUNK]
        for i in range(len(chunk)):
            chunk[at(i)] = uint16(uint16(uint32(uint32(chunk[at(i)]) * uint32(span)) >> uint32(16)) + low)


@kernel
def _fill_uniform(first: int, key: int, used: int, words: NDArray[uint64], cells: NDArray[uint16], out: Floats) -> None:
    for start in range(0, len(out), _CHUNK):
        count = min(_CHUNK, len(out) - start)
        fill_words(first, key, used + start // 4, words[: (count + 3) // 4])
        for i in range(count):
            out[at(start + i)] = (float32(int32(cells[at(i)])) - float32(32767.5)) * float32(1 / 32768)


@kernel
def _fill_normal(
    first: int, key: int, used: int, body: Floats, tail: Floats, words: NDArray[uint64], cells: NDArray[uint16],
    spare: Floats, size: int, begin: int, end: int, image: Bytes, fixed: float, proportional: float, rounded: bool,
    out: Array,
) -> int:  # fmt: skip
    """Draw `size` normal values, and store those from `begin` to `end`. With an `image`, do as `add_normal` does.

    Each 16-bit cell selects one quantile from the table `body`. The most extreme cells take a second cell, which
    selects from the finer table `tail`. The second cells come after all the first ones, and their number is returned.
    The lookups wait for memory, so other work in the same loop takes no time.
    """
    after, tails = used + (size + 3) // 4, 0
    for start in range(0, size, 64):
        i = start % _CHUNK
        if i == 0:
            fill_words(first, key, used + start // 4, words[: min(_CHUNK, size - start + 3) // 4])
            fill_words(first, key, after + tails // 4, words[-1:])
            prefetch(tail, cells[at(_CHUNK + tails % 4)])  # a chunk needs about one, and it is rarely in the cache
        is_wanted, values = begin - 64 < start < end, zeros64()
        if is_wanted:
            a, b = gather16(body, cells, i), gather16(body, cells, i + 16)
            values = concat4(a, b, gather16(body, cells, i + 32), gather16(body, cells, i + 48))
        in_tails = to_bitmask(load64(cells, i) < 2 * _TAIL_CELLS)
        while in_tails and start + lowest_set_bit(in_tails) < size:
            lane = lowest_set_bit(in_tails)
            store(spare, 0, values)
            fill_words(first, key, after + tails // 4, words[-1:])
            value = tail[cells[at(_CHUNK + tails % 4)]]
            spare[at(lane)] = -value if cells[at(i + lane)] % 2 else value
            values, tails, in_tails = load64(spare, 0), tails + 1, in_tails & (in_tails - uint64(1))
        if len(image):
            levels = load64(image, start)
            values = round_if(levels + (fixed + proportional * levels) * values, rounded)
        if is_wanted:
            store(out, start, values)
    return tails


@cache
def _normal_quantiles() -> tuple[Floats, Floats]:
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
    return np.stack([half, -half], axis=1).ravel(), tail
