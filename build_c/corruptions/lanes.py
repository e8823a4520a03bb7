"""Short vectors of float32, for loops that the compiler does not vectorise by itself.

The Python functions are the definitions, and run when the JIT is off. Compiled, each is one or two vector
instructions that do the same arithmetic lane by lane. Arrays are flat, and no bound is checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from build_c.corruptions.jit import Floats, Function

Lanes = Any  # an array in Python; compiled, a tuple that the optimiser keeps in one register


def _compiled_as(result: Callable[..., Any], emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """`result` gives the type from the argument types; `emit` the code from LLVM values."""

    def register(function: Function) -> Function:
        type_callable(function)(lambda _context: result)

        @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                _unpacked(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)
            ]
            vector = emit(builder, *values)
            if signature.return_type == types.none:
                return context.get_dummy_value()
            lanes = [builder.extract_element(vector, _lane(i)) for i in range(vector.type.count)]
            return context.make_tuple(builder, signature.return_type, lanes)

        return function

    return register


def _lane(index: int) -> Any:
    return ir.Constant(ir.IntType(32), index)


def _vector(builder: Any, lanes: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(ir.FloatType(), len(lanes)), ir.Undefined)
    for index, lane in enumerate(lanes):
        vector = builder.insert_element(vector, lane, _lane(index))
    return vector


def _unpacked(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.UniTuple):
        return _vector(builder, [builder.extract_value(value, i) for i in range(kind.count)])
    return value


def _address(builder: Any, data: Any, start: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.VectorType(ir.FloatType(), count).as_pointer())


def _loading(count: int) -> Callable[[Function], Function]:
    return _compiled_as(
        lambda array, start: types.UniTuple(types.float32, count),
        lambda builder, data, start: builder.load(_address(builder, data, start, count), align=4),
    )


@_loading(4)
def load4(array: Floats, start: Any) -> Lanes:
    return array[start + np.arange(4)]


@_loading(8)
def load8(array: Floats, start: Any) -> Lanes:
    return array[start + np.arange(8)]


@_compiled_as(
    lambda array, start, lanes: types.none,
    lambda builder, data, start, lanes: builder.store(
        lanes, _address(builder, data, start, lanes.type.count), align=4
    ),
)
def store(array: Floats, start: Any, lanes: Lanes) -> None:
    array[start + np.arange(len(lanes))] = lanes


@_compiled_as(
    lambda factor, lanes: lanes,
    lambda builder, factor, lanes: builder.fmul(_vector(builder, [factor] * lanes.type.count), lanes),
)
def times(factor: np.float32, lanes: Lanes) -> Lanes:
    return factor * lanes


@_compiled_as(lambda first, second: first, lambda builder, first, second: builder.fadd(first, second))
def plus(first: Lanes, second: Lanes) -> Lanes:
    return first + second


@_compiled_as(lambda first, second: first, lambda builder, first, second: builder.fsub(first, second))
def minus(first: Lanes, second: Lanes) -> Lanes:
    return first - second
