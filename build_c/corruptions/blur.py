"""Gaussian, defocus, motion, zoom and glass blur."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from build_c.corruptions.filters import disk_filter, gaussian_filter, motion_filter
from build_c.corruptions.jit import Bytes, Integers, at, kernel
from build_c.corruptions.resampling import zoom_mean
from build_c.corruptions.simd import load16, store
from build_c.corruptions.stream import Rng


def gaussian_blur(image: Bytes, rng: Rng, *, sigma: float, rounded: bool = False) -> Bytes:
    """Blur with a Gaussian of `sigma` pixels."""
    return gaussian_filter(image, sigma, dtype=np.uint8, rounded=rounded)


def defocus_blur(
    image: Bytes, rng: Rng, *, radius: float, alias_sigma: float, as_ccc: bool = False, rounded: bool = False
) -> Bytes:
    """Blur with a disk of `radius` pixels, whose rim is smoothed by a Gaussian of `alias_sigma`.

    In CCC, the kernel's side follows the radius, and so may be even.
    """
    side = round(2 * max(8, radius)) + 1 if as_ccc else None
    return disk_filter(image, radius, alias_sigma, side, dtype=np.uint8, rounded=rounded)


def motion_blur(image: Bytes, rng: Rng, *, radius: int, sigma: float) -> Bytes:
    """Blur along a line at a random angle, within 45° of the horizontal."""
    return motion_filter(image, radius, sigma, rng.number(-45, 45))


@lru_cache(maxsize=32)
def zoom_factors(step: float, layers: int) -> tuple[float, ...]:
    """Return the zoom factors above 1. `(1 + step) - 1` has the rounding error of `numpy.arange`, as published."""
    return tuple(1 + layer * ((1 + step) - 1) for layer in range(1, layers))


def zoom_blur(image: Bytes, rng: Rng, *, step: float, layers: int, rounded: bool = False) -> Bytes:
    """Average the image with `layers` central zooms of it, by the factors 1, 1 + step, 1 + 2·step and so on."""
    # Two unzoomed copies count: the image itself, and its zoom by 1.
    return zoom_mean(image, zoom_factors(step, layers), 2, "centre", dtype=np.uint8, rounded=rounded)


@kernel
def _copy_neighbours(
    pixels: Bytes, height: int, width: int, channels: int, reach: int, passes: int, pairs: Integers, moves: Integers
) -> None:
    """Do all passes of glass blur: starting at the bottom right, overwrite each pixel with a nearby one.

    Each int32 of `pairs` holds two int16, the columns and rows to that pixel. `moves` is a work buffer for a row.
    """
    stride, rows, columns = width * channels, height - 2 * reach, max(0, width - 2 * reach)
    for one_pass in range(passes):
        for row in range(rows):
            for c in range(0, columns, 16):
                pair = load16(pairs, (one_pass * rows + row) * columns + c)
                store(moves, c, (pair << 16 >> 16) * channels + (pair >> 16) * stride)
            first = (height - reach - row) * stride + (width - reach) * channels
            if channels == 1:
                for c in range(columns):
                    pixels[at(first - c)] = pixels[at(first - c + moves[at(c)])]
            else:
                for c in range(columns):
                    here, there = first - 3 * c, first - 3 * c + moves[at(c)]
                    red = pixels[at(there)]
                    green = pixels[at(there + 1)]
                    blue = pixels[at(there + 2)]
                    pixels[at(here)] = red
                    pixels[at(here + 1)] = green
                    pixels[at(here + 2)] = blue


@kernel
def _swap_neighbours(pixels: Bytes, reach: int, offsets: NDArray[np.int16]) -> None:
    """Do all passes of MNIST-C's glass blur: starting at the bottom right, swap each pixel with a nearby one."""
    height, width, channels = pixels.shape
    for pairs in offsets:
        for row in range(pairs.shape[0]):
            for column in range(pairs.shape[1]):
                r, c = height - reach - row, width - reach - column
                y, x = r + int(pairs[row, column, 1]), c + int(pairs[row, column, 0])
                for k in range(channels):
                    pixels[r, c, k], pixels[y, x, k] = pixels[y, x, k], pixels[r, c, k]


def glass_blur(
    image: Bytes, rng: Rng, *, sigma: float, reach: int, passes: int, as_mnist: bool = False,
    rounded: bool = False,
) -> Bytes:  # fmt: skip
    """Imitate frosted glass: blur, replace each pixel by a random one up to `reach` away, and blur again.

    ImageNet-C copies the pixels, although its paper says that it swaps them. MNIST-C swaps half of them, and blurs only
    vertically.
    """
    height, width, channels = image.shape
    sigma_x = 0 if as_mnist else sigma
    blurred = gaussian_filter(image, sigma, sigma_x, dtype=np.uint8)
    shape = passes, max(0, height - 2 * reach), max(0, width - 2 * reach)
    if as_mnist:
        _swap_neighbours(blurred, reach, rng.swaps(reach, shape))
    else:
        pairs = rng.integers(-reach, reach, (2 * math.prod(shape) + 32,)).view(np.int32)  # and a vector to spare
        _copy_neighbours(blurred.ravel(), height, width, channels, reach, passes, pairs, np.empty(width + 16, np.int32))
    return gaussian_filter(blurred, sigma, sigma_x, dtype=np.uint8, rounded=rounded)
