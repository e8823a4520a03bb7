"""Fog, and the plasma fractal that gives it its shape.

The fractal is a height map from the diamond-square algorithm. It is square, and wraps around at its edges. Each step
doubles its resolution: a new point is the mean of four neighbours, plus noise that gets weaker at every step.
"""

from collections.abc import Callable

import numpy as np
from numpy import float32, uint8

from build_c.corruptions.buffers import input_buffer, output_buffer, scratch
from build_c.corruptions.jit import Bytes, Floats, at, kernel, runtime_int
from build_c.corruptions.simd import (
    broadcast_channels,
    interleave,
    load16,
    load48,
    maximum,
    minimum,
    round_if,
    store,
    zeros16,
)
from build_c.corruptions.stream import Rng

_MAX_WHOLE_SIDE = 1024  # a larger map is computed in strips, because the image may cover very little of it
_STRIP_POINTS = 1 << 20
_GAP = 32  # padding after each row of a map. It starts with a copy of the row's first point


@kernel
def _fog(
    image: Bytes, height: int, width: int, channels: int, heights: Floats, stride: int, lowest: float, depth: float,
    dimming: float, rounded: bool, out: Bytes,
) -> None:  # fmt: skip
    for r in range(height):
        for c in range(0, width, 16):
            i = r * width + c
            haze = (load16(heights, r * stride + c) - lowest) * depth
            if channels == 1:
                store(out, i, round_if((load16(image, i) + haze) * dimming, rounded))
            else:
                store(out, 3 * i, round_if((load48(image, 3 * i) + broadcast_channels(haze)) * dimming, rounded))


@kernel
def _brightest(levels: Bytes) -> int:
    highest = uint8(0)
    for i in range(len(levels)):
        highest = max(highest, levels[at(i)])
    return int(highest)


def fog(image: Bytes, rng: Rng, *, strength: float, decay: float, map_size: int, rounded: bool = False) -> Bytes:
    """Add a plasma fractal with the weight `strength`, then scale the sum back to the range of the image.

    A higher `decay` gives smoother fog. The fractal is at least `map_size` pixels wide.
    """
    height, width, channels = image.shape
    size = 1 << (max(height, width, map_size) - 1).bit_length()
    heights, stride, lowest, span = _plasma_fractal(size, decay, rng, height, width)
    top = _brightest(image.ravel()) / 255
    out, flat = output_buffer(image.shape)
    # Avoid dividing by zero for a flat map or a black image.
    depth = 255 * strength / span if span else 0.0
    dimming = top / (top + strength) if top else 0.0
    _fog(input_buffer(image), height, width, channels, heights, stride, lowest, depth, dimming, rounded, flat)
    return out


@kernel
def _diamond_square(
    coarse: Floats, rows: int, n: int, noise: Floats, first: int, amplitude: float, centres: Floats, fine: Floats
) -> None:
    """Do one step: compute the map `fine` from the map `coarse`, which has `rows` × `n` points.

    It uses three values for each coarse point, from `noise[first]` on. `centres` is a work buffer.
    """
    stride, finer = n + _GAP, 2 * n + _GAP
    for r in range(rows):
        upper = r * stride
        lower = (r + 1) * stride if r + 1 < rows else 0
        centre = r * stride + 16
        for c in range(0, n, 16):
            # The centre of each square comes from its four corners.
            corners = (load16(coarse, upper + c) + load16(coarse, upper + c + 1)) + (
                load16(coarse, lower + c) + load16(coarse, lower + c + 1)
            )
            store(centres, centre + c, corners * 0.25 + amplitude * load16(noise, first + r * n + c))
        centres[at(centre - 1)] = centres[at(centre + n - 1)]
    for r in range(rows):
        upper = r * stride
        lower = (r + 1) * stride if r + 1 < rows else 0
        centre = r * stride + 16
        above = centre - stride if r else centre + (rows - 1) * stride
        even = 2 * r * finer
        odd = (2 * r + 1) * finer
        for c in range(0, n, 16):
            # The middle of each side comes from two corners and two centres.
            corner, middle = load16(coarse, upper + c), load16(centres, centre + c)
            along = (load16(centres, above + c) + middle) + (corner + load16(coarse, upper + c + 1))
            down = (corner + load16(coarse, lower + c)) + (load16(centres, centre + c - 1) + middle)
            index = first + (rows + r) * n + c
            store(fine, even + 2 * c, interleave(corner, along * 0.25 + amplitude * load16(noise, index)))
            store(fine, odd + 2 * c, interleave(down * 0.25 + amplitude * load16(noise, index + rows * n), middle))
        fine[at(even + 2 * n)], fine[at(odd + 2 * n)] = fine[at(even)], fine[at(odd)]


