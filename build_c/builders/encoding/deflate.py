"""A small compressor for the deflate format (RFC 1951): Huffman codes for bytes, and for runs of one byte.

The libraries are slower than hashing the raw bytes, and none promises the same output in its next version. Manifests
depend on every choice that is made here and in `png.py`, so none may change.
"""

import numpy as np
from numpy import int32, uint8, uint32, uint64
from numpy.typing import NDArray

from build_c.builders.encoding.instructions import load_word, store_word
from build_c.corruptions.jit import Bytes, Indices, at, inline, kernel

Codes = NDArray[uint64]
Lengths = NDArray[uint32]

_SYMBOLS = 285  # 256 bytes, the end of a block, and 28 ranges of a run's length
_END = 256
_MAX_BITS = 14  # of a code: then four codes, and what is left of a byte, fit into a word
_MAX_RUN = 256
_SAMPLE_BYTES, _SPAN = 10_000, 64

# By the number of 8-byte words in a run: its symbol, and the value and the number of the extra bits that follow that.
_RANGE_BITS = np.maximum(np.arange(28) // 4 - 1, 0)
_RANGE_STARTS = 3 + np.cumsum(1 << _RANGE_BITS) - (1 << _RANGE_BITS)
_RUNS = np.arange(0, _MAX_RUN + 1, 8)
_RANGES = np.searchsorted(_RANGE_STARTS, _RUNS, "right") - 1
_RUN_SYMBOLS, _RUN_EXTRAS, _RUN_BITS = _END + 1 + _RANGES, _RUNS - _RANGE_STARTS[_RANGES], _RANGE_BITS[_RANGES]

# A block's header, in two halves. It has its own codes, for all symbols and for two distances; and each code's length
# follows in 4 bits.
_HEADER = 2 << 1 | (_SYMBOLS - 257) << 3 | 1 << 8 | 15 << 13, int("100" * 16, 2)
_HEADER_BITS = 26, 48
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], uint64)  # codes start at their highest bit
_POSITIONS = np.arange(4096, dtype=np.int16)


