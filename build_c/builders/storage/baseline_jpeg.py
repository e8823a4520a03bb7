"""The file that Pillow's JPEG encoder writes, to the byte, for a colour image whose sides are multiples of 16.

A build encodes 96 images for each that it reads, and libjpeg transforms one block at a time. Here a vector holds one
value of many blocks. The arithmetic is all in integers: JFIF's YCbCr, 4:2:0, and the 13-bit factorisation of the DCT
by Loeffler, Ligtenberg and Moschytz that libjpeg uses. The header and the tables are read from a file of Pillow's.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import int16, int32, uint8, uint16, uint32, uint64
from numpy.typing import NDArray
from PIL import Image

from build_c.corruptions.jit import Bytes, Integers, at, helper, kernel, variable
from build_c.corruptions.lowering import compiled_as

Shorts = NDArray[int16]
Halfwords = NDArray[uint16]
Operation = Callable[[Any, Any], int32]
Eight = tuple[int32, int32, int32, int32, int32, int32, int32, int32]

_BATCH = 64  # blocks that are transformed together
_GREY = (128 << 16) + 32767
_ONE = 8192  # in the DCT's fixed point
_ZERO = 1024  # the column of the value 0 in a table of codes
_MOST_WORDS = 54  # that a block's codes take
_QUANTISATION, _HUFFMAN, _FRAME, _SCAN = 0xDB, 0xC4, 0xC0, 0xDA
_ZIGZAG = np.array(sorted(range(64), key=lambda i: (d := i // 8 + i % 8, i // 8 if d % 2 else i % 8)), int32)


class _Tables(NamedTuple):
    """For luma and for chroma. A code is its bits, then five that hold its length."""

    before_size: bytes
    after_size: bytes
    halves: Shorts  # of the quantisation steps, in eighths
    reciprocals: Halfwords
    dc_codes: NDArray[uint32]  # by difference
    ac_codes: NDArray[uint32]  # by value, and then by the run of zeros before it


def _codes(counts: bytes, symbols: bytes, runs: int, zero: int) -> NDArray[uint32]:
    """Each run's and value's Huffman code, followed by the value's own bits."""
    codes, lengths = np.zeros((2, 256), np.int64)
    code, remaining = 0, iter(symbols)
    for length, count in enumerate(counts, 1):
        for _ in range(count):
            symbol = next(remaining)
            codes[symbol], lengths[symbol], code = code, length, code + 1
        code *= 2
    values = np.arange(-zero, zero)
    sizes = np.frexp(values)[1].astype(np.int64)
    bits, chosen = (values - (values < 0)) & ((1 << sizes) - 1), 16 * np.arange(runs)[:, None] + sizes
    return np.asarray((codes[chosen] << sizes | bits) << 5 | (lengths[chosen] + sizes), uint32).T.ravel()


