"""Blurs."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from build_c.corruptions.filters import disk, gauss, streak
from build_c.corruptions.jit import Bytes, at, kernel, to_bytes
from build_c.corruptions.resampling import zoom_mean
from build_c.corruptions.stream import Draws


def gaussian_blur(image: Bytes, draws: Draws, nearest: bool, *, sigma: float) -> Bytes:
    return to_bytes(gauss(image, sigma), nearest)


def defocus_blur(image: Bytes, draws: Draws, nearest: bool, *, radius: float, alias_sigma: float) -> Bytes:
    return to_bytes(disk(image, radius, alias_sigma), nearest)


def motion_blur(image: Bytes, draws: Draws, nearest: bool, *, radius: int, sigma: float) -> Bytes:
    return streak(image, radius, sigma, draws.number(-45, 45))


@lru_cache(maxsize=32)
def _zoom_factors(step: float, layers: int) -> tuple[float, ...]:
    return tuple(1 + layer * ((1 + step) - 1) for layer in range(1, layers))


def zoom_blur(image: Bytes, draws: Draws, nearest: bool, *, step: float, layers: int) -> Bytes:
    # The image itself and its zoom by 1 both count.
    return to_bytes(zoom_mean(image, _zoom_factors(step, layers), copies=2), nearest)


@kernel
def _scatter(
    pixels: Bytes, height: int, width: int, channels: int, reach: int, offsets: NDArray[np.int16], swap: bool
) -> None:
    """From the bottom right, put a nearby pixel on each one. `offsets` holds (column, row) pairs."""
    for one_pass in range(len(offsets)):
        for row in range(offsets.shape[1]):
            pairs = offsets[one_pass, row]
            corner = ((height - reach - row) * width + width - reach) * channels
            for column in range(len(pairs)):
                here = corner - column * channels
                there = here + (int(pairs[column, 1]) * width + int(pairs[column, 0])) * channels
                if swap:
                    for channel in range(channels):
                        a, b = at(here + channel), at(there + channel)
                        pixels[a], pixels[b] = pixels[b], pixels[a]
                else:
                    pixels[at(here)] = pixels[at(there)]
                    if channels == 3:
                        pixels[at(here + 1)] = pixels[at(there + 1)]
                        pixels[at(here + 2)] = pixels[at(there + 2)]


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
    frosted = to_bytes(gauss(image, sigma, columns_only=as_mnist))
    shape = passes, max(0, height - 2 * reach), max(0, width - 2 * reach)
    offsets = draws.swaps(reach, shape) if as_mnist else draws.integers(-reach, reach, (*shape, 2))
    _scatter(frosted.ravel(), height, width, channels, reach, offsets, as_mnist)
    return to_bytes(gauss(frosted, sigma, columns_only=as_mnist), nearest)
