"""How the kernels are compiled with Numba, and the rules that make them give the same bits on every machine.

1. Use only + − × ÷, square roots, comparisons and rounding. IEEE 754 defines these to the last bit. Take any other
   function from `portable`.
2. Add terms in a fixed order. There is no fastmath, so the compiler never fuses or reorders operations.
3. Write out every type conversion. Numba and NumPy promote mixed types differently, and a kernel must give the same
   result with NUMBA_DISABLE_JIT=1. The one exception: next to a `simd` vector, a Python number becomes a float32.
4. Allocate nothing inside a kernel. The caller passes in every array, including the output.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy import float32, int32, uint8
from numpy.typing import NDArray

from build_c.corruptions.compiler import Compiler, KernelCache

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int32]
Indices = NDArray[np.intp]
Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting (_nrt) is off. It would get in the way of vectorisation.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": Compiler}


@cache
def _source_hash(folder: Path) -> str:
    """Hash the source files whose functions a kernel in `folder` may call: those in `folder`, and those here."""
    sources = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


def kernel(function: Function) -> Function:
    """Decorate a function that Python calls. It is compiled at its first use, and cached on disk."""
    # Numba's cache does not notice changes in other files. So the cached name includes a hash of them all.
    function.__qualname__ += f"_{_source_hash(Path(function.__code__.co_filename).parent)}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    if dispatcher is function:  # the JIT is off
        return function
    try:
        dispatcher._cache = KernelCache(function)
    except RuntimeError:  # no writable cache: with a temporary folder, the workers still share one compilation
        numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="build-c-")
        atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Decorate a function that only kernels call. It is compiled into each of its callers."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@inline
def to_uint8(level: float32, rounded: bool) -> uint8:
    """Clip a level to 0..255 and convert it. The fraction is dropped, unless `rounded` is true."""
    return uint8(min(max(int32(np.rint(level) if rounded else level), int32(0)), int32(255)))


# Wrap a constant argument in this. Otherwise Numba compiles the called function again for each value.
runtime_int = cast(type[int], np.intp)

# `a[at(i)]` means `a[i]` for an `i` that is never negative. It is faster, because Numba skips the test for that.
at = np.uintp
