"""Canny edge detection, as OpenCV and scikit-image define it, and the distance to the nearest edge.

Canny has three steps: Sobel gradients, non-maximum suppression (which marks pixels as WEAK or EDGE), and hysteresis
(which turns WEAK pixels that are connected to an EDGE into EDGE).
"""

from functools import lru_cache

import numpy as np
from numpy import float32, uint8

from build_c.corruptions.buffers import RowLayout, output_buffer, pad, scratch
from build_c.corruptions.filters import gaussian_filter
from build_c.corruptions.jit import Array, Bytes, Floats, Integers, at, inline, kernel
from build_c.corruptions.simd import absolute, load16, minimum, sqrt, store, to_bitmask, where, zeros16

WEAK, EDGE = 1, 2
DISTANCE_UNIT = 10_000  # per pixel, so that the chamfer steps 1, 1.4 and 2.1969 become integers
MAX_DISTANCE = 20  # it must stay below the padding between two rows, or distances would leak between them
_STRAIGHT, _DIAGONAL, _KNIGHT = 10_000, 14_000, 21_969
_TAN_22_5, _TAN_67_5 = 13_573 / 32_768, 79_109 / 32_768  # as OpenCV rounds them


@kernel
def _sobel(
    padded: Floats, origin: int, stride: int, height: int, width: int, euclidean: bool, dx: Floats, dy: Floats,
    norms: Floats,
) -> None:  # fmt: skip
    """Compute the Sobel gradient and its L2 or L1 norm. The `norms` get a border of zeros."""
    for i in range(origin - 16, origin + width + 16, 16):
        store(norms, i - stride, zeros16())
        store(norms, i + height * stride, zeros16())
    for row in range(origin, origin + height * stride, stride):
        for i in range(row, row + width, 16):
            a = load16(padded, i - stride - 1)
            b = load16(padded, i - stride)
            c = load16(padded, i - stride + 1)
            d = load16(padded, i + stride - 1)
            e = load16(padded, i + stride)
            f = load16(padded, i + stride + 1)
            x = (c - a) + 2 * (load16(padded, i + 1) - load16(padded, i - 1)) + (f - d)
            y = (d - a) + 2 * (e - b) + (f - c)
            store(dx, i, x)
            store(dy, i, y)
            store(norms, i, sqrt(x * x + y * y) if euclidean else absolute(x) + absolute(y))
        store(norms, row - 16, zeros16())
        store(norms, row + width, zeros16())


def _gradients(image: Array, euclidean: bool) -> tuple[RowLayout, Floats, Floats, Floats, Bytes]:
    """Return a layout, and in that layout the x and y gradients, their norm, and zeroed marks."""
    padded, layout = pad(image, 2, 1, 1, 1, "edge")
    count = (layout.height + 5) * layout.stride
    dx = scratch("along", count)
    dy = scratch("down", count)
    norms = scratch("sampled", count)
    _sobel(padded, *layout, euclidean, dx, dy, norms)
    return layout, dx, dy, norms, np.zeros(count, uint8)


@inline
def _flood_fill(marks: Bytes, first: int, stride: int, stack: Integers) -> None:
    """If the pixel `first` touches an EDGE, mark it and all WEAK pixels connected to it as EDGE."""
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
def _hysteresis(marks: Bytes, words: Array, stride: int, stack: Integers) -> None:
    """Mark as EDGE every WEAK pixel that is connected to one. `words` is a view of `marks`, with eight in each word."""
    for word in range(len(words)):
        if words[at(word)] & np.uint64(0x0101010101010101 * WEAK):  # most words have no WEAK pixel
            for first in range(8 * word, 8 * word + 8):
                if marks[at(first)] == WEAK:
                    _flood_fill(marks, first, stride, stack)


def _apply_hysteresis(marks: Bytes, layout: RowLayout) -> tuple[Bytes, RowLayout]:
    _hysteresis(marks, marks.view(np.uint64), layout.stride, np.empty(len(marks), np.int32))
    return marks, layout


@kernel
def _suppress_by_sector(
    origin: int, stride: int, height: int, width: int, dx: Floats, dy: Floats, norms: Floats, low: float,
    high: float, marks: Bytes,
) -> None:  # fmt: skip
    """Do OpenCV's non-maximum suppression, which rounds the gradient's direction to a multiple of 45°."""
    for row in range(origin, origin + height * stride, stride):
        for i in range(row, row + width, 16):
            norm, x, y = load16(norms, i), load16(dx, i), load16(dy, i)
            above, below = i - stride, i + stride
            if not to_bitmask(norm > low):
                continue
            falling = (norm > load16(norms, above - 1)) & (norm > load16(norms, below + 1))
            rising = (norm > load16(norms, above + 1)) & (norm > load16(norms, below - 1))
            across_row = (norm > load16(norms, i - 1)) & (norm >= load16(norms, i + 1))
            across_column = (norm > load16(norms, above)) & (norm >= load16(norms, below))
            peak = where(x * y < 0, rising, falling)
            peak = where(absolute(y) > absolute(x) * _TAN_67_5, across_column, peak)
            peak = where(absolute(y) < absolute(x) * _TAN_22_5, across_row, peak)
            store(marks, i, where(peak & (norm > low), where(norm > high, EDGE, WEAK), 0))


