"""Layers, which hold a float for each pixel, and the two ways to lay one over an image.

A layer's rows run on to whole runs of 16.
"""

import math
from collections.abc import Sequence

from build_c.corruptions.buffers import readable, rounded_up, scratch, writable
from build_c.corruptions.jit import Bytes, Floats, kernel
from build_c.corruptions.lanes import in_every_channel, load16, load48, load_pixels, store, store_pixels
from build_c.corruptions.stream import Draws


def side_of(image: Bytes) -> float:
    return math.sqrt(image.shape[0] * image.shape[1])


def shuffled(values: Sequence[float], draws: Draws) -> list[float]:
    order = list(values)
    for last in range(len(order) - 1, 0, -1):
        other = draws.integer(0, last + 1)
        order[last], order[other] = order[other], order[last]
    return order


def new_layers(count: int, height: int, width: int, name: str = "image") -> Floats:
    """With any values, in the scratch memory of that name."""
    stride = rounded_up(width, 16)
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
                store(out, start, kept * load48(image, start) + in_every_channel(first))
            else:
                red, green, blue = load_pixels(image, start)
                green, blue = kept * green + load16(layers[1, r], c), kept * blue + load16(layers[2, r], c)
                store_pixels(out, start, kept * red + first, green, blue)


def added(image: Bytes, layers: Floats, kept: float = 1) -> Bytes:
    """A share of the image, plus one layer for all channels or one for each."""
    (height, width, channels), (out, flat) = image.shape, writable(image.shape)
    _add(readable(image), height, width, channels, float(kept), layers, flat)
    return out


@kernel
def _fade(image: Bytes, height: int, width: int, channels: int, target: int, kept: Floats, out: Bytes) -> None:
    for r in range(height):
        for c in range(0, width, 16):
            start, shares = (r * width + c) * channels, load16(kept[r], c)
            if channels == 1:
                store(out, start, target + shares * (load16(image, start) - target))
            else:
                store(out, start, target + in_every_channel(shares) * (load48(image, start) - target))


def faded(image: Bytes, target: int, kept: Floats) -> Bytes:
    """Each pixel keeps its share of its distance from the level `target`."""
    (height, width, channels), (out, flat) = image.shape, writable(image.shape)
    _fade(readable(image), height, width, channels, target, kept, flat)
    return out
