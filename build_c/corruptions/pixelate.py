"""Pixelation: Pillow's BOX resize down and up again, to the same levels, several times as fast."""

from functools import lru_cache

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.jit import Bytes, Floats, Integers, at, kernel, rows
from build_c.corruptions.lanes import load4, plus, store, times
from build_c.corruptions.stream import Draws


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


@lru_cache(maxsize=64)
def _cells(size: int, fraction: float, channels: int) -> tuple[Integers, Integers, Floats, Integers]:
    """Each cell's start and end in a row of values and its 1/length; then the cell value each value gets."""
    count = max(1, int(size * fraction))
    firsts, ends = _boxes(size, count)
    owners = np.minimum(_boxes(count, size)[0], count - 1)[:, None] * channels + np.arange(channels)
    return (
        firsts * channels,
        ends * channels,
        (1 / (ends - firsts)).astype(float32),
        owners.astype(int32).ravel(),
    )


@kernel
def _pixelate(
    image: Bytes, tops: Integers, bottoms: Integers, per_height: Floats, row_owners: Integers,
    lefts: Integers, rights: Integers, per_width: Floats, owners: Integers,
    channels: int, scratch: Floats, levels: Bytes, out: Bytes,
) -> None:  # fmt: skip
    line, means, totals, width = scratch[0], scratch[1], scratch[2], image.shape[1]
    half = float32(0.501)  # Pillow rounds halves up after each axis; no other mean is this close to a half
    for r in range(len(out)):
        cell, target = row_owners[r], out[r]
        if r > 0 and cell == row_owners[r - 1]:
            above = out[r - 1]
            for i in range(width):
                target[i] = above[i]
            continue
        for i in range(len(levels)):
            totals[i] = 0
        for row in range(tops[cell], bottoms[cell]):
            source = image[row]
            for i in range(width):
                line[i] = float32(source[i])
            for c in range(len(lefts)):
                start, end = np.intp(lefts[c]), np.intp(rights[c])
                total = load4(line, start)
                while (start := start + channels) < end:
                    total = plus(total, load4(line, start))
                store(means, c * channels, times(per_width[c], total))
            for i in range(len(levels)):
                totals[i] += np.floor(means[i] + half)
        share = per_height[cell]
        for i in range(len(levels)):
            levels[i] = uint8(int32(totals[i] * share + half))
        for i in range(width):
            target[i] = levels[at(owners[i])]


def pixelate(image: Bytes, draws: Draws, nearest: bool, *, fraction: float) -> Bytes:
    height, width, channels = image.shape
    down, along, out = _cells(height, fraction, 1), _cells(width, fraction, channels), np.empty_like(image)
    scratch, levels = np.zeros((3, width * channels + 4), float32), np.empty(len(along[0]) * channels, uint8)
    _pixelate(rows(image), *down, *along, channels, scratch, levels, rows(out))
    return out
