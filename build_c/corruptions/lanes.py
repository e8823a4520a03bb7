"""Short vectors of float32, in which the kernels write their inner loops.

The Python functions are the definitions, and run when the JIT is off. Compiled, each is a few vector instructions
that do the same arithmetic lane by lane. Lanes take + − × ÷ and comparisons, with each other or with one number.
Arrays are flat, of bytes or floats, and no bound is checked: `buffers` makes arrays that run on far enough.

A tile is 16 values from each of 4 rows. Its four additions overlap in time, where one row's would wait in line.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from build_c.corruptions.jit import Array, Bytes, Function

Lanes = Any  # an array in Python; compiled, vector registers
_FLOAT, _INTEGER = ir.FloatType(), ir.IntType(32)
_TILE_ROWS, _TILE_COLUMNS = np.divmod(np.arange(64), 16)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, truths: bool = False) -> None:
        # LLVM takes a vector apart unless its length is a power of two, and drops the work on unused lanes.
        self.count, self.vector = (
            count,
            ir.VectorType(ir.IntType(1) if truths else _FLOAT, 64 if count == 48 else count),
        )
        super().__init__(f"{'truths' if truths else 'lanes'}{count}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _LanesType, (self.count, self.vector.element != _FLOAT)


register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _compiled_as(
    result: Callable[..., Any], emit: Callable[..., Any], *accepted: tuple[Any, ...]
) -> Callable[[Function], Function]:
    """`result` gives the type from the arguments' types, or None to decline; `emit` the code from LLVM values."""

    def lower(context: Any, builder: Any, types_of: Any, arguments: Any) -> Any:
        builder.features, builder.kinds = context.codegen().magic_tuple()[2], types_of.args
        vector = emit(
            builder, *(_unpacked(context, builder, *pair) for pair in zip(types_of.args, arguments, strict=True))
        )
        return context.get_dummy_value() if types_of.return_type == types.none else vector

    def generic(_template: Any, kinds: Any, _keywords: Any) -> Any:
        kind = result(*kinds)
        return None if kind is None else signature(kind, *map(types.unliteral, kinds))

    def register(function: Function) -> Function:
        template = type("Template", (AbstractTemplate,), {"key": staticmethod(function), "generic": generic})
        infer_global(function, types.Function(template))
        for kinds in accepted or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *kinds)(lower)
        return function

    return register


def _unpacked(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return builder.extract_value(value, context.data_model_manager[kind].get_field_position("data"))
    if isinstance(kind, types.Integer | types.Float):
        return context.cast(builder, value, kind, types.intp if isinstance(kind, types.Integer) else types.float32)
    return value


def _shuffled(builder: Any, order: Any, first: Any, second: Any = None) -> Any:
    order = [*map(int, order), *[0] * 16 * (len(order) == 48)]
    mask = ir.VectorType(_INTEGER, len(order))(order)
    return builder.shuffle_vector(first, second or first, mask)


def _joined(builder: Any, *vectors: Any) -> Any:
    """Two or four vectors as one."""
    halves = vectors if len(vectors) == 2 else (_joined(builder, *vectors[:2]), _joined(builder, *vectors[2:]))
    return _shuffled(builder, range(2 * halves[0].type.count), *halves)


def _spread(builder: Any, value: Any, count: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    value = value if value.type == _FLOAT else builder.sitofp(value, _FLOAT)
    single = builder.insert_element(ir.VectorType(_FLOAT, count)(ir.Undefined), value, _INTEGER(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INTEGER, count)(None))


def _alike(builder: Any, *values: Any) -> list[Any]:
    count = max(getattr(value.type, "count", 0) for value in values)
    return [_spread(builder, value, count) for value in values]


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in reversed(kinds) if isinstance(kind, _LanesType)), None)


def _address(builder: Any, data: Any, start: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.VectorType(data.type.pointee, count).as_pointer())


def _load(builder: Any, data: Any, start: Any, count: int) -> Any:
    if count == 48:
        thirds = [_load(builder, data, builder.add(start, start.type(first)), 16) for first in (0, 16, 32)]
        return _joined(builder, *thirds, thirds[0].type(ir.Undefined))
    loaded = builder.load(_address(builder, data, start, count), align=1)
    return loaded if data.type.pointee == _FLOAT else builder.uitofp(loaded, ir.VectorType(_FLOAT, count))


