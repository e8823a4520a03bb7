"""The kinds of model, and the way from what a user names or hands over to a `Model`."""

import importlib.util
import os
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from build_c import checks
from build_c.errors import UsageError
from build_c.evaluation.models import own_code
from build_c.evaluation.models.model import Model, Placement
from build_c.evaluation.models.wanted import Wanted


@dataclass(frozen=True)
class ModelKind:
    """`load` gives the `Model`, which says how it is fed, its fingerprint and the classes that it names.

    A loader that `needs` libraries is given as "module:function", so that they are imported only for this kind.
    """

    name: str
    recognises: Callable[[Wanted], bool]
    load: Callable[[Wanted], Model] | str
    needs: tuple[str, ...] = ()


def _from_code(wanted: Wanted) -> Model:
    return _load(replace(wanted, source=own_code.imported(wanted.source)))


def _from_factory(wanted: Wanted) -> Model:
    return _load(replace(wanted, source=own_code.built(wanted), is_callers=False))


def _is_zero_shot(wanted: Wanted) -> bool:
    config = wanted.config or {}
    has_own_classes = "ForImageClassification" in str(config.get("architectures"))
    return config.get("model_type") in ("clip", "siglip") and not has_own_classes


def _is_of_transformers(wanted: Wanted) -> bool:
    """Both libraries keep a config.json, in which only timm names an `architecture`."""
    return wanted.config is not None and "architecture" not in wanted.config


# The first that recognises a model loads it.
MODEL_KINDS = [
    ModelKind("file.py:name", own_code.is_address, _from_code),
    ModelKind("CLIP or SigLIP", _is_zero_shot, f"{__package__}.zero_shot:load", ("transformers", "torch")),
    ModelKind(
        "transformers", _is_of_transformers, f"{__package__}.transformers_models:load", ("transformers", "torch")
    ),
    ModelKind("timm", lambda wanted: wanted.is_named, f"{__package__}.timm_models:load", ("timm", "torch")),
    ModelKind("module", lambda wanted: wanted.is_module, f"{__package__}.networks:load"),
    ModelKind("factory", own_code.is_factory, _from_factory),
    ModelKind("function", lambda wanted: callable(wanted.source), own_code.function_model),
]


def name_of(model: object) -> str:
    if isinstance(model, str | os.PathLike):
        return checks.path_text("The model", model)
    return str(getattr(model, "name_or_path", "") or getattr(model, "__name__", type(model).__name__))


@contextmanager
def loaded(model: object, placement: Placement, evaluator: Any, *, adapts: bool = False) -> Iterator[Model]:
    """A model for this class of evaluator. A caller's own network is afterwards in its mode and on its device."""
    name, is_named = name_of(model), isinstance(model, str | os.PathLike)
    with ExitStack() as restoring:
        yield _load(
            Wanted(name if is_named else model, name, evaluator.head, placement, adapts, not is_named, restoring)
        )


def _load(wanted: Wanted) -> Model:
    kind = next((each for each in MODEL_KINDS if each.recognises(wanted)), None)
    if kind is None:
        raise UsageError(f"{wanted.name} is neither a torch.nn.Module nor a function of a batch of images.")
    if missing := [library for library in kind.needs if not importlib.util.find_spec(library)]:
        raise UsageError(
            f"{wanted.name} is not module:function, and a {kind.name} model needs build-c's [eval] extra: "
            f"pip install {' '.join(missing)}."
        )
    load: Callable[[Wanted], Model] = pkgutil.resolve_name(kind.load) if isinstance(kind.load, str) else kind.load
    return load(wanted)
