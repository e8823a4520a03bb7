"""How Numba compiles the vectors of `simd`: their type, their operators, and the LLVM code for each function.

You do not need this file to read or write a kernel. Each function that takes a `builder` writes LLVM instructions. Most
have the name of the function in `simd` that they implement.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from build_c.corruptions.jit import Function

_FLOAT, _DOUBLE, _INTEGER, _BYTE = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(8)
_ELEMENTS = {"floats": _FLOAT, "integers": _INTEGER, "shorts": ir.IntType(16), "booleans": ir.IntType(1)}

FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_HAS_AVX512 = "+avx512bw" in FEATURES
REGISTER = 16 if _HAS_AVX512 else 8  # floats


class SimdType(types.Type):  # type: ignore[misc]
    """The Numba type of a vector with `count` elements, which are "floats", "integers", "shorts" or "booleans"."""

    def __init__(self, count: int, element: str = "floats") -> None:
        self.count, self.element = count, element
        # LLVM is slow with vectors whose length is not a power of two. It removes the work on unused elements.
        self.vector = ir.VectorType(_ELEMENTS[element], 64 if count == 48 else count)
        super().__init__(f"{element}{count}")

    def __reduce__(self) -> tuple[Any, ...]:
        return SimdType, (self.count, self.element)


register_model(SimdType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def compiled_as(
    result: Callable[..., Any], emit: Callable[..., Any], *accepted: tuple[Any, ...]
) -> Callable[[Function], Function]:
    """Make a decorator that tells Numba how to compile a Python function.

    Args:
        result: A function from the Numba types of the arguments to the result's type, or to None if they do not fit.
        emit: A function that takes an LLVM builder and the arguments' values, and writes the code.
        *accepted: The tuples of argument types to compile for. By default, any types.
    """

    def lower(context: Any, builder: Any, call_types: Any, arguments: Any) -> Any:
        builder.kinds = call_types.args
        value = emit(
            builder, *(_unpack(context, builder, *pair) for pair in zip(call_types.args, arguments, strict=True))
        )
        return context.get_dummy_value() if call_types.return_type == types.none else value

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


def _unpack(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Convert an argument for `emit`: an array becomes its data pointer, and a number an intp or a float32."""
    if isinstance(kind, types.Array):
        return builder.extract_value(value, context.data_model_manager[kind].get_field_position("data"))
    if isinstance(kind, types.Integer | types.Float):
        return context.cast(builder, value, kind, types.intp if isinstance(kind, types.Integer) else types.float32)
    return value


def shuffle(builder: Any, order: Any, first: Any, second: Any = None) -> Any:
    """Select the elements in `order` from `first`, followed by `second`."""
    order = [*map(int, order), *[0] * 16 * (len(order) == 48)]
    mask = ir.VectorType(_INTEGER, len(order))(order)
    return builder.shuffle_vector(first, second or first, mask)


