"""Short vectors of float32 or int32, in which the kernels write their inner loops.

The Python functions are the definitions, and run when the JIT is off. Compiled, each is a few vector instructions
that do the same arithmetic lane by lane. Lanes take Python's operators, with each other or with one number. Bytes
load as floats. Arrays are flat, and no bound is checked: `buffers` makes arrays that run on far enough.

A tile is 16 values from each of 4 rows. Its four additions overlap in time, where one row's would wait in line.
A square is 8 values from each of 8 rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from build_c.corruptions import lowering
from build_c.corruptions.jit import Array, Bytes
from build_c.corruptions.lowering import LanesType, compiled_as, lanes_among, lanes_from

Lanes = Any  # an array in Python; compiled, vector registers
_TILE_ROWS, _TILE_COLUMNS = np.divmod(np.arange(64), 16)
_SQUARE_ROWS, _SQUARE_COLUMNS = np.divmod(np.arange(64), 8)


def _loader(count: int) -> Callable[[Array, Any], Lanes]:
    lanes = np.arange(count)

    @compiled_as(lambda array, _: lanes_from(array, count), partial(lowering.load, count=count))
    def load(array: Array, start: Any) -> Lanes:
        return array[start + lanes].astype(np.int32 if array.dtype == np.int32 else np.float32)

    return load


def _copier(count: int) -> Callable[[Array, Any, Array, Any], None]:
    lanes = np.arange(count)

    @compiled_as(lambda *_: types.none, partial(lowering.copy, count=count))
    def copy(source: Array, start: Any, target: Array, place: Any) -> None:
        target[place + lanes] = source[start + lanes]

    return copy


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
copy4, copy16 = map(_copier, (4, 16))
zeros16, zeros64 = map(_zeros, (16, 64))
floor, magnitude, root = _function("floor", np.floor), _function("fabs", np.abs), _function("sqrt", np.sqrt)
reversed16 = _rearranger(np.arange(16)[::-1])
in_every_row = _rearranger(_TILE_COLUMNS)  # 16 lanes as a tile
in_every_square_row = _rearranger(_SQUARE_COLUMNS)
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
def store_pixels(image: Array, start: Any, red: Lanes, green: Lanes, blue: Lanes) -> None:
    store(image, start, np.stack([red, green, blue], axis=1).ravel())


@compiled_as(lambda first, *_: LanesType(4 * first.count, first.element), lowering.joined)
def joined(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    return np.concatenate([a, b, c, d])


@compiled_as(lambda *_: LanesType(64), lowering.load_tile)
def load_tile(array: Array, start: Any, stride: Any) -> Lanes:
    return array[start + stride * _TILE_ROWS + _TILE_COLUMNS].astype(np.float32)


@compiled_as(lambda *_: LanesType(64), partial(lowering.load_column, rows=4))
def load_column(array: Array, start: Any, stride: Any) -> Lanes:
    """A tile with one float from each row in all of that row's lanes."""
    return array[start + stride * _TILE_ROWS]


@compiled_as(lambda *_: LanesType(64), partial(lowering.load_column, rows=8))
def load_square_column(array: Array, start: Any, stride: Any) -> Lanes:
    return array[start + stride * _SQUARE_ROWS]


@compiled_as(lambda *_: types.none, lowering.store_lanes)
def store(array: Array, start: Any, lanes: Lanes) -> None:
    """Into bytes, levels are clipped and lose their fraction. They must lie below 2³¹."""
    array[start + np.arange(len(lanes))] = whole(lanes).clip(0, 255) if array.dtype == np.uint8 else lanes


@compiled_as(lambda *_: types.none, partial(lowering.store_rows, rows=4))
def store_tile(array: Array, start: Any, stride: Any, tile: Lanes) -> None:
    for row in range(4):
        store(array, start + row * stride, tile[16 * row : 16 * row + 16])


@compiled_as(lambda *_: types.none, partial(lowering.store_rows, rows=8, width=8))
def store_square(array: Array, start: Any, stride: Any, square: Lanes) -> None:
    array[start + stride * _SQUARE_ROWS + _SQUARE_COLUMNS] = square


@compiled_as(lambda lanes: LanesType(lanes.count, "integers"), lowering.whole)
def whole(lanes: Lanes) -> Lanes:
    """Floats as integers, without their fraction."""
    return lanes.astype(np.int32)


@compiled_as(lambda _: types.uint64, lowering.as_bits)
def as_bits(truths: Lanes) -> np.uint64:
    """Up to 64 truths, the first as the lowest bit."""
    return np.uint64(sum(1 << int(lane) for lane in np.flatnonzero(truths)))


@compiled_as(lambda _: types.intp, lambda builder, bits: builder.cttz(bits, ir.IntType(1)(1)))
def lowest_bit(bits: np.uint64) -> int:
    """The place of the lowest bit that is set. There must be one."""
    return (int(bits) & -int(bits)).bit_length() - 1


@compiled_as(lambda array, *_: types.UniTuple(lanes_from(array, 8), 4), lowering.load_across)
def load_across(array: Array, starts: Array, offset: Any) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Four floats or integers in a row, at `offset` from each of the first eight `starts`, which are the lanes."""
    return tuple(np.transpose([load4(array, start + offset) for start in starts[:8]]))


@compiled_as(lambda *_: types.UniTuple(LanesType(8), 6), lowering.load_six_across)
def load_six_across(array: Array, starts: Array, offset: Any) -> tuple[Lanes, ...]:
    """As `load_across`, for floats or bytes. It may touch 16 values."""
    return tuple(np.transpose([load16(array, start + offset)[:6] for start in starts[:8]]))


@compiled_as(lambda *_: types.none, lowering.store_across)
def store_across(array: Array, starts: Array, offset: Any, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    """Where the runs overlap, a later lane's wins."""
    for start, run in zip(starts[:8], np.transpose([a, b, c, d]), strict=True):
        array[start + offset + np.arange(4)] = run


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
