"""Memory for the kernels: padded inputs and outputs, scratch buffers, and images with a border.

A kernel loads and stores whole SIMD vectors, so it reads and writes past the end of a row or an image. The arrays made
here have room for that.
"""

import math
import threading
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy import float32, uint8

from build_c.corruptions.jit import Array, Bytes, Floats, Indices, at, inline, kernel
from build_c.corruptions.simd import load16, load64, round_if, store

_MAX_CACHED = 1 << 21  # floats in one scratch buffer: enough for 640×640 in colour

# The modes of numpy.pad: "edge" is `a a | a b c`, "reflect" is `c b | a b c`, and "symmetric" is `b a | a b c`.
Edges = Literal["edge", "reflect", "symmetric"]


def round_up(count: int, step: int) -> int:
    """Round up to a multiple of `step`."""
    return count + -count % step


def _padded_size(shape: tuple[int, ...]) -> int:
    return math.prod(shape) + 3 * math.prod(shape[1:]) + 64


class _Memory(np.ndarray):
    """Memory that holds one image and its padding. By this type we know that the padding is ours to write to."""

    __slots__ = ("image_shape",)
    image_shape: tuple[int, ...]

    def holds(self, view: Array) -> bool:
        return view.shape == self.image_shape and view.dtype == self.dtype and view.flags.c_contiguous


def padded_empty(shape: tuple[int, ...], dtype: Any = uint8) -> tuple[Array, Array]:
    """Allocate an image that `with_zeros` need not copy. Return it, and a flat view of it and its padding."""
    memory = _Memory(_padded_size(shape), dtype)
    memory.image_shape = shape
    return np.ndarray(shape, dtype, memory), np.asarray(memory)


def padded_copy(image: Array) -> Array:
    """Return a copy that `with_zeros` need not copy again, for an image that many kernels read."""
    copy, _ = padded_empty(image.shape, image.dtype)
    copy[...] = image
    return copy


def with_zeros(image: Array) -> Array:
    """Return an image as a flat array, followed by zeros for three more rows and 64 values."""
    memory, size = image.base, image.size
    if type(memory) is _Memory and memory.holds(image):
        flat = np.asarray(memory)
    else:
        flat = np.empty(_padded_size(image.shape), image.dtype)
        flat[:size] = image.ravel()
    flat[size:] = 0
    return flat


def input_buffer(image: Array) -> Array:
    """Return an image as a flat array that a kernel can read in whole tiles and in groups of 16 pixels."""
    return with_zeros(image) if image.shape[0] % 4 or image.shape[1] % 16 else image.ravel()


def output_buffer(shape: tuple[int, ...], dtype: Any = uint8) -> tuple[Array, Array]:
    """Allocate an image. Return it, and a flat view of it with the same padding as `input_buffer`.

    A store past the end of a row lands in the next row. So a kernel that stores tiles must go from right to left.
    """
    if shape[0] % 4 or shape[1] % 16:
        return padded_empty(shape, dtype)
    image = np.empty(shape, dtype)
    return image, image.ravel()


def aligned_zeros(count: int, dtype: Any) -> Array:
    """Allocate zeros that start at the beginning of a CPU cache line."""
    memory = np.zeros(count * np.dtype(dtype).itemsize + 63, uint8)
    return np.ndarray(count, dtype, memory, -memory.ctypes.data % 64)


class _ScratchBuffers(threading.local):
    def __init__(self) -> None:
        self.buffers: dict[str, Floats] = {}


_scratch = _ScratchBuffers()


def scratch(name: str, count: int) -> Floats:
    """Return a temporary buffer of at least `count` floats, with arbitrary values.

    It is valid until the same thread asks for the same `name` again. It is faster than new memory, because it is still
    in the CPU cache.
    """
    buffer = _scratch.buffers.get(name)
    if buffer is None or len(buffer) < count:
        buffer = aligned_zeros(count, float32)
        if count <= _MAX_CACHED:
            _scratch.buffers[name] = buffer
    return buffer


