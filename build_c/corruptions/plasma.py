"""Fog's map: diamond-square on a torus."""

from collections.abc import Callable

import numpy as np
from numpy import float32

from build_c.corruptions.buffers import scratch
from build_c.corruptions.jit import Floats, at, kernel, variable
from build_c.corruptions.lanes import alternating, greater, lesser, load16, store, zeros16
from build_c.corruptions.stream import Draws

_WHOLE_SIDE = 1024  # a larger map is made in strips, since the image may cover very little of it
_STRIP_POINTS = 1 << 20
_GAP = 32  # after each row of a map: its first column again, and room for whole vectors


@kernel
def _refine(
    coarse: Floats, rows: int, n: int, noise: Floats, first: int, amplitude: float, centres: Floats, fine: Floats
) -> None:
    """A torus of `rows` by `n` at twice the resolution, with three sets of draws from `noise[first]` on."""
    stride, finer = n + _GAP, 2 * n + _GAP
    for r in range(rows):
        upper, lower, centre = r * stride, (r + 1) * stride if r + 1 < rows else 0, r * stride + 16
        for c in range(0, n, 16):
            corners = (load16(coarse, upper + c) + load16(coarse, upper + c + 1)) + (
                load16(coarse, lower + c) + load16(coarse, lower + c + 1)
            )
            store(centres, centre + c, corners * 0.25 + amplitude * load16(noise, first + r * n + c))
        centres[at(centre - 1)] = centres[at(centre + n - 1)]
    for r in range(rows):
        upper, lower, centre = r * stride, (r + 1) * stride if r + 1 < rows else 0, r * stride + 16
        above, even, odd = centre - stride if r else centre + (rows - 1) * stride, 2 * r * finer, (2 * r + 1) * finer
        for c in range(0, n, 16):
            corner, middle = load16(coarse, upper + c), load16(centres, centre + c)
            along = (load16(centres, above + c) + middle) + (corner + load16(coarse, upper + c + 1))
            down = (corner + load16(coarse, lower + c)) + (load16(centres, centre + c - 1) + middle)
            drawn = first + (rows + r) * n + c
            store(fine, even + 2 * c, alternating(corner, along * 0.25 + amplitude * load16(noise, drawn)))
            store(fine, odd + 2 * c, alternating(down * 0.25 + amplitude * load16(noise, drawn + rows * n), middle))
        fine[at(even + 2 * n)], fine[at(odd + 2 * n)] = fine[at(even)], fine[at(odd)]


@kernel
def _whole_map(size: int, decay: float, noise: Floats, centres: Floats, spare: Floats, out: Floats) -> float:
    """Returns the wibble of the next step. The published noise grows with its square."""
    coarse, fine = (spare, out) if size & 0x2AAAAAAA else (out, spare)  # so that the last step fills `out`
    store(coarse, 0, zeros16())
    n, wibble = variable(1), 100.0
    while n < size:
        _refine(coarse, n, n, noise, n * n - 1, wibble * wibble, centres, fine)
        coarse, fine, n, wibble = fine, coarse, 2 * n, wibble / decay
    return wibble


@kernel
def _extremes(heights: Floats, rows: int, size: int, lanes: Floats) -> tuple[float, float]:
    """With 0 among them, which every map has in its corner."""
    low = high = zeros16()
    for r in range(rows):
        for i in range(r * (size + _GAP), r * (size + _GAP) + size, 32):
            first, second = load16(heights, i), load16(heights, i + 16 if size > 16 else i)
            low, high = lesser(low, lesser(first, second)), greater(high, greater(first, second))
    store(lanes, 0, low)
    store(lanes, 16, high)
    lowest = highest = float32(0)
    for lane in range(min(size, 16)):
        lowest, highest = min(lowest, lanes[at(lane)]), max(highest, lanes[at(16 + lane)])
    return float(lowest), float(highest)


def plasma(size: int, decay: float, draws: Draws, height: int, width: int) -> tuple[Floats, int, float, float]:
    """The top left of a map: flat rows and their stride. Then the whole map's lowest point, and its span."""
    noise, side = draws.uniform_in_parts(size * size - 1), min(size, _WHOLE_SIDE)
    heights, half = scratch("image", (side + 1) * (side + _GAP)), (side // 2 + 1) * (side // 2 + _GAP)
    drawn = noise(0, side * side - 1)
    drawn = drawn if side > 16 else np.concatenate([drawn, np.zeros(16, float32)])
    centres = scratch("along", half)
    wibble = _whole_map(side, float(decay), drawn, centres, scratch("down", half), heights)
    if size == side:
        stride, (lowest, highest) = size + _GAP, _extremes(heights, size, size, centres)
    else:
        whole = heights[: side * (side + _GAP)].reshape(side, -1)
        window, lowest, highest = np.zeros((height, width + 16), float32), 0.0, 0.0
        count = max(64, _STRIP_POINTS // size)
        for top in range(0, size, count):
            strip = _strip(whole, wibble, decay, noise, size, top, count)
            low, high = _extremes(strip.ravel(), count, size, centres)
            lowest, highest = min(lowest, low), max(highest, high)
            window[top : top + count, :width] = strip[: max(0, height - top), :width]
        heights, stride = window.ravel(), width + 16
    return heights, stride, lowest, float(float32(highest - lowest))


def _strip(
    whole: Floats, wibble: float, decay: float, noise: Callable[[int, int], Floats], size: int, top: int, count: int
) -> Floats:
    """`count` rows of the map of `size`, from a coarser one that is `whole`. Rows wrap around."""
    if size == len(whole):
        return whole.take(np.arange(top, top + count), axis=0, mode="wrap")
    # A row more on either side, because what `_refine` makes of the outermost ones is wrong for a strip.
    n, first = size // 2, top // 2 - 1
    rows = (top + count + 1) // 2 + 1 - first
    coarse = _strip(whole, wibble, decay, noise, n, first, rows)
    for _step in range((n // len(whole)).bit_length() - 1):
        wibble /= decay
    runs = [(max(first - turn, 0), min(first + rows - turn, n)) for turn in (-n, 0, n)]
    drawn = np.concatenate(
        [noise((k * n + a) * n - 1, (k * n + b) * n - 1) for k in (1, 2, 3) for a, b in runs if a < b]
    )
    fine = np.empty((2 * rows, size + _GAP), float32)
    _refine(coarse.ravel(), rows, n, drawn, 0, wibble * wibble, np.empty(coarse.size, float32), fine.ravel())
    return fine[top - 2 * first :][:count]
