"""The memory layout of a unit, and the header and tables, which are read from a file that Pillow writes."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import int32, uint64
from numpy.typing import NDArray
from PIL import Image

from build_c.corruptions.jit import Indices, Integers

# A unit is 24 rows of 16 values: the luma, and below it the halved blue and red side by side. A value has 8 lanes.
ROW, CHROMA, UNIT = 16 * 8, 16 * 16 * 8, 24 * 16 * 8
BLOCKS = np.array([rows * ROW + columns * 8 for rows in (0, 8, 16) for columns in (0, 8)])
_DIAGONALS = sorted(np.ndindex(8, 8), key=lambda place: (sum(place), place[0] if sum(place) % 2 else place[1]))
ZIGZAG = np.array([row * ROW + column * 8 for row, column in _DIAGONALS])

ONE = 8192  # in the DCT's fixed point
RECIPROCAL_BITS = 22
ZERO = 1036  # the place of the value 0 in a row of codes; with 1024, all rows would share a set of the cache
_QUANTISATION, _HUFFMAN, _FRAME, _SCAN = 0xDB, 0xC4, 0xC0, 0xDA


class JpegTables(NamedTuple):
    """The arrays have a row for luma and one for chroma. A code is its bits, then 32 that hold its length."""

    before_size: bytes
    after_size: bytes
    steps: Integers  # in zigzag order
    reciprocals: Integers  # of eight steps; a little too large, so that halves round away from zero
    dc_codes: NDArray[uint64]  # by difference
    ac_codes: NDArray[uint64]  # by the run of zeros before a value, and then by the value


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
    return np.asarray((codes[chosen] << sizes | bits) << 32 | (lengths[chosen] + sizes), uint64).ravel()


@cache
def tables(quality: int) -> JpegTables:
    file, start = Image.new("RGB", (16, 16)).tobytes("jpeg", "RGB", quality), 2
    steps, dc_codes, ac_codes, marker = np.empty((2, 64), int32), [], [], 0
    while marker != _SCAN:
        marker, end = file[start + 1], start + 2 + int.from_bytes(file[start + 2 : start + 4])
        content = file[start + 4 : end]
        if marker == _QUANTISATION:
            steps[content[0]] = list(content[1:])
        elif marker == _HUFFMAN and content[0] < 16:
            dc_codes.append(_codes(content[1:17], content[17:], 1, 2 * ZERO))
        elif marker == _HUFFMAN:
            ac_codes.append(_codes(content[1:17], content[17:], 16, ZERO))
        elif marker == _FRAME:
            size = start + 5
        start = end
    assert len(dc_codes) == len(ac_codes) == 2  # libjpeg gives each table a segment of its own
    assert 3 <= steps.min() <= steps.max() < 64  # or the reciprocals would overflow, or not be exact
    reciprocals = (1 << RECIPROCAL_BITS) // (8 * steps) + 1
    return JpegTables(file[:size], file[size + 4 : start], steps, reciprocals, np.stack(dc_codes), np.stack(ac_codes))


def unit_starts(down: int, across: int, per_row: int, per_column: int) -> Indices:
    """Return where each unit starts in a flat image, eight to a row. The last one is repeated to fill its row."""
    starts = (np.arange(down)[:, None] * per_row + np.arange(across) * per_column).ravel()
    return np.pad(starts, (0, -len(starts) % 8), "edge").reshape(-1, 8)