@lru_cache(maxsize=2)
def _tables(quality: int) -> _Tables:
    file, start = Image.new("RGB", (16, 16)).tobytes("jpeg", "RGB", quality), 2
    steps, dc_codes, ac_codes, marker = np.empty((2, 64), int32), [], [], 0
    while marker != _SCAN:
        marker, end = file[start + 1], start + 2 + int.from_bytes(file[start + 2 : start + 4])
        content = file[start + 4 : end]
        if marker == _QUANTISATION:
            steps[content[0]] = list(content[1:])
        elif marker == _HUFFMAN and content[0] < 16:
            dc_codes.append(_codes(content[1:17], content[17:], 1, 2 * _ZERO))
        elif marker == _HUFFMAN:
            ac_codes.append(_codes(content[1:17], content[17:], 16, _ZERO))
        elif marker == _FRAME:
            size = start + 5
        start = end
    assert len(dc_codes) == len(ac_codes) == 2  # libjpeg gives each table a segment of its own
    assert 2 <= steps.min() <= steps.max() < 56  # or 16 bits of reciprocal would not be exact
    halves, reciprocals = (4 * steps).astype(int16), (-(-65536 // steps)).astype(uint16)
    return _Tables(file[:size], file[size + 4 : start], halves, reciprocals, np.stack(dc_codes), np.stack(ac_codes))


def _in_32_bits(instruction: str, definition: Operation) -> Operation:
    """Numba widens every result to 64 bits. In 32, twice as many go in a vector, and they multiply far sooner."""

    def emit(builder: Any, *values: Any) -> Any:
        return getattr(builder, instruction)(*(builder.trunc(value, ir.IntType(32)) for value in values))

    return compiled_as(lambda *_: types.int32, emit)(definition)


_plus = _in_32_bits("add", lambda first, second: int32(first) + int32(second))
_minus = _in_32_bits("sub", lambda first, second: int32(first) - int32(second))
_times = _in_32_bits("mul", lambda value, factor: int32(value) * int32(factor))
_shifted = _in_32_bits("ashr", lambda value, bits: int32(value) >> int32(bits))


@kernel
def _to_ycbcr(image: Bytes, lumas: Bytes, blues: Bytes, reds: Bytes) -> None:
    for i in range(len(lumas)):
        red, green, blue = image[3 * i], image[3 * i + 1], image[3 * i + 2]
        lumas[i] = _shifted(_times(red, 19595) + _times(green, 38470) + _times(blue, 7471) + 32768, 16)
        blues[i] = _shifted(_times(blue, 32768) + _times(red, -11059) + _times(green, -21709) + _GREY, 16)
        reds[i] = _shifted(_times(red, 32768) + _times(green, -27439) + _times(blue, -5329) + _GREY, 16)


@kernel
def _halve(pairs: Halfwords, half_width: int, biases: Halfwords, out: Bytes) -> None:
    """The mean of each 2×2 pixels. Every other row of the result is not needed, but one long loop is quicker."""
    lower = pairs[half_width:]
    for i in range(len(lower)):
        lows, highs = uint16((pairs[i] & 255) + (lower[i] & 255)), uint16((pairs[i] >> 8) + (lower[i] >> 8))
        out[i] = uint16(lows + highs + biases[i]) >> 2


@kernel
def _to_blocks(plane: NDArray[uint64], row_step: int, first: int, blocks: NDArray[uint64]) -> None:
    """`blocks[r]` gets row r of each block, eight bytes, from the block `first` on."""
    across = plane.shape[1]
    for row in range(len(plane) // row_step):
        line, target = plane[row * row_step], blocks[row % 8, first + row // 8 * across :]
        for i in range(0, across - 1, 2):
            target[i], target[i + 1] = line[i], line[i + 1]
        target[across - 1] = line[across - 1]


@helper
def _cosines(a: int32, b: int32, c: int32, d: int32, e: int32, f: int32, g: int32, h: int32) -> Eight:
    """The DCT of eight values, times √8 and `_ONE`."""
    ah, bg, cf, de = _plus(a, h), _plus(b, g), _plus(c, f), _plus(d, e)
    outer, inner, outer_gap, inner_gap = _plus(ah, de), _plus(bg, cf), _minus(ah, de), _minus(bg, cf)
    turned = _times(_plus(outer_gap, inner_gap), 4433)
    p, q, r, s = _minus(d, e), _minus(c, f), _minus(b, g), _minus(a, h)
    shared = _times(_plus(_plus(p, r), _plus(q, s)), 9633)
    ps, qr = _times(_plus(p, s), -7373), _times(_plus(q, r), -20995)
    pr, qs = _plus(_times(_plus(p, r), -16069), shared), _plus(_times(_plus(q, s), -3196), shared)
    return (
        _times(_plus(outer, inner), _ONE), _plus(_times(s, 12299), _plus(ps, qs)),
        _plus(turned, _times(outer_gap, 6270)), _plus(_times(r, 25172), _plus(qr, pr)),
        _times(_minus(outer, inner), _ONE), _plus(_times(q, 16819), _plus(qr, qs)),
        _plus(turned, _times(inner_gap, -15137)), _plus(_times(p, 2446), _plus(ps, pr)),
    )  # fmt: skip


@helper
def _store_rounded(out: Shorts, start: int, stride: int, values: Eight, bits: int) -> None:
    half = 1 << (bits - 1)
    out[at(start)], out[at(start + stride)] = _shifted(values[0] + half, bits), _shifted(values[1] + half, bits)
    out[at(start + 2 * stride)] = _shifted(values[2] + half, bits)
    out[at(start + 3 * stride)] = _shifted(values[3] + half, bits)
    out[at(start + 4 * stride)] = _shifted(values[4] + half, bits)
    out[at(start + 5 * stride)] = _shifted(values[5] + half, bits)
    out[at(start + 6 * stride)] = _shifted(values[6] + half, bits)
    out[at(start + 7 * stride)] = _shifted(values[7] + half, bits)


@helper
def _four_bytes(word: int32) -> tuple[int32, int32, int32, int32]:
    second, third, fourth = _shifted(word, 8), _shifted(word, 16), _shifted(word, 24)
    return int32(word & 255), int32(second & 255), int32(third & 255), int32(fourth & 255)


@kernel
def _transform(
    blocks: Integers, chroma: int, halves: Shorts, reciprocals: Halfwords, across: Shorts, both: Shorts,
    out: Shorts, nonzero: Halfwords,
) -> None:  # fmt: skip
    """`out[batch, k]` gets its blocks' quantised coefficient k, in zigzag order; `nonzero[:, block]` a bit for each."""
    n = 8 * _BATCH
    for batch in range(len(out)):
        for row in range(8):
            words, target = blocks[row, 2 * batch * _BATCH :], across[row * n :]
            for i in range(_BATCH):
                values = _cosines(*(_four_bytes(words[2 * i]) + _four_bytes(words[2 * i + 1])))
                _store_rounded(target, i, variable(_BATCH), values, variable(11))
        for i in range(n):
            upper = across[i], across[i + n], across[i + 2 * n], across[i + 3 * n]
            lower = across[i + 4 * n], across[i + 5 * n], across[i + 6 * n], across[i + 7 * n]
            _store_rounded(both, i, variable(n), _cosines(*(upper + lower)), variable(15))
        for i in range(_BATCH):
            both[i] -= 64 * 128  # as if 128 had been taken from every level
        table = int(batch * _BATCH >= chroma)
        for k in range(64):
            half, reciprocal, bit = halves[table, k], reciprocals[table, k], uint16(1 << k % 16 if k else 0)
            source, levels, marks = both[_ZIGZAG[k] * _BATCH :], out[batch, k], nonzero[k // 16, batch * _BATCH :]
            for i in range(_BATCH):
                size = int16(_shifted(_times(uint16(abs(source[i]) + half) >> 3, reciprocal), 16))
                levels[i] = int16(-size) if source[i] < 0 else size
                marks[i] |= bit if size else uint16(0)


@helper
def _put(words: NDArray[uint32], held: uint64, count: uint64, code: uint32) -> tuple[uint64, uint64]:
    """Append a code to the `count` bits so far. A word is stored too early until it is full, which spares a branch."""
    length = uint64(code & uint32(31))
    held, total = (held << length) | uint64(code >> uint32(5)), count + length
    words[count >> uint64(5)] = uint32(held >> (total & uint64(31)))
    return held, total


@kernel
def _entropy_code(
    levels: Shorts, nonzero: Halfwords, across: int, down: int, chroma: int,
    dc_codes: NDArray[uint32], ac_codes: NDArray[uint32], previous: Integers, words: NDArray[uint32],
) -> int:  # fmt: skip
    """Each 16×16 unit's four luma blocks and two chroma ones. Returns the number of bytes, before stuffing."""
    held = count = uint64(0)
    for unit_row in range(down):
        for unit in range(across):
            for part in range(6):
                plane = max(part - 3, 0)
                luma = (2 * unit_row + part // 2) * 2 * across + 2 * unit + part % 2
                block = chroma + ((plane - 1) * down + unit_row) * across + unit if plane else luma
                own, table = levels[block // _BATCH * 64 * _BATCH + block % _BATCH :], int(plane > 0)
                codes, marks, following = ac_codes[table], uint64(0), 1
                for quarter in range(4):
                    marks |= uint64(nonzero[quarter, at(block)]) << uint64(16 * quarter)
                held, count = _put(words, held, count, dc_codes[table, own[0] - previous[plane] + 2 * _ZERO])
                previous[plane] = own[0]
                while marks:
                    k = int(np.int64(trailing_zeros(marks)))
                    run, following, marks = k - following, k + 1, marks & (marks - uint64(1))
                    while run > 15:
                        held, count = _put(words, held, count, codes[16 * _ZERO + 15])
                        run -= 16
                    held, count = _put(words, held, count, codes[at(16 * (_ZERO + own[at(k * _BATCH)]) + run)])
                held, count = _put(words, held, count, codes[16 * _ZERO] if following < 64 else uint32(0))
    ones = uint64(32) - (count & uint64(31))
    words[count >> uint64(5)] = uint32((held << ones) | ((uint64(1) << ones) - uint64(1)))
    return int(np.int64((count + uint64(7)) >> uint64(3)))


class Encoder:
    """For images of one size, in one thread."""

    def __init__(self, height: int, width: int, quality: int) -> None:
        self._tables, self._height, self._width = _tables(quality), height, width
        self._header = self._tables.before_size + height.to_bytes(2) + width.to_bytes(2) + self._tables.after_size
        luma_batches, chroma_batches = (-(-height * width // (pixels * _BATCH)) for pixels in (64, 128))
        self._chroma, count = luma_batches * _BATCH, (luma_batches + chroma_batches) * _BATCH
        planes, self._halved = np.empty((3, height * width), uint8), np.empty(height * width, uint8)
        self._planes, self._pairs = tuple(planes), planes[1:].ravel().view(uint16)
        self._luma_rows = planes[0].view(uint64).reshape(height, -1)
        self._chroma_rows = self._halved.view(uint64).reshape(2 * height, -1)
        self._biases = np.tile(np.array([1, 2], uint16), height * width // 2)  # halves round down and up in turn
        self._blocks = np.zeros((8, count), uint64)
        self._across, self._both = np.empty((2, 64 * _BATCH), int16)
        self._levels, self._words = np.empty(count * 64, int16), np.empty(count * _MOST_WORDS, uint32)
        self._block_words, self._batches = self._blocks.view(int32), self._levels.reshape(-1, 64, _BATCH)

    def __call__(self, pixels: Bytes) -> bytes:
        tables, chroma, nonzero = self._tables, self._chroma, np.zeros((4, self._blocks.shape[1]), uint16)
        _to_ycbcr(pixels.ravel(), *self._planes)
        _halve(self._pairs, self._width // 2, self._biases, self._halved)
        _to_blocks(self._luma_rows, 1, 0, self._blocks)
        _to_blocks(self._chroma_rows, 2, chroma, self._blocks)
        _transform(
            self._block_words, chroma, tables.halves, tables.reciprocals,
            self._across, self._both, self._batches, nonzero,
        )  # fmt: skip
        size = _entropy_code(
            self._levels, nonzero, self._width // 16, self._height // 16, chroma,
            tables.dc_codes, tables.ac_codes, np.zeros(3, int32), self._words,
        )  # fmt: skip
        scan = self._words[: size // 4 + 1].byteswap().tobytes()[:size]
        return b"".join((self._header, scan.replace(b"\xff", b"\xff\0"), b"\xff\xd9"))
