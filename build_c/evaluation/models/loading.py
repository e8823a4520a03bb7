"""From what a user names or hands over to a `Model`."""

import importlib
import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from build_c import checks
from build_c.errors import BuildCError, UsageError
from build_c.evaluation.models.model import Model, Placement, one_line

# An evaluator's way to run a transformers model: (id, folder or the network itself; name; placement; clean-up) → Model.
Pretrained = Callable[[Any, str, Placement, ExitStack], Model]


def name_of(model: object) -> str:
    if isinstance(model, str | os.PathLike):
        return checks.path_text("The model", model)
    return str(getattr(model, "name_or_path", "") or getattr(model, "__name__", type(model).__name__))


@contextmanager
def loaded(model: object, placement: Placement, pretrained: Pretrained) -> Iterator[Model]:
    """A caller's own network is afterwards as it was, in its mode and on its device."""
    name = name_of(model)
    with ExitStack() as restoring:
        if not isinstance(model, str | os.PathLike):
            yield _from_object(model, name, placement, pretrained, restoring, is_callers=True)
        elif match := re.fullmatch(r"(?!hf_hub:)(.+\.py|[\w.]+):([\w.]+)", name):
            found = _imported(name, *match.groups())
            yield _from_object(found, name, placement, pretrained, restoring, is_callers=False)
        elif name.endswith(".py"):
            raise UsageError(f"Name the function or module in {name}, as in {name}:model.")
        elif _is_for_transformers(name):
            _require("transformers", name)
            yield pretrained(name, name, placement, restoring)
        else:
            _require("timm", name)
            from build_c.evaluation.models.timm_models import timm_model

            yield timm_model(name, placement, restoring)


def _from_object(
    model: Any, name: str, placement: Placement, pretrained: Pretrained, restoring: ExitStack, *, is_callers: bool
) -> Model:
    torch = sys.modules.get("torch")
    if torch and isinstance(model, type) and issubclass(model, torch.nn.Module):
        raise UsageError(f"{name} is a class; give an instance of it, with its weights loaded.")
    if torch and isinstance(model, torch.nn.Module):
        from build_c.evaluation.models.networks import module_model, where_it_is

        placement = where_it_is(model, placement) if is_callers else placement
        if getattr(model, "name_or_path", "") and "transformers" in sys.modules:
            return pretrained(model, name, placement, restoring)
        return module_model(model, name, placement, restoring)
    if not callable(model):
        raise UsageError(f"{name} is neither a torch.nn.Module nor a function of a batch of images.")
    if placement != Placement():
        raise UsageError(f"{name} is a function, which chooses its own device and precision; leave those options out.")
    return Model(name, "", model)


def _imported(name: str, module: str, attribute: str) -> Any:
    file = Path(module).expanduser().resolve() if module.endswith(".py") else None
    sys.path.insert(0, str(file.parent if file else Path.cwd()))
    try:
        return reduce(getattr, attribute.split("."), _run_file(file) if file else importlib.import_module(module))
    except Exception as error:
        raise UsageError(f"Cannot load {name}: {one_line(error)}") from error


def _run_file(file: Path) -> ModuleType:
    """Always from its text: `import` might find a namesake, or the file as it was before an edit."""
    namesake = sys.modules.get(file.stem)
    is_free = namesake is None or getattr(namesake, "__file__", None) == str(file)
    module = ModuleType(file.stem if is_free else f"{file.stem}_for_build_c")
    code = compile(file.read_bytes(), file, "exec")
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(code, vars(module))
    return module


def _is_for_transformers(name: str) -> bool:
    """Both libraries keep a config.json, in which only timm names an `architecture`."""
    config = Path(name, "config.json")
    if not config.is_file():
        if Path(name).exists() and "/" in name:
            raise UsageError(f"{name} is no model folder, as it has no config.json; load weights in a file.py:name.")
        if "/" not in name or ":" in name:
            return False
        _require("torch", name)
        from huggingface_hub import hf_hub_download

        repository, _, revision = name.partition("@")
        try:
            config = Path(hf_hub_download(repository, config.name, revision=revision or None))
        except Exception as error:
            raise BuildCError(f"{name} is no folder, and cannot be had from the Hub: {one_line(error)}") from error
    try:
        return "architecture" not in json.loads(config.read_bytes())
    except (ValueError, TypeError) as error:
        raise UsageError(f"{config} is damaged: {error}.") from error


def _require(library: str, name: str) -> None:
    for each in (library, "torch"):
        if not importlib.util.find_spec(each):
            raise UsageError(
                f"{name} is not module:function, and a pretrained model needs build-c's [eval] extra: "
                f"pip install {each}."
            )
