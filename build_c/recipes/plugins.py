"""Plugins: Python files that add a user's own corruptions to a recipe.

A manifest records the hash and the parameters of a plugin (a `Plugin`), but never its code (a `PluginFile`).
A file is run only if the user gave it with `--plugin`.
"""

import functools
import hashlib
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self, TypeVar, cast, overload

import numpy as np
from PIL import Image

from build_c.console import log, warn
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.manifest import Parameters, Plugin
from build_c.recipes.parameters import AnyOfType, Parameter, check_values, severities_for
from build_c.recipes.recipe import (
    PLUGIN,
    Corruption,
    Kernel,
    KernelError,
    Pixels,
    Recipe,
    check_corruption_name,
    check_result,
)

if TYPE_CHECKING:
    from build_c.corruptions.stream import Rng

MAX_FILE_BYTES = 10_000_000
_PARAMETERS = "build_c_parameters"  # the attribute that the decorator sets on a function
_RUN_LOCK = threading.RLock()  # a Dask worker runs tasks in several threads

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def corruption(function: Function, /) -> Function: ...
@overload
def corruption(**parameters: object) -> Callable[[Function], Function]: ...
def corruption(function: Function | None = None, /, **parameters: object) -> Function | Callable[[Function], Function]:
    """Decorate a function in a plugin file, to make it a corruption with the same name.

    The function is called as `function(image, random, **parameters)`. `image` is a uint8 array of shape (H, W, 3),
    and `random` is a `numpy.random.Generator`. It must return an array of the same type and shape.

    Args:
        function: The function, when the decorator is used without parentheses.
        **parameters: Each is a list with one value for each severity, or a single value for all severities.

    Example:
        >>> @corruption(rows=[2, 4, 8, 16, 32])
        ... def black_rows(image, random, rows):
        ...     image[random.integers(len(image), size=rows)] = 0
        ...     return image
    """

    def decorate(function: Function) -> Function:
        if not callable(function):
            raise UsageError("Parameters need names, as in @build_c.corruption(drops=[20, 50, 100, 200, 400]).")

        @functools.wraps(function)  # a new function, because one function may be decorated twice
        def decorated(*arguments: Any, **keywords: Any) -> Any:
            return function(*arguments, **keywords)

        setattr(decorated, _PARAMETERS, parameters)
        return cast(Function, decorated)

    return decorate if function is None else decorate(function)


class PluginModule(NamedTuple):
    """A plugin that has been run: its decorated functions, and the modules that it imported from its own folder."""

    functions: dict[str, Callable[..., Any]]
    local_imports: list[str]


