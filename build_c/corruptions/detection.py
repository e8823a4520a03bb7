"""The seven corruptions that the `imagecorruptions` recipe, COCO-C's, computes in its own way.

Its `fog` is ImageNet-C's with no smallest map.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy import float32

from build_c.corruptions.blur import zoom_factors
from build_c.corruptions.buffers import scratch
from build_c.corruptions.elastic import displace
from build_c.corruptions.filters import gauss, streak
from build_c.corruptions.jit import Bytes, Floats, Indices, at, kernel
from build_c.corruptions.lanes import load8, load16, pick, rounded_if, store
from build_c.corruptions.pixelate import pixelated
from build_c.corruptions.resampling import sample, windows, zoom_mean, zoomed_part
from build_c.corruptions.stream import Draws
from build_c.corruptions.tones import rescale
from build_c.corruptions.weather import draw_photograph, frost_texture, under_frost, under_snow

_MOST_KEPT = 1 << 20  # pixels in an enlarged photograph


def motion_blur(image: Bytes, draws: Draws, nearest: bool, *, radius: int, sigma: float) -> Bytes:
    return streak(image, radius, sigma, draws.number(-45, 45), within_image=True, bias=0.0)


def zoom_blur(image: Bytes, draws: Draws, nearest: bool, *, step: float, layers: int) -> Bytes:
    return zoom_mean(image, zoom_factors(step, layers), 2, "corner", nearest)


def snow(
    image: Bytes, draws: Draws, nearest: bool, *, mean: float, sigma: float, zoom: float, threshold: float,
    blur_radius: int, blur_sigma: float, keep: float,
) -> Bytes:  # fmt: skip
    height, width, _ = image.shape
    rows = zoomed_part(height, zoom)
    field = draws.normal((height, width, 1), rows)
    rescale(field[rows].ravel(), 255.0 * mean, 255.0 * sigma, -math.inf, math.inf)
    flakes = zoom_mean(field, (zoom,), kept="all")
    rescale(flakes.ravel(), 0.0, 1.0, 255.0 * threshold, 255.0)
    layer = streak(flakes, blur_radius, blur_sigma, draws.number(-135, -45), within_image=True, bias=0.0, nearest=True)
    return under_snow(image, layer[:height, :width], keep, nearest)


def _cubic_taps(size: int, enlarged: int, start: int, count: int) -> tuple[Indices, Floats]:
    """For part of an enlarged axis: the first of four taps, counted from 2 before the edge, and their weights."""
    positions = (np.arange(start, start + count) + 0.5) * size / enlarged - 0.5
    lower = np.floor(positions)
    x = np.abs(positions - lower - np.arange(-1, 3)[:, None])
    weights = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, ((-0.75 * x + 3.75) * x - 6) * x + 3)  # Keys', a = −0.75
    return lower.astype(np.intp) + 1, weights.astype(float32)


@kernel
def _cubic(
    texture: Bytes, stride: int, channels: int, width: int, tops: Indices, downs: Floats, starts: Indices,
    orders: Bytes, rights: Floats, line: Floats, out: Bytes,
) -> None:  # fmt: skip
    for r in range(len(tops)):
        for i in range(max(0, starts[0] - channels), starts[-1] + 8 + 3 * channels, 16):
            source = tops[at(r)] * stride + i
            total = downs[0, at(r)] * load16(texture, source)
            for k in range(1, 4):
                total = total + downs[k, at(r)] * load16(texture, source + k * stride)
            store(line, i, total)
        for i in range(0, width, 8):
            start, order = starts[at(i >> 3)], load8(orders, i)
            mean = load8(rights, i) * pick(load8(line, start), order)
            for k in range(1, 4):
                mean = mean + load8(rights, k * len(orders) + i) * pick(load8(line, start + k * channels), order)
            store(out, r * width + i, rounded_if(mean, True))


def with_clamped_edges(texture: Bytes) -> Bytes:
    return np.pad(texture, ((2, 2), (2, 32), (0, 0)), "edge")


def enlarged_window(clamped: Bytes, size: tuple[int, int], top: int, left: int, height: int, width: int) -> Bytes:
    """Part of a texture `with_clamped_edges`, as OpenCV's cubic resize would enlarge it to `size`."""
    rows, columns, channels = clamped.shape
    tops, downs = _cubic_taps(rows - 4, size[0], top, height)
    lefts, rights = _cubic_taps(columns - 34, size[1], left, width)
    starts, orders = windows(lefts, channels)
    rights = rights.take(np.arange(len(orders)) // channels, axis=1, mode="clip")
    stride, out = columns * channels, np.empty(height * width * channels + 8, np.uint8)
    line = scratch("rows", stride)
    _cubic(clamped.ravel(), stride, channels, width * channels, tops, downs, starts, orders, rights.ravel(), line, out)
    return np.ndarray((height, width, channels), np.uint8, out)


@cache
def _clamped_photograph(name: str, channels: int) -> Bytes:
    return with_clamped_edges(frost_texture(name, 1, channels))


@lru_cache(maxsize=20)
def _enlarged_photograph(name: str, channels: int, size: tuple[int, int]) -> Bytes:
    return enlarged_window(_clamped_photograph(name, channels), size, 0, 0, *size)


def frost(image: Bytes, draws: Draws, nearest: bool, *, image_weight: float, frost_weight: float) -> Bytes:
    height, width, channels = image.shape
    name, weights = draw_photograph(draws), (image_weight, frost_weight)
    rows, columns, _ = frost_texture(name, 1, channels).shape
    scale = max(1, height / rows, width / columns) * 1.1
    size = math.ceil(rows * scale), math.ceil(columns * scale)
    top, left = draws.integer(0, size[0] - height), draws.integer(0, size[1] - width)
    if math.prod(size) <= _MOST_KEPT:  # images of one size, or all that are small, share a photograph's enlargement
        return under_frost(image, _enlarged_photograph(name, channels, size), top, left, *weights, nearest)
    patch = enlarged_window(_clamped_photograph(name, channels), size, top, left, height, width)
    return under_frost(image, patch, 0, 0, *weights, nearest)


def pixelate(image: Bytes, draws: Draws, nearest: bool, *, fraction: float) -> Bytes:
    return pixelated(image, fraction, "nearest")


def elastic_transform(image: Bytes, draws: Draws, nearest: bool, *, alpha: float) -> Bytes:
    """With no affine step, so that objects stay under their boxes. Both fields' amplitude follows the height."""
    height, width, _ = image.shape
    positions = np.empty((2, height, width), float32)
    for axis in range(2):
        field = gauss(draws.uniform((height, width, 1)), 0.01 * height, 0.01 * width, cut=3, edges="symmetric")
        displace(field.ravel(), alpha * (0.005 * height), axis, True, positions)
    return sample(image, positions, nearest=nearest)
