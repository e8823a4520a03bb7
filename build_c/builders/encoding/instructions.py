"""Processor instructions that only the encoders need. As in `simd`, the Python version runs when the JIT is off.

A *pair* is two int16 in one int32, the first in its lower half. The vectors here have 16 int32.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import int16, int32, uint64

from build_c.corruptions import simd_codegen
from build_c.corruptions.jit import Bytes
from build_c.corruptions.simd import Vector
from build_c.corruptions.simd_codegen import FEATURES, SimdType, broadcast, compiled_as, concat, select, shuffle, splat

_WORDS, _SHORTS = SimdType(16, "integers"), SimdType(32, "shorts")
_HALVES = _SHORTS.vector
_DOTS = ("+avx512bw", "llvm.x86.avx512.pmaddw.d.512", 16), ("+avx2", "llvm.x86.avx2.pmadd.wd", 8)


def _word_at(builder: Any, data: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), ir.IntType(64).as_pointer())


@compiled_as(lambda *_: types.uint64, lambda builder, *place: builder.load(_word_at(builder, *place), align=1))
def load_word(data: Bytes, start: int) -> uint64:
    """Load eight bytes. The first becomes the lowest."""
    return uint64(data[start : start + 8].view(uint64)[0])


@compiled_as(
    lambda *_: types.none, lambda builder, data, start, word: builder.store(word, _word_at(builder, data, start), 1)
)
def store_word(data: Bytes, start: int, word: uint64) -> None:
    """Store eight bytes, the lowest first."""
    data[start : start + 8].view(uint64)[0] = word


def _on_halves(emit: Callable[..., Any]) -> Callable[[Callable[..., Vector]], Callable[..., Vector]]:
    def on_words(builder: Any, *vectors: Any) -> Any:
        return builder.bitcast(emit(builder, *(builder.bitcast(each, _HALVES) for each in vectors)), _WORDS.vector)

    return compiled_as(lambda *_: _WORDS, on_words)


@_on_halves(lambda builder, first, second: builder.add(first, second))
def add_pairs(first: Vector, second: Vector) -> Vector:
    return (first.view(int16) + second.view(int16)).view(int32)


@_on_halves(lambda builder, first, second: builder.sub(first, second))
def subtract_pairs(first: Vector, second: Vector) -> Vector:
    return (first.view(int16) - second.view(int16)).view(int32)


@compiled_as(lambda _: _SHORTS, lambda builder, pairs: builder.bitcast(pairs, _HALVES))
def as_halves(pairs: Vector) -> Vector:
    """Return the 32 halves as a vector of their own."""
    return pairs.view(int16)


@compiled_as(lambda _: _WORDS, lambda builder, halves: builder.bitcast(halves, _WORDS.vector))
def as_words(halves: Vector) -> Vector:
    return halves.astype(int16).view(int32)


@compiled_as(lambda _: _WORDS, lambda builder, word: splat(builder, word, 16, ir.IntType(32)))
def repeated(word: int) -> Vector:
    return np.full(16, word, int32)


def _multiply_high(builder: Any, *halves: Any) -> Any:
    wide = ir.VectorType(ir.IntType(32), 32)
    return builder.trunc(builder.ashr(builder.mul(*(builder.sext(each, wide) for each in halves)), wide(16)), _HALVES)


@compiled_as(lambda *_: _SHORTS, _multiply_high)
def multiply_high(first: Vector, second: Vector) -> Vector:
    """Return the upper halves of the products of two vectors of halves."""
    return (first.astype(int32) * second >> 16).astype(int16)


def _dot(builder: Any, *values: Any) -> Any:
    first, second = broadcast(builder, *values)
    for feature, name, count in _DOTS:
        if feature in FEATURES:
            words, halves = ir.VectorType(ir.IntType(32), count), ir.VectorType(ir.IntType(16), 2 * count)
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(words, [halves] * 2), name)
            results = []
            for start in range(0, 16, count):
                parts = (shuffle(builder, range(start, start + count), each) for each in (first, second))
                results.append(builder.call(function, [builder.bitcast(part, halves) for part in parts]))
            return concat(builder, *results)
    sixteen = _WORDS.vector(16)
    lower = (builder.ashr(builder.shl(each, sixteen), sixteen) for each in (first, second))
    upper = (builder.ashr(each, sixteen) for each in (first, second))
    return builder.add(builder.mul(*lower), builder.mul(*upper))


@compiled_as(lambda *_: _WORDS, _dot)
def dot(pairs: Vector, factors: Vector | int) -> Vector:
    """Multiply the halves of each pair by those of the pair `factors`, and add the two products."""
    products = pairs.view(int16).astype(int32) * np.full(16, factors, int32).view(int16)
    return products[::2] + products[1::2]


@compiled_as(lambda *_: types.UniTuple(_WORDS, 4), simd_codegen.transpose)
def transpose(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    """Transpose four 4×4 matrices, one in each quarter of the vectors."""
    return tuple(np.reshape([a, b, c, d], (4, 4, 4)).transpose(2, 1, 0).reshape(4, 16))


def _widened(count: int, kind: Any) -> Callable[..., Any]:
    def emit(builder: Any, data: Any, start: Any) -> Any:
        place = builder.bitcast(builder.gep(data, [start]), ir.VectorType(ir.IntType(8), count).as_pointer())
        return builder.bitcast(builder.zext(builder.load(place, align=1), kind), _WORDS.vector)

    return compiled_as(lambda *_: _WORDS, emit)


@_widened(16, _WORDS.vector)
def load_bytes(data: Bytes, start: int) -> Vector:
    return data.ravel()[start : start + 16].astype(int32)


@_widened(32, _HALVES)
def load_byte_pairs(data: Bytes, start: int) -> Vector:
    return data.ravel()[start : start + 32].astype(int16).view(int32)


def _store_pixel_pairs(builder: Any, data: Any, start: Any, *colours: Any) -> None:
    narrow = []
    for colour in colours:
        levels = select(
            builder, "<", select(builder, ">", builder.bitcast(colour, _HALVES), _HALVES(None)), _HALVES(255)
        )
        narrow.append(builder.trunc(levels, ir.VectorType(ir.IntType(8), 32)))
    pixels = shuffle(
        builder,
        np.arange(96).reshape(3, 32).T.ravel(),
        concat(builder, *narrow[:2]),
        concat(builder, narrow[2], narrow[2]),
    )
    builder.store(pixels, builder.bitcast(builder.gep(data, [start]), pixels.type.as_pointer()), align=1)


@compiled_as(lambda *_: types.none, _store_pixel_pairs)
def store_pixel_pairs(image: Bytes, start: int, red: Vector, green: Vector, blue: Vector) -> None:
    """Clip pairs to 0..255, and store them as 32 RGB pixels."""
    image[start : start + 96] = np.array([red, green, blue]).view(int16).T.clip(0, 255).ravel()
