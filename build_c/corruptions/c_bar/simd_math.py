"""Trigonometry, powers and table lookups for SIMD vectors of 16, with the same bits on every machine.

Angles are in *turns* (1 turn = 2π radians), because whole turns can be removed without any rounding error. The
polynomials are minimax fits, accurate to about 1e-6.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy import float32

from build_c.corruptions import simd_codegen
from build_c.corruptions.jit import Array, Floats, inline
from build_c.corruptions.simd import Vector, absolute, floor, load16, maximum, minimum, round_if, where
from build_c.corruptions.simd_codegen import compiled_as, last_vector_type

TURN = 2 * np.pi
_COUNTING = np.arange(16, dtype=float32)
_INTEGER = ir.IntType(32)
_INTEGERS = ir.VectorType(_INTEGER, 16)


@inline
def columns_from(first: int) -> Vector:
    """Return the vector `first, first + 1, ..., first + 15`."""
    return load16(_COUNTING, 0) + first


@inline
def _quintic(x: Vector, c: tuple[float, float, float, float, float, float]) -> Vector:
    """Evaluate a polynomial of degree 5 with Estrin's scheme, whose terms can be computed in parallel."""
    square = x * x
    return (c[0] + c[1] * x) + square * ((c[2] + c[3] * x) + square * (c[4] + c[5] * x))


@inline
def sine(turns: Vector) -> Vector:
    rest = turns - round_if(turns, True)
    return rest * _quintic(rest * rest, (6.28318282, -41.3414214, 81.5961839, -76.5801008, 41.2053959, -12.2712638))


@inline
def cosine(turns: Vector) -> Vector:
    rest = turns - round_if(turns, True)
    return _quintic(rest * rest, (0.999999222, -19.7389826, 64.9287283, -85.2724122, 58.7940996, -21.0768708))


@inline
def atan2(right: Vector, down: float) -> Vector:
    """Return atan2(right, down) in turns, from −½ to ½."""
    across, along = absolute(right), abs(down) + 1e-12
    slope = minimum(across, along) / maximum(across, along)
    turns = slope * _quintic(
        slope * slope, (0.159151317, -0.0529385673, 0.0308029077, -0.0185298501, 0.00837908591, -0.0018651582)
    )
    turns = where(across > along, 0.25 - turns, turns)
    if down < 0:
        turns = 0.5 - turns
    return where(right < 0, 0 - turns, turns)


def _emit_exponent(builder: Any, vector: Any) -> Any:
    biased = builder.lshr(builder.bitcast(vector, _INTEGERS), _INTEGERS(23))
    return builder.sitofp(builder.sub(biased, _INTEGERS(127)), vector.type)


@compiled_as(last_vector_type, _emit_exponent)
def _exponent(vector: Vector) -> Vector:
    """Return floor(log₂(x)), from the bits of the float."""
    return (np.frexp(vector)[1] - 1).astype(float32)


def _emit_two_to(builder: Any, vector: Any) -> Any:
    biased = builder.add(builder.fptosi(vector, _INTEGERS), _INTEGERS(127))
    return builder.bitcast(builder.shl(biased, _INTEGERS(23)), vector.type)


@compiled_as(last_vector_type, _emit_two_to)
def _two_to(integers: Vector) -> Vector:
    """Return 2 to the power of an integer, which is given as a float."""
    return np.ldexp(float32(1), integers.astype(np.int32))


@inline
def power(base: Vector, exponent: float) -> Vector:
    """Return `max(base, 1e-9) ** exponent`. The exponent must be within ±4, to avoid overflow and denormals."""
    base = maximum(base, 1e-9)
    octave = _exponent(base)
    rest = base * _two_to(0 - octave) - 1
    log = rest * _quintic(rest, (1.44255314, -0.718281906, 0.458270748, -0.279538022, 0.123451381, -0.0264574134))
    log_result = exponent * (octave + log)
    integers = floor(log_result)
    rest = log_result - integers
    gain = rest * _quintic(rest, (0.693147004, 0.240229899, 0.0554824864, 0.00968116938, 0.00124149238, 0.00021794659))
    return (1 + gain) * _two_to(integers)


def as_table(values: Array) -> Floats:
    """Return the values as a flat float32 table, with the padding that `look_up` needs."""
    return np.concatenate([values.ravel(), _COUNTING], dtype=float32)


def _emit_look_up(builder: Any, data: Any, indices: Any) -> Any:
    """Write the code of `look_up`. If each 8 indices are close together, as usual, it needs only two loads."""
    starts, offsets = [], []
    for first in (0, 8):
        half = simd_codegen.shuffle(builder, range(first, first + 8), indices)
        ends = (simd_codegen.shuffle(builder, [lane] * 8, half) for lane in (0, 7))
        start = simd_codegen.select(builder, "<", *ends)
        starts.append(builder.fptosi(builder.extract_element(start, _INTEGER(0)), ir.IntType(64)))
        offsets.append(builder.fsub(half, start))
    outside = builder.icmp_unsigned(
        ">", builder.fptosi(simd_codegen.concat(builder, *offsets), _INTEGERS), _INTEGERS(7)
    )
    any_outside = builder.icmp_unsigned("!=", builder.bitcast(outside, ir.IntType(16)), ir.IntType(16)(0))
    with builder.if_else(any_outside, likely=False) as (scattered, close):
        with scattered:
            integers, gathered = builder.fptosi(indices, _INTEGERS), indices
            for lane in map(_INTEGER, range(16)):
                value = builder.load(builder.gep(data, [builder.extract_element(integers, lane)]))
                gathered = builder.insert_element(gathered, value, lane)
            gathered_in = builder.block
        with close:
            loads = [simd_codegen.load(builder, data, start, 8) for start in starts]
            picked = simd_codegen.concat(builder, *map(simd_codegen.permute, [builder] * 2, loads, offsets))
            picked_in = builder.block
    found = builder.phi(indices.type)
    found.add_incoming(gathered, gathered_in)
    found.add_incoming(picked, picked_in)
    return found


@compiled_as(last_vector_type, _emit_look_up)
def look_up(table: Floats, indices: Vector) -> Vector:
    """Return `table[indices]`. The table needs seven more entries after the highest index."""
    return table[:-7][indices.astype(np.intp)]


@inline
def modulo(integers: Vector, period: int) -> Vector:
    """Return `integers % period`, for integers that are given as floats."""
    return integers - period * floor((integers + 0.5) * (1 / period))
