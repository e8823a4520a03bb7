"""Edge detectors, and the distance to an edge."""

from functools import lru_cache

import numpy as np
from numpy import float32, uint8

from build_c.corruptions.buffers import scratch, writable
from build_c.corruptions.filters import gauss
from build_c.corruptions.jit import Array, Bytes, Floats, Integers, at, helper, kernel
from build_c.corruptions.lanes import as_bits, lesser, load16, magnitude, root, store, where, zeros16
from build_c.corruptions.padding import Frame, pad

WEAK, EDGE = 1, 2
DISTANCE_UNIT = 10_000  # the chamfer steps 1, 1.4 and 2.1969 are whole numbers of these
FARTHEST = 20  # distances stop here, which is less than the gap between a frame's rows
_STRAIGHT, _DIAGONAL, _KNIGHT = 10_000, 14_000, 21_969
_TAN_22_5, _TAN_67_5 = 13_573 / 32_768, 79_109 / 32_768  # as OpenCV rounds them


@kernel
def _sobel(
    padded: Floats, origin: int, stride: int, height: int, width: int, euclidean: bool, along: Floats, down: Floats,
    sizes: Floats,
) -> None:  # fmt: skip
    """Zeros surround the `sizes`."""
    for i in range(origin - 16, origin + width + 16, 16):
        store(sizes, i - stride, zeros16())
        store(sizes, i + height * stride, zeros16())
    for row in range(origin, origin + height * stride, stride):
        for i in range(row, row + width, 16):
            a, b, c = load16(padded, i - stride - 1), load16(padded, i - stride), load16(padded, i - stride + 1)
            d, e, f = load16(padded, i + stride - 1), load16(padded, i + stride), load16(padded, i + stride + 1)
            x = (c - a) + 2 * (load16(padded, i + 1) - load16(padded, i - 1)) + (f - d)
            y = (d - a) + 2 * (e - b) + (f - c)
            store(along, i, x)
            store(down, i, y)
            store(sizes, i, root(x * x + y * y) if euclidean else magnitude(x) + magnitude(y))
        store(sizes, row - 16, zeros16())
        store(sizes, row + width, zeros16())


def _gradients(image: Array, euclidean: bool) -> tuple[Frame, Floats, Floats, Floats, Bytes]:
    """In one frame: the slopes along and down, their size, and blank marks."""
    padded, frame = pad(image, 2, 1, 1, 1, "edge")
    count = (frame.height + 5) * frame.stride
    along, down, sizes = scratch("along", count), scratch("down", count), scratch("sampled", count)
    _sobel(padded, *frame, euclidean, along, down, sizes)
    return frame, along, down, sizes, np.zeros(count, uint8)


@helper
def _follow_from(marks: Bytes, first: int, stride: int, stack: Integers) -> None:
    count = 0
    for row in range(first - stride, first + stride + 1, stride):
        for near in range(row - 1, row + 2):
            if marks[at(near)] == EDGE:
                stack[0], count = near, 1
    while count:
        count -= 1
        here = int(stack[at(count)])
        for row in range(here - stride, here + stride + 1, stride):
            for near in range(row - 1, row + 2):
                if marks[at(near)] == WEAK:
                    marks[at(near)], stack[at(count)] = EDGE, near
                    count += 1


@kernel
def _follow(marks: Bytes, words: Array, stride: int, stack: Integers) -> None:
    """Mark as EDGE every weak pixel that is joined to one. `words` are the same marks, eight at a time."""
    for word in range(len(words)):
        if words[at(word)] & np.uint64(0x0101010101010101 * WEAK):  # few pixels are
            for first in range(8 * word, 8 * word + 8):
                if marks[at(first)] == WEAK:
                    _follow_from(marks, first, stride, stack)


def _followed(marks: Bytes, frame: Frame) -> tuple[Bytes, Frame]:
    _follow(marks, marks.view(np.uint64), frame.stride, np.empty(len(marks), np.int32))
    return marks, frame


@kernel
def _peaks_by_sector(
    origin: int, stride: int, height: int, width: int, along: Floats, down: Floats, sizes: Floats, low: float,
    high: float, marks: Bytes,
) -> None:  # fmt: skip
    for row in range(origin, origin + height * stride, stride):
        for i in range(row, row + width, 16):
            size, x, y = load16(sizes, i), load16(along, i), load16(down, i)
            above, below = i - stride, i + stride
            if not as_bits(size > low):
                continue
            falling = (size > load16(sizes, above - 1)) & (size > load16(sizes, below + 1))
            rising = (size > load16(sizes, above + 1)) & (size > load16(sizes, below - 1))
            across_row = (size > load16(sizes, i - 1)) & (size >= load16(sizes, i + 1))
            across_column = (size > load16(sizes, above)) & (size >= load16(sizes, below))
            peak = where(x * y < 0, rising, falling)
            peak = where(magnitude(y) > magnitude(x) * _TAN_67_5, across_column, peak)
            peak = where(magnitude(y) < magnitude(x) * _TAN_22_5, across_row, peak)
            store(marks, i, where(peak & (size > low), where(size > high, EDGE, WEAK), 0))


