"""Spatter: water drops, or mud."""

import numpy as np
from numpy import float32, int32, uint8

from build_c.corruptions.edges import DISTANCE_UNIT, edge_distances, opencv_canny
from build_c.corruptions.filters import gauss, pad
from build_c.corruptions.jit import Array, Bytes, Floats, byte, kernel, rows
from build_c.corruptions.stream import Draws

# As RGB, and as the level of a grey image: MNIST-C's mud is 63, and 219 is the water's luma.
_MUD = {3: (63, 42, 20), 1: (63, 63, 63)}
_WATER = {3: (175, 238, 238), 1: (219, 219, 219)}
_BOX = np.ones(9, float32)
_EMBOSS = np.array([-2, -1, 0, -1, 1, 1, 0, 1, 2], float32)


@kernel
def _scale_and_cut(field: Floats, offset: float32, gain: float32, threshold: float32) -> None:
    for i in range(len(field)):
        value = offset + gain * field[i]
        field[i] = value if value >= threshold else float32(0)


def liquid_layer(image: Bytes, draws: Draws, mean: float, sigma: float, smooth: float, threshold: float) -> Floats:
    layer = gauss(draws.normal((*image.shape[:2], 1)), smooth)
    _scale_and_cut(layer.ravel(), float32(mean), float32(sigma), float32(threshold))
    return layer


@kernel
def _three_by_three(padded: Floats, w: Floats, divisor: float32, nearest: bool, out: Bytes) -> None:
    for r in range(len(out)):
        above, middle, below, target = padded[r], padded[r + 1], padded[r + 2], out[r]
        for c in range(len(target)):
            total = w[0] * above[c] + w[1] * above[c + 1] + w[2] * above[c + 2]
            total += w[3] * middle[c] + w[4] * middle[c + 1] + w[5] * middle[c + 2]
            total += w[6] * below[c] + w[7] * below[c + 1] + w[8] * below[c + 2]
            target[c] = byte(total / divisor, nearest)


def _filtered(layer: Array, weights: Floats, divisor: int, nearest: bool) -> Bytes:
    out = np.empty(layer.shape, uint8)
    _three_by_three(pad(layer, 1, 1, 1, 1, "reflect"), weights, float32(divisor), nearest, rows(out))
    return out


@kernel
def _equalise(levels: Bytes, counts: Array, table: Bytes) -> None:
    for i in range(len(levels)):  # four tallies, so that runs of one level do not wait on each other
        counts[i & 3, levels[i]] += 1
    lowest = running = 0
    for level in range(256):
        count = counts[0, level] + counts[1, level] + counts[2, level] + counts[3, level]
        if count == len(levels):
            return
        running += count if lowest else 0
        lowest = lowest or count
        table[level] = byte(float32(running) * (float32(255) / float32(len(levels) - lowest)), True)
    for i in range(len(levels)):
        levels[i] = table[levels[i]]


def relief(depth: Bytes) -> Bytes:
    """The shading of the drops, from their edges."""
    distances = edge_distances(opencv_canny(depth, 50, 150), 20).astype(float32)[..., None]
    shading = _filtered(distances, _BOX, 9 * DISTANCE_UNIT, False)
    _equalise(shading.ravel(), np.zeros((4, 256), np.intp), np.empty(256, uint8))
    return _filtered(_filtered(shading, _EMBOSS, 1, False), _BOX, 9, True)


@kernel
def _tint(
    image: Bytes,
    mask: Floats,
    hiding: float32,
    colour: tuple[float32, float32, float32],
    nearest: bool,
    out: Bytes,
) -> None:
    if len(image) == len(mask):
        for i in range(len(mask)):
            out[i] = byte(float32(image[i]) + mask[i] * (colour[0] - hiding * float32(image[i])), nearest)
    else:
        for i in range(len(mask)):
            red, green, blue, share = (
                float32(image[3 * i]),
                float32(image[3 * i + 1]),
                float32(image[3 * i + 2]),
                mask[i],
            )
            out[3 * i] = byte(red + share * (colour[0] - hiding * red), nearest)
            out[3 * i + 1] = byte(green + share * (colour[1] - hiding * green), nearest)
            out[3 * i + 2] = byte(blue + share * (colour[2] - hiding * blue), nearest)


def _tinted(
    image: Bytes, mask: Floats, colour: tuple[int, int, int], gain: float, hiding: float, nearest: bool
) -> Bytes:
    out = np.empty_like(image)
    red, green, blue = (float32(gain * level) for level in colour)
    _tint(image.ravel(), mask.ravel(), float32(hiding), (red, green, blue), nearest, out.ravel())
    return out


def under_water(image: Bytes, liquid: Floats, strength: float, nearest: bool) -> Bytes:
    depth = (liquid * float32(255)).astype(int32).astype(uint8)  # wraps above 1, as published
    mask = np.multiply(depth, relief(depth), dtype=float32)
    return _tinted(image, mask, _WATER[image.shape[2]], strength / max(float(mask.max()), 1), 0, nearest)


def spatter(
    image: Bytes, draws: Draws, nearest: bool, *, mean: float, sigma: float, smooth: float, threshold: float,
    strength: float, kind: str,
) -> Bytes:  # fmt: skip
    liquid = liquid_layer(image, draws, mean, sigma, smooth, threshold)
    if kind == "water":
        return under_water(image, liquid, strength, nearest)
    mask = gauss((liquid > float32(threshold)).view(uint8), strength)
    _scale_and_cut(mask.ravel(), float32(0), float32(1), float32(0.8))
    return _tinted(image, mask, _MUD[image.shape[2]], 1, 1, nearest)
