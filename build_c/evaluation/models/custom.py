"""Models from users' own code: `file.py:name`, a function that builds a model, and a function of a batch."""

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
from build_c.evaluation.models.model import Images, Model, ModelSpec, report_errors

_CODE_ADDRESS = re.compile(r"(?!hf_hub:)(.+\.py|[\w.]+):([\w.]+)")  # `hf_hub:` begins a name in timm
_FACTORY_ADVICE = "name the model itself, or a function without parameters that returns it"


class FunctionModel(Model):
    """A function of a uint8 batch. It may have a `reset` method."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        options = "device", "precision", "normalize", "input_size", "mode"
        spec.refuse_options(*options, reason="is a function, so it gets uint8 images and decides the rest itself")
        self._function = spec.source
        first = _first_parameter(spec.source)
        self._may_be_factory = first is not None and first.default is None  # such as `resnet(weights=None)`

    def predict(self, images: Images) -> Any:
        context = f"{self.name} failed on a batch (if it builds a model, {_FACTORY_ADVICE})"
        with report_errors(context) if self._may_be_factory else nullcontext():
            output = self._function(images)
        if callable(output):
            raise UsageError(f"{self.name} returns a model, not outputs for a batch; {_FACTORY_ADVICE}.")
        return output

    @property
    def can_reset(self) -> bool:
        return callable(getattr(self._function, "reset", None))

    def reset(self) -> None:
        if self.can_reset:
            with report_errors(f"{self.name} failed in reset()"):
                self._function.reset()


def is_code_address(spec: ModelSpec) -> bool:
    """Return whether the model is given as `file.py:name` or `module:name`."""
    return spec.is_name and (spec.source.endswith(".py") or bool(_CODE_ADDRESS.fullmatch(spec.source)))


def import_object(address: str) -> Any:
    """Return the object that `file.py:name` or `module:name` stands for."""
    match = _CODE_ADDRESS.fullmatch(address)
    if not match:
        raise UsageError(f"Name the function or module in {address}, as in {address}:model.")
    module_name, attribute = match.groups()
    with report_errors(f"Cannot load {address}", UsageError):
        if module_name.endswith(".py"):
            module = _run_file(Path(module_name).expanduser().resolve())
        else:
            sys.path.insert(0, str(Path.cwd()))
            module = importlib.import_module(module_name)
        return reduce(getattr, attribute.split("."), module)


def _run_file(file: Path) -> ModuleType:
    """Run the file as it is now. `import` might find another module of that name, or the file before an edit."""
    sys.path.insert(0, str(file.parent))
    existing = sys.modules.get(file.stem)
    is_name_free = existing is None or getattr(existing, "__file__", None) == str(file)
    module = ModuleType(file.stem if is_name_free else f"{file.stem}_for_build_c")
    code = compile(file.read_bytes(), file, "exec")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return module


def is_factory(spec: ModelSpec) -> bool:
    """Return whether the source is a class, or a function that takes no batch: `build()`, `build(pretrained=True)`."""
    if isinstance(spec.source, type):
        return True
    first = _first_parameter(spec.source)
    return first is None or (first.default is not None and first.default is not first.empty)


def call_factory(spec: ModelSpec) -> Any:
    """Call a function that builds a model, and return the model."""
    if isinstance(spec.source, type):
        raise UsageError(f"{spec.name} is a class; give an instance of it, with its weights loaded.")
    with report_errors(f"{spec.name} takes no batch, so it was called to build a model, and failed", UsageError):
        model = spec.source()
    if not callable(model):
        raise UsageError(f"{spec.name} takes no batch of images, and returns {type(model).__name__}, not a model.")
    return model


def _first_parameter(function: Any) -> inspect.Parameter | None:
    """Return the parameter that would receive the batch, or None if there is none."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a compiled function shows no signature
        return inspect.Parameter("batch", inspect.Parameter.POSITIONAL_ONLY)
    return next((each for each in parameters if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)), None)
