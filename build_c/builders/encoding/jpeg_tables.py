"""What the JPEG encoder and decoder share: the layout of their memory, the DCT's factors, and a quality's tables.

The kernels work on a *batch* of 16 *units*, one in each lane of a vector. A unit has six blocks of 8×8 values. In
colour it is 16×16 pixels: four blocks of luma, then blue and red at half the size. In grey its blocks lie side by side.
So a row of a unit is always 48 bytes.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import int32, uint64
from numpy.typing import NDArray
from PIL import Image

from build_c.builders.encoding.instructions import transpose
from build_c.corruptions.jit import Array, Integers, inline
from build_c.corruptions.simd import Vector, load16, store

LANES = 16
UNIT_BYTES = 48
BLOCK = 32 * LANES  # the words of one block in all lanes, with a pair of values in each
BATCH = 6 * BLOCK

# Once quantised, two blocks that follow each other share their words, as pairs. For each coefficient there is a row
# of *symbols*: 16 times its value, plus the number of zeros since the last one that has a code.
TWO_BLOCKS = 2 * BLOCK

# The coefficients in the order of the file, as their places in a block with one value in a word.
_DIAGONALS = sorted(np.ndindex(8, 8), key=lambda place: (sum(place), place[0] if sum(place) % 2 else place[1]))
ZIGZAG = np.array([LANES * (8 * row + column) for row, column in _DIAGONALS])

# libjpeg's DCT is linear between its roundings, so these are its exact matrices, in 13-bit fixed point.
EVEN = np.array([(8192, 8192), (10703, 4433), (8192, -8192), (4433, -10704)])
ODD = np.array([
    (11363, 9633, 6437, 2260),
    (9633, -2259, -11362, -6436),
    (6437, -11362, 2261, 9633),
    (2260, -6436, 9633, -11363),
])  # fmt: skip

_MAX_AC, _MAX_DC = 1024, 2048
AC_ZERO, DC_ZERO, TABLE = 16 * _MAX_AC, 32 * _MAX_AC + _MAX_DC, 32 * _MAX_AC + 2 * _MAX_DC
_QUANTISATION, _HUFFMAN, _FRAME, _SCAN = 0xDB, 0xC4, 0xC0, 0xDA


def as_pairs(values: Array) -> Integers:
    """Join each two neighbours along the last axis."""
    return np.ascontiguousarray(values, np.int16).view(int32)


@inline
def pair(first: Vector, second: Vector) -> Vector:
    return first & 0xFFFF | second << 16


@inline
def piece(lane: int) -> int:
    """Return where, in bytes, four vectors have the four consecutive words that `transpose_at` turns into a lane."""
    return 64 * (lane & 3) + 16 * (lane >> 2)


@inline
def transpose_at(words: Integers, i: int) -> None:
    """In place: turn the pieces of four vectors into lanes, or back."""
    a, b, c, d = transpose(load16(words, i), load16(words, i + 16), load16(words, i + 32), load16(words, i + 48))
    store(words, i, a)
    store(words, i + 16, b)
    store(words, i + 32, c)
    store(words, i + 48, d)


class JpegTables(NamedTuple):
    """Each array has luma's part and, in colour, then chroma's. A code is its bits, then 32 that hold its length."""

    before_size: bytes
    after_size: bytes
    steps: Integers  # in zigzag order
    divisions: Integers  # for each step: a pair of factors, a pair of halves for rounding, and a shift
    codes: NDArray[uint64]  # by symbol, from `AC_ZERO`; and by the change of the DC, from `DC_ZERO`


def _codes(counts: bytes, symbols: bytes, runs: int, zero: int) -> NDArray[uint64]:
    """Return the Huffman code of each run and value, followed by the value's own bits."""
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
    return np.asarray((codes[chosen] << sizes | bits) << 32 | (lengths[chosen] + sizes), uint64).T.ravel()


def _divisions(divisors: Integers) -> Integers:
    """A factor has 15 bits, which is exact for any coefficient. It is rounded up, so that halves go away from zero."""
    shifts = 14 + np.frexp(divisors - 1)[1]
    factors, halves = (1 << shifts) // divisors + 1, 1 << (shifts - 17)
    return np.stack([factors * 0x10001, halves * 0x10001, shifts - 16], axis=1).astype(int32).ravel()


@cache
def tables(quality: int, mode: str) -> JpegTables:
    """Read the header and the tables from a file that Pillow writes."""
    file, start = Image.new(mode, (16, 16)).tobytes("jpeg", mode, quality), 2
    steps, dc_codes, ac_codes, marker = [], [], [], 0
    while marker != _SCAN:
        marker, end = file[start + 1], start + 2 + int.from_bytes(file[start + 2 : start + 4])
        content = file[start + 4 : end]
        if marker == _QUANTISATION:
            steps.append(np.array(list(content[1:]), int32))
        elif marker == _HUFFMAN and content[0] < 16:
            dc_codes.append(_codes(content[1:17], content[17:], 1, _MAX_DC))
        elif marker == _HUFFMAN:
            ac_codes.append(_codes(content[1:17], content[17:], 16, _MAX_AC))
        elif marker == _FRAME:
            size = start + 5
        start = end
    assert len(steps) == len(dc_codes) == len(ac_codes) == min(2, len(mode))  # each table has a segment of its own
    divisions, codes = np.stack([_divisions(8 * each) for each in steps]), np.hstack([ac_codes, dc_codes]).ravel()
    return JpegTables(file[:size], file[size + 4 : start], np.stack(steps), divisions, codes)
