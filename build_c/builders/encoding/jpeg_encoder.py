"""From pixels to quantised coefficients, and from those to a JPEG file's scan. `jpeg_tables` has the layout."""

import numpy as np
from numpy import int16, int32, uint16, uint32, uint64
from numpy.typing import NDArray

from build_c.builders.encoding.instructions import (
    add_pairs,
    as_halves,
    as_words,
    dot,
    multiply_high,
    repeated,
    subtract_pairs,
)
from build_c.builders.encoding.jpeg_tables import (
    AC_ZERO,
    BATCH,
    BLOCK,
    DC_ZERO,
    EVEN,
    LANES,
    ODD,
    TABLE,
    TWO_BLOCKS,
    UNIT_BYTES,
    ZIGZAG,
    as_pairs,
    pair,
    piece,
    transpose_at,
)
from build_c.corruptions.buffers import aligned_zeros
from build_c.corruptions.jit import Bytes, Indices, Integers, at, inline, kernel, runtime_int
from build_c.corruptions.simd import (
    Vector,
    copy16,
    copy64,
    load16,
    load64,
    lowest_set_bit,
    prefetch,
    store,
    to_bitmask,
    where,
)

Words = NDArray[uint32]
Codes = NDArray[uint64]

_ROW = 12 * LANES  # the words of a row of pixels in all lanes

# In 65536ths, of green minus red and of green minus blue.
_LUMA, _BLUE, _RED = as_pairs(np.array([-19595, -7471, 11059, -32768, -32768, 5329])).tolist()

# The DCT takes eight values as the pairs (0, 1), (3, 2), (4, 5) and (7, 6). Its second pass has twice the factors, so
# that the result is the upper half of a word. For each pass and each two frequencies, here are three pairs of factors
# and a half for rounding. They are an argument, because constants would crowd the values out of the registers.
FACTORS = aligned_zeros(2 * 4 * 4 * LANES, int32).reshape(2, 4, 4, LANES)
FACTORS[:, :, :3] = as_pairs(np.hstack([EVEN, ODD[:, [0, 1, 3, 2]]]) * [[[1]], [[2]]])[..., None]
FACTORS[0, :, 3], FACTORS[1, :, 3] = 1 << 10, 1 << 15