def opencv_canny(image: Bytes, low: float, high: float) -> tuple[Bytes, Frame]:
    """Canny's edges as OpenCV defines them, as marks."""
    frame, along, down, sizes, marks = _gradients(image, False)
    _peaks_by_sector(*frame, along, down, sizes, float(low), float(high), marks)
    return _followed(marks, frame)


@kernel
def _peaks_by_interpolation(
    origin: int, stride: int, height: int, width: int, along: Floats, down: Floats, sizes: Floats, low: float32,
    high: float32, marks: Bytes,
) -> None:  # fmt: skip
    for row in range(origin + stride, origin + (height - 1) * stride, stride):  # the outermost pixels are never edges
        for i in range(row + 1, row + width - 1):
            size, x, y = sizes[i], along[i], down[i]
            if size >= low:
                right, lower = 1 if x >= 0 else -1, stride if y >= 0 else -stride
                steep = abs(y) > abs(x)
                share = abs(x / y) if steep else abs(y / x)
                rest, peak = float32(1) - share, True
                for sign in (-1, 1):
                    beside = sizes[i + sign * (lower if steep else right)]
                    peak &= sizes[i + sign * (lower + right)] * share + beside * rest <= size
                marks[i] = (EDGE if size >= high else WEAK) if peak else 0


@lru_cache(maxsize=4)
def _coverage(height: int, width: int) -> Floats:
    return _smoothed_among_zeros(np.ones((height, width, 1), uint8))


def _smoothed_among_zeros(image: Bytes) -> Floats:
    framed = np.zeros((image.shape[0] + 2, image.shape[1] + 2, 1), uint8)
    framed[1:-1, 1:-1] = image
    return gauss(framed, 1)[1:-1, 1:-1]


def skimage_canny(image: Bytes) -> Bytes:
    """255 on the edges that scikit-image's `canny` finds with its defaults, in a one-channel image."""
    frame, along, down, sizes, marks = _gradients(_smoothed_among_zeros(image) / _coverage(*image.shape[:2]), True)
    _peaks_by_interpolation(*frame, along, down, sizes, float32(0.1 * 255), float32(0.2 * 255), marks)
    return np.where(frame.inside(_followed(marks, frame)[0])[..., None] == EDGE, uint8(255), uint8(0))


@kernel
def _along_rows(marks: Bytes, steps: Bytes) -> None:
    """The steps to the nearest EDGE in the same row, by doubling their reach. The marks are overwritten."""
    for i in range(len(marks)):
        marks[at(i)] = steps[at(i)] = uint8(0) if marks[at(i)] == EDGE else uint8(FARTHEST)
    for doubling in range(5):
        reach = 1 << doubling
        source, target = (steps, marks) if doubling % 2 else (marks, steps)
        for i in range(len(marks) - 2 * reach):
            moved = uint8(min(source[at(i)], source[at(i + 2 * reach)]) + uint8(reach))
            target[at(i + reach)] = min(source[at(i + reach)], moved)


@kernel
def _chamfer(steps: Bytes, origin: int, stride: int, height: int, width: int, distances: Floats, out: Floats) -> None:
    """Up the image and down again. A shortest path may take its steps in any order, so those along rows come first."""
    for i in range(0, len(steps), 16):
        store(distances, i, load16(steps, i) * _STRAIGHT)
    for turn in range(2 * height):
        r, back = (height - 1 - turn, stride) if turn < height else (turn - height, -stride)
        for c in range(0, width, 16):
            i = origin + r * stride + c
            near, far = i + back, i + 2 * back
            knight = lesser(
                lesser(load16(distances, near - 2), load16(distances, near + 2)),
                lesser(load16(distances, far - 1), load16(distances, far + 1)),
            )
            diagonal = lesser(load16(distances, near - 1), load16(distances, near + 1))
            straight = lesser(load16(distances, near) + _STRAIGHT, load16(distances, i))
            least = lesser(lesser(knight + _KNIGHT, diagonal + _DIAGONAL), straight)
            store(distances, i, least)
            if turn >= height:
                store(out, r * width + c, least)


def edge_distances(marks: Bytes, frame: Frame) -> Floats:
    """The distance to the nearest EDGE by the 5×5 chamfer mask, in `DISTANCE_UNIT`s. The marks are overwritten."""
    steps, (out, flat) = np.empty_like(marks), writable((frame.height, frame.width, 1), float32)
    _along_rows(marks, steps)
    _chamfer(steps, *frame, scratch("image", len(steps)), flat)
    return out
