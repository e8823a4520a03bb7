"""How kernels are compiled, and the rules that give them the same bits everywhere.

Images are (height, width, channels) arrays. Floats are float32 levels, 0 to 255.

A kernel uses only + − × ÷, square roots, comparisons and rounding, which IEEE 754 fixes to the bit, in a fixed
order: no fastmath, so nothing is fused or reordered. Every conversion is written out, because Numba and NumPy
promote mixed types differently and a kernel must give the same result under NUMBA_DISABLE_JIT=1. Only beside `lanes`
does a Python number become a float32 by itself.

A corruption leaves its image as it is, and returns a new one.
"""

import atexit
import gc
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
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numpy import float32, int32, uint8
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int32]
Indices = NDArray[np.intp]
Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class _Compiler(Compiler):  # type: ignore[misc]
    """Numba's, without two things that take a fifth of its time and change nothing here."""

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        library = self.state.library = codegen.create_library(function.__qualname__)
        library.enable_object_caching()
        # Each function would be optimised alone, and then again with its module.
        library._optimize_functions = lambda module: setattr(module, "data_layout", str(codegen.target_data))
        was_collecting = gc.isenabled()
        gc.disable()  # it would go through Numba's many objects again and again
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


# Kernels are handed their buffers, so they need no reference counting, which would hinder vectorising.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "pipeline_class": _Compiler}


@cache
def _stamp(folder: Path) -> str:
    """A digest of the sources whose helpers a kernel in `folder` may call: those beside it, and those here."""
    sources = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, SciPy included, which takes longer than the loading."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the result on disk."""
    # Numba's cache misses a change to a helper in another file; a name that follows every source does not.
    function.__qualname__ += f"_{_stamp(Path(function.__code__.co_filename).parent)}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    if dispatcher is function:  # the JIT is off
        return function
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # nowhere to write: a private folder still lets the workers share one compilation
        numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="build-c-")
        atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@helper
def byte(level: float32, nearest: bool) -> uint8:
    """Clip, then drop the fraction as ImageNet-C does, or round to `nearest` as MNIST-C does."""
    return uint8(min(max(int32(np.rint(level) if nearest else level), int32(0)), int32(255)))


variable = cast(type[int], np.intp)  # a constant goes through this, or Numba compiles the callee again for each value
at = np.uintp  # an index known not to be negative, which spares Numba's test for one
