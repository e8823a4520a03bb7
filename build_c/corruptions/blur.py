"""Blurs."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from build_c.corruptions.buffers import rounded_up
from build_c.corruptions.filters import disk, gauss, streak
from build_c.corruptions.jit import Bytes, Integers, at, kernel
from build_c.corruptions.lanes import load8, store
from build_c.corruptions.resampling import zoom_mean
from build_c.corruptions.stream import Draws


def gaussian_blur(image: Bytes, draws: Draws, nearest: bool, *, sigma: float) -> Bytes:
    return gauss(image, sigma, nearest=nearest)


def defocus_blur(image: Bytes, draws: Draws, nearest: bool, *, radius: float, alias_sigma: float) -> Bytes:
    return disk(image, radius, alias_sigma, nearest)


def motion_blur(image: Bytes, draws: Draws, nearest: bool, *, radius: int, sigma: float) -> Bytes:
    return streak(image, radius, sigma, draws.number(-45, 45))


@lru_cache(maxsize=32)
def zoom_factors(step: float, layers: int) -> tuple[float, ...]:
    return tuple(1 + layer * ((1 + step) - 1) for layer in range(1, layers))


def zoom_blur(image: Bytes, draws: Draws, nearest: bool, *, step: float, layers: int) -> Bytes:
    # The image itself and its zoom by 1 both count.
    return zoom_mean(image, zoom_factors(step, layers), 2, "centre", nearest)


@kernel
def _to_moves(pairs: Integers, stride: int, channels: int) -> None:
    """In place: from a column and a row, the two halves of a word, to a distance among an image's flat values."""
    for i in range(0, len(pairs), 8):
        pair = load8(pairs, i)
        store(pairs, i, (pair << 16 >> 16) * channels + (pair >> 16) * stride)


@kernel
def _scatter(pixels: Bytes, corner: int, stride: int, channels: int, moves: Integers) -> None:
    """One pass. From the `corner` at the bottom right, copy a nearby pixel onto each one."""
    for row in range(len(moves)):
        first, own = corner - row * stride, moves[row]
        if channels == 1:
            for c in range(len(own)):
                pixels[at(first - c)] = pixels[at(first - c + own[at(c)])]
        else:
            for c in range(len(own)):
                here, there = first - 3 * c, first - 3 * c + own[at(c)]
                red, green, blue = pixels[at(there)], pixels[at(there + 1)], pixels[at(there + 2)]
                pixels[at(here)], pixels[at(here + 1)], pixels[at(here + 2)] = red, green, blue


@kernel
def _swap(pixels: Bytes, reach: int, offsets: NDArray[np.int16]) -> None:
    """As `_scatter`, but the two pixels change places."""
    height, width, channels = pixels.shape
    for pairs in offsets:
        for row in range(pairs.shape[0]):
            for column in range(pairs.shape[1]):
                r, c = height - reach - row, width - reach - column
                y, x = r + int(pairs[row, column, 1]), c + int(pairs[row, column, 0])
                for k in range(channels):
                    pixels[r, c, k], pixels[y, x, k] = pixels[y, x, k], pixels[r, c, k]


def glass_blur(
    image: Bytes,
    draws: Draws,
    nearest: bool,
    *,
    sigma: float,
    reach: int,
    passes: int,
    as_mnist: bool = False,
) -> Bytes:
    """ImageNet-C copies pixels, though its paper says swap. MNIST-C swaps half of them, and blurs only columns."""
    height, width, channels = image.shape
    along = 0 if as_mnist else sigma
    frosted = gauss(image, sigma, along, nearest=False)
    shape = passes, max(0, height - 2 * reach), max(0, width - 2 * reach)
    if as_mnist:
        _swap(frosted, reach, draws.swaps(reach, shape))
    else:
        count, stride = math.prod(shape), width * channels
        moves = draws.integers(-reach, reach, (2 * rounded_up(count, 8),)).view(np.int32)
        _to_moves(moves, stride, channels)
        corner = (height - reach) * stride + (width - reach) * channels
        for one_pass in moves[:count].reshape(shape):
            _scatter(frosted.ravel(), corner, stride, channels, one_pass)
    return gauss(frosted, sigma, along, nearest=nearest)
