"""Spatter: water drops, or mud."""

import math
from collections.abc import Callable

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.buffers import readable, writable
from build_c.corruptions.edges import DISTANCE_UNIT, FARTHEST, edge_distances, opencv_canny
from build_c.corruptions.filters import gauss
from build_c.corruptions.jit import Array, Bytes, Doubles, Floats, at, byte, kernel
from build_c.corruptions.lanes import in_every_channel, load16, load48, rounded_if, store, zeros16
from build_c.corruptions.padding import pad
from build_c.corruptions.stream import Draws
from build_c.corruptions.tones import rescale

# As RGB, and as the level of a grey image: MNIST-C's mud is 63, and 219 is the water's luma.
_MUD = {3: np.tile([63.0, 42, 20], 16), 1: np.full(16, 63.0)}
_WATER = {3: np.tile([175.0, 238, 238], 16), 1: np.full(16, 219.0)}


def liquid_layer(image: Bytes, draws: Draws, mean: float, sigma: float, smooth: float, threshold: float) -> Floats:
    layer = gauss(draws.normal((*image.shape[:2], 1)), smooth)
    rescale(layer.ravel(), float(mean), float(sigma), float(threshold), math.inf)
    return layer


@kernel
def _equalise(levels: Bytes, counts: Array) -> None:
    """`counts` has four tallies for each level, so that runs of one level do not wait on each other."""
    for i in range(len(levels)):
        counts[at(4 * int(levels[at(i)]) + (i & 3))] += 1
    lowest = running = 0
    for level in range(FARTHEST + 1):
        count = (
            counts[at(4 * level)] + counts[at(4 * level + 1)] + counts[at(4 * level + 2)] + counts[at(4 * level + 3)]
        )
        if count == len(levels):
            return
        running += count if lowest else 0
        lowest = lowest or count
        counts[at(level)] = byte(float32(running) * (float32(255) / float32(len(levels) - lowest)), True)
    for i in range(len(levels)):
        levels[at(i)] = counts[levels[at(i)]]


@kernel
def _box(
    padded: Floats, origin: int, stride: int, height: int, width: int, unit: int, nearest: bool, out: Bytes
) -> None:
    """The mean of each 3×3 whole numbers, in `unit`s."""
    for r in range(height):
        for c in range(0, width, 16):
            total, middle = zeros16(), origin + r * stride + c
            for i in (middle - stride, middle, middle + stride):
                total = total + (load16(padded, i - 1) + load16(padded, i) + load16(padded, i + 1))
            store(out, r * width + c, rounded_if(total / (9 * unit), nearest))


@kernel
def _emboss(padded: Floats, origin: int, stride: int, height: int, width: int, out: Bytes) -> None:
    for r in range(height):
        for c in range(0, width, 16):
            i = origin + r * stride + c
            along = load16(padded, i + 1) - load16(padded, i - 1)
            down = load16(padded, i + stride) - load16(padded, i - stride)
            diagonal = load16(padded, i + stride + 1) - load16(padded, i - stride - 1)
            store(out, r * width + c, load16(padded, i) + along + down + 2 * diagonal)


def _filtered(layer: Array, three_by_three: Callable[..., None], *arguments: int) -> Bytes:
    """With mirror edges."""
    padded, frame = pad(layer, 1, 1, 1, 1, "reflect")
    out, flat = writable(layer.shape)
    three_by_three(padded, *frame, *arguments, flat)
    return out


def relief(depth: Bytes) -> Bytes:
    """The shading of the drops, from their edges."""
    shading = _filtered(edge_distances(*opencv_canny(depth, 50, 150)), _box, DISTANCE_UNIT, False)
    _equalise(shading.ravel(), np.zeros(4 * (FARTHEST + 1), np.intp))
    return _filtered(_filtered(shading, _emboss), _box, 1, True)


@kernel
def _tint(
    image: Bytes, count: int, channels: int, mask: Floats, hiding: float, colour: Floats, nearest: bool, out: Bytes
) -> None:
    """`colour` is repeated for 16 pixels."""
    for i in range(0, count, 16):
        if channels == 1:
            levels = load16(image, i)
            store(out, i, rounded_if(levels + load16(mask, i) * (load16(colour, 0) - hiding * levels), nearest))
        else:
            colours, share = load48(image, 3 * i), in_every_channel(load16(mask, i))
            store(out, 3 * i, rounded_if(colours + share * (load48(colour, 0) - hiding * colours), nearest))


def _tinted(image: Bytes, mask: Floats, colour: Doubles, hiding: float, nearest: bool) -> Bytes:
    out, flat = writable(image.shape)
    _tint(readable(image), mask.size, image.shape[2], readable(mask), hiding, colour.astype(float32), nearest, flat)
    return out


@kernel
def _depth(liquid: Floats, out: Bytes) -> None:
    for i in range(len(out)):
        out[at(i)] = int32(liquid[at(i)] * float32(255)) & 255  # wraps above 1, as published


@kernel
def _shaded(depth: Bytes, shading: Bytes, out: Floats) -> int:
    """Returns the largest product."""
    most = np.uint16(0)
    for i in range(len(out)):
        product = np.uint16(np.uint16(depth[at(i)]) * np.uint16(shading[at(i)]))
        out[at(i)], most = product, max(most, product)
    return int(most)


def under_water(image: Bytes, liquid: Floats, strength: float, nearest: bool) -> Bytes:
    depth, mask = np.empty(liquid.shape, uint8), np.empty(liquid.shape, float32)
    _depth(liquid.ravel(), depth.ravel())
    most = _shaded(depth.ravel(), relief(depth).ravel(), mask.ravel())
    return _tinted(image, mask, strength / max(most, 1) * _WATER[image.shape[2]], 0.0, nearest)


def spatter(
    image: Bytes, draws: Draws, nearest: bool, *, mean: float, sigma: float, smooth: float, threshold: float,
    strength: float, kind: str,
) -> Bytes:  # fmt: skip
    liquid = liquid_layer(image, draws, mean, sigma, smooth, threshold)
    if kind == "water":
        return under_water(image, liquid, strength, nearest)
    mask = gauss((liquid > float32(threshold)).view(uint8), strength)
    rescale(mask.ravel(), 0.0, 1.0, 0.8, math.inf)
    return _tinted(image, mask, _MUD[image.shape[2]], 1.0, nearest)