@dataclass(frozen=True)
class PluginFile:
    """The source code of a plugin. Workers receive this object, so they run exactly the code that was hashed."""

    path: Path
    sha256: str
    source: str = field(repr=False, compare=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file without running it. Line endings and a byte order mark do not change the hash."""
        path = path.expanduser()
        if path.is_dir():
            raise UsageError(f"{path} is a folder, but --plugin takes a Python file.")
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

    def run(self) -> PluginModule:
        """Run the file. This happens only once in each process."""
        with _RUN_LOCK:
            return _run_once(self)

    def describe_error(self, error: BaseException) -> str:
        """Describe an exception, with the last line of this file in its traceback."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(self.path)]
        return f"{type(error).__name__}: {error}".rstrip(": .") + (f" (line {lines[-1]})" if lines else "")


@functools.cache
def _run_once(file: PluginFile) -> PluginModule:
    module, folder = ModuleType(f"build_c_plugin_{file.sha256[:16]}"), file.path.parent
    module.__file__ = str(file.path)
    sys.modules[module.__name__] = module  # dataclasses and pickle look for it there
    imported_before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(file.source, file.path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise UsageError(f"The plugin {file.name} cannot be loaded: {file.describe_error(error)}.") from error
    finally:
        sys.path.remove(str(folder))
        local_imports = _unload_modules_in(folder, sys.modules.keys() - imported_before)
    functions: dict[str, Callable[..., Any]] = {}
    for name, value in vars(module).items():
        is_decorated = callable(value) and inspect.getattr_static(value, _PARAMETERS, None) is not None
        if is_decorated and value not in functions.values():
            functions[name] = value
    return PluginModule(functions, local_imports)


def _unload_modules_in(folder: Path, modules: set[str]) -> list[str]:
    """Remove those `modules` that came from `folder`, because another plugin may have its own with the same name."""
    local = []
    for name in sorted(modules):
        spec = getattr(sys.modules[name], "__spec__", None)
        locations = (spec.submodule_search_locations or [spec.origin]) if spec else []
        if "." not in name and any(location and Path(location).parent == folder for location in locations):
            local.append(name)
    for name in modules:
        if name.partition(".")[0] in local:
            del sys.modules[name]
    return local


_TESTED_KERNELS: set["PluginKernel"] = set()


@dataclass(frozen=True)
class PluginKernel:
    """A plugin's function as a kernel. The function always sees three channels, and gets a NumPy generator."""

    file: PluginFile
    name: str

    def __call__(self, image: Pixels, rng: "Rng", /, **parameters: object) -> Pixels:
        seed = rng.bits(8).tolist()
        result = self._call(image, seed, parameters)
        if self not in _TESTED_KERNELS:
            _TESTED_KERNELS.add(self)
            if not np.array_equal(result, self._call(image, seed, parameters)):
                warn(
                    f"{self} gives two results for the same image and seed, so nobody can rebuild it. "
                    "It should take random numbers only from its second argument, and keep no state."
                )
        return result if image.shape[2] == 3 else np.array(Image.fromarray(result).convert("L"))[..., None]

    def __str__(self) -> str:
        return f"{self.name} of the plugin {self.file.name}"

    def _call(self, image: Pixels, seed: list[int], parameters: dict[str, object]) -> Pixels:
        copy = image.copy() if image.shape[2] == 3 else image.repeat(3, axis=2)  # other variants share the image
        function = self.file.run().functions[self.name]
        folder = str(self.file.path.parent)
        sys.path.append(folder)  # for imports inside the function
        try:
            result = function(copy, np.random.Generator(np.random.PCG64(seed)), **parameters)
        except (Exception, SystemExit) as error:
            raise KernelError(f"The corruption {self} raised {self.file.describe_error(error)}.") from error
        finally:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
        return check_result(result, (*image.shape[:2], 3), str(self))


def read_plugins(paths: Iterable[Path]) -> dict[str, PluginFile]:
    """Read plugin files without running them, and return them by hash."""
    return {file.sha256: file for file in map(PluginFile.read, paths)}


def add_plugins(recipe: Recipe, files: Iterable[PluginFile]) -> Recipe:
    """Run the files, and add their corruptions to a recipe. The order of the files does not matter."""
    for file in sorted(files, key=lambda file: list(_record(file).corruptions)):
        recipe = add_plugin(recipe, _record(file), file)
    return recipe


def add_plugin(recipe: Recipe, plugin: Plugin, file: PluginFile | None) -> Recipe:
    """Add a plugin's corruptions without running it. Without the `file`, they can be listed but not computed."""
    if recipe.frames:
        raise UsageError(f"A plugin corrupts still images, and the {recipe.name} recipe makes sequences.")
    added = []
    for name, declared in plugin.corruptions.items():
        _check_name(recipe, plugin, name)
        parameters, severities = {}, severities_for(declared.values())
        for parameter, given in declared.items():
            values = check_values(f"{name}.{parameter}", given, AnyOfType(), len(severities))
            types = tuple(dict.fromkeys(map(AnyOfType.type_of, values)))
            parameters[parameter] = Parameter(given, AnyOfType(types))
        kernel: Kernel = PluginKernel(file, name) if file else _missing_kernel
        added.append(Corruption(name, kernel, parameters, group=PLUGIN, severities=severities))
    return replace(recipe, corruptions=(*recipe.corruptions, *added), plugins=(*recipe.plugins, plugin))


def check_plugin_files(recorded: Sequence[Plugin], needed: Sequence[str], files: dict[str, PluginFile]) -> None:
    """Check that `files` are plugins of a manifest, and that they provide the `needed` corruptions.

    A file is run only after its hash has been found in the manifest.
    """
    for file in files.values():
        if not recorded:
            raise UsageError(f"This dataset was built without a plugin, but --plugin gives {file.name}. Leave it out.")
        if not any(plugin.sha256 == file.sha256 for plugin in recorded):
            raise BuildCError(
                f"The plugin {file.path} is a different file from the one that the dataset was built with: its "
                f"SHA-256 is {file.sha256}, but the manifest has {_list_plugins(recorded)}."
            )
    missing = [plugin for plugin in recorded if plugin.sha256 not in files and plugin.corruptions.keys() & needed]
    if missing:
        names = [name for plugin in missing for name in plugin.corruptions if name in needed]
        raise UsageError(
            f"{some_of(names)} must be computed by the plugin {_list_plugins(missing)}. A manifest never runs code: "
            "get the file from the dataset's author, read it, and give it with --plugin. Or choose other --corruptions."
        )
    for plugin in recorded:
        if plugin.sha256 in files and _parameter_names(plugin) != _parameter_names(_record(files[plugin.sha256])):
            raise BuildCError(f"The plugin {plugin.name} declares other corruptions or parameters than the manifest.")


@functools.cache
def _record(file: PluginFile) -> Plugin:
    """Run a file, and return what a manifest records about it."""
    functions, local_imports = file.run()
    if not functions:
        raise UsageError(f"The plugin {file.name} has no function decorated with @build_c.corruption(...).")
    if local_imports:
        log.info(f"{file.name} imports {some_of(local_imports)} from its folder. Its hash covers only the file itself.")
    try:
        corruptions = {name: _check_parameters(name, function) for name, function in functions.items()}
    except UsageError as error:
        raise UsageError(f"In the plugin {file.name}, {error.message}") from None
    return Plugin(file.name, file.sha256, corruptions)


def _check_parameters(name: str, function: Callable[..., Any]) -> Parameters:
    """Return the parameters of a decorated function, as a manifest stores them."""
    declared = {parameter: _to_python(given) for parameter, given in getattr(function, _PARAMETERS).items()}
    try:
        inspect.signature(function).bind("image", "random", **declared)
    except TypeError as error:
        arguments = ", ".join(["image", "random", *declared])
        raise UsageError(f"{name} cannot be called as {name}({arguments}): {error}.") from None
    count = len(severities_for(declared.values()))
    parameters: Parameters = {}
    for parameter, given in declared.items():
        values = check_values(f"{name}.{parameter}", given, AnyOfType(), count)
        parameters[parameter] = values if isinstance(given, list) else values[0]
    return parameters


def _to_python(value: object) -> object:
    """Convert NumPy numbers to Python numbers, and arrays, ranges and tuples to lists."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_to_python(item) for item in value] if isinstance(value, list | tuple | range) else value


def _check_name(recipe: Recipe, plugin: Plugin, name: str) -> None:
    try:
        check_corruption_name(name, recipe.families)
    except UsageError as error:
        raise UsageError(f"{plugin.name}: {error.message}") from None
    if name in recipe.by_name:
        others = [other.name for other in recipe.plugins if name in other.corruptions]
        owner = f"the plugin {others[0]}" if others else f"the {recipe.name} recipe"
        raise UsageError(f"{plugin.name}: A corruption cannot be called {name!r}, because {owner} has one already.")


def _parameter_names(plugin: Plugin) -> dict[str, set[str]]:
    return {name: set(parameters) for name, parameters in plugin.corruptions.items()}


def _list_plugins(plugins: Iterable[Plugin]) -> str:
    return some_of([f"{plugin.name!r} (SHA-256 {plugin.sha256})" for plugin in plugins])


def _missing_kernel(*_arguments: object, **_parameters: object) -> NoReturn:
    raise UsageError("That corruption comes from a plugin; give its file with --plugin.")
