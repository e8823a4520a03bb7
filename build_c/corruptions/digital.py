"""The elastic transform and pixelation. JPEG compression is in `jpeg.py`."""

import operator
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy import float32, int32

from build_c.corruptions.buffers import input_buffer, output_buffer, scratch, to_bytes
from build_c.corruptions.filters import smooth_field
from build_c.corruptions.jit import Bytes, Floats, Integers, at, kernel
from build_c.corruptions.resampling import Affine, affine_positions, sample, sample_zero_padded
from build_c.corruptions.simd import copy4, copy16, floor, load4, load16, store
from build_c.corruptions.stream import Rng

Upsampling = Literal["box", "nearest"]  # Pillow's filter for enlarging


def _random_affine(height: int, width: int, jitter: float, rng: Rng) -> Affine:
    """Move three points by up to `jitter` pixels, and return the affine map that takes them back."""
    x, y, reach = width // 2, height // 2, min(height, width) // 3
    points = x + reach, y + reach, x + reach, y - reach, x - reach, y - reach
    x0, y0, x1, y1, x2, y2 = map(operator.add, points, rng.numbers(-jitter, jitter, 6))
    area = (x0 - x1) * (y2 - y1) - (x2 - x1) * (y0 - y1)
    if not reach or abs(area) < 1e-6:  # the points coincide or lie on a line, as in an image under 3 pixels
        return 1.0, 0.0, 0.0, 0.0, 1.0, 0.0
    # Before the jitter, the first point was 2·reach below the second, and the third 2·reach to its left.
    scale = 2 * reach / area
    a = scale * (y0 - y1)
    b = scale * (x1 - x0)
    d = scale * (y2 - y1)
    e = scale * (x1 - x2)
    return a, b, x + reach - a * x1 - b * y1, d, e, y - reach - d * x1 - e * y1


@kernel
def displace(field: Floats, alpha: float, axis: int, fold: bool, positions: Floats) -> None:
    """Set `positions[axis]` to each pixel's own column (axis 0) or row (axis 1), plus `alpha * field`.

    With `fold`, positions outside the image are reflected back into it.
    """
    _, height, width = positions.shape
    size, gain = float32(height if axis else width), float32(alpha)
    period, per_period = size + size, float32(0.5) / size
    for r in range(height):
        outside = False
        for c in range(width):
            position = float32(np.int32(r if axis else c)) + gain * field[at(r * width + c)]
            positions[at(axis), at(r), at(c)] = position
            outside |= (position < float32(0)) | (position >= size)
        if outside and fold:
            line = positions[at(axis), at(r)]
            for c in range(width):
                reduced = line[at(c)] - period * np.floor(line[at(c)] * per_period)
                line[at(c)] = period - float32(1) - reduced if reduced >= size else reduced


def elastic_transform(
    image: Bytes, rng: Rng, *, alpha: float, sigma: float, jitter: float, unit: int, as_mnist: bool = False,
    rounded: bool = False,
) -> Bytes:  # fmt: skip
    """Apply a random affine warp, then move each pixel by a smooth random field.

    `alpha` is the gain of the field, `sigma` its smoothing, and `jitter` the size of the warp. All three are in
    multiples of `unit` pixels. ImageNet-C reflects the image at its edges, and MNIST-C pads it with zeros.
    """
    height, width, _ = image.shape
    warp = affine_positions(_random_affine(height, width, jitter * unit, rng), height, width, snap=True)
    positions = np.empty_like(warp)
    for axis in range(2):
        field = smooth_field(rng.uniform((height, width, 1)), sigma * unit)
        displace(field.ravel(), float(alpha * unit), axis, not as_mnist, positions)
    if not as_mnist:
        return sample(image, warp, positions, dtype=np.uint8, rounded=rounded)
    result = sample(sample_zero_padded(image, warp), positions)
    columns, lines = positions
    result[(columns < 0) | (columns > width - 1) | (lines < 0) | (lines > height - 1)] = 0
    return to_bytes(result, rounded)


