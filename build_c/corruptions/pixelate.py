"""Pixelation: Pillow's BOX resize down, and its resize up again, to the same levels, several times as fast."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy import float32, int32

from build_c.corruptions.buffers import readable, scratch, writable
from build_c.corruptions.jit import Bytes, Floats, Integers, at, kernel
from build_c.corruptions.lanes import copy4, copy16, floor, load4, load16, store
from build_c.corruptions.stream import Draws

Back = Literal["box", "nearest"]  # Pillow's filter for the way up


def _boxes(size: int, new_size: int) -> tuple[Integers, Integers]:
    """The first pixel of each new pixel's box, and the one after its last. Ties fall as they do in Pillow."""
    scale = size / new_size
    width = max(scale, 1.0)
    centres = (np.arange(new_size) + 0.5) * scale
    firsts = np.maximum((centres - width / 2 + 0.5).astype(int32), 0)
    ends = np.minimum((centres + width / 2 + 0.5).astype(int32), size)
    firsts += (firsts - centres + 0.5) * (1 / width) <= -0.5
    ends -= (ends - 1 - centres + 0.5) * (1 / width) > 0.5
    return firsts, ends


def _nearest(count: int, size: int) -> Integers:
    """The pixel that Pillow's NEAREST takes for each new one. It adds up its steps, with their rounding errors."""
    steps = np.full(size, count / size)
    steps[0] /= 2
    return np.cumsum(steps).astype(int32)


@lru_cache(maxsize=64)
def _cells(size: int, fraction: float, channels: int, back: Back) -> tuple[Integers, Integers, Floats, Integers]:
    """Each cell's start and end in a row of values, and its 1/length; then where each pixel's cell is among cells."""
    count = max(1, int(size * fraction))
    firsts, ends = _boxes(size, count)
    owners = np.minimum(_nearest(count, size) if back == "nearest" else _boxes(count, size)[0], count - 1)
    return firsts * channels, ends * channels, (1 / (ends - firsts)).astype(float32), owners * channels


@kernel
def _pixelate(
    image: Bytes, channels: int, tops: Integers, bottoms: Integers, per_height: Floats, row_owners: Integers,
    lefts: Integers, rights: Integers, per_width: Floats, owners: Integers, rows: Floats, line: Bytes,
    out: Bytes,
) -> None:  # fmt: skip
    """`rows` holds a line of the image, its cells' means, and the totals of those. `line` is for the result's."""
    width, cells = len(owners) * channels, len(lefts) * channels
    means = (width + 31) & -16
    totals, levels = 2 * means, line[means:]
    half = 0.501  # Pillow rounds halves up after each axis; no other mean is this close to a half
    for r in range(len(row_owners)):
        cell = row_owners[at(r)]
        if r == 0 or cell != row_owners[at(r - 1)]:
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
            for c in range(len(owners)):
                copy4(levels, owners[at(c)], line, c * channels)
        for i in range(0, width, 16):
            copy16(line, i, out, r * width + i)


def pixelated(image: Bytes, fraction: float, back: Back) -> Bytes:
    height, width, channels = image.shape
    down, along = _cells(height, fraction, 1, back), _cells(width, fraction, channels, back)
    out, flat = writable(image.shape)
    room = width * channels + 32
    _pixelate(readable(image), channels, *down, *along, scratch("rows", 3 * room), np.empty(2 * room, np.uint8), flat)
    return out


def pixelate(image: Bytes, draws: Draws, nearest: bool, *, fraction: float) -> Bytes:
    return pixelated(image, fraction, "box")
