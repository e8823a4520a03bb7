"""Processor instructions that only the encoders need. As in `simd`, the Python version runs when the JIT is off."""

from typing import Any

from llvmlite import ir
from numba import types
from numpy import uint64

from build_c.corruptions.jit import Bytes
from build_c.corruptions.simd_codegen import compiled_as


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
