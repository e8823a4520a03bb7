"""From quantised coefficients to the pixels that libjpeg decodes, with its "fancy" enlargement of the chroma.

Blue and red share a word here, red in its upper half, so that one addition serves both.
"""

from build_c.builders.jpeg.tables import BLOCKS, CHROMA, ONE, ROW, ZIGZAG
from build_c.corruptions.jit import Indices, Integers, at, inline, kernel, runtime_int
from build_c.corruptions.simd import Vector, concat4, load8, load_transposed, maximum, minimum, store, store_transposed


@inline
def _from_cosines(unit: Integers, i: int, step: int, bits: int) -> None:
    """In place: the inverse DCT of eight values, times √8 and `ONE`, with `bits` rounded off."""
    level, fourth = load8(unit, i) * ONE + (1 << (bits - 1)), load8(unit, i + 4 * step) * ONE
    second, sixth = load8(unit, i + 2 * step), load8(unit, i + 6 * step)
    turned = (second + sixth) * 4433
    outer, inner = turned + second * 6270, turned + sixth * -15137
    a, b, c, d = level + fourth + outer, level - fourth + inner, level - fourth - inner, level + fourth - outer
    p, q, r, s = load8(unit, i + 7 * step), load8(unit, i + 5 * step), load8(unit, i + 3 * step), load8(unit, i + step)
    shared = ((p + r) + (q + s)) * 9633
    ps, qr, pr, qs = (p + s) * -7373, (q + r) * -20995, (p + r) * -16069 + shared, (q + s) * -3196 + shared
    p, q, r, s = p * 2446 + ps + pr, q * 16819 + qr + qs, r * 25172 + qr + pr, s * 12299 + ps + qs
    store(unit, i, (a + s) >> bits)
    store(unit, i + step, (b + r) >> bits)
    store(unit, i + 2 * step, (c + q) >> bits)
    store(unit, i + 3 * step, (d + p) >> bits)
    store(unit, i + 4 * step, (d - p) >> bits)
    store(unit, i + 5 * step, (c - q) >> bits)
    store(unit, i + 6 * step, (b - r) >> bits)
    store(unit, i + 7 * step, (a - s) >> bits)


@inline
def _restore(levels: Integers, first: int, end: int, steps: Integers, unit: Integers) -> None:
    """Some of a unit's six blocks, not yet clipped."""
    for part in range(first, end):
        block = unit[BLOCKS[part] :]
        for k in range(64):
            store(block, ZIGZAG[k], load8(levels, 512 * part + 8 * k) * steps[k])
        store(block, 0, load8(block, 0) + 8 * 128)
        for i in range(8):
            _from_cosines(block, i * 8, runtime_int(ROW), runtime_int(11))
        for i in range(8):
            _from_cosines(block, i * ROW, runtime_int(8), runtime_int(18))


@inline
def _clipped(levels: Vector) -> Vector:
    return minimum(maximum(levels, 0), 255)


@inline
def _both(unit: Integers, place: int) -> Vector:
    return _clipped(load8(unit, place)) | _clipped(load8(unit, place + 64)) << 16


@inline
def _pixel(luma: Vector, sixteenths: Vector) -> Vector:
    """Red, green and blue in the lowest three bytes of a word."""
    luma, blue, red = _clipped(luma), (sixteenths >> 4 & 255) - 128, (sixteenths >> 20) - 128
    green = _clipped(luma + ((-22554 * blue - 46802 * red + 32768) >> 16))
    red, blue = _clipped(luma + ((91881 * red + 32768) >> 16)), _clipped(luma + ((116130 * blue + 32768) >> 16))
    return red | green << 8 | blue << 16


@inline
def _colour_row(unit: Integers, row: int, around: Integers, words: Integers) -> None:
    """`around` has the unit's chroma with a margin of one. A pixel takes 3/4 of the nearer value along each axis."""
    near = (row // 2 + 1) * ROW
    far = near + ROW if row % 2 else near - ROW
    before, left = 3 * load8(around, near) + load8(around, far), 3 * load8(around, near + 8) + load8(around, far + 8)
    for quarter in range(4):
        i, place = 16 * quarter + 16, row * ROW + 32 * quarter
        right = 3 * load8(around, near + i) + load8(around, far + i)
        after = 3 * load8(around, near + i + 8) + load8(around, far + i + 8)
        a = _pixel(load8(unit, place), 3 * left + before + 0x80008)
        b = _pixel(load8(unit, place + 8), 3 * left + right + 0x70007)
        c = _pixel(load8(unit, place + 16), 3 * right + left + 0x80008)
        d = _pixel(load8(unit, place + 24), 3 * right + after + 0x70007)
        store(words, 24 * quarter, a | b << 24)
        store(words, 24 * quarter + 8, b >> 8 | c << 16)
        store(words, 24 * quarter + 16, c >> 16 | d << 8)
        before, left = right, after


@kernel
def read_chroma(kept: Integers, steps: Integers, starts: Indices, unit: Integers, plane: Integers) -> None:
    """Decode the image's chroma, with its edges repeated once all round. `starts` include that margin."""
    height, stride = plane.shape
    for batch in range(len(starts)):
        _restore(kept[batch], runtime_int(4), runtime_int(6), steps, unit)
        for row in range(8):
            for column in range(0, 8, 4):
                i = CHROMA + row * ROW + 8 * column
                a, b, c, d = _both(unit, i), _both(unit, i + 8), _both(unit, i + 16), _both(unit, i + 24)
                store_transposed(plane, starts[batch], (row + 1) * stride + column + 1, a, b, c, d)
    for row in range(1, height - 1):
        plane[row, 0], plane[row, stride - 3] = plane[row, 1], plane[row, stride - 4]
    for column in range(stride):
        plane[0, column], plane[at(height - 1), column] = plane[1, column], plane[at(height - 2), column]


@kernel
def read_pixels(
    kept: Integers, steps: Integers, chroma: Integers, chroma_starts: Indices, starts: Indices, stride: int,
    words: Integers, unit: Integers, image: Integers,
) -> None:  # fmt: skip
    around = words[ROW:]
    for batch in range(len(starts)):
        _restore(kept[batch], runtime_int(0), runtime_int(4), steps, unit)
        for row in range(10):
            for column in range(0, 12, 4):
                values = load_transposed(chroma, chroma_starts[batch], row * chroma.shape[1] + column)
                store(around, row * ROW + 8 * column, concat4(*values))
        for row in range(16):
            _colour_row(unit, row, around, words)
            for i in range(0, 96, 32):
                a, b, c, d = load8(words, i), load8(words, i + 8), load8(words, i + 16), load8(words, i + 24)
                store_transposed(image, starts[batch], row * stride + i // 8, a, b, c, d)
