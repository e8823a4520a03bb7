"""Short vectors of float32, for loops that the compiler does not vectorise by itself.

The Python functions are the definitions, and run when the JIT is off. Compiled, each is one or two vector
instructions that do the same arithmetic lane by lane. Arrays are flat, and no bound is checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from build_c.corruptions.jit import Floats, Function

Lanes = Any  # an array in Python; compiled, a vector register


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"lanes{count}")


register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.FloatType(), kind.count))
)


def _compiled_as(result: Callable[..., Any], emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """`result` gives the type from the argument types; `emit` the code from LLVM values."""

    def register(function: Function) -> Function:
        type_callable(function)(lambda _context: result)

        @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [_unpacked(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)]
            vector = emit(builder, *values)
            return context.get_dummy_value() if signature.return_type == types.none else vector

        return function

    return register


def _spread(builder: Any, value: Any, like: Any) -> Any:
    if value.type == like.type:
        return value
    single = builder.insert_element(ir.Constant(like.type, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), like.type.count)(None))


def _unpacked(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


def _address(builder: Any, data: Any, start: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.VectorType(ir.FloatType(), count).as_pointer())


def _loading(count: int) -> Callable[[Function], Function]:
    return _compiled_as(
        lambda array, start: _LanesType(count),
        lambda builder, data, start: builder.load(_address(builder, data, start, count), align=4),
    )


@_loading(4)
def load4(array: Floats, start: Any) -> Lanes:
    return array[start + np.arange(4)]


@_loading(64)
def load64(array: Floats, start: Any) -> Lanes:
    """Several registers, whose additions overlap in time."""
    return array[start + np.arange(64)]


@_loading(16)
def load16(array: Floats, start: Any) -> Lanes:
    return array[start + np.arange(16)]


@_loading(8)
def load8(array: Floats, start: Any) -> Lanes:
    return array[start + np.arange(8)]


@_compiled_as(
    lambda array, start, lanes: types.none,
    lambda builder, data, start, lanes: builder.store(lanes, _address(builder, data, start, lanes.type.count), align=4),
)
def store(array: Floats, start: Any, lanes: Lanes) -> None:
    array[start + np.arange(len(lanes))] = lanes


@_compiled_as(
    lambda factor, lanes: lanes,
    lambda builder, factor, lanes: builder.fmul(_spread(builder, factor, lanes), lanes),
)
def times(factor: np.float32 | Lanes, lanes: Lanes) -> Lanes:
    return factor * lanes


@_compiled_as(lambda first, second: first, lambda builder, first, second: builder.fadd(first, second))
def plus(first: Lanes, second: Lanes) -> Lanes:
    return first + second


@_compiled_as(lambda first, second: first, lambda builder, first, second: builder.fsub(first, second))
def minus(first: Lanes, second: Lanes) -> Lanes:
    return first - second