@kernel
def _whole_map(size: int, decay: float, noise: Floats, centres: Floats, spare: Floats, out: Floats) -> float:
    """Compute a map of `size` × `size` points in `out`, and return the roughness for the next step.

    The amplitude of the noise is the square of the roughness, as in the published code.
    """
    coarse, fine = (spare, out) if size & 0x2AAAAAAA else (out, spare)  # so that the last step fills `out`
    store(coarse, 0, zeros16())
    n, roughness = runtime_int(1), 100.0
    while n < size:
        _diamond_square(coarse, n, n, noise, n * n - 1, roughness * roughness, centres, fine)
        coarse, fine, n, roughness = fine, coarse, 2 * n, roughness / decay
    return roughness


@kernel
def _min_and_max(heights: Floats, rows: int, size: int, buffer: Floats) -> tuple[float, float]:
    """Return the lowest and highest point of some rows. 0 is included, because every map has it in its corner."""
    low = high = zeros16()
    for r in range(rows):
        for i in range(r * (size + _GAP), r * (size + _GAP) + size, 32):
            first = load16(heights, i)
            second = load16(heights, i + 16 if size > 16 else i)
            low = minimum(low, minimum(first, second))
            high = maximum(high, maximum(first, second))
    store(buffer, 0, low)
    store(buffer, 16, high)
    lowest = highest = float32(0)
    for lane in range(min(size, 16)):
        lowest = min(lowest, buffer[at(lane)])
        highest = max(highest, buffer[at(16 + lane)])
    return float(lowest), float(highest)


def _plasma_fractal(size: int, decay: float, rng: Rng, height: int, width: int) -> tuple[Floats, int, float, float]:
    """Make a map of `size` × `size` points, and return at least its top left `height` × `width`.

    Returns the points as a flat array, the stride of its rows, and the minimum and the range of the whole map.
    """
    noise = rng.uniform_in_parts(size * size - 1)
    side = min(size, _MAX_WHOLE_SIDE)
    heights = scratch("image", (side + 1) * (side + _GAP))
    half = (side // 2 + 1) * (side // 2 + _GAP)
    random = noise(0, side * side - 1)
    random = random if side > 16 else np.concatenate([random, np.zeros(16, float32)])
    centres = scratch("along", half)
    roughness = _whole_map(side, float(decay), random, centres, scratch("down", half), heights)
    if size == side:
        stride = size + _GAP
        lowest, highest = _min_and_max(heights, size, size, centres)
    else:
        whole = heights[: side * (side + _GAP)].reshape(side, -1)
        window = np.zeros((height, width + 16), float32)
        lowest = 0.0
        highest = 0.0
        count = max(64, _STRIP_POINTS // size)
        for top in range(0, size, count):
            strip = _strip(whole, roughness, decay, noise, size, top, count)
            low, high = _min_and_max(strip.ravel(), count, size, centres)
            lowest, highest = min(lowest, low), max(highest, high)
            window[top : top + count, :width] = strip[: max(0, height - top), :width]
        heights, stride = window.ravel(), width + 16
    return heights, stride, lowest, float(float32(highest - lowest))


def _strip(
    whole: Floats, roughness: float, decay: float, noise: Callable[[int, int], Floats], size: int, top: int, count: int
) -> Floats:
    """Compute `count` rows of a large map, starting at row `top`, from the complete but coarser map `whole`."""
    if size == len(whole):
        return whole.take(np.arange(top, top + count), axis=0, mode="wrap")
    # Take one more row on each side, because `_diamond_square` wraps around, which is wrong for a strip's outer rows.
    n, first = size // 2, top // 2 - 1
    rows = (top + count + 1) // 2 + 1 - first
    coarse = _strip(whole, roughness, decay, noise, n, first, rows)
    for _step in range((n // len(whole)).bit_length() - 1):
        roughness /= decay
    runs = [(max(first - turn, 0), min(first + rows - turn, n)) for turn in (-n, 0, n)]
    random = np.concatenate(
        [noise((k * n + a) * n - 1, (k * n + b) * n - 1) for k in (1, 2, 3) for a, b in runs if a < b]
    )
    fine = np.empty((2 * rows, size + _GAP), float32)
    _diamond_square(
        coarse.ravel(), rows, n, random, 0, roughness * roughness, np.empty(coarse.size, float32), fine.ravel()
    )
    return fine[top - 2 * first :][:count]
