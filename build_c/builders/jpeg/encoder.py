"""From pixels to quantised coefficients, and from those to the file's scan."""

from numpy import uint32, uint64
from numpy.typing import NDArray

from build_c.builders.jpeg.tables import BLOCKS, CHROMA, ONE, RECIPROCAL_BITS, ROW, ZERO, ZIGZAG
from build_c.corruptions.jit import Indices, Integers, at, inline, kernel, runtime_int
from build_c.corruptions.simd import Vector, concat4, load8, load_transposed, lowest_set_bit, store, where

Words = NDArray[uint32]
Codes = NDArray[uint64]


@inline
def _pixel(red: Vector, green: Vector, blue: Vector, unit: Integers, place: int) -> tuple[Vector, Vector]:
    """Store the luma and return the chroma, less 128. Only the lowest byte of each colour counts."""
    green = green & 255
    red, blue = (red & 255) - green, (blue & 255) - green
    store(unit, place, green + ((19595 * red + 7471 * blue + 32768) >> 16))
    return (blue - (11059 * red >> 15)) >> 1, (red - (5329 * blue >> 15)) >> 1


@inline
def _four_pixels(words: Integers, first: int, unit: Integers, place: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Convert the pixels in three words. Return the sums of each pair's blue, then of its red."""
    a, b, c = load8(words, first), load8(words, first + 8), load8(words, first + 16)
    blue0, red0 = _pixel(a, a >> 8, a >> 16, unit, place)
    blue1, red1 = _pixel(a >> 24, b, b >> 8, unit, place + 8)
    blue2, red2 = _pixel(b >> 16, b >> 24, c, unit, place + 16)
    blue3, red3 = _pixel(c >> 8, c >> 16, c >> 24, unit, place + 24)
    return blue0 + blue1, blue2 + blue3, red0 + red1, red2 + red3


@inline
def _read_units(image: Integers, starts: Indices, stride: int, words: Integers, unit: Integers) -> None:
    for top in range(0, 16, 2):
        for row in range(2):
            for word in range(0, 12, 4):
                values = load_transposed(image, starts, (top + row) * stride + word)
                store(words, row * ROW + 8 * word, concat4(*values))
        for quarter in range(4):
            place, halved = top * ROW + 32 * quarter, CHROMA + top // 2 * ROW + 16 * quarter
            upper = _four_pixels(words, 24 * quarter, unit, place)
            lower = _four_pixels(words, 24 * quarter + ROW, unit, place + ROW)
            store(unit, halved, (upper[0] + lower[0] + 1) >> 2)  # halves round down and up in turn
            store(unit, halved + 8, (upper[1] + lower[1] + 2) >> 2)
            store(unit, halved + 64, (upper[2] + lower[2] + 1) >> 2)
            store(unit, halved + 72, (upper[3] + lower[3] + 2) >> 2)


@inline
def _cosines(unit: Integers, i: int, step: int, bits: int) -> None:
    """In place: the DCT of eight values, times √8 and `ONE`, with `bits` rounded off."""
    a, b, c, d = load8(unit, i), load8(unit, i + step), load8(unit, i + 2 * step), load8(unit, i + 3 * step)
    e, f = load8(unit, i + 4 * step), load8(unit, i + 5 * step)
    g, h = load8(unit, i + 6 * step), load8(unit, i + 7 * step)
    half = 1 << (bits - 1)
    outer, inner = ((a + h) + (d + e)) * ONE + half, ((b + g) + (c + f)) * ONE
    outer_gap, inner_gap = (a + h) - (d + e), (b + g) - (c + f)
    turned = (outer_gap + inner_gap) * 4433 + half
    p, q, r, s = d - e, c - f, b - g, a - h
    store(unit, i, (outer + inner) >> bits)
    store(unit, i + 2 * step, (turned + outer_gap * 6270) >> bits)
    store(unit, i + 4 * step, (outer - inner) >> bits)
    store(unit, i + 6 * step, (turned + inner_gap * -15137) >> bits)
    shared = ((p + r) + (q + s)) * 9633 + half
    ps, qr, pr, qs = (p + s) * -7373, (q + r) * -20995, (p + r) * -16069 + shared, (q + s) * -3196 + shared
    store(unit, i + step, (s * 12299 + ps + qs) >> bits)
    store(unit, i + 3 * step, (r * 25172 + qr + pr) >> bits)
    store(unit, i + 5 * step, (q * 16819 + qr + qs) >> bits)
    store(unit, i + 7 * step, (p * 2446 + ps + pr) >> bits)


@inline
def _quantise(block: Integers, reciprocals: Integers, levels: Integers, marks: Integers) -> None:
    """`levels` are in zigzag order. Two words of `marks` get a bit for each that is zero."""
    zeros = load8(block, 0)
    for word in range(2):
        for k in range(32 * word + 31, 32 * word - 1, -1):
            level = (load8(block, ZIGZAG[k]) * reciprocals[k] + (1 << RECIPROCAL_BITS - 1)) >> RECIPROCAL_BITS
            store(levels, 8 * k, level)
            zeros = 2 * zeros + where(level == 0, level + 1, 0)
        store(marks, 8 * word, zeros)


@inline
def _coded(zeros: uint64) -> uint64:
    """A bit for each AC coefficient that gets a code: those that are not zero, and each 16th zero of a run between."""
    coded = ~zeros | uint64(1)
    while True:
        near = coded | coded << uint64(1)
        near |= near << uint64(2)
        near |= near << uint64(4)
        far = ~(near | near << uint64(8))
        first = far & (uint64(0) - far)
        if not first or first > coded:
            return coded - uint64(1)
        coded |= first


@inline
def _put(scan: Words, held: uint64, count: uint32, code: uint64) -> tuple[uint64, uint32]:
    """Append a code to the `count` bits so far. A word is stored too early until it is full, which spares a branch."""
    held, total = held << (code & uint64(63)) | code >> uint64(32), uint32(count + uint32(code))
    scan[count >> uint32(5)] = uint32(held >> uint64(total & uint32(31)))
    return held, total


@kernel
def write_scan(
    image: Integers, starts: Indices, stride: int, units: int, reciprocals: Integers, dc_codes: Codes, ac_codes: Codes,
    words: Integers, unit: Integers, previous: Integers, kept: Integers, scan: Words,
) -> int:  # fmt: skip
    """Write the scan, and return its bytes before stuffing. `kept` gets the coefficients, in as many rows as it has."""
    held, count = uint64(0), uint32(0)
    previous[0] = previous[1] = previous[2] = 0
    for batch in range(len(starts)):
        levels, marks = kept[batch % len(kept)], words
        _read_units(image, starts[batch], stride, words, unit)
        for part in range(6):
            block = unit[BLOCKS[part] :]
            for i in range(8):
                _cosines(block, i * ROW, runtime_int(8), runtime_int(11))
            for i in range(8):
                _cosines(block, i * 8, runtime_int(ROW), runtime_int(15))
            if part < 4:  # as if 128 had been taken from every luma too
                store(block, 0, load8(block, 0) - 64 * 128)
            _quantise(block, reciprocals[part // 4], levels[512 * part :], marks[16 * part :])
        for lane in range(min(8, units - 8 * batch)):
            for part in range(6):
                own, plane, codes = levels[512 * part + lane :], max(part - 3, 0), ac_codes[part // 4]
                held, count = _put(scan, held, count, dc_codes[part // 4, at(own[0] - previous[plane] + 2 * ZERO)])
                low, high = uint32(marks[at(16 * part + lane)]), uint32(marks[at(16 * part + lane + 8)])
                previous[plane], last, left = own[0], 0, _coded(uint64(high) << uint64(32) | uint64(low))
                while left:
                    k = lowest_set_bit(left)
                    held, count = _put(scan, held, count, codes[at((k - last - 1) * 2 * ZERO + ZERO + own[at(8 * k)])])
                    last, left = k, left & (left - uint64(1))
                held, count = _put(scan, held, count, codes[ZERO] if last < 63 else uint64(0))
    ones = uint64(32 - count % 32)
    scan[count // 32] = uint32((held << ones) | ((uint64(1) << ones) - uint64(1)))
    return (int(count) + 7) // 8
