"""Edge detectors, and the distance to an edge."""

from functools import lru_cache

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.filters import gaussian_weights, pad, separable
from build_c.corruptions.jit import Bytes, Floats, Integers, at, kernel

WEAK, STRONG, EDGE = 1, 2, 3
DISTANCE_UNIT = 10_000  # the chamfer steps 1, 1.4 and 2.1969 are whole numbers of these
_STRAIGHT, _DIAGONAL, _KNIGHT = 10_000, 14_000, 21_969
_TAN_22_5, _TAN_67_5 = 13_573 / 32_768, 79_109 / 32_768  # as OpenCV rounds them


@kernel
def _sobel(padded: Floats, euclidean: bool, along: Floats, down: Floats, magnitude: Floats) -> None:
    """`magnitude` has a border of one pixel."""
    two = float32(2)
    for r in range(len(along)):
        above, middle, below = padded[r], padded[r + 1], padded[r + 2]
        xs, ys, sizes = along[r], down[r], magnitude[r + 1, 1:]
        for c in range(len(xs)):
            xs[c] = (above[c + 2] - above[c]) + two * (middle[c + 2] - middle[c]) + (below[c + 2] - below[c])
        for c in range(len(xs)):
            ys[c] = (below[c] - above[c]) + two * (below[c + 1] - above[c + 1]) + (below[c + 2] - above[c + 2])
        for c in range(len(xs)):
            sizes[c] = np.sqrt(xs[c] * xs[c] + ys[c] * ys[c]) if euclidean else abs(xs[c]) + abs(ys[c])


def _gradients(image: Bytes | Floats, euclidean: bool) -> tuple[Floats, Floats, Floats]:
    padded = pad(image, 1, 1, 1, 1, "edge")
    along, down = np.empty((2, *image.shape[:2]), float32)
    magnitude = np.zeros((len(padded), image.shape[1] + 2), float32)
    _sobel(padded, euclidean, along, down, magnitude)
    return along, down, magnitude


@kernel
def _follow(marks: Bytes, stride: int, stack: Integers) -> None:
    """Mark as EDGE every strong pixel, and every weak one joined to one. The border holds neither."""
    count = 0
    for i in range(len(marks)):  # without a branch, which would often be mispredicted
        stack[at(count)] = i
        count += int(marks[i] == STRONG)
    while count:
        count -= 1
        here = int(stack[at(count)])
        marks[at(here)] = EDGE
        for row in range(here - stride, here + stride + 1, stride):
            for near in range(row - 1, row + 2):
                if marks[at(near)] == WEAK:
                    marks[at(near)] = EDGE
                    stack[at(count)] = near
                    count += 1


def _followed(marks: Bytes) -> Bytes:
    _follow(marks.ravel(), marks.shape[1], np.empty(marks.size, int32))
    return marks


@kernel
def _peaks_by_sector(along: Floats, down: Floats, magnitude: Floats, low: float32, high: float32, marks: Bytes) -> None:
    for r in range(len(along)):
        above, middle, below = magnitude[r], magnitude[r + 1], magnitude[r + 2]
        xs, ys, target = along[r], down[r], marks[r + 1, 1:]
        for c in range(len(xs)):
            size, x, y = middle[c + 1], abs(xs[c]), abs(ys[c])
            level, upright = y < x * float32(_TAN_22_5), y > x * float32(_TAN_67_5)
            falling = (size > above[c]) & (size > below[c + 2])
            rising = (size > above[c + 2]) & (size > below[c])
            slanted = rising if xs[c] * ys[c] < float32(0) else falling
            across_row = (size > middle[c]) & (size >= middle[c + 2])
            across_column = (size > above[c + 1]) & (size >= below[c + 1])
            peak = across_row if level else across_column if upright else slanted
            target[c] = uint8(peak & (size > low)) + uint8(peak & (size > high))


