"""Layers, and two ways to combine them with an image.

A *layer* holds one float for each pixel. Its rows are padded to a multiple of 16.
"""

import math
from collections.abc import Sequence

from build_c.corruptions.buffers import input_buffer, output_buffer, round_up, scratch
from build_c.corruptions.jit import Bytes, Floats, kernel
from build_c.corruptions.simd import broadcast_channels, load16, load48, load_pixels, store, store_pixels
from build_c.corruptions.stream import Rng


def side_of(image: Bytes) -> float:
    """Return the side of the square that has the same area as the image."""
    return math.sqrt(image.shape[0] * image.shape[1])


def shuffled(values: Sequence[float], rng: Rng) -> list[float]:
    """Return the values in a random order, using the Fisher-Yates shuffle."""
    order = list(values)
    for last in range(len(order) - 1, 0, -1):
        other = rng.integer(0, last + 1)
        order[last], order[other] = order[other], order[last]
    return order


def new_layers(count: int, height: int, width: int, name: str = "image") -> Floats:
    """Return `count` layers with arbitrary values, in the scratch buffer of that name."""
    stride = round_up(width, 16)
    size = count * height * stride
    return scratch(name, size)[:size].reshape(count, height, stride)


@kernel
def _add(image: Bytes, height: int, width: int, channels: int, kept: float, layers: Floats, out: Bytes) -> None:
    for r in range(height):
        for c in range(0, width, 16):
            start, first = (r * width + c) * channels, load16(layers[0, r], c)
            if channels == 1:
                store(out, start, kept * load16(image, start) + first)
            elif len(layers) == 1:
                store(out, start, kept * load48(image, start) + broadcast_channels(first))
            else:
                red, green, blue = load_pixels(image, start)
                green = kept * green + load16(layers[1, r], c)
                blue = kept * blue + load16(layers[2, r], c)
                store_pixels(out, start, kept * red + first, green, blue)


def add_layers(image: Bytes, layers: Floats, kept: float = 1) -> Bytes:
    """Return `kept * image + layers`, with one layer for all channels or one layer for each."""
    height, width, channels = image.shape
    out, flat = output_buffer(image.shape)
    _add(input_buffer(image), height, width, channels, float(kept), layers, flat)
    return out


@kernel
def _fade(image: Bytes, height: int, width: int, channels: int, target: int, kept: Floats, out: Bytes) -> None:
    for r in range(height):
        for c in range(0, width, 16):
            start, weights = (r * width + c) * channels, load16(kept[r], c)
            if channels == 1:
                store(out, start, target + weights * (load16(image, start) - target))
            else:
                store(out, start, target + broadcast_channels(weights) * (load48(image, start) - target))


def fade_to(image: Bytes, target: int, kept: Floats) -> Bytes:
    """Return `target + kept * (image - target)`. Where the layer `kept` is 0, a pixel becomes the level `target`."""
    height, width, channels = image.shape
    out, flat = output_buffer(image.shape)
    _fade(input_buffer(image), height, width, channels, target, kept, flat)
    return out
