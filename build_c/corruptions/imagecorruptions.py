"""The corruptions that the `imagecorruptions` library (and so COCO-C) computes differently from ImageNet-C.

Its `fog` differs too, but only in having no minimum `map_size`.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy import float32

from build_c.corruptions.blur import zoom_factors
from build_c.corruptions.buffers import padded_empty, scratch
from build_c.corruptions.colour import rescale
from build_c.corruptions.digital import displace, shrink_and_enlarge
from build_c.corruptions.filters import gaussian_filter, motion_filter
from build_c.corruptions.jit import Bytes, Floats, Indices, at, kernel
from build_c.corruptions.resampling import gather_plan, sample, zoom_mean, zoomed_part
from build_c.corruptions.simd import REGISTER, load16, load_register, permute, round_if, store
from build_c.corruptions.stream import Rng
from build_c.corruptions.weather import add_frost, add_snow, choose_photograph, frost_texture

_MAX_CACHED = 1 << 20  # pixels in an enlarged photograph


def motion_blur(image: Bytes, rng: Rng, *, radius: int, sigma: float) -> Bytes:
    """Blur along a line at a random angle. Small images get darker, because the line is cut at the image's size."""
    return motion_filter(image, radius, sigma, rng.number(-45, 45), within_image=True, bias=0.0)


def zoom_blur(image: Bytes, rng: Rng, *, step: float, layers: int) -> Bytes:
    """Like ImageNet-C's, but each zoom is cropped from its top left corner."""
    return zoom_mean(image, zoom_factors(step, layers), 2, "corner", dtype=np.uint8)


def snow(
    image: Bytes, rng: Rng, *, mean: float, sigma: float, zoom: float, threshold: float, blur_radius: int,
    blur_sigma: float, keep: float,
) -> Bytes:  # fmt: skip
    """Like ImageNet-C's, but the flakes stay floats until they are blurred, and are cropped afterwards."""
    height, width, _ = image.shape
    rows = zoomed_part(height, zoom)
    field = rng.normal((height, width, 1), rows)
    rescale(field[rows].ravel(), 255.0 * mean, 255.0 * sigma, -math.inf, math.inf)
    flakes = zoom_mean(field, (zoom,), keep="all")
    rescale(flakes.ravel(), 0.0, 1.0, 255.0 * threshold, 255.0)
    layer = motion_filter(
        flakes, blur_radius, blur_sigma, rng.number(-135, -45), within_image=True, bias=0.0, rounded=True
    )
    return add_snow(image, layer[:height, :width], keep, False)


def _cubic_taps(size: int, enlarged: int, start: int, count: int) -> tuple[Indices, Floats]:
    """Plan a cubic resize for `count` output pixels, from `start` on.

    Returns the first of the four inputs of each, on an axis with 2 pixels of padding, and their four weights.
    """
    positions = (np.arange(start, start + count) + 0.5) * size / enlarged - 0.5
    lower = np.floor(positions)
    x = np.abs(positions - lower - np.arange(-1, 3)[:, None])
    # Keys' cubic kernel, with a = −0.75.
    weights = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, ((-0.75 * x + 3.75) * x - 6) * x + 3)
    return lower.astype(np.intp) + 1, weights.astype(float32)


@kernel
def _cubic(
    texture: Bytes, stride: int, channels: int, width: int, tops: Indices, downs: Floats, starts: Indices,
    orders: Bytes, rights: Floats, line: Floats, out: Bytes,
) -> None:  # fmt: skip
    """Resize with four taps: for each output row, first vertically into `line`, then horizontally into `out`."""
    for r in range(len(tops)):
        for i in range(max(0, starts[0] - channels), starts[-1] + REGISTER + 3 * channels, 16):
            source = tops[at(r)] * stride + i
            total = downs[0, at(r)] * load16(texture, source)
            for k in range(1, 4):
                total = total + downs[k, at(r)] * load16(texture, source + k * stride)
            store(line, i, total)
        for i in range(0, width, REGISTER):
            start, order = starts[at(i // REGISTER)], load_register(orders, i)
            mean = load_register(rights, i) * permute(load_register(line, start), order)
            for k in range(1, 4):
                values = permute(load_register(line, start + k * channels), order)
                mean = mean + load_register(rights, k * len(orders) + i) * values
            store(out, r * width + i, round_if(mean, True))


def pad_for_cubic(texture: Bytes) -> Bytes:
    """Add the border that `enlarged_window` needs."""
    return np.pad(texture, ((2, 2), (2, 32), (0, 0)), "edge")


def enlarged_window(clamped: Bytes, size: tuple[int, int], top: int, left: int, height: int, width: int) -> Bytes:
    """Return a window of a texture that is enlarged to `size`, like `cv2.resize` with INTER_CUBIC.

    `clamped` is the result of `pad_for_cubic`.
    """
    rows, columns, channels = clamped.shape
    tops, downs = _cubic_taps(rows - 4, size[0], top, height)
    lefts, rights = _cubic_taps(columns - 34, size[1], left, width)
    starts, orders = gather_plan(lefts, channels)
    rights = rights.take(np.arange(len(orders)) // channels, axis=1, mode="clip")
    stride = columns * channels
    out, flat = padded_empty((height, width, channels))
    line = scratch("rows", stride)
    _cubic(clamped.ravel(), stride, channels, width * channels, tops, downs, starts, orders, rights.ravel(), line, flat)
    return out


@cache
def _clamped_photograph(name: str, channels: int) -> Bytes:
    return pad_for_cubic(frost_texture(name, 1, channels))


@lru_cache(maxsize=20)
def _enlarged_photograph(name: str, channels: int, size: tuple[int, int]) -> Bytes:
    return enlarged_window(_clamped_photograph(name, channels), size, 0, 0, *size)


def frost(image: Bytes, rng: Rng, *, image_weight: float, frost_weight: float) -> Bytes:
    """Like ImageNet-C's, but the photograph is enlarged by at least 10%, until it covers the image."""
    height, width, channels = image.shape
    name, weights = choose_photograph(rng), (image_weight, frost_weight)
    rows, columns, _ = frost_texture(name, 1, channels).shape
    scale = max(1, height / rows, width / columns) * 1.1
    size = math.ceil(rows * scale), math.ceil(columns * scale)
    top = rng.integer(0, size[0] - height)
    left = rng.integer(0, size[1] - width)
    if math.prod(size) <= _MAX_CACHED:  # small enough to cache, for the next image of this size
        return add_frost(image, _enlarged_photograph(name, channels, size), top, left, *weights, False)
    patch = enlarged_window(_clamped_photograph(name, channels), size, top, left, height, width)
    return add_frost(image, patch, 0, 0, *weights, False)


def pixelate(image: Bytes, rng: Rng, *, fraction: float) -> Bytes:
    """Like ImageNet-C's, but the small image is enlarged with the NEAREST filter."""
    return shrink_and_enlarge(image, fraction, "nearest")


def elastic_transform(image: Bytes, rng: Rng, *, alpha: float) -> Bytes:
    """Move each pixel by a smooth random field. There is no affine warp, so objects stay inside their boxes.

    The amplitude is proportional to the image's height on both axes, as published.
    """
    height, width, _ = image.shape
    positions = np.empty((2, height, width), float32)
    for axis in range(2):
        field = gaussian_filter(
            rng.uniform((height, width, 1)), 0.01 * height, 0.01 * width, truncate=3, edges="symmetric"
        )
        displace(field.ravel(), alpha * (0.005 * height), axis, True, positions)
    return sample(image, positions, dtype=np.uint8)
