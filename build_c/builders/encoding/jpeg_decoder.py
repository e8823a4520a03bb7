"""From quantised coefficients to the pixels that libjpeg decodes. `jpeg_tables` has the layout."""

import numpy as np

from build_c.builders.encoding.instructions import (
    add_pairs,
    as_halves,
    as_words,
    dot,
    load_byte_pairs,
    load_bytes,
    load_word,
    store_pixel_pairs,
    store_word,
    subtract_pairs,
)
from build_c.builders.encoding.jpeg_tables import (
    BATCH,
    EVEN,
    LANES,
    ODD,
    TWO_BLOCKS,
    ZIGZAG,
    as_pairs,
    pair,
    piece,
    transpose_at,
)
from build_c.corruptions.jit import Bytes, Indices, Integers, at, inline, kernel, runtime_int
from build_c.corruptions.simd import Vector, load16, maximum, minimum, store

# For each of the first four values: its factors for the frequencies (0, 4), (2, 6), (1, 3) and (5, 7).
_FACTORS = as_pairs(np.hstack([EVEN[[0, 2, 2, 0]], EVEN[[1, 3, 3, 1]] * [[1], [1], [-1], [-1]], ODD]))
# Of blue and red, for what is left of each colour after their whole multiples.
_RED, _GREEN, _BLUE = as_pairs(np.array([0, 26345, -22554, 18734, -14942, 0])).tolist()


@inline
def _from_cosines(values: Integers, i: int, step: int, offset: int, bits: int) -> None:
    """In place: the inverse DCT of eight values. Then `offset` is added, and `bits` are dropped."""
    a = pair(load16(values, i), load16(values, i + 4 * step))
    b = pair(load16(values, i + 2 * step), load16(values, i + 6 * step))
    c = pair(load16(values, i + step), load16(values, i + 3 * step))
    d = pair(load16(values, i + 5 * step), load16(values, i + 7 * step))
    for k in range(4):
        even = dot(a, _FACTORS[k, 0]) + offset + dot(b, _FACTORS[k, 1])
        odd = dot(c, _FACTORS[k, 2]) + dot(d, _FACTORS[k, 3])
        store(values, i + k * step, (even + odd) >> bits)
        store(values, i + (7 - k) * step, (even - odd) >> bits)


@inline
def _byte(values: Integers, i: int) -> Vector:
    return minimum(maximum(load16(values, i), 0), 255)


@kernel
def read_planes(
    symbols: Integers, steps: Integers, starts: Indices, words: Integers, tile: Bytes, planes: Bytes
) -> None:
    """Decode every block to its place in `planes`, which `starts` has by unit and part. `words` and `tile` are one."""
    stride = planes.shape[1]
    for unit in range(0, len(starts), LANES):
        for part in range(6):
            start, own = unit // LANES * BATCH + TWO_BLOCKS * (part >> 1), steps[min(part >> 2, len(steps) - 1)]
            for k in range(64):
                levels = as_words(as_halves(load16(symbols, start + LANES * k)) >> 4)
                store(words, ZIGZAG[k], dot(levels, own[k] << 16 * (part & 1)))
            for i in range(8):
                _from_cosines(words, LANES * i, runtime_int(8 * LANES), runtime_int(1 << 10), runtime_int(11))
            for i in range(8):  # the offset also adds 128
                _from_cosines(words, 8 * LANES * i, runtime_int(LANES), runtime_int(257 << 17), runtime_int(18))
            for i in range(0, 64 * LANES, 4 * LANES):
                four = _byte(words, i) | _byte(words, i + 16) << 8 | _byte(words, i + 32) << 16
                store(words, i >> 2, four | _byte(words, i + 48) << 24)
            for i in range(0, 16 * LANES, 4 * LANES):
                transpose_at(words, i)
            for lane in range(min(LANES, len(starts) - unit)):
                start = starts[at(unit + lane), part]
                for row in range(8):
                    store_word(planes, start, load_word(tile, piece(lane) + 256 * (row >> 1) + 8 * (row & 1)))
                    start += stride


@inline
def _fraction(even: Vector, odd: Vector, factors: int) -> Vector:
    """Multiply two pixels' blue and red by `factors` / 65536. Return the pair of the rounded sums."""
    return pair((dot(even, factors) + 32768) >> 16, (dot(odd, factors) + 32768) >> 16)


@inline
def _store_colours(row: Bytes, start: int, lumas: Vector, even: Vector, odd: Vector) -> None:
    """Store 32 pixels. `even` and `odd` are every second one's blue and red, in sixteenths."""
    even, odd = as_words((as_halves(even) >> 4) - 128), as_words((as_halves(odd) >> 4) - 128)
    blues, reds = pair(even, odd), pair(even >> 16, odd >> 16)
    red = add_pairs(add_pairs(lumas, reds), _fraction(even, odd, runtime_int(_RED)))
    green = add_pairs(subtract_pairs(lumas, reds), _fraction(even, odd, runtime_int(_GREEN)))
    blue = add_pairs(add_pairs(lumas, add_pairs(blues, blues)), _fraction(even, odd, runtime_int(_BLUE)))
    store_pixel_pairs(row, start, red, green, blue)


@kernel
def read_colours(planes: Bytes, chroma_top: int, mixed: Integers, row: Bytes, image: Bytes) -> None:
    """Enlarge the chroma, which lies below the luma, and convert to RGB. The rows of `image` are bytes.

    `mixed` and `row` hold one row of chroma and of pixels, with room for whole vectors.
    A pixel takes 3/4 of the nearer chroma value along each axis, or all of it in an image of up to four columns.
    """
    height, width, stride = len(image), image.shape[1] // 3, planes.shape[1]
    half, reach = (width + 1) >> 1, 1 if width > 4 else 0
    for y in range(height):
        near = (chroma_top + (y >> 1)) * stride
        far = (chroma_top + min(max((y >> 1) + (reach if y & 1 else -reach), 0), (height - 1) >> 1)) * stride
        for x in range(0, half, 16):  # blue and red as a pair
            nearer = pair(load_bytes(planes, near + x), load_bytes(planes, near + (stride >> 1) + x))
            further = pair(load_bytes(planes, far + x), load_bytes(planes, far + (stride >> 1) + x))
            store(mixed, x + 1, 3 * nearer + further)
        mixed[0], mixed[half + 1] = mixed[1], mixed[half]
        for x in range(0, half, 16):
            own = 3 * load16(mixed, x + 1)
            even, odd = own + load16(mixed, x + 1 - reach) + 0x80008, own + load16(mixed, x + 1 + reach) + 0x70007
            _store_colours(row, 6 * x, load_byte_pairs(planes, y * stride + 2 * x), even, odd)
        for x in range(3 * width):
            image[y, x] = row[x]
