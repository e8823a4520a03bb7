"""SIMD vectors of float32 or int32, for the inner loops of the kernels.

Each function here is written in NumPy, and that version runs when the JIT is off. Its `compiled_as` decorator tells
Numba which vector instructions do the same arithmetic. To read a kernel, think of a vector as a short NumPy array:
`load16(a, i)` is `a[i : i + 16]`, and `store(a, i, v)` is `a[i : i + len(v)] = v`. Python's operators work on two
vectors, or on a vector and a number.

Arrays are flat, and bytes are loaded as floats. **No index is checked**: `buffers` makes arrays with enough padding.

A *tile* is a vector of 64 values that holds 4 rows of 16. The processor can work on the four rows at the same time.
A *register* has `REGISTER` values, which depends on the processor. It changes how many are computed at once, never how.

In the loops, `n & -16` rounds `n` down to a multiple of 16. So `range((width - 1) & -16, -1, -16)` visits the vectors
of a row from right to left.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from build_c.corruptions import simd_codegen
from build_c.corruptions.jit import Array, Bytes
from build_c.corruptions.simd_codegen import SimdType, compiled_as, last_vector_type, loaded_type

Vector = Any  # a NumPy array in Python, and SIMD registers when compiled
REGISTER = simd_codegen.REGISTER
_TILE_ROWS, _TILE_COLUMNS = np.divmod(np.arange(64), 16)


def _loader(count: int) -> Callable[[Array, Any], Vector]:
    offsets = np.arange(count)

    @compiled_as(lambda array, _: loaded_type(array, count), partial(simd_codegen.load, count=count))
    def load(array: Array, start: Any) -> Vector:
        return array[start + offsets].astype(np.int32 if array.dtype == np.int32 else np.float32)

    return load


def _copier(count: int) -> Callable[[Array, Any, Array, Any], None]:
    offsets = np.arange(count)

    @compiled_as(lambda *_: types.none, partial(simd_codegen.copy, count=count))
    def copy(source: Array, start: Any, target: Array, position: Any) -> None:
        target[position + offsets] = source[start + offsets]

    return copy


def _zeros(count: int) -> Callable[[], Vector]:
    return compiled_as(lambda: SimdType(count), lambda _: SimdType(count).vector(None))(
        lambda: np.zeros(count, np.float32)
    )


def _shuffler(order: Array) -> Callable[[Vector], Vector]:
    return compiled_as(
        lambda _: SimdType(len(order)), lambda builder, vector: simd_codegen.shuffle(builder, order, vector)
    )(lambda vector: vector[order])


def _float_function(name: str, definition: Callable[[Vector], Vector]) -> Callable[[Vector], Vector]:
    return compiled_as(
        last_vector_type,
        lambda builder, vector: simd_codegen.call(builder, f"llvm.{name}.v{vector.type.count}f32", vector),
    )(lambda vector: definition(vector))


load4, load8, load16, load32, load48, load64 = map(_loader, (4, 8, 16, 32, 48, 64))
load_register = _loader(REGISTER)
copy4, copy16, copy64 = map(_copier, (4, 16, 64))  # (source, start, target, position), without converting to floats
zeros16, zeros64 = map(_zeros, (16, 64))
floor = _float_function("floor", np.floor)
absolute = _float_function("fabs", np.abs)
sqrt = _float_function("sqrt", np.sqrt)
reverse16 = _shuffler(np.arange(16)[::-1])
broadcast_rows = _shuffler(_TILE_COLUMNS)  # repeats 16 values in the four rows of a tile
broadcast_channels = _shuffler(np.arange(16).repeat(3))  # repeats each of 16 values for red, green and blue
evens, odds = (_shuffler(np.arange(first, 32, 2)) for first in (0, 1))  # they undo `interleave`
_INTERLEAVED = np.arange(32).reshape(2, 16).T.ravel()


@compiled_as(
    lambda *_: SimdType(32), lambda builder, first, second: simd_codegen.shuffle(builder, _INTERLEAVED, first, second)
)
def interleave(first: Vector, second: Vector) -> Vector:
    """Return `first[0], second[0], first[1], second[1], ...` for two vectors of 16."""
    return np.concatenate([first, second])[_INTERLEAVED]


@compiled_as(lambda table, *_: loaded_type(table, 16), simd_codegen.gather16)
def gather16(table: Array, indices: Array, start: Any) -> Vector:
    """Return `table[indices[start : start + 16]]`, for a table of floats or int32. No index may be negative."""
    return table[indices[start + _TILE_COLUMNS[:16]]]


@compiled_as(lambda *_: types.none, simd_codegen.prefetch)
def prefetch(array: Array, index: Any) -> None:
    """Ask the processor to fetch a value into its cache. The index may be outside the array."""


@compiled_as(lambda *_: types.UniTuple(SimdType(16), 3), simd_codegen.load_pixels)
def load_pixels(image: Bytes, start: Any) -> tuple[Vector, Vector, Vector]:
    """Load 16 RGB pixels as three vectors: red, green and blue."""
    return tuple(load48(image, start).reshape(16, 3).T)


@compiled_as(lambda *_: types.none, simd_codegen.store_pixels)
def store_pixels(image: Array, start: Any, red: Vector, green: Vector, blue: Vector) -> None:
    """Store three vectors as RGB pixels."""
    store(image, start, np.stack([red, green, blue], axis=1).ravel())


@compiled_as(lambda first, *_: SimdType(4 * first.count, first.element), simd_codegen.concat)
def concat4(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Join four vectors of the same length."""
    return np.concatenate([a, b, c, d])


