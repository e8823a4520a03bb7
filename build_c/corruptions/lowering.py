"""How Numba compiles `lanes`: their type, their operators, and the LLVM instructions behind their functions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from build_c.corruptions.jit import Function

_FLOAT, _INTEGER, _BYTE = ir.FloatType(), ir.IntType(32), ir.IntType(8)
_ELEMENTS = {"floats": _FLOAT, "integers": _INTEGER, "truths": ir.IntType(1)}


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, element: str = "floats") -> None:
        self.count, self.element = count, element
        # LLVM takes a vector apart unless its length is a power of two, and drops the work on unused lanes.
        self.vector = ir.VectorType(_ELEMENTS[element], 64 if count == 48 else count)
        super().__init__(f"{element}{count}")

    def __reduce__(self) -> tuple[Any, ...]:
        return LanesType, (self.count, self.element)


register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def compiled_as(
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


def shuffled(builder: Any, order: Any, first: Any, second: Any = None) -> Any:
    order = [*map(int, order), *[0] * 16 * (len(order) == 48)]
    mask = ir.VectorType(_INTEGER, len(order))(order)
    return builder.shuffle_vector(first, second or first, mask)


def joined(builder: Any, *vectors: Any) -> Any:
    """A power of two of vectors as one."""
    if len(vectors) == 1:
        return vectors[0]
    halves = joined(builder, *vectors[: len(vectors) // 2]), joined(builder, *vectors[len(vectors) // 2 :])
    return shuffled(builder, range(2 * halves[0].type.count), *halves)


def spread(builder: Any, value: Any, count: int, element: Any = _FLOAT) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    if value.type != element:
        value = builder.sitofp(value, element) if element == _FLOAT else builder.trunc(value, element)
    single = builder.insert_element(ir.VectorType(element, count)(ir.Undefined), value, _INTEGER(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INTEGER, count)(None))


def alike(builder: Any, *values: Any) -> list[Any]:
    """Numbers become lanes like the others: integers beside integers, and otherwise floats."""
    vectors = [value.type for value in values if isinstance(value.type, ir.VectorType)]
    element = _INTEGER if vectors[-1].element == _INTEGER else _FLOAT
    return [spread(builder, value, vectors[-1].count, element) for value in values]


def call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in reversed(kinds) if isinstance(kind, LanesType)), None)


def lanes_from(array: Any, count: int) -> LanesType:
    return LanesType(count, "integers" if array.dtype == types.int32 else "floats")


def _address(builder: Any, data: Any, start: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.VectorType(data.type.pointee, count).as_pointer())


def load(builder: Any, data: Any, start: Any, count: int) -> Any:
    if count == 48:
        thirds = [load(builder, data, builder.add(start, start.type(first)), 16) for first in (0, 16, 32)]
        return joined(builder, *thirds, thirds[0].type(ir.Undefined))
    loaded = builder.load(_address(builder, data, start, count), align=1)
    return loaded if data.type.pointee in (_FLOAT, _INTEGER) else builder.uitofp(loaded, ir.VectorType(_FLOAT, count))


def copy(builder: Any, source: Any, start: Any, target: Any, place: Any, count: int) -> None:
    values = builder.load(_address(builder, source, start, count), align=1)
    builder.store(values, _address(builder, target, place, count), align=1)


def _compared(builder: Any, comparison: str, first: Any, second: Any) -> Any:
    compare = builder.fcmp_ordered if first.type.element == _FLOAT else builder.icmp_signed
    return compare(comparison, first, second)


def select(builder: Any, comparison: str, first: Any, second: Any) -> Any:
    first, second = alike(builder, first, second)
    return builder.select(_compared(builder, comparison, first, second), first, second)


def whole(builder: Any, lanes: Any) -> Any:
    return builder.fptosi(lanes, ir.VectorType(_INTEGER, lanes.type.count))


def as_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), ir.IntType(64))


def _as_bytes(builder: Any, lanes: Any) -> Any:
    """Clipped as integers, which processors do as they narrow them."""
    levels = whole(builder, lanes) if lanes.type.element == _FLOAT else lanes
    clipped = select(builder, "<", select(builder, ">", levels, _INTEGER(0)), _INTEGER(255))
    return builder.trunc(clipped, ir.VectorType(_BYTE, lanes.type.count))


def _store(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    values = lanes if data.type.pointee == lanes.type.element else _as_bytes(builder, lanes)
    builder.store(values, _address(builder, data, start, lanes.type.count), align=1)


def load_pixels(builder: Any, data: Any, start: Any) -> Any:
    """Each four pixels are loaded apart, because processors move bytes quickly only within 16."""
    loaded = (0, 8, 24, 32)
    parts = [builder.load(_address(builder, data, builder.add(start, start.type(i)), 16), align=1) for i in loaded]
    values, channels = joined(builder, *parts), []
    reds = [3 * pixel - loaded[pixel // 4] + 16 * (pixel // 4) for pixel in range(16)]
    for channel in range(3):
        order = [place for red in reds for place in (red + channel, 64, 64, 64)]
        words = builder.bitcast(shuffled(builder, order, values, values.type(None)), ir.VectorType(_INTEGER, 16))
        channels.append(builder.sitofp(words, LanesType(16).vector))
    return cgutils.pack_array(builder, channels)


def store_pixels(builder: Any, data: Any, start: Any, *channels: Any) -> None:
    count = channels[0].type.count
    red, green, blue = channels if data.type.pointee == _FLOAT else (_as_bytes(builder, each) for each in channels)
    order = np.arange(3 * count).reshape(3, count).T.ravel()
    values = shuffled(builder, order, joined(builder, red, green, blue, blue))
    store_rows(builder, data, start, start.type(count), values, 3, count)


def _row_starts(builder: Any, start: Any, stride: Any, rows: int) -> list[Any]:
    return [builder.add(start, builder.mul(stride, stride.type(row))) for row in range(rows)]


def load_tile(builder: Any, data: Any, start: Any, stride: Any) -> Any:
    return joined(builder, *(load(builder, data, first, 16) for first in _row_starts(builder, start, stride, 4)))


def load_column(builder: Any, data: Any, start: Any, stride: Any, rows: int) -> Any:
    values = [builder.load(builder.gep(data, [first])) for first in _row_starts(builder, start, stride, rows)]
    return joined(builder, *(spread(builder, value, 64 // rows) for value in values))


def store_rows(builder: Any, data: Any, start: Any, stride: Any, lanes: Any, rows: int, width: int = 16) -> None:
    for row, first in enumerate(_row_starts(builder, start, stride, rows)):
        _store(builder, data, first, shuffled(builder, range(width * row, width * row + width), lanes))


def store_lanes(builder: Any, data: Any, start: Any, lanes: Any) -> None:
    if builder.kinds[2].count == 48:
        store_rows(builder, data, start, start.type(16), lanes, 3)
    else:
        _store(builder, data, start, lanes)


def _transposed(builder: Any, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    """The first halves of four vectors of eight, as a 4×4 matrix, and so their second halves."""
    low, high = (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)
    pairs = [(shuffled(builder, order, a, b), shuffled(builder, order, c, d)) for order in (low, high)]
    low, high = (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)
    return [shuffled(builder, order, *pair) for pair in pairs for order in (low, high)]


def _places(builder: Any, data: Any, starts: Any, offset: Any) -> list[Any]:
    """The addresses of four words at `offset` from each of eight `starts`."""
    first, run = builder.gep(data, [offset]), ir.VectorType(_FLOAT if data.type.pointee == _FLOAT else _INTEGER, 4)
    addresses = [builder.gep(first, [builder.load(builder.gep(starts, [_INTEGER(lane)]))]) for lane in range(8)]
    return [builder.bitcast(address, run.as_pointer()) for address in addresses]


def _words_across(builder: Any, data: Any, starts: Any, offset: Any) -> list[Any]:
    runs = [builder.load(place, align=1) for place in _places(builder, data, starts, offset)]
    return _transposed(builder, *(joined(builder, runs[lane], runs[lane + 4]) for lane in range(4)))


def load_across(builder: Any, data: Any, starts: Any, offset: Any) -> Any:
    return cgutils.pack_array(builder, _words_across(builder, data, starts, offset))


def load_six_across(builder: Any, data: Any, starts: Any, offset: Any) -> Any:
    words = _words_across(builder, data, starts, offset)
    if data.type.pointee == _FLOAT:
        more = _words_across(builder, data, starts, builder.add(offset, offset.type(4)))
        return cgutils.pack_array(builder, words + more[:2])
    integers = words[0].type
    levels = [builder.and_(builder.lshr(words[k // 4], integers(k % 4 * 8)), integers(255)) for k in range(6)]
    return cgutils.pack_array(builder, [builder.sitofp(level, LanesType(8).vector) for level in levels])


def store_across(builder: Any, data: Any, starts: Any, offset: Any, *vectors: Any) -> None:
    halves = _transposed(builder, *vectors)
    for lane, place in enumerate(_places(builder, data, starts, offset)):
        first = 4 * (lane // 4)
        builder.store(shuffled(builder, range(first, first + 4), halves[lane % 4]), place, align=1)


def pick(builder: Any, lanes: Any, order: Any) -> Any:
    indices = whole(builder, order)
    if "+avx2" in builder.features.split(","):
        return call(builder, "llvm.x86.avx2.permps", lanes, indices)
    picked = lanes
    for lane in map(_INTEGER, range(8)):
        value = builder.extract_element(lanes, builder.extract_element(indices, lane))
        picked = builder.insert_element(picked, value, lane)
    return picked


_OPERANDS = (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)


def _arithmetic(function: Callable[..., Any], for_floats: str, for_integers: str) -> None:
    def emit(builder: Any, *values: Any) -> Any:
        first, second = alike(builder, *values)
        return getattr(builder, for_floats if first.type.element == _FLOAT else for_integers)(first, second)

    compiled_as(lanes_among, emit, *_OPERANDS)(function)


def _comparison(function: Callable[..., Any], sign: str) -> None:
    def result(*kinds: Any) -> Any:
        lanes = lanes_among(*kinds)
        return None if lanes is None else LanesType(lanes.count, "truths")

    def emit(builder: Any, *values: Any) -> Any:
        return _compared(builder, sign, *alike(builder, *values))

    compiled_as(result, emit, *_OPERANDS)(function)


_arithmetic(operator.add, "fadd", "add")
_arithmetic(operator.sub, "fsub", "sub")
_arithmetic(operator.mul, "fmul", "mul")
_arithmetic(operator.truediv, "fdiv", "")
_arithmetic(operator.and_, "", "and_")
_arithmetic(operator.or_, "", "or_")
_arithmetic(operator.lshift, "", "shl")
_arithmetic(operator.rshift, "", "ashr")
_comparison(operator.eq, "==")
_comparison(operator.lt, "<")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