def opencv_canny(image: Bytes, low: float, high: float) -> tuple[Bytes, RowLayout]:
    """Find edges like `cv2.Canny`. Return the marks and their layout."""
    layout, dx, dy, norms, marks = _gradients(image, False)
    _suppress_by_sector(*layout, dx, dy, norms, float(low), float(high), marks)
    return _apply_hysteresis(marks, layout)


@kernel
def _suppress_by_interpolation(
    origin: int, stride: int, height: int, width: int, dx: Floats, dy: Floats, norms: Floats, low: float32,
    high: float32, marks: Bytes,
) -> None:  # fmt: skip
    """Do scikit-image's non-maximum suppression, which interpolates the norm along the gradient's direction."""
    for row in range(origin + stride, origin + (height - 1) * stride, stride):  # the outermost pixels are never edges
        for i in range(row + 1, row + width - 1):
            norm, x, y = norms[i], dx[i], dy[i]
            if norm >= low:
                right = 1 if x >= 0 else -1
                lower = stride if y >= 0 else -stride
                steep = abs(y) > abs(x)
                fraction = abs(x / y) if steep else abs(y / x)
                rest, peak = float32(1) - fraction, True
                for sign in (-1, 1):
                    beside = norms[i + sign * (lower if steep else right)]
                    peak &= norms[i + sign * (lower + right)] * fraction + beside * rest <= norm
                marks[i] = (EDGE if norm >= high else WEAK) if peak else 0


@lru_cache(maxsize=4)
def _smoothed_ones(height: int, width: int) -> Floats:
    """Return how much zero padding darkens each pixel in a blur. scikit-image divides by this."""
    return _smooth_zero_padded(np.ones((height, width, 1), uint8))


def _smooth_zero_padded(image: Bytes) -> Floats:
    framed = np.zeros((image.shape[0] + 2, image.shape[1] + 2, 1), uint8)
    framed[1:-1, 1:-1] = image
    return gaussian_filter(framed, 1)[1:-1, 1:-1]


def skimage_canny(image: Bytes) -> Bytes:
    """Find edges in a one-channel image like `skimage.feature.canny` with its defaults. Edges become 255."""
    layout, dx, dy, norms, marks = _gradients(_smooth_zero_padded(image) / _smoothed_ones(*image.shape[:2]), True)
    _suppress_by_interpolation(*layout, dx, dy, norms, float32(0.1 * 255), float32(0.2 * 255), marks)
    return np.where(layout.crop(_apply_hysteresis(marks, layout)[0])[..., None] == EDGE, uint8(255), uint8(0))


@kernel
def _row_distances(marks: Bytes, steps: Bytes) -> None:
    """Count the `steps` to the nearest EDGE in each row, doubling the range in each pass. `marks` is overwritten."""
    for i in range(len(marks)):
        marks[at(i)] = steps[at(i)] = uint8(0) if marks[at(i)] == EDGE else uint8(MAX_DISTANCE)
    for doubling in range(5):
        reach = 1 << doubling
        source, target = (steps, marks) if doubling % 2 else (marks, steps)
        for i in range(len(marks) - 2 * reach):
            moved = uint8(min(source[at(i)], source[at(i + 2 * reach)]) + uint8(reach))
            target[at(i + reach)] = min(source[at(i + reach)], moved)


@kernel
def _chamfer(steps: Bytes, origin: int, stride: int, height: int, width: int, distances: Floats, out: Floats) -> None:
    """Extend the distances within rows to 2-D distances, in one pass up the image and one pass down.

    This is exact, because the steps of a shortest path can be taken in any order.
    """
    for i in range(0, len(steps), 16):
        store(distances, i, load16(steps, i) * _STRAIGHT)
    for step in range(2 * height):
        r, back = (height - 1 - step, stride) if step < height else (step - height, -stride)
        for c in range(0, width, 16):
            i = origin + r * stride + c
            near, far = i + back, i + 2 * back
            knight = minimum(
                minimum(load16(distances, near - 2), load16(distances, near + 2)),
                minimum(load16(distances, far - 1), load16(distances, far + 1)),
            )
            diagonal = minimum(load16(distances, near - 1), load16(distances, near + 1))
            straight = minimum(load16(distances, near) + _STRAIGHT, load16(distances, i))
            least = minimum(minimum(knight + _KNIGHT, diagonal + _DIAGONAL), straight)
            store(distances, i, least)
            if step >= height:
                store(out, r * width + c, least)


def edge_distances(marks: Bytes, layout: RowLayout) -> Floats:
    """Compute the distance transform with OpenCV's 5×5 chamfer mask, in `DISTANCE_UNIT`s. `marks` is overwritten."""
    steps = np.empty_like(marks)
    out, flat = output_buffer((layout.height, layout.width, 1), float32)
    _row_distances(marks, steps)
    _chamfer(steps, *layout, scratch("image", len(steps)), flat)
    return out