def concat(builder: Any, *vectors: Any) -> Any:
    """Join vectors of the same length. Their number must be a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    halves = concat(builder, *vectors[: len(vectors) // 2]), concat(builder, *vectors[len(vectors) // 2 :])
    return shuffle(builder, range(2 * halves[0].type.count), *halves)


def splat(builder: Any, value: Any, count: int, element: Any = _FLOAT) -> Any:
    """Repeat a number in all `count` elements of a vector. A vector is returned unchanged."""
    if isinstance(value.type, ir.VectorType):
        return value
    if value.type != element:
        value = builder.sitofp(value, element) if element == _FLOAT else builder.trunc(value, element)
    single = builder.insert_element(ir.VectorType(element, count)(ir.Undefined), value, _INTEGER(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INTEGER, count)(None))


def broadcast(builder: Any, *values: Any) -> list[Any]:
    """Turn the numbers among `values` into vectors: of integers next to an integer vector, and otherwise of floats."""
    vectors = [value.type for value in values if isinstance(value.type, ir.VectorType)]
    element = _FLOAT if vectors[-1].element == _ELEMENTS["booleans"] else vectors[-1].element
    return [splat(builder, value, vectors[-1].count, element) for value in values]


def call(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    """Call an LLVM intrinsic. By default, its result has the type of its first argument."""
    kind = ir.FunctionType(result or values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def last_vector_type(*kinds: Any) -> Any:
    """Return the last vector type among the types of some arguments, or None."""
    return next((kind for kind in reversed(kinds) if isinstance(kind, SimdType)), None)


def loaded_type(array: Any, count: int) -> SimdType:
    """Return the type of the vector that is loaded from an array of this type."""
    return SimdType(count, "integers" if array.dtype == types.int32 else "floats")


def _address(builder: Any, data: Any, start: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.VectorType(data.type.pointee, count).as_pointer())


def load(builder: Any, data: Any, start: Any, count: int) -> Any:
    if count == 48:
        thirds = [load(builder, data, builder.add(start, start.type(first)), 16) for first in (0, 16, 32)]
        return concat(builder, *thirds, thirds[0].type(ir.Undefined))
    loaded = builder.load(_address(builder, data, start, count), align=1)
    return loaded if data.type.pointee in (_FLOAT, _INTEGER) else builder.uitofp(loaded, ir.VectorType(_FLOAT, count))


def copy(builder: Any, source: Any, start: Any, target: Any, place: Any, count: int) -> None:
    values = builder.load(_address(builder, source, start, count), align=1)
    builder.store(values, _address(builder, target, place, count), align=1)


def gather16(builder: Any, table: Any, indices: Any, start: Any) -> Any:
    """Load the values one by one. The instruction for this is no faster, and on some processors much slower."""
    values = ir.VectorType(table.type.pointee, 16)(None)
    for lane, place in enumerate(_row_starts(builder, start, start.type(1), 16)):
        index = builder.zext(builder.load(builder.gep(indices, [place])), start.type)
        values = builder.insert_element(values, builder.load(builder.gep(table, [index])), _INTEGER(lane))
    return values


def prefetch(builder: Any, data: Any, index: Any) -> None:
    place = builder.bitcast(builder.gep(data, [index]), _BYTE.as_pointer())
    call(builder, "llvm.prefetch.p0", place, _INTEGER(0), _INTEGER(3), _INTEGER(1), result=ir.VoidType())


def _compare(builder: Any, comparison: str, first: Any, second: Any) -> Any:
    compare = builder.fcmp_ordered if first.type.element == _FLOAT else builder.icmp_signed
    return compare(comparison, first, second)


def select(builder: Any, comparison: str, first: Any, second: Any) -> Any:
    """Take each element from `first` where the comparison is true, and from `second` elsewhere."""
    first, second = broadcast(builder, first, second)
    return builder.select(_compare(builder, comparison, first, second), first, second)


def to_int(builder: Any, vector: Any) -> Any:
    return builder.fptosi(vector, ir.VectorType(_INTEGER, vector.type.count))


def to_bitmask(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


def bit_length(builder: Any, bits: Any) -> Any:
    return builder.sub(bits.type(64), builder.ctlz(bits, ir.IntType(1)(0)))


def _packed(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Convert four vectors of 16 to 64 bytes with AVX-512. LLVM would convert each alone, in three times the steps."""
    levels = [to_int(builder, each) if each.type.element == _FLOAT else each for each in (a, b, c, d)]
    shorts, packed = ir.VectorType(ir.IntType(16), 32), ir.VectorType(_BYTE, 64)
    halves = [call(builder, "llvm.x86.avx512.packssdw.512", *levels[i : i + 2], result=shorts) for i in (0, 2)]
    mixed = call(builder, "llvm.x86.avx512.packuswb.512", *halves, result=packed)
    return shuffle(builder, np.arange(64).reshape(4, 4, 4).swapaxes(0, 1).ravel(), mixed)


def _to_bytes(builder: Any, vector: Any) -> Any:
    """Convert to uint8. The clipping is done on integers, because processors have one instruction for both steps."""
    levels = to_int(builder, vector) if vector.type.element == _FLOAT else vector
    clipped = select(builder, "<", select(builder, ">", levels, _INTEGER(0)), _INTEGER(255))
    return builder.trunc(clipped, ir.VectorType(_BYTE, vector.type.count))


def _store_values(builder: Any, data: Any, start: Any, vector: Any) -> None:
    values = vector if data.type.pointee == vector.type.element else _to_bytes(builder, vector)
    builder.store(values, _address(builder, data, start, vector.type.count), align=1)