@kernel
def _convert(values: Array, count: int, rounded: bool, out: Array) -> None:
    for i in range(0, count, 64):
        store(out, i, round_if(load64(values, i), rounded))


def to_bytes(levels: Floats, rounded: bool = False) -> Bytes:
    """Clip levels to 0..255 and convert them. The fraction is dropped, unless `rounded` is true."""
    out, flat = output_buffer(levels.shape)
    _convert(input_buffer(levels), levels.size, rounded, flat)
    return out


class RowLayout(NamedTuple):
    """The position of an image in a flat, padded array.

    The first value is at `origin`. Each of the `height` rows has `width` values (columns × channels), and the rows
    start `stride` apart.
    """

    origin: int
    stride: int
    height: int
    width: int

    def crop(self, values: Array) -> Array:
        """Return the image without its border, as a view of shape (height, width)."""
        rows = values[self.origin : self.origin + self.height * self.stride]
        return rows.reshape(self.height, self.stride)[:, : self.width]


def padded_indices(size: int, before: int, after: int, edges: Edges) -> Indices:
    """For each position on a padded axis, return the index that it copies. `numpy.pad` takes ten times as long."""
    positions = np.arange(-before, size + after)
    if edges == "edge":
        return np.minimum(np.maximum(positions, 0), size - 1)
    repeated = int(edges == "symmetric")  # whether a mirror image starts with the outermost pixel again
    period = max(1, 2 * (size - 1 + repeated))
    return np.minimum(positions % period, (-positions - repeated) % period)


@lru_cache(maxsize=512)
def plan_padding(
    shape: tuple[int, ...], above: int, below: int, left: int, right: int, edges: Edges
) -> tuple[RowLayout, Indices, Indices, Indices]:
    """Plan a border with the given number of pixels on each side.

    Returns:
        The layout of the padded image; for each padded row, the start of the image row that it copies; and two arrays
        for `fill_border`, with the positions of the left and right border in a row, and the positions that they copy.
    """
    height, columns, channels = shape
    width, margin = columns * channels, round_up(left * channels, 16)
    # With an odd number of cache lines in a row, neighbouring rows do not compete for the same part of the cache.
    stride = (margin + round_up(width, 16) + round_up(right * channels, 16)) | 16
    border = np.arange(-left * channels, width + right * channels)
    sources = (padded_indices(columns, left, right, edges)[:, None] * channels + np.arange(channels)).ravel()
    outside = border != sources
    row_starts = padded_indices(height, above, below + -height % 4, edges) * width
    return RowLayout(above * stride + margin, stride, height, width), row_starts, border[outside], sources[outside]


@inline
def fill_border(values: Floats, start: int, stride: int, rows: int, border: Indices, sources: Indices) -> None:
    """Fill the left and right border of some rows, of which the first begins at `start`."""
    for k in range(len(border)):
        target, source = start + border[at(k)], start + sources[at(k)]
        for r in range(rows):
            values[at(target + r * stride)] = values[at(source + r * stride)]


@kernel
def pad_rows(
    image: Array, start: int, stride: int, width: int, row_starts: Indices, border: Indices, sources: Indices,
    out: Floats,
) -> None:  # fmt: skip
    """Copy the rows at `row_starts` to `out[start:]`, and give them their left and right border."""
    for r in range(len(row_starts)):
        source, target = row_starts[at(r)], start + r * stride
        for i in range(0, width, 16):
            store(out, target + i, load16(image, source + i))
    fill_border(out, start, stride, len(row_starts), border, sources)


def pad(image: Array, above: int, below: int, left: int, right: int, edges: Edges) -> tuple[Floats, RowLayout]:
    """Copy an image into a scratch buffer as floats, with a border of the given number of pixels on each side."""
    layout, row_starts, border, sources = plan_padding(image.shape, above, below, left, right, edges)
    origin, stride, _, width = layout
    out = scratch("image", (len(row_starts) + 1) * stride + 64)
    pad_rows(input_buffer(image), origin - above * stride, stride, width, row_starts, border, sources, out)
    return out, layout