def _box_ranges(size: int, new_size: int) -> tuple[Integers, Integers]:
    """For each output pixel of Pillow's BOX resize, return the range of input pixels that it averages."""
    scale = size / new_size
    width = max(scale, 1.0)
    centres = (np.arange(new_size) + 0.5) * scale
    firsts = np.maximum((centres - width / 2 + 0.5).astype(int32), 0)
    ends = np.minimum((centres + width / 2 + 0.5).astype(int32), size)
    firsts += (firsts - centres + 0.5) * (1 / width) <= -0.5
    ends -= (ends - 1 - centres + 0.5) * (1 / width) > 0.5
    return firsts, ends


def _nearest_indices(count: int, size: int) -> Integers:
    """For each output pixel of Pillow's NEAREST resize, return its input pixel, with the same rounding errors."""
    steps = np.full(size, count / size)
    steps[0] /= 2
    return np.cumsum(steps).astype(int32)


@lru_cache(maxsize=64)
def _cells(
    size: int, fraction: float, channels: int, upsampling: Upsampling
) -> tuple[Integers, Integers, Floats, Integers]:
    """Divide one axis into the cells of the small image.

    Returns the start, the end and 1/length of each cell, and the cell of each output pixel. Positions count values, not
    pixels.
    """
    count = max(1, int(size * fraction))
    firsts, ends = _box_ranges(size, count)
    cell_of = np.minimum(
        _nearest_indices(count, size) if upsampling == "nearest" else _box_ranges(count, size)[0], count - 1
    )
    return firsts * channels, ends * channels, (1 / (ends - firsts)).astype(float32), cell_of * channels


@kernel
def _pixelate(
    image: Bytes, channels: int, tops: Integers, bottoms: Integers, per_height: Floats, cell_of_row: Integers,
    lefts: Integers, rights: Integers, per_width: Floats, cell_of: Integers, rows: Floats, line: Bytes,
    out: Bytes,
) -> None:  # fmt: skip
    """Average each cell and write it back, without storing the small image.

    The work buffer `rows` holds one image row, the horizontal means of its cells, and the vertical totals of those.
    `line` holds the output row, which is computed once for each row of cells.
    """
    width, cells = len(cell_of) * channels, len(lefts) * channels
    means = (width + 31) & -16
    totals, levels = 2 * means, line[means:]
    half = 0.501  # Pillow rounds halves up after each axis. The extra 0.001 absorbs float32's error
    for r in range(len(cell_of_row)):
        cell = cell_of_row[at(r)]
        if r == 0 or cell != cell_of_row[at(r - 1)]:
            for row in range(tops[at(cell)], bottoms[at(cell)]):
                for i in range(0, width, 16):
                    store(rows, i, load16(image, row * width + i))
                for c in range(len(lefts)):
                    start, end = np.intp(lefts[at(c)]), np.intp(rights[at(c)])
                    total = load4(rows, start)
                    while (start := start + channels) < end:
                        total = total + load4(rows, start)
                    store(rows, means + c * channels, per_width[at(c)] * total)
                for i in range(0, cells, 16):
                    mean = floor(load16(rows, means + i) + half)
                    store(rows, totals + i, mean if row == tops[at(cell)] else load16(rows, totals + i) + mean)
            for i in range(0, cells, 16):
                store(levels, i, load16(rows, totals + i) * per_height[at(cell)] + half)
            for c in range(len(cell_of)):
                copy4(levels, cell_of[at(c)], line, c * channels)
        for i in range(0, width, 16):
            copy16(line, i, out, r * width + i)


def shrink_and_enlarge(image: Bytes, fraction: float, upsampling: Upsampling) -> Bytes:
    """Shrink an image with the BOX filter, and enlarge it again. The bytes are Pillow's, several times as fast."""
    height, width, channels = image.shape
    down = _cells(height, fraction, 1, upsampling)
    along = _cells(width, fraction, channels, upsampling)
    out, flat = output_buffer(image.shape)
    room = width * channels + 32
    _pixelate(
        input_buffer(image), channels, *down, *along, scratch("rows", 3 * room), np.empty(2 * room, np.uint8), flat
    )
    return out


def pixelate(image: Bytes, rng: Rng, *, fraction: float) -> Bytes:
    """Shrink the image to `fraction` of its width and height, and enlarge it again."""
    return shrink_and_enlarge(image, fraction, "box")
