"""A user's own corruptions: marking a function, running its file, and calling it as a kernel."""

import functools
import hashlib
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, cast, overload

import numpy as np
from PIL import Image

from build_c.console import warn
from build_c.errors import BuildCError, UsageError
from build_c.recipes.recipe import Pixels

if TYPE_CHECKING:
    from build_c.corruptions.stream import Draws

MAX_FILE_BYTES = 10_000_000
_MARK = "build_c_strengths"

Function = TypeVar("Function", bound=Callable[..., Any])


class PluginError(BuildCError):
    """A plugin failed, or gave a wrong result. Whoever knows the image adds its name."""


@overload
def corruption(function: Function, /) -> Function: ...
@overload
def corruption(**strengths: object) -> Callable[[Function], Function]: ...
def corruption(function: Function | None = None, /, **strengths: object) -> Function | Callable[[Function], Function]:
    """Mark a function in a file given to `--plugin` as a corruption of the same name.

    Each strength is a list with a value for each severity, or one value for all. The function is called as
    `function(image, random, **strengths)`, with a uint8 H×W×3 array and a `numpy.random.Generator`, and returns such
    an array. It can still be called directly.
    """

    def mark(function: Function) -> Function:
        if not callable(function):
            raise UsageError("Strengths need names, as in @build_c.corruption(drops=[20, 50, 100, 200, 400]).")

        @functools.wraps(function)  # a new function, since one may be marked twice with other strengths
        def marked(*arguments: Any, **keywords: Any) -> Any:
            return function(*arguments, **keywords)

        setattr(marked, _MARK, strengths)
        return cast(Function, marked)

    return mark if function is None else mark(function)


class Marked(NamedTuple):
    function: Callable[..., Any]
    strengths: dict[str, object]


class Contents(NamedTuple):
    """`helpers` are the modules that a plugin imported from its own folder."""

    marked: dict[str, Marked]
    helpers: list[str]


@dataclass(frozen=True)
class PluginFile:
    """It carries its source, so that a worker needs no file and runs what was hashed."""

    path: Path
    sha256: str
    source: str = field(repr=False, compare=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Nothing is run. Line ends and a byte order mark are outside the hash, as they mean nothing to Python."""
        path = path.expanduser()
        if not path.is_file():
            raise UsageError(f"There is no plugin file {path}.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for a plugin.")
        try:
            source = decode_source(path.read_bytes())
        except (SyntaxError, UnicodeError, LookupError):
            raise UsageError(f"The plugin {path} is not Python source in UTF-8; save it in that encoding.") from None
        return cls(path.absolute(), hashlib.sha256(source.encode()).hexdigest(), source)

    @property
    def name(self) -> str:
        return self.path.name.encode(errors="replace").decode()

    def contents(self) -> Contents:
        """Runs the file, once in each process."""
        with _RUNNING:
            return _run(self)

    def describe(self, error: BaseException) -> str:
        """An exception, with the innermost line of this file that led to it."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(self.path)]
        return f"{type(error).__name__}: {error}".rstrip(": .") + (f" (line {lines[-1]})" if lines else "")


_RUNNING = threading.RLock()  # a Dask worker runs tasks in several threads


@functools.cache
def _run(file: PluginFile) -> Contents:
    module, folder, known = ModuleType(f"build_c_plugin_{file.sha256[:16]}"), file.path.parent, set(sys.modules)
    module.__file__ = str(file.path)
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
    known.add(module.__name__)
    sys.path.insert(0, str(folder))
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(file.source, file.path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise PluginError(f"The plugin {file.name} cannot be loaded: {file.describe(error)}.") from error
    finally:
        sys.path.remove(str(folder))
        helpers = _forget_modules_in(folder, known)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # for imports inside its functions
    names: dict[Callable[..., Any], str] = {}
    for name, value in vars(module).items():
        if callable(value) and inspect.getattr_static(value, _MARK, None) is not None:
            names.setdefault(value, name)
    return Contents({name: Marked(function, getattr(function, _MARK)) for function, name in names.items()}, helpers)


def _forget_modules_in(folder: Path, known: set[str]) -> list[str]:
    """Drop those just imported from there, so that another plugin's helper of the same name is its own."""
    new = sys.modules.keys() - known
    helpers = []
    for name in sorted(new):
        spec = getattr(sys.modules[name], "__spec__", None)
        places = spec and (spec.submodule_search_locations or [spec.origin])
        if "." not in name and any(place and Path(place).parent == folder for place in places or ()):
            helpers.append(name)
    for name in new:
        if name.partition(".")[0] in helpers:
            del sys.modules[name]
    return helpers


_TRIED: set["PluginKernel"] = set()


@dataclass(frozen=True)
class PluginKernel:
    file: PluginFile
    name: str

    def __call__(self, image: Pixels, draws: "Draws", /, nearest: bool, **strengths: object) -> Pixels:
        seed = draws.bits(8).tolist()
        result = self._result(image, seed, strengths)
        if self not in _TRIED:
            _TRIED.add(self)
            if not np.array_equal(result, self._result(image, seed, strengths)):
                warn(
                    f"{self} gives two results for one image and seed, so nobody can rebuild it. "
                    "It should draw only from its second argument, and keep no state."
                )
        return result if image.shape[2] == 3 else np.array(Image.fromarray(result).convert("L"))[..., None]

    def __str__(self) -> str:
        return f"{self.name} of the plugin {self.file.name}"

    def _result(self, image: Pixels, seed: list[int], strengths: dict[str, object]) -> Pixels:
        # Copies both ways: other variants share the image, and the plugin may use its result's memory again.
        own = image.copy() if image.shape[2] == 3 else image.repeat(3, axis=2)
        function, shape = self.file.contents().marked[self.name].function, own.shape
        try:
            result = function(own, np.random.Generator(np.random.PCG64(seed)), **strengths)
        except (Exception, SystemExit) as error:
            raise PluginError(f"The corruption {self} raised {self.file.describe(error)}.") from error
        if isinstance(result, np.ndarray) and (result.dtype, result.shape) == (np.uint8, shape):
            return np.array(result, order="C")
        if isinstance(result, np.ndarray):
            found = f"a {result.dtype} array of shape {result.shape}"
        else:
            found = "None" if result is None else f"a {type(result).__module__}.{type(result).__name__}"
        raise PluginError(f"The corruption {self} must return a uint8 array of shape {shape}, but returned {found}.")