def opencv_canny(image: Bytes, low: float, high: float) -> Bytes:
    """Canny's edges as OpenCV defines them, as marks with a border of one pixel."""
    along, down, magnitude = _gradients(image, False)
    marks = np.zeros(magnitude.shape, uint8)
    _peaks_by_sector(along, down, magnitude, float32(low), float32(high), marks)
    return _followed(marks)


@kernel
def _peaks_by_interpolation(
    along: Floats, down: Floats, magnitude: Floats, low: float32, high: float32, marks: Bytes
) -> None:
    for r in range(2, len(along)):  # in the bordered arrays; the image's outermost pixels are never edges
        for c in range(2, along.shape[1]):
            size, x, y = magnitude[r, c], along[r - 1, c - 1], down[r - 1, c - 1]
            if size >= low:
                right, lower = 1 if x >= 0 else -1, 1 if y >= 0 else -1
                steep = abs(y) > abs(x)
                share = abs(x / y) if steep else abs(y / x)
                rest, peak = float32(1) - share, True
                for sign in (-1, 1):
                    beside = magnitude[r + sign * lower, c] if steep else magnitude[r, c + sign * right]
                    peak &= magnitude[r + sign * lower, c + sign * right] * share + beside * rest <= size
                marks[r, c] = (STRONG if size >= high else WEAK) if peak else 0


@lru_cache(maxsize=4)
def _coverage(height: int, width: int) -> Floats:
    return _smoothed_among_zeros(np.ones((height, width, 1), uint8))


def _smoothed_among_zeros(image: Bytes) -> Floats:
    framed = np.zeros((image.shape[0] + 2, image.shape[1] + 2, 1), uint8)
    framed[1:-1, 1:-1] = image
    return separable(framed, gaussian_weights(1), gaussian_weights(1))[1:-1, 1:-1]


def skimage_canny(image: Bytes) -> Bytes:
    """255 on the edges that scikit-image's `canny` finds with its defaults, in a one-channel image."""
    along, down, magnitude = _gradients(_smoothed_among_zeros(image) / _coverage(*image.shape[:2]), True)
    marks = np.zeros(magnitude.shape, uint8)
    _peaks_by_interpolation(along, down, magnitude, float32(0.1 * 255), float32(0.2 * 255), marks)
    return np.where(_followed(marks)[1:-1, 1:-1, None] == EDGE, uint8(255), uint8(0))


@kernel
def _chamfer(marks: Bytes, cap: int32, distances: Integers) -> None:
    """`distances` has a border of two pixels, filled with `cap`."""
    height, width = marks.shape[0] - 2, marks.shape[1] - 2
    for r in range(height):
        marked, row = marks[r + 1, 1:], distances[r + 2, 2:]
        for c in range(width):
            row[c] = int32(0) if marked[c] == EDGE else cap
    for step in (1, -1):
        for done in range(height):
            r = 2 + (done if step == 1 else height - 1 - done)
            row, near, far = distances[r, 2:], distances[r - step], distances[r - 2 * step]
            for c in range(width):
                knight = int32(min(near[c], near[c + 4], far[c + 1], far[c + 3]) + int32(_KNIGHT))
                diagonal = int32(min(near[c + 1], near[c + 3]) + int32(_DIAGONAL))
                row[c] = min(row[c], knight, diagonal, int32(near[c + 2] + int32(_STRAIGHT)))
            running = cap
            for moved in range(width):
                c = moved if step == 1 else width - 1 - moved
                running = min(row[at(c)], int32(running + int32(_STRAIGHT)))
                row[at(c)] = running


def edge_distances(marks: Bytes, cap: int) -> Integers:
    """The distance to the nearest EDGE by the 5×5 chamfer mask, in `DISTANCE_UNIT`s, without the border."""
    distances = np.full((marks.shape[0] + 2, marks.shape[1] + 2), cap * DISTANCE_UNIT, int32)
    _chamfer(marks, int32(cap * DISTANCE_UNIT), distances)
    return distances[2:-2, 2:-2]
