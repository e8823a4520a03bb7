"""Numba's compiler and cache, changed so that the first run is shorter. You do not need this file to write a kernel."""

import gc
import hashlib
import operator
import pickle
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numba
from numba.core import compiler, typed_passes, types, untyped_passes
from numba.core.caching import FunctionCache
from numba.core.types.misc import unliteral
from numba.extending import lower_builtin

from build_c.corruptions.loops import keep_rolled

# It is called with the name of a kernel's cache file, if there is no such file yet. It may raise to stop the call.
before_compiling: ContextVar[Callable[[str], object]] = ContextVar("before_compiling", default=lambda _: None)

# These are for `with`, closures and array expressions, which kernels do not use.
_UNUSED_PASSES = (untyped_passes.WithLifting, untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites)


class Compiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's compiler without the work that does not change the result."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        library = self.state.library = codegen.create_library(function.__qualname__)
        library.enable_object_caching()
        # Numba optimises each function alone, and then again with its module. Once is enough.
        library._optimize_functions = lambda module: setattr(module, "data_layout", str(codegen.target_data))
        library.add_ir_module = lambda module: type(library).add_ir_module(library, keep_rolled(module))
        was_collecting, get_call_type = gc.isenabled(), _Function.get_call_type
        gc.disable()  # the collector would scan Numba's many objects again and again
        _Function.get_call_type = _remembered_call_type  # Numba's lock keeps other threads from compiling
        try:
            return super().compile_extra(function)
        finally:
            _Function.get_call_type = get_call_type
            if was_collecting:
                gc.enable()


_Function: Any = types.BaseFunction
_numbas_call_type = _Function.get_call_type
_calls: dict[tuple[Any, ...], tuple[Any, Any] | str] = {}  # a signature and its implementation, or an error's text


def _remembered_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    """Numba tries dozens of definitions for each `+` or `[]`, several times over, and remembers nothing."""
    key = function, tuple(arguments), tuple(dict(keywords).items())
    if key not in _calls:
        try:
            _calls[key] = _resolve_call(function, context, arguments, keywords)
        except numba.TypingError as error:
            _calls[key] = str(error)
    if isinstance(found := _calls[key], str):
        raise numba.TypingError(found)
    signature, implementation = found
    function._impl_keys[signature.args] = implementation
    return signature


def _resolve_call(function: Any, context: Any, arguments: Any, keywords: Any) -> tuple[Any, Any]:
    """For `min` and `max` of numbers, Numba would compile a whole function for each combination of types."""
    numbers = [unliteral(each) for each in arguments if isinstance(each, types.Number)]
    if function.typing_key in _EXTREMES and len(numbers) == len(arguments) == 2:
        result = context.unify_types(*numbers)
        return result(result, result), _EXTREMES[function.typing_key]
    signature = _numbas_call_type(function, context, arguments, keywords)
    return signature, function.get_impl_key(signature)


def _extreme(comparison: Callable[[Any, Any], bool]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second = values
        is_second = context.get_function(comparison, types.boolean(*signature.args))(builder, (second, first))
        return builder.select(is_second, second, first)

    lower_builtin(lower, types.Number, types.Number)(lower)
    return lower


_EXTREMES = {min: _extreme(operator.lt), max: _extreme(operator.gt)}


class KernelCache(FunctionCache):  # type: ignore[misc]
    """A file for each signature and processor. Numba's own index can mix them up if two processes write at once."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a compiled kernel. Numba's own method first imports SciPy and more, which takes longer than loading."""
        name = self._file_name(signature, context.codegen())
        try:
            return self._impl.rebuild(context, self._cache_file._load_data(name))
        except (OSError, EOFError, pickle.UnpicklingError):  # missing, or cut by a crash
            pass
        before_compiling.get()(name)
        return None

    def _save_overload(self, signature: Any, result: Any) -> None:
        if self._impl.check_cachable(result):
            self._impl.locator.ensure_cache_path()
            self._cache_file._save_data(self._file_name(signature, result.codegen), self._impl.reduce(result))

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = hashlib.sha256(f"{numba.__version__} {self._index_key(signature, codegen)}".encode()).hexdigest()
        return f"{self._impl.filename_base}.{key[:16]}.nbc"
