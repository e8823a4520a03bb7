"""Images with a margin, for filters that reach past the edge."""

from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from build_c.corruptions.buffers import readable, rounded_up, scratch
from build_c.corruptions.jit import Array, Floats, Indices, at, helper, kernel
from build_c.corruptions.lanes import load16, store

# As numpy.pad names them: clamp `a a | a b c`, mirror `c b | a b c`, fold `b a | a b c`.
Edges = Literal["edge", "reflect", "symmetric"]


class Frame(NamedTuple):
    """Where an image lies among flat values: it starts at `origin`, and its rows of `width` are `stride` apart."""

    origin: int
    stride: int
    height: int
    width: int

    def inside(self, values: Array) -> Array:
        rows = values[self.origin : self.origin + self.height * self.stride]
        return rows.reshape(self.height, self.stride)[:, : self.width]


def padded_indices(size: int, before: int, after: int, edges: Edges) -> Indices:
    return np.pad(np.arange(size), (before, after), edges)


@lru_cache(maxsize=512)
def layout(
    shape: tuple[int, ...], above: int, below: int, left: int, right: int, edges: Edges
) -> tuple[Frame, Indices, Indices, Indices]:
    """The frame; where each padded row starts in the image; and in a row, the margins' places and their sources."""
    height, columns, channels = shape
    width, margin = columns * channels, rounded_up(left * channels, 16)
    stride = (margin + rounded_up(width, 16) + rounded_up(right * channels, 16)) | 16  # odd, to use all of the cache
    places = np.arange(-left * channels, width + right * channels)
    sources = (padded_indices(columns, left, right, edges)[:, None] * channels + np.arange(channels)).ravel()
    outside = places != sources
    row_starts = padded_indices(height, above, below + -height % 4, edges) * width
    return Frame(above * stride + margin, stride, height, width), row_starts, places[outside], sources[outside]


@helper
def fill_margins(values: Floats, start: int, places: Indices, sources: Indices) -> None:
    for k in range(len(places)):
        values[at(start + places[at(k)])] = values[at(start + sources[at(k)])]


@kernel
def _pad(
    image: Array, start: int, stride: int, width: int, row_starts: Indices, places: Indices, sources: Indices,
    out: Floats,
) -> None:  # fmt: skip
    for r in range(len(row_starts)):
        source, target = row_starts[at(r)], start + r * stride
        for i in range(0, width, 16):
            store(out, target + i, load16(image, source + i))
        fill_margins(out, target, places, sources)


def pad(image: Array, above: int, below: int, left: int, right: int, edges: Edges) -> tuple[Floats, Frame]:
    """The padded image as floats in scratch memory."""
    frame, row_starts, places, sources = layout(image.shape, above, below, left, right, edges)
    origin, stride, _, width = frame
    out = scratch("image", (len(row_starts) + 1) * stride + 64)
    _pad(readable(image), origin - above * stride, stride, width, row_starts, places, sources, out)
    return out, frame
