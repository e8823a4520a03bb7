"""Short vectors of float32 or int32, in which the kernels write their inner loops.

The Python functions are the definitions, and run when the JIT is off. Compiled, each is a few vector instructions
that do the same arithmetic lane by lane. Lanes take Python's operators, with each other or with one number. Bytes
load as floats. Arrays are flat, and no bound is checked: `buffers` makes arrays that run on far enough.

A tile is 16 values from each of 4 rows. Its four additions overlap in time, where one row's would wait in line.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from build_c.corruptions import lowering
from build_c.corruptions.jit import Array, Bytes, Indices
from build_c.corruptions.lowering import LanesType, compiled_as, lanes_among, lanes_from

Lanes = Any  # an array in Python; compiled, vector registers
_TILE_ROWS, _TILE_COLUMNS = np.divmod(np.arange(64), 16)


def _loader(count: int) -> Callable[[Array, Any], Lanes]:
    lanes = np.arange(count)

    @compiled_as(lambda array, _: lanes_from(array, count), partial(lowering.load, count=count))
    def load(array: Array, start: Any) -> Lanes:
        return array[start + lanes].astype(np.int32 if array.dtype == np.int32 else np.float32)

    return load


def _zeros(count: int) -> Callable[[], Lanes]:
    return compiled_as(lambda: LanesType(count), lambda _: LanesType(count).vector(None))(
        lambda: np.zeros(count, np.float32)
    )


def _rearranger(order: Array) -> Callable[[Lanes], Lanes]:
    return compiled_as(
        lambda _: LanesType(len(order)), lambda builder, lanes: lowering.shuffled(builder, order, lanes)
    )(lambda lanes: lanes[order])


def _function(name: str, definition: Callable[[Lanes], Lanes]) -> Callable[[Lanes], Lanes]:
    return compiled_as(
        lanes_among, lambda builder, lanes: lowering.call(builder, f"llvm.{name}.v{lanes.type.count}f32", lanes)
    )(lambda lanes: definition(lanes))


load4, load8, load16, load48, load64 = map(_loader, (4, 8, 16, 48, 64))
zeros16, zeros64 = map(_zeros, (16, 64))
floor, magnitude, root = _function("floor", np.floor), _function("fabs", np.abs), _function("sqrt", np.sqrt)
reversed16 = _rearranger(np.arange(16)[::-1])
in_every_row = _rearranger(_TILE_COLUMNS)  # 16 lanes as a tile
in_every_channel = _rearranger(np.arange(16).repeat(3))  # a value for each of 16 pixels, as 48 lanes
_ALTERNATE = np.arange(32).reshape(2, 16).T.ravel()


@compiled_as(
    lambda *_: LanesType(32), lambda builder, first, second: lowering.shuffled(builder, _ALTERNATE, first, second)
)
def alternating(first: Lanes, second: Lanes) -> Lanes:
    return np.concatenate([first, second])[_ALTERNATE]


@compiled_as(lambda *_: types.UniTuple(LanesType(16), 3), lowering.load_pixels)
def load_pixels(image: Bytes, start: Any) -> tuple[Lanes, Lanes, Lanes]:
    """The red, green and blue of 16 pixels."""
    return tuple(load48(image, start).reshape(16, 3).T)


@compiled_as(lambda *_: types.none, lowering.store_pixels)
def store_pixels(image: Bytes, start: Any, red: Lanes, green: Lanes, blue: Lanes) -> None:
    store(image, start, np.concatenate([red, green, blue])[lowering.PIXEL_ORDER])


@compiled_as(
    lambda *_: LanesType(64),
    lambda builder, data, start, stride: lowering.joined(
        builder, *(lowering.load(builder, data, first, 16) for first in lowering.row_starts(builder, start, stride))
    ),
)
def load_tile(array: Array, start: Any, stride: Any) -> Lanes:
    return array[start + stride * _TILE_ROWS + _TILE_COLUMNS].astype(np.float32)


@compiled_as(
    lambda *_: LanesType(64),
    lambda builder, data, start, stride: lowering.joined(
        builder,
        *(
            lowering.spread(builder, builder.load(builder.gep(data, [at])), 16)
            for at in lowering.row_starts(builder, start, stride)
        ),
    ),
)
def load_column(array: Array, start: Any, stride: Any) -> Lanes:
    """A tile with one float from each row in all of that row's lanes."""
    return array[start + stride * _TILE_ROWS]


@compiled_as(lambda *_: types.none, lowering.store_lanes)
def store(array: Array, start: Any, lanes: Lanes) -> None:
    """Into bytes, levels are clipped and lose their fraction."""
    array[start + np.arange(len(lanes))] = lanes.clip(0, 255) if array.dtype == np.uint8 else lanes


@compiled_as(lambda *_: types.none, lowering.store_rows)
def store_tile(array: Array, start: Any, stride: Any, tile: Lanes) -> None:
    for row in range(4):
        store(array, start + row * stride, tile[16 * row : 16 * row + 16])


@compiled_as(lambda array, *_: types.UniTuple(lanes_from(array, 8), 4), lowering.load_across)
def load_across(array: Array, starts: Indices, offset: Any) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Four values in a row, at `offset` from each of the first eight `starts`, which are the lanes."""
    return tuple(array[starts[:8] + offset + np.arange(4)[:, None]])


@compiled_as(lambda *_: types.none, lowering.store_across)
def store_across(array: Array, starts: Indices, offset: Any, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    array[starts[:8] + offset + np.arange(4)[:, None]] = a, b, c, d


@compiled_as(lanes_among, lowering.pick)
def pick(lanes: Lanes, order: Lanes) -> Lanes:
    """Eight lanes in another order."""
    return lanes[order.astype(np.intp)]


@compiled_as(
    lanes_among,
    lambda builder, lanes, nearest: builder.select(
        nearest, lowering.call(builder, f"llvm.rint.v{lanes.type.count}f32", lanes), lanes
    ),
)
def rounded_if(lanes: Lanes, nearest: bool) -> Lanes:
    return np.rint(lanes) if nearest else lanes


@compiled_as(
    lambda truths, first, second: lanes_among(LanesType(truths.count), first, second),
    lambda builder, *values: builder.select(*lowering.alike(builder, *values)),
)
def where(truths: Lanes, first: Lanes | float, second: Lanes | float) -> Lanes:
    chosen = np.where(truths, first, second)
    return chosen if chosen.dtype in (bool, np.int32) else chosen.astype(np.float32)


@compiled_as(lanes_among, lambda builder, first, second: lowering.select(builder, "<", first, second))
def lesser(first: Lanes, second: Lanes | float) -> Lanes:
    return where(first < second, first, second)


@compiled_as(lanes_among, lambda builder, first, second: lowering.select(builder, ">", first, second))
def greater(first: Lanes, second: Lanes | float) -> Lanes:
    return where(first > second, first, second)
