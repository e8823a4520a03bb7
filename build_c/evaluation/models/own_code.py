"""Users' own code: a name in a file or module, a function that builds a model, and a function of a batch."""

import importlib
import inspect
import re
import sys
from contextlib import nullcontext
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from build_c.errors import UsageError
from build_c.evaluation.models.model import Batch, Model, Placement, failing_as
from build_c.evaluation.models.wanted import Wanted

_ADDRESS = re.compile(r"(?!hf_hub:)(.+\.py|[\w.]+):([\w.]+)")


def is_address(wanted: Wanted) -> bool:
    return wanted.is_named and (wanted.source.endswith(".py") or bool(_ADDRESS.fullmatch(wanted.source)))


def imported(address: str) -> Any:
    if not (match := _ADDRESS.fullmatch(address)):
        raise UsageError(f"Name the function or module in {address}, as in {address}:model.")
    module, attribute = match.groups()
    file = Path(module).expanduser().resolve() if module.endswith(".py") else None
    sys.path.insert(0, str(file.parent if file else Path.cwd()))
    with failing_as(f"Cannot load {address}", UsageError):
        return reduce(getattr, attribute.split("."), _run_file(file) if file else importlib.import_module(module))


def _run_file(file: Path) -> ModuleType:
    """Always from its text: `import` might find a namesake, or the file as it was before an edit."""
    namesake = sys.modules.get(file.stem)
    is_free = namesake is None or getattr(namesake, "__file__", None) == str(file)
    module = ModuleType(file.stem if is_free else f"{file.stem}_for_build_c")
    code = compile(file.read_bytes(), file, "exec")
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(code, vars(module))
    return module


def is_factory(wanted: Wanted) -> bool:
    """A class, or a function that has no place for a batch: `build()`, or `build(pretrained=True)`."""
    default = _first_default(wanted.source)
    return isinstance(wanted.source, type) or (default is not None and default is not inspect.Parameter.empty)


def _first_default(function: Any) -> object:
    """What a function takes if it is given no batch: `empty` if it must have one, and () if it can take none."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # no function, or a compiled one
        return inspect.Parameter.empty
    return next((each.default for each in parameters if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)), ())


def built(wanted: Wanted) -> Any:
    if isinstance(wanted.source, type):
        raise UsageError(f"{wanted.name} is a class; give an instance of it, with its weights loaded.")
    with failing_as(f"{wanted.name} takes no batch, so it was called to build a model, and failed", UsageError):
        model = wanted.source()
    if not callable(model):
        raise UsageError(f"{wanted.name} takes no batch of images, and returns no model but {type(model).__name__}.")
    return model


def function_model(wanted: Wanted) -> Model:
    function, name = wanted.source, wanted.name
    if wanted.placement != Placement():
        raise UsageError(f"{name} is a function, which chooses its own device and precision; leave those options out.")

    advice = "name the model itself, or a function without parameters that returns it"
    may_build = _first_default(function) is None

    def run(batch: Batch) -> Any:
        with failing_as(f"{name} failed on a batch (if it builds a model, {advice})") if may_build else nullcontext():
            answer = function(batch)
        if callable(answer):
            raise UsageError(f"{name} builds a model, and answers no batch; {advice}.")
        return answer

    def reset() -> None:
        with failing_as(f"{name} failed in reset()"):
            function.reset()

    return Model(name, "", run, reset=reset if callable(getattr(function, "reset", None)) else None)