def _select(builder: Any, comparison: str, first: Any, second: Any) -> Any:
    first, second = _alike(builder, first, second)
    return builder.select(builder.fcmp_ordered(comparison, first, second), first, second)


def _as_bytes(builder: Any, lanes: Any) -> Any:
    clipped = _select(builder, "<", _select(builder, ">", lanes, _FLOAT(0)), _FLOAT(255))
    whole = builder.fptosi(clipped, ir.VectorType(_INTEGER, lanes.type.count))
    return builder.trunc(whole, ir.VectorType(ir.IntType(8), lanes.type.count))


def _store(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    values = lanes if data.type.pointee == lanes.type.element else _as_bytes(builder, lanes)
    builder.store(values, _address(builder, data, start, lanes.type.count), align=1)


def _load_pixels(builder: Any, data: Any, start: Any) -> Any:
    values = builder.load(_address(builder, data, start, 48), align=1)
    channels = [_shuffled(builder, range(channel, 48, 3), values) for channel in range(3)]
    return cgutils.pack_array(builder, [builder.uitofp(channel, _LanesType(16).vector) for channel in channels])


def _store_pixels(builder: Any, data: Any, start: Any, *channels: Any) -> None:
    red, green, blue = (_as_bytes(builder, channel) for channel in channels)
    values = _shuffled(builder, _PIXEL_ORDER, _joined(builder, red, green, blue, blue))
    _store_rows(builder, data, start, start.type(16), values, 3)


def _row_starts(builder: Any, start: Any, stride: Any) -> list[Any]:
    return [builder.add(start, builder.mul(stride, stride.type(row))) for row in range(4)]


def _store_rows(builder: Any, data: Any, start: Any, stride: Any, tile: Any, rows: int = 4) -> None:
    for row, first in enumerate(_row_starts(builder, start, stride)[:rows]):
        _store(builder, data, first, _shuffled(builder, range(16 * row, 16 * row + 16), tile))


def _store_lanes(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    if builder.kinds[2].count == 48:
        _store_rows(builder, data, start, start.type(16), lanes, 3)
    else:
        _store(builder, data, start, lanes)


def _pick(builder: Any, lanes: Any, order: Any) -> Any:
    indices = builder.fptosi(order, ir.VectorType(_INTEGER, 8))
    if "+avx2" in builder.features.split(","):
        return _call(builder, "llvm.x86.avx2.permps", lanes, indices)
    picked = lanes
    for lane in map(_INTEGER, range(8)):
        value = builder.extract_element(lanes, builder.extract_element(indices, lane))
        picked = builder.insert_element(picked, value, lane)
    return picked


def _loader(count: int) -> Callable[[Array, Any], Lanes]:
    lanes = np.arange(count)

    @_compiled_as(lambda *_: _LanesType(count), lambda builder, data, start: _load(builder, data, start, count))
    def load(array: Array, start: Any) -> Lanes:
        return array[start + lanes].astype(np.float32)

    return load


def _zeros(count: int) -> Callable[[], Lanes]:
    return _compiled_as(lambda: _LanesType(count), lambda _: _LanesType(count).vector(None))(
        lambda: np.zeros(count, np.float32)
    )


def _rearranger(order: Array) -> Callable[[Lanes], Lanes]:
    return _compiled_as(lambda _: _LanesType(len(order)), lambda builder, lanes: _shuffled(builder, order, lanes))(
        lambda lanes: lanes[order]
    )


def _function(name: str, definition: Callable[[Lanes], Lanes]) -> Callable[[Lanes], Lanes]:
    return _compiled_as(
        _lanes_among, lambda builder, lanes: _call(builder, f"llvm.{name}.v{lanes.type.count}f32", lanes)
    )(lambda lanes: definition(lanes))


load4, load8, load16, load48, load64 = map(_loader, (4, 8, 16, 48, 64))
zeros16, zeros64 = map(_zeros, (16, 64))
floor, magnitude, root = _function("floor", np.floor), _function("fabs", np.abs), _function("sqrt", np.sqrt)
reversed16 = _rearranger(np.arange(16)[::-1])
in_every_row = _rearranger(_TILE_COLUMNS)  # 16 lanes as a tile
in_every_channel = _rearranger(np.arange(16).repeat(3))  # a value for each of 16 pixels, as 48 lanes
_ALTERNATE, _PIXEL_ORDER = (np.arange(16 * parts).reshape(parts, 16).T.ravel() for parts in (2, 3))


@_compiled_as(lambda *_: _LanesType(32), lambda builder, first, second: _shuffled(builder, _ALTERNATE, first, second))
def alternating(first: Lanes, second: Lanes) -> Lanes:
    return np.concatenate([first, second])[_ALTERNATE]


@_compiled_as(lambda *_: types.UniTuple(_LanesType(16), 3), _load_pixels)
def load_pixels(image: Bytes, start: Any) -> tuple[Lanes, Lanes, Lanes]:
    """The red, green and blue of 16 pixels."""
    return tuple(load48(image, start).reshape(16, 3).T)


@_compiled_as(lambda *_: types.none, _store_pixels)
def store_pixels(image: Bytes, start: Any, red: Lanes, green: Lanes, blue: Lanes) -> None:
    store(image, start, np.concatenate([red, green, blue])[_PIXEL_ORDER])


@_compiled_as(
    lambda *_: _LanesType(64),
    lambda builder, data, start, stride: _joined(
        builder, *(_load(builder, data, first, 16) for first in _row_starts(builder, start, stride))
    ),
)
def load_tile(array: Array, start: Any, stride: Any) -> Lanes:
    return array[start + stride * _TILE_ROWS + _TILE_COLUMNS].astype(np.float32)


@_compiled_as(
    lambda *_: _LanesType(64),
    lambda builder, data, start, stride: _joined(
        builder,
        *(_spread(builder, builder.load(builder.gep(data, [at])), 16) for at in _row_starts(builder, start, stride)),
    ),
)
def load_column(array: Array, start: Any, stride: Any) -> Lanes:
    """A tile with one float from each row in all of that row's lanes."""
    return array[start + stride * _TILE_ROWS]


@_compiled_as(lambda *_: types.none, _store_lanes)
def store(array: Array, start: Any, lanes: Lanes) -> None:
    """Into bytes, levels are clipped and lose their fraction."""
    array[start + np.arange(len(lanes))] = lanes.clip(0, 255) if array.dtype == np.uint8 else lanes


@_compiled_as(lambda *_: types.none, _store_rows)
def store_tile(array: Array, start: Any, stride: Any, tile: Lanes) -> None:
    for row in range(4):
        store(array, start + row * stride, tile[16 * row : 16 * row + 16])


@_compiled_as(_lanes_among, _pick)
def pick(lanes: Lanes, order: Lanes) -> Lanes:
    """Eight lanes in another order."""
    return lanes[order.astype(np.intp)]


@_compiled_as(
    _lanes_among,
    lambda builder, lanes, nearest: builder.select(
        nearest, _call(builder, f"llvm.rint.v{lanes.type.count}f32", lanes), lanes
    ),
)
def rounded_if(lanes: Lanes, nearest: bool) -> Lanes:
    return np.rint(lanes) if nearest else lanes


@_compiled_as(
    lambda truths, first, second: _lanes_among(_LanesType(truths.count), first, second),
    lambda builder, *values: builder.select(*_alike(builder, *values)),
)
def where(truths: Lanes, first: Lanes | float, second: Lanes | float) -> Lanes:
    chosen = np.where(truths, first, second)
    return chosen if chosen.dtype == bool else chosen.astype(np.float32)


@_compiled_as(_lanes_among, lambda builder, first, second: _select(builder, "<", first, second))
def lesser(first: Lanes, second: Lanes | float) -> Lanes:
    return where(first < second, first, second)


@_compiled_as(_lanes_among, lambda builder, first, second: _select(builder, ">", first, second))
def greater(first: Lanes, second: Lanes | float) -> Lanes:
    return where(first > second, first, second)


def _operator(function: Callable[..., Any], instruction: str, *comparison: str) -> None:
    def result(*kinds: Any) -> Any:
        lanes = _lanes_among(*kinds)
        return _LanesType(lanes.count, truths=True) if lanes is not None and comparison else lanes

    def emit(builder: Any, *values: Any) -> Any:
        return getattr(builder, instruction)(*comparison, *_alike(builder, *values))

    pairs = (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)
    _compiled_as(result, emit, *pairs)(function)


_operator(operator.add, "fadd")
_operator(operator.sub, "fsub")
_operator(operator.mul, "fmul")
_operator(operator.truediv, "fdiv")
_operator(operator.and_, "and_")
_operator(operator.lt, "fcmp_ordered", "<")
_operator(operator.gt, "fcmp_ordered", ">")
_operator(operator.ge, "fcmp_ordered", ">=")