class Compressor:
    """Writes a zlib stream, without its first two bytes, of `blocks` blocks that hold `size` bytes in all."""

    def __init__(self, size: int, blocks: int) -> None:
        self._out = np.empty(size * _MAX_BITS // 8 + blocks * _SYMBOLS, uint8)
        self._counts, self._tree = np.empty(_SYMBOLS, np.intp), np.empty((2, 2 * _SYMBOLS), np.intp)
        self._lengths, self._codes = np.ones(_SYMBOLS + 2, uint32), np.empty(_SYMBOLS, uint64)  # + 2 for the distances
        self._out[0], self._bits, self._checksum, self._blocks_left = 0, 0, 1, blocks

    def fit(self, data: Bytes) -> int:
        """Make a code from a sample of the data, and return the bits that it gives the sample."""
        total = _count_symbols(data, len(data) // _SAMPLE_BYTES, self._counts)
        return _fit_lengths(self._counts, total, self._counts.argsort(kind="stable"), self._tree, self._lengths)

    def add_block(self, data: Bytes) -> None:
        self.fit(data)
        self._blocks_left -= 1
        self._bits = _write_block(data, self._lengths, int(not self._blocks_left), self._codes, self._out, self._bits)
        self._checksum = _adler32(data, self._checksum)

    def stream(self) -> list[bytes | memoryview]:
        return [self._out[: (self._bits + 7) // 8].data, self._checksum.to_bytes(4)]


@inline
def _first_word(data: Bytes) -> int:
    """A few single bytes come first, so that the rest is whole words, each with a byte before it."""
    return (len(data) - 1) % 8 + 1


@inline
def _run(data: Bytes, start: int) -> int:
    """Return how many words from `start` on repeat the byte before it."""
    end = start
    while load_word(data, end) == load_word(data, end - 1):
        end += 8
        if end == len(data) or end - start == _MAX_RUN:
            break
    return (end - start) >> 3


@kernel
def _count_symbols(data: Bytes, mean_gap: int, counts: Indices) -> int:
    """Count the symbols in spans of the data, and return their number. Equal gaps could miss some columns."""
    for symbol in range(_SYMBOLS):
        counts[symbol] = 0
    i, gap, total = _first_word(data), 0, 0
    while i < len(data):
        end = min(i + _SPAN, len(data))
        while i < end:
            words = _run(data, i)
            if words:
                counts[_RUN_SYMBOLS[at(words)]] += 1
                i, total = i + 8 * words, total + 1
            else:
                for k in range(8):
                    counts[data[at(i + k)]] += 1
                i, total = i + 8, total + 8
        i, gap = i + _SPAN * gap, gap + 1 if gap < 2 * mean_gap else 0
    return total


@kernel
def _fit_lengths(counts: Indices, total: int, order: Indices, tree: Indices, lengths: Lengths) -> int:
    """Find the lengths of a Huffman code for every symbol, and return the bits that the counted symbols then take.

    `order` has the symbols, the rarest first. They are the first nodes of the tree. While the tree is too deep, the
    rare symbols get more weight.
    """
    weights, depths, parents, root = tree[0], tree[0], tree[1], 2 * _SYMBOLS - 2
    least, deepest = 8 * total >> _MAX_BITS, _MAX_BITS + 1
    while deepest > _MAX_BITS:
        for node in range(_SYMBOLS):
            weights[node] = max(8 * counts[at(order[node])], least + 1)
        leaf, inner = 0, _SYMBOLS  # the lightest node of each kind that has no parent yet
        for node in range(_SYMBOLS, root + 1):
            weight = 0
            for _ in range(2):
                if leaf < _SYMBOLS and (inner == node or weights[at(leaf)] <= weights[at(inner)]):
                    child, leaf = leaf, leaf + 1
                else:
                    child, inner = inner, inner + 1
                weight += weights[at(child)]
                parents[at(child)] = node
            weights[node] = weight
        depths[root] = 0
        for node in range(root - 1, -1, -1):
            depths[at(node)] = depths[at(parents[at(node)])] + 1
        deepest, least = depths[0], least + least // 2 + 1
    bits = 0
    for node in range(_SYMBOLS):
        lengths[at(order[node])] = depths[node]
        bits += counts[at(order[node])] * depths[node]
    return bits


Position = tuple[int, uint64, uint64]  # the whole bytes so far; the bits that are left over, and their number


@inline
def _put(out: Bytes, position: Position, code: uint64, length: uint64) -> Position:
    """Append up to 56 bits. The word is stored whole, and its end is overwritten later."""
    size, held, count = position
    held, count = held | code << count, count + length
    store_word(out, size, held)
    return size + int(count >> uint64(3)), held >> (count & uint64(56)), count & uint64(7)


@kernel
def _write_block(data: Bytes, lengths: Lengths, is_last: int, codes: Codes, out: Bytes, bits: int) -> int:
    """Append a block to the `bits` bits in `out`, and return their new number."""
    code = 0
    for length in range(1, _MAX_BITS + 1):
        for symbol in range(len(codes)):
            if lengths[symbol] == length:
                codes[symbol] = _REVERSED[at(code >> 8)] | _REVERSED[at(code & 255)] << uint64(8)
                code += 1 << (16 - length)
    position = bits >> 3, uint64(out[bits >> 3]), uint64(bits & 7)
    position = _put(out, position, uint64(_HEADER[0] | is_last), uint64(_HEADER_BITS[0]))
    position = _put(out, position, uint64(_HEADER[1]), uint64(_HEADER_BITS[1]))
    for symbol in range(len(lengths)):
        position = _put(out, position, _REVERSED[lengths[symbol]] >> uint64(4), uint64(4))
    i = _first_word(data)
    for k in range(i):
        position = _put(out, position, codes[data[k]], uint64(lengths[data[k]]))
    while i < len(data):
        words = _run(data, i)
        if words:
            run, extra, extra_bits = at(_RUN_SYMBOLS[at(words)]), _RUN_EXTRAS[at(words)], _RUN_BITS[at(words)]
            used = lengths[run] + extra_bits + 1  # the code of the distance 1 is a 0
            position = _put(out, position, codes[run] | uint64(extra) << lengths[run], uint64(used))
            i += 8 * words
        else:
            for half in range(2):
                four, four_bits = uint64(0), uint32(0)
                for k in range(4):
                    byte = data[at(i + 4 * half + k)]
                    four, four_bits = four | codes[byte] << four_bits, uint32(four_bits + lengths[byte])
                position = _put(out, position, four, uint64(four_bits))
            i += 8
    size, held, count = _put(out, position, codes[_END], uint64(lengths[_END]))
    out[size] = uint8(held)
    return int(8 * size + np.intp(count))


@kernel
def _adler32(data: Bytes, checksum: int) -> int:
    """Continue a checksum as `zlib.adler32` does, which takes three times as long."""
    low, high = checksum & 0xFFFF, checksum >> 16
    for start in range(0, len(data), len(_POSITIONS)):
        count, total, weighted = min(len(_POSITIONS), len(data) - start), int32(0), int32(0)
        for i in range(count):
            value = int32(data[at(start + i)])
            total, weighted = int32(total + value), int32(weighted + value * int32(_POSITIONS[i]))
        low, high = (low + int(total)) % 65521, (high + count * (low + int(total)) - int(weighted)) % 65521
    return high << 16 | low