def load_pixels(builder: Any, data: Any, start: Any) -> Any:
    """Load the pixels in groups of four, because byte shuffles are fast only within 16 bytes."""
    loaded = (0, 8, 24, 32)
    parts = [builder.load(_address(builder, data, builder.add(start, start.type(i)), 16), align=1) for i in loaded]
    values, channels = concat(builder, *parts), []
    reds = [3 * pixel - loaded[pixel // 4] + 16 * (pixel // 4) for pixel in range(16)]
    for channel in range(3):
        order = [place for red in reds for place in (red + channel, 64, 64, 64)]
        words = builder.bitcast(shuffle(builder, order, values, values.type(None)), ir.VectorType(_INTEGER, 16))
        channels.append(builder.sitofp(words, SimdType(16).vector))
    return cgutils.pack_array(builder, channels)


def store_pixels(builder: Any, data: Any, start: Any, *channels: Any) -> None:
    count = channels[0].type.count
    red, green, blue = channels
    if data.type.pointee == _FLOAT:
        planes = concat(builder, red, green, blue, blue)
    elif _HAS_AVX512 and count == 16:
        planes = _packed(builder, red, green, blue, blue)
    else:
        planes = concat(builder, *(_to_bytes(builder, each) for each in (red, green, blue, blue)))
    order = np.arange(3 * count).reshape(3, count).T.ravel()
    for first, last in (0, 2 * count), (2 * count, 3 * count):
        _store_values(builder, data, builder.add(start, start.type(first)), shuffle(builder, order[first:last], planes))


def _row_starts(builder: Any, start: Any, stride: Any, rows: int) -> list[Any]:
    return [builder.add(start, builder.mul(stride, stride.type(row))) for row in range(rows)]


def load_tile(builder: Any, data: Any, start: Any, stride: Any) -> Any:
    return concat(builder, *(load(builder, data, first, 16) for first in _row_starts(builder, start, stride, 4)))


def load_column(builder: Any, data: Any, start: Any, stride: Any) -> Any:
    values = [builder.load(builder.gep(data, [first])) for first in _row_starts(builder, start, stride, 4)]
    return concat(builder, *(splat(builder, value, 16) for value in values))


def load_pair_column(builder: Any, data: Any, start: Any, stride: Any) -> Any:
    """A pair is loaded as one double, because processors repeat that for free."""
    places = [builder.gep(data, [first]) for first in _row_starts(builder, start, stride, 4)]
    pairs = [builder.load(builder.bitcast(place, _DOUBLE.as_pointer()), align=1) for place in places]
    return concat(builder, *(builder.bitcast(splat(builder, pair, 8, _DOUBLE), SimdType(16).vector) for pair in pairs))


def store_rows(builder: Any, data: Any, start: Any, stride: Any, vector: Any, rows: int) -> None:
    for row, first in enumerate(_row_starts(builder, start, stride, rows)):
        _store_values(builder, data, first, shuffle(builder, range(16 * row, 16 * row + 16), vector))


def store(builder: Any, data: Any, start: Any, vector: Any) -> None:
    if builder.kinds[2].count == 48:
        store_rows(builder, data, start, start.type(16), vector, 3)
    else:
        _store_values(builder, data, start, vector)


def _transpose(builder: Any, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    """Transpose several 4×4 matrices: one in the first four elements of four vectors, one in the next four, ..."""
    count = a.type.count

    def mixed(first: Any, second: Any, *order: int) -> list[Any]:
        return [shuffle(builder, np.add.outer(range(i, count, 4), order).ravel(), first, second) for i in (0, 2)]

    halves = zip(mixed(a, b, 0, count, 1, count + 1), mixed(c, d, 0, count, 1, count + 1), strict=True)
    return [each for half in halves for each in mixed(*half, 0, 1, count, count + 1)]


def transpose(builder: Any, *vectors: Any) -> Any:
    return cgutils.pack_array(builder, _transpose(builder, *vectors))


def _load_words_transposed(builder: Any, data: Any, starts: Any, offset: Any, count: int) -> list[Any]:
    """Load four 32-bit words from `data + starts[j] + offset`, for `count` starts."""
    first = builder.gep(data, [offset])
    run = ir.VectorType(_FLOAT if data.type.pointee == _FLOAT else _INTEGER, 4)
    addresses = [builder.gep(first, [builder.load(builder.gep(starts, [_INTEGER(lane)]))]) for lane in range(count)]
    runs = [builder.load(builder.bitcast(address, run.as_pointer()), align=1) for address in addresses]
    return _transpose(builder, *(concat(builder, *runs[lane::4]) for lane in range(4)))


def load_transposed(builder: Any, data: Any, starts: Any, offset: Any) -> Any:
    return cgutils.pack_array(builder, _load_words_transposed(builder, data, starts, offset, 8))


def load6_transposed(builder: Any, data: Any, starts: Any, offset: Any) -> Any:
    words = _load_words_transposed(builder, data, starts, offset, REGISTER)
    if data.type.pointee == _FLOAT:
        more = _load_words_transposed(builder, data, starts, builder.add(offset, offset.type(4)), REGISTER)
        return cgutils.pack_array(builder, words + more[:2])
    integers = words[0].type
    levels = [builder.and_(builder.lshr(words[k // 4], integers(k % 4 * 8)), integers(255)) for k in range(6)]
    return cgutils.pack_array(builder, [builder.sitofp(level, SimdType(REGISTER).vector) for level in levels])


def permute(builder: Any, vector: Any, order: Any) -> Any:
    indices, count = to_int(builder, order), vector.type.count
    if "+avx2" in FEATURES:
        name = "llvm.x86.avx2.permps" if count == 8 else "llvm.x86.avx512.permvar.sf.512"
        return call(builder, name, vector, indices)
    picked = vector
    for lane in map(_INTEGER, range(count)):
        value = builder.extract_element(vector, builder.extract_element(indices, lane))
        picked = builder.insert_element(picked, value, lane)
    return picked


_OPERANDS = (SimdType, SimdType), (SimdType, types.Number), (types.Number, SimdType)


def _arithmetic(function: Callable[..., Any], for_floats: str, for_integers: str) -> None:
    def emit(builder: Any, *values: Any) -> Any:
        first, second = broadcast(builder, *values)
        return getattr(builder, for_floats if first.type.element == _FLOAT else for_integers)(first, second)

    compiled_as(last_vector_type, emit, *_OPERANDS)(function)


def _comparison(function: Callable[..., Any], sign: str) -> None:
    def result(*kinds: Any) -> Any:
        vector = last_vector_type(*kinds)
        return None if vector is None else SimdType(vector.count, "booleans")

    def emit(builder: Any, *values: Any) -> Any:
        return _compare(builder, sign, *broadcast(builder, *values))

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