# For each block of a unit: where its symbols start; and in grey and in colour, its plane and the start of its codes.
_STARTS = np.array([2 * TWO_BLOCKS * (part // 2) + part % 2 for part in range(6)])
_PLANES = np.array([[(0, 0)] * 6, [(0, 0)] * 4 + [(1, TABLE), (2, TABLE)]])


@inline
def _copy_unit(image: Bytes, top: int, left: int, channels: int, place: int, tile: Bytes) -> None:
    """Copy a unit into its lane. Beyond the image, its last row and its last pixel are repeated."""
    height, width = image.shape
    y, bottom = top, top + (16 if channels == 3 else 8)
    while y < bottom:
        row, x = min(y, height - 1), left
        if left + UNIT_BYTES <= width:
            prefetch(image, (row + 16) * width + left)
            for third in range(3):
                copy16(image, row * width + left + 16 * third, tile, place + 256 * third)
        else:
            for i in range(UNIT_BYTES):
                tile[at(place + 256 * (i >> 4) + (i & 15))] = image[at(row), at(x)]
                x = x + 1 if x + 1 < width else width - channels
        y, place = y + 1, place + 4 * _ROW


@inline
def _pixel(red: Vector, green: Vector, blue: Vector) -> tuple[Vector, Vector, Vector]:
    """Convert the lowest bytes. Return the luma, blue and red, each less 128 and in the upper half."""
    greens = pair(green & 255, green & 255)
    gaps = subtract_pairs(greens, pair(red & 255, blue & 255))
    luma = add_pairs(dot(gaps, _LUMA) + (32768 - (128 << 16)), greens)
    return luma, dot(gaps, _BLUE) + 32767, dot(gaps, _RED) + 32767


@inline
def _four_pixels(words: Integers, i: int, blocks: Integers, place: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Store the luma of the pixels in three words. Return the sums of each two neighbours' blue, then of their red."""
    a, b, c = load16(words, i), load16(words, i + LANES), load16(words, i + 2 * LANES)
    luma0, blue0, red0 = _pixel(a, a >> 8, a >> 16)
    luma1, blue1, red1 = _pixel(a >> 24, b, b >> 8)
    store(blocks, place, pair(luma0 >> 16, luma1 >> 16))
    luma2, blue2, red2 = _pixel(b >> 16, b >> 24, c)
    luma3, blue3, red3 = _pixel(c >> 8, c >> 16, c >> 24)
    store(blocks, place + LANES, pair(luma3 >> 16, luma2 >> 16))
    return add_pairs(blue0, blue1), add_pairs(blue2, blue3), add_pairs(red0, red1), add_pairs(red2, red3)


@inline
def _halved(a: Vector, b: Vector, c: Vector, d: Vector, swap: int) -> Vector:
    """Return the pair of two means of four. Halves are rounded down in the first, and up in the second."""
    first, second = (add_pairs(a, b) + (1 << 16)) >> 18, (add_pairs(c, d) + (2 << 16)) >> 18
    return pair(second, first) if swap else pair(first, second)


@inline
def _read_blocks(image: Bytes, channels: int, corners: Indices, words: Integers, tile: Bytes, blocks: Integers) -> None:
    """Fill the blocks of the units at `corners`. The rows of `image` are bytes. `words` and `tile` are one memory."""
    for first in range(0, len(corners), LANES):
        start, end = first // LANES * BATCH, min(first + LANES, len(corners))
        for unit in range(first, end):
            _copy_unit(image, corners[at(unit), 0], corners[at(unit), 1], channels, piece(unit - first), tile)
        for i in range(0, BATCH, 4 * LANES):
            transpose_at(words, i)
        if channels == 1:
            for step in range(8 * 12):
                row, word, four = step // 12, step % 12, load16(words, LANES * step)
                place = start + BLOCK * (word >> 1) + LANES * (4 * row + 2 * (word & 1))
                store(blocks, place, pair((four & 255) - 128, (four >> 8 & 255) - 128))
                store(blocks, place + LANES, pair((four >> 24 & 255) - 128, (four >> 16 & 255) - 128))
            continue
        for step in range(32):
            rows, quarter = step >> 2, step & 3  # two rows of four pixels
            i, halved = 2 * _ROW * rows + 3 * LANES * quarter, start + 4 * BLOCK + LANES * step
            place = start + BLOCK * (2 * (rows >> 2) + (quarter >> 1)) + LANES * (8 * (rows & 3) + 2 * (quarter & 1))
            upper = _four_pixels(words, i, blocks, place)
            lower = _four_pixels(words, i + _ROW, blocks, place + 4 * LANES)
            store(blocks, halved, _halved(upper[0], lower[0], upper[1], lower[1], quarter & 1))
            store(blocks, halved + BLOCK, _halved(upper[2], lower[2], upper[3], lower[3], quarter & 1))
        for unit in range(first, end):  # below the image, libjpeg repeats the last row of the halved chroma
            for step in range(4 * ((len(image) - corners[at(unit), 0] + 1) >> 1), 32):
                own = start + 4 * BLOCK + LANES * step + unit - first
                blocks[at(own)] = blocks[at(own - 4 * LANES)]
                blocks[at(own + BLOCK)] = blocks[at(own + BLOCK - 4 * LANES)]


@inline
def _cosines(a: Vector, b: Vector, c: Vector, d: Vector, factors: Integers, out: Integers, i: int, step: int) -> None:
    """Store the DCT of four pairs."""
    outer, inner, outer_gaps, inner_gaps = add_pairs(a, d), add_pairs(b, c), subtract_pairs(a, d), subtract_pairs(b, c)
    sums, gaps = add_pairs(outer, inner), subtract_pairs(outer, inner)
    for k in range(4):
        even, half = dot(gaps if k & 1 else sums, load16(factors, 64 * k)), load16(factors, 64 * k + 48)
        odd = dot(outer_gaps, load16(factors, 64 * k + 16)) + dot(inner_gaps, load16(factors, 64 * k + 32))
        store(out, i + 2 * k * step, even + half)
        store(out, i + (2 * k + 1) * step, odd + half)


@inline
def _column_pair(values: Integers, i: int, step: int) -> Vector:
    return pair(load16(values, i) >> 11, load16(values, i + step) >> 11)


@inline
def _quantised(values: Integers, divisions: Integers, k: int) -> Vector:
    """Return coefficient `k` of both blocks, as halves."""
    both = as_halves(pair(load16(values, ZIGZAG[at(k)]) >> 16, load16(values, ZIGZAG[at(k)] + TWO_BLOCKS) >> 16))
    factor, half = as_halves(repeated(divisions[at(3 * k)])), as_halves(repeated(divisions[at(3 * k + 1)]))
    return (multiply_high(both, factor) + half) >> divisions[at(3 * k + 2)]


@inline
def _transform(
    blocks: Integers, units: int, factors: Integers, divisions: Integers, values: Integers, marks: Integers
) -> None:
    """Replace the blocks of so many units with their symbols, and mark those that get a code.

    `marks` has the layout of `blocks`. Four rows have a bit for each symbol, and the fifth the number of the last one
    whose value is not 0.
    """
    down, up = runtime_int(8 * LANES), runtime_int(-8 * LANES)
    for two in range(3 * ((units + LANES - 1) // LANES)):
        start, own = TWO_BLOCKS * two, divisions[len(divisions) - 1 if two % 3 == 2 else 0]
        i = 0
        while i < TWO_BLOCKS:
            a, b = load16(blocks, start + i), load16(blocks, start + i + 16)
            c, d = load16(blocks, start + i + 32), load16(blocks, start + i + 48)
            _cosines(a, b, c, d, factors[0], values, 2 * i, runtime_int(LANES))
            i += 4 * LANES
        column = 0
        while column < 16:
            i = TWO_BLOCKS * (column >> 3) + LANES * (column & 7)
            a, b = _column_pair(values, i, down), _column_pair(values, i + 3 * down, up)
            c, d = _column_pair(values, i + 4 * down, down), _column_pair(values, i + 7 * down, up)
            _cosines(a, b, c, d, factors[1], values, i, down)
            column += 1
        symbols = _quantised(values, own, runtime_int(0)) << 4
        store(blocks, start, as_words(symbols))
        run = last = bits = symbols & 0
        k, bit, number = 1, run + 2, run + 1
        while k < 64:
            levels = _quantised(values, own, k)
            symbols = levels << 4 | run
            store(blocks, start + LANES * k, as_words(symbols))
            is_coded = (symbols < 0) | (symbols >= 15)  # the 16th zero has a code too
            run, bits = where(is_coded, 0, run + 1), where(is_coded, bits + bit, bits)
            last = where(levels == 0, last, number)
            k, bit, number = k + 1, bit + bit, number + 1
            if k & 15 == 0:
                store(marks, start + k - LANES, as_words(bits))
                bit, bits = bit + 1, bit  # it has just overflowed to 0
        store(marks, start + 4 * LANES, as_words(last))


@inline
def _put(scan: Words, held: uint64, bits: uint32, code: uint64) -> tuple[uint64, uint32]:
    """Append a code to the `bits` so far. A word is stored too early until it is full, which spares a branch."""
    held, total = held << (code & uint64(63)) | code >> uint64(32), uint32(bits + uint32(code))
    scan[bits >> uint32(5)] = uint32(held >> uint64(total & uint32(31)))
    return held, total


@inline
def _write_codes(
    symbols: NDArray[int16], marks: NDArray[uint16], outside: Bytes, codes: Codes, state: Indices, scan: Words
) -> int:
    """Write the codes of some units, and return the number of bits in `scan`. Ones fill its last word.

    `outside` has a bit for each block of a unit that lies outside the image. `state` has each plane's last DC; and the
    bits that did not fill a word, and their number.
    """
    held, bits, is_colour = uint64(state[3]), uint32(state[4]), len(codes) > TABLE
    planes = _PLANES[at(is_colour)]
    for unit in range(len(outside)):
        first, missing = 2 * (BATCH * (unit >> 4) + (unit & 15)), outside[at(unit)]
        for part in range(6):
            start, plane, table = first + _STARTS[at(part)], planes[at(part), 0], planes[at(part), 1]
            level, last, todo = symbols[at(start)] >> 4, marks[at(start + 8 * LANES)], uint64(0)
            for word in range(4):
                todo |= uint64(marks[at(start + 2 * LANES * word)]) << uint64(16 * word)
            if missing >> part & 1:
                if not is_colour:
                    break
                level, last = state[0], uint16(0)  # it is flat, like the block before it
            held, bits = _put(scan, held, bits, codes[at(table + DC_ZERO + level - state[at(plane)])])
            state[at(plane)], todo = level, todo & ((uint64(2) << last) - uint64(1))
            while todo:
                symbol = symbols[at(start + 2 * LANES * lowest_set_bit(todo))]
                held, bits = _put(scan, held, bits, codes[at(table + AC_ZERO + symbol)])
                todo &= todo - uint64(1)
            held, bits = _put(scan, held, bits, codes[at(table + AC_ZERO)] if last < 63 else uint64(0))
    ones = uint64(32 - bits % 32)
    scan[bits // 32] = uint32((held << ones) | ((uint64(1) << ones) - uint64(1)))
    state[3], state[4] = uint32(held), bits % 32
    return int(bits)


@inline
def _to_file_bytes(scan: Words, data: Bytes, size: int, out: Bytes) -> int:
    """Copy `size` bytes of a scan, with a 0 after each 255, and return their new number. `data` is a view of `scan`."""
    for i in range((size + 3) // 4):  # a word's highest byte comes first
        turned = uint32(scan[at(i)] << uint32(16) | scan[at(i)] >> uint32(16))
        scan[at(i)] = (turned & uint32(0xFF00FF)) << uint32(8) | turned >> uint32(8) & uint32(0xFF00FF)
    zeros = 0
    for start in range(0, size, 64):
        copy64(data, start, out, start + zeros)
        todo = to_bitmask(load64(data, start) == 255)
        while todo:
            after = start + lowest_set_bit(todo) + 1
            if after > size:
                break
            out[at(after + zeros)] = 0
            zeros, todo = zeros + 1, todo & (todo - uint64(1))
            copy64(data, after, out, after + zeros)
    return size + zeros


@kernel
def encode_units(
    image: Bytes, channels: int, corners: Indices, outside: Bytes, is_last: bool, step: int, state: Indices,
    factors: Integers, divisions: Integers, codes: Codes, words: Integers, tile: Bytes, blocks: Integers,
    symbols: NDArray[int16], marks: Integers, half_marks: NDArray[uint16], scan: Words, data: Bytes, out: Bytes,
) -> int:  # fmt: skip
    """Write the file's bytes for the units at `corners`, `step` at a time, and return their number.

    From `words` on, the arrays are work buffers in pairs of two views. `blocks` keeps the last step's symbols.
    """
    done = bits = runtime_int(0)
    for first in range(0, len(corners), step):
        own = corners[first : first + step]
        _read_blocks(image, channels, own, words, tile, blocks)
        _transform(blocks, len(own), factors, divisions, words, marks)
        done += bits // 32
        bits = _write_codes(symbols, half_marks, outside[first : first + step], codes, state, scan[done:])
    return _to_file_bytes(scan, data, 4 * done + ((bits + 7) // 8 if is_last else bits // 32 * 4), out)