@compiled_as(lambda *_: SimdType(64), simd_codegen.load_tile)
def load_tile(array: Array, start: Any, stride: Any) -> Vector:
    """Load 16 values from each of four rows, which start `stride` apart."""
    return array[start + stride * _TILE_ROWS + _TILE_COLUMNS].astype(np.float32)


@compiled_as(lambda *_: SimdType(64), simd_codegen.load_column)
def load_column(array: Array, start: Any, stride: Any) -> Vector:
    """Load one float from each of four rows, and repeat it along its row of a tile."""
    return array[start + stride * _TILE_ROWS]


@compiled_as(lambda *_: SimdType(64), simd_codegen.load_pair_column)
def load_pair_column(array: Array, start: Any, stride: Any) -> Vector:
    """Load two floats from each of four rows, and repeat them along their row of a tile."""
    return array[start + stride * _TILE_ROWS + _TILE_COLUMNS % 2]


@compiled_as(lambda *_: types.none, simd_codegen.store)
def store(array: Array, start: Any, vector: Vector) -> None:
    """Store a vector. In a uint8 array, values are truncated and clipped to 0..255. They must be below 2³¹."""
    array[start + np.arange(len(vector))] = to_int(vector).clip(0, 255) if array.dtype == np.uint8 else vector


@compiled_as(lambda *_: types.none, partial(simd_codegen.store_rows, rows=4))
def store_tile(array: Array, start: Any, stride: Any, tile: Vector) -> None:
    """Store a tile in four rows, which start `stride` apart."""
    for row in range(4):
        store(array, start + row * stride, tile[16 * row : 16 * row + 16])


@compiled_as(lambda vector: SimdType(vector.count, "integers"), simd_codegen.to_int)
def to_int(vector: Vector) -> Vector:
    """Convert floats to integers by dropping the fraction."""
    return vector.astype(np.int32)


@compiled_as(lambda _: types.uint64, simd_codegen.to_bitmask)
def to_bitmask(mask: Vector) -> np.uint64:
    """Pack up to 64 booleans into an integer. The first becomes the lowest bit."""
    return np.uint64(sum(1 << int(lane) for lane in np.flatnonzero(mask)))


@compiled_as(lambda _: types.intp, lambda builder, bits: builder.cttz(bits, ir.IntType(1)(1)))
def lowest_set_bit(bits: np.uint64) -> int:
    """Return the position of the lowest bit that is 1. `bits` must not be 0."""
    return (int(bits) & -int(bits)).bit_length() - 1


@compiled_as(lambda _: types.intp, simd_codegen.bit_length)
def bit_length(bits: np.uint64) -> int:
    return int(bits).bit_length()


@compiled_as(lambda array, *_: types.UniTuple(loaded_type(array, 8), 4), simd_codegen.load_transposed)
def load_transposed(array: Array, starts: Array, offset: Any) -> tuple[Vector, Vector, Vector, Vector]:
    """Load four vectors of 8. Element `j` of vector `k` is `array[starts[j] + offset + k]`."""
    return tuple(np.transpose([load4(array, start + offset) for start in starts[:8]]))


@compiled_as(lambda *_: types.UniTuple(SimdType(REGISTER), 6), simd_codegen.load6_transposed)
def load6_transposed(array: Array, starts: Array, offset: Any) -> tuple[Vector, ...]:
    """Like `load_transposed`, but load six registers of floats or bytes. It may read 16 values from each start."""
    return tuple(np.transpose([load16(array, start + offset)[:6] for start in starts[:REGISTER]]))


@compiled_as(last_vector_type, simd_codegen.permute)
def permute(vector: Vector, order: Vector) -> Vector:
    """Return `vector[order]`, for two registers."""
    return vector[order.astype(np.intp)]


@compiled_as(
    last_vector_type,
    lambda builder, vector, rounded: builder.select(
        rounded, simd_codegen.call(builder, f"llvm.rint.v{vector.type.count}f32", vector), vector
    ),
)
def round_if(vector: Vector, rounded: bool) -> Vector:
    """Round to the nearest integer if `rounded` is true."""
    return np.rint(vector) if rounded else vector


@compiled_as(
    lambda mask, first, second: last_vector_type(SimdType(mask.count), first, second),
    lambda builder, *values: builder.select(*simd_codegen.broadcast(builder, *values)),
)
def where(mask: Vector, first: Vector | float, second: Vector | float) -> Vector:
    chosen = np.where(mask, first, second)
    return chosen if chosen.dtype in (bool, np.int32) else chosen.astype(np.float32)


@compiled_as(last_vector_type, lambda builder, first, second: simd_codegen.select(builder, "<", first, second))
def minimum(first: Vector, second: Vector | float) -> Vector:
    return where(first < second, first, second)


@compiled_as(last_vector_type, lambda builder, first, second: simd_codegen.select(builder, ">", first, second))
def maximum(first: Vector, second: Vector | float) -> Vector:
    return where(first > second, first, second)
