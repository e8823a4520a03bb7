"""Spatter: drops of water or mud on the lens."""

import math
from collections.abc import Callable

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.buffers import input_buffer, output_buffer, pad
from build_c.corruptions.colour import rescale
from build_c.corruptions.edges import DISTANCE_UNIT, MAX_DISTANCE, edge_distances, opencv_canny
from build_c.corruptions.filters import gaussian_filter
from build_c.corruptions.jit import Array, Bytes, Doubles, Floats, Integers, at, kernel, to_uint8
from build_c.corruptions.simd import broadcast_channels, gather16, load16, load48, round_if, store, zeros16
from build_c.corruptions.stream import Rng

# The colours, by number of channels, repeated for 16 pixels. MNIST-C's mud is 63, and 219 is the water's luma.
_MUD = {3: np.tile([63.0, 42, 20], 16), 1: np.full(16, 63.0)}
_WATER = {3: np.tile([175.0, 238, 238], 16), 1: np.full(16, 219.0)}


def liquid_layer(image: Bytes, rng: Rng, mean: float, sigma: float, smooth: float, threshold: float) -> Floats:
    """Make a one-channel layer of drops: normal noise, blurred by `smooth`, and set to 0 below `threshold`."""
    layer = gaussian_filter(rng.normal((*image.shape[:2], 1)), smooth)
    rescale(layer.ravel(), float(mean), float(sigma), float(threshold), math.inf)
    return layer


@kernel
def _equalise(levels: Bytes, counts: Integers) -> None:
    """Equalise the histogram in place, like `cv2.equalizeHist`.

    `counts` has four counters for each level, so that the processor can count a run of equal levels in parallel.
    """
    for i in range(0, len(levels) & -4, 4):
        for k in range(4):
            counts[at(4 * int(levels[at(i + k)]) + k)] += 1
    for i in range(len(levels) & -4, len(levels)):
        counts[at(4 * int(levels[at(i)]))] += 1
    lowest = running = 0
    for level in range(MAX_DISTANCE + 1):
        count = (
            counts[at(4 * level)] + counts[at(4 * level + 1)] + counts[at(4 * level + 2)] + counts[at(4 * level + 3)]
        )
        if count == len(levels):
            return
        running += count if lowest else 0
        lowest = lowest or count
        counts[at(level)] = to_uint8(float32(running) * (float32(255) / float32(len(levels) - lowest)), True)
    for i in range(0, len(levels) & -16, 16):
        store(levels, i, gather16(counts, levels, i))
    for i in range(len(levels) & -16, len(levels)):
        levels[at(i)] = counts[levels[at(i)]]


@kernel
def _box(
    padded: Floats, origin: int, stride: int, height: int, width: int, unit: int, rounded: bool, out: Bytes
) -> None:
    """Apply a 3×3 mean filter to integer values, and divide the result by `unit`."""
    for r in range(height):
        for c in range(0, width, 16):
            total, middle = zeros16(), origin + r * stride + c
            for i in (middle - stride, middle, middle + stride):
                total = total + (load16(padded, i - 1) + load16(padded, i) + load16(padded, i + 1))
            store(out, r * width + c, round_if(total / (9 * unit), rounded))


@kernel
def _emboss(padded: Floats, origin: int, stride: int, height: int, width: int, out: Bytes) -> None:
    """Apply the 3×3 filter [[-2, -1, 0], [-1, 1, 1], [0, 1, 2]]."""
    for r in range(height):
        for c in range(0, width, 16):
            i = origin + r * stride + c
            along = load16(padded, i + 1) - load16(padded, i - 1)
            down = load16(padded, i + stride) - load16(padded, i - stride)
            diagonal = load16(padded, i + stride + 1) - load16(padded, i - stride - 1)
            store(out, r * width + c, load16(padded, i) + along + down + 2 * diagonal)


def _apply_3x3(layer: Array, filter_kernel: Callable[..., None], *arguments: int) -> Bytes:
    """Run a 3×3 filter kernel on a layer, with reflected edges."""
    padded, layout = pad(layer, 1, 1, 1, 1, "reflect")
    out, flat = output_buffer(layer.shape)
    filter_kernel(padded, *layout, *arguments, flat)
    return out


def drop_shading(depth: Bytes) -> Bytes:
    """Shade the drops so that they look round: take the distance to their edges, equalise it, and emboss it."""
    shading = _apply_3x3(edge_distances(*opencv_canny(depth, 50, 150)), _box, DISTANCE_UNIT, False)
    _equalise(shading.ravel(), np.zeros(4 * (MAX_DISTANCE + 1), int32))
    return _apply_3x3(_apply_3x3(shading, _emboss), _box, 1, True)


@kernel
def _tint(
    image: Bytes, count: int, channels: int, mask: Floats, opacity: float, colour: Floats, rounded: bool, out: Bytes
) -> None:
    """Compute `image + mask * (colour - opacity * image)`. `colour` is repeated for 16 pixels."""
    for i in range(0, count, 16):
        if channels == 1:
            levels = load16(image, i)
            store(out, i, round_if(levels + load16(mask, i) * (load16(colour, 0) - opacity * levels), rounded))
        else:
            colours = load48(image, 3 * i)
            weight = broadcast_channels(load16(mask, i))
            store(out, 3 * i, round_if(colours + weight * (load48(colour, 0) - opacity * colours), rounded))


def _apply_tint(image: Bytes, mask: Floats, colour: Doubles, opacity: float, rounded: bool) -> Bytes:
    out, flat = output_buffer(image.shape)
    _tint(
        input_buffer(image),
        mask.size,
        image.shape[2],
        input_buffer(mask),
        opacity,
        colour.astype(float32),
        rounded,
        flat,
    )
    return out


@kernel
def _depth(liquid: Floats, out: Bytes) -> None:
    for i in range(len(out)):
        out[at(i)] = int32(liquid[at(i)] * float32(255)) & 255  # wraps above 1, as published


@kernel
def _multiply(depth: Bytes, shading: Bytes, out: Floats) -> int:
    """Multiply two layers, and return the largest product."""
    highest = np.uint16(0)
    for i in range(len(out)):
        product = np.uint16(np.uint16(depth[at(i)]) * np.uint16(shading[at(i)]))
        out[at(i)], highest = product, max(highest, product)
    return int(highest)


def add_water(image: Bytes, liquid: Floats, strength: float, rounded: bool) -> Bytes:
    """Add shaded, pale turquoise drops to an image."""
    depth = np.empty(liquid.shape, uint8)
    mask = np.empty(liquid.shape, float32)
    _depth(liquid.ravel(), depth.ravel())
    highest = _multiply(depth.ravel(), drop_shading(depth).ravel(), mask.ravel())
    return _apply_tint(image, mask, strength / max(highest, 1) * _WATER[image.shape[2]], 0.0, rounded)


def spatter(
    image: Bytes, rng: Rng, *, mean: float, sigma: float, smooth: float, threshold: float, strength: float,
    kind: str, rounded: bool = False,
) -> Bytes:  # fmt: skip
    """Add random drops, whose `kind` is "water" or "mud".

    `strength` is the brightness of water. For mud, it is the sigma that smooths the outline of the drops.
    """
    liquid = liquid_layer(image, rng, mean, sigma, smooth, threshold)
    if kind == "water":
        return add_water(image, liquid, strength, rounded)
    mask = gaussian_filter((liquid > float32(threshold)).view(uint8), strength)
    rescale(mask.ravel(), 0.0, 1.0, 0.8, math.inf)
    return _apply_tint(image, mask, _MUD[image.shape[2]], 1.0, rounded)
