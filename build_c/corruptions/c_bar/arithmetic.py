"""Sines, angles, powers and table look-ups on 16 lanes, with the same bits everywhere.

Angles are in turns, which reduce without error. The polynomials are minimax fits, good to about 1e-6.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy import float32

from build_c.corruptions import lowering
from build_c.corruptions.jit import Array, Floats, helper
from build_c.corruptions.lanes import Lanes, floor, greater, lesser, load16, magnitude, rounded_if, where
from build_c.corruptions.lowering import LanesType, compiled_as, lanes_among

TURN = 2 * np.pi
_COUNTING = np.arange(16, dtype=float32)
_INTEGER = ir.IntType(32)
_INTEGERS = ir.VectorType(_INTEGER, 16)


@helper
def columns_from(first: int) -> Lanes:
    return load16(_COUNTING, 0) + first


@helper
def _quintic(x: Lanes, c: tuple[float, float, float, float, float, float]) -> Lanes:
    """In Estrin's order, whose terms do not wait for each other."""
    square = x * x
    return (c[0] + c[1] * x) + square * ((c[2] + c[3] * x) + square * (c[4] + c[5] * x))


@helper
def sine(turns: Lanes) -> Lanes:
    rest = turns - rounded_if(turns, True)
    return rest * _quintic(rest * rest, (6.28318282, -41.3414214, 81.5961839, -76.5801008, 41.2053959, -12.2712638))


@helper
def cosine(turns: Lanes) -> Lanes:
    rest = turns - rounded_if(turns, True)
    return _quintic(rest * rest, (0.999999222, -19.7389826, 64.9287283, -85.2724122, 58.7940996, -21.0768708))


@helper
def bearing(right: Lanes, down: float) -> Lanes:
    """atan2(right, down), from −½ to ½."""
    across, along = magnitude(right), abs(down) + 1e-12
    slope = lesser(across, along) / greater(across, along)
    turns = slope * _quintic(
        slope * slope, (0.159151317, -0.0529385673, 0.0308029077, -0.0185298501, 0.00837908591, -0.0018651582)
    )
    turns = where(across > along, 0.25 - turns, turns)
    if down < 0:
        turns = 0.5 - turns
    return where(right < 0, 0 - turns, turns)


@compiled_as(lambda _: LanesType(16, "integers"), lambda builder, lanes: builder.fptosi(lanes, _INTEGERS))
def as_integers(whole: Lanes) -> Lanes:
    return whole.astype(np.int32)


def _emit_exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, _INTEGERS), _INTEGERS(23))
    return builder.sitofp(builder.sub(biased, _INTEGERS(127)), lanes.type)


@compiled_as(lanes_among, _emit_exponent)
def _exponent(lanes: Lanes) -> Lanes:
    """The whole part of log₂."""
    return (np.frexp(lanes)[1] - 1).astype(float32)


def _emit_two_to(builder: Any, lanes: Any) -> Any:
    biased = builder.add(builder.fptosi(lanes, _INTEGERS), _INTEGERS(127))
    return builder.bitcast(builder.shl(biased, _INTEGERS(23)), lanes.type)


@compiled_as(lanes_among, _emit_two_to)
def _two_to(whole: Lanes) -> Lanes:
    return np.ldexp(float32(1), whole.astype(np.int32))


@helper
def power(base: Lanes, exponent: float) -> Lanes:
    """A base under 1e-9 counts as that, and `exponent` is within ±4, so that every value is a normal float."""
    base = greater(base, 1e-9)
    octave = _exponent(base)
    rest = base * _two_to(0 - octave) - 1
    log = rest * _quintic(rest, (1.44255314, -0.718281906, 0.458270748, -0.279538022, 0.123451381, -0.0264574134))
    doublings = exponent * (octave + log)
    whole = floor(doublings)
    rest = doublings - whole
    gain = rest * _quintic(rest, (0.693147004, 0.240229899, 0.0554824864, 0.00968116938, 0.00124149238, 0.00021794659))
    return (1 + gain) * _two_to(whole)


def as_table(values: Array) -> Floats:
    """Flat, and running on as far as `look_up` reads."""
    return np.concatenate([values.ravel(), _COUNTING], dtype=float32)


def _emit_look_up(builder: Any, data: Any, indices: Any) -> Any:
    """Neighbouring pixels mostly want neighbouring entries: then each eight lanes pick from one load."""
    starts, offsets = [], []
    for first in (0, 8):
        half = lowering.shuffled(builder, range(first, first + 8), indices)
        ends = (lowering.shuffled(builder, [lane] * 8, half) for lane in (0, 7))
        start = lowering.select(builder, "<", *ends)
        starts.append(builder.fptosi(builder.extract_element(start, _INTEGER(0)), ir.IntType(64)))
        offsets.append(builder.fsub(half, start))
    outside = builder.icmp_unsigned(">", builder.fptosi(lowering.joined(builder, *offsets), _INTEGERS), _INTEGERS(7))
    any_outside = builder.icmp_unsigned("!=", builder.bitcast(outside, ir.IntType(16)), ir.IntType(16)(0))
    with builder.if_else(any_outside, likely=False) as (scattered, close):
        with scattered:
            whole, gathered = builder.fptosi(indices, _INTEGERS), indices
            for lane in map(_INTEGER, range(16)):
                value = builder.load(builder.gep(data, [builder.extract_element(whole, lane)]))
                gathered = builder.insert_element(gathered, value, lane)
            gathered_in = builder.block
        with close:
            loads = [lowering.load(builder, data, start, 8) for start in starts]
            picked = lowering.joined(builder, *map(lowering.pick, [builder] * 2, loads, offsets))
            picked_in = builder.block
    found = builder.phi(indices.type)
    found.add_incoming(gathered, gathered_in)
    found.add_incoming(picked, picked_in)
    return found


@compiled_as(lanes_among, _emit_look_up)
def look_up(table: Floats, indices: Lanes) -> Lanes:
    """The table runs on for seven entries after the last that is asked for."""
    return table[:-7][indices.astype(np.intp)]


@helper
def wrapped(whole: Lanes, period: int) -> Lanes:
    """Whole numbers modulo `period`."""
    return whole - period * floor((whole + 0.5) * (1 / period))
