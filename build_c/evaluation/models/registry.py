"""The kinds of model. `open_model` finds the kind that matches what the user gave, and calls its loader."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from build_c.errors import UsageError
from build_c.evaluation.models import custom
from build_c.evaluation.models.model import Model, ModelSpec, unwrap


class ModelKind(NamedTuple):
    """How to recognise a kind of model, and how to load it."""

    matches: Callable[[ModelSpec], bool]
    load: Callable[[ModelSpec], Model]


@contextmanager
def open_model(spec: ModelSpec) -> Iterator[Model]:
    """Load a model, and close it afterwards. Its code may import from its own folder until then."""
    search_path = list(sys.path)
    try:
        with closing(load_model(spec)) as model:
            yield model
    finally:
        sys.path[:] = search_path


def load_model(spec: ModelSpec) -> Model:
    """Load a model with the first kind that matches it."""
    for kind in (*reversed(_REGISTERED.values()), *_BUILT_IN):
        if kind.matches(spec):
            return kind.load(spec)
    raise UsageError(f"{spec.name} is neither a torch.nn.Module nor a function of a batch of images.")


def register_model_kind(name: str, matches: Callable[[ModelSpec], bool], load: Callable[[ModelSpec], Model]) -> None:
    """Teach `evaluate` to load another kind of model. The newest kind is tried first, and the built-in ones last.

    Args:
        name: A name for the kind. Registering the same name again replaces the kind.
        matches: A function that takes a `ModelSpec`, and returns whether the model is of this kind.
        load: A subclass of `Model`, or any function that takes a `ModelSpec` and returns a `Model`.

    Example:
        >>> class Linear(build_c.Model):
        ...     def __init__(self, spec):
        ...         super().__init__(spec)
        ...         self.weights = np.load(spec.source)
        ...         self.fingerprint = hashlib.sha256(self.weights).hexdigest()
        ...     def predict(self, images):
        ...         return images.mean(axis=(1, 2)) @ self.weights
        >>> build_c.register_model_kind("linear", lambda spec: spec.name.endswith(".npy"), Linear)
        >>> score = build_c.evaluate("weights.npy", suite="demo")
    """
    if not (callable(matches) and callable(load)):
        raise UsageError(f"The model kind {name!r} needs two functions of a ModelSpec: `matches` and `load`.")
    _REGISTERED[name] = ModelKind(matches, load)


def _load_from_code(spec: ModelSpec) -> Model:
    return load_model(replace(spec, source=custom.import_object(spec.source)))


def _load_from_factory(spec: ModelSpec) -> Model:
    return load_model(replace(spec, source=custom.call_factory(spec), from_caller=False))


def _is_transformers(spec: ModelSpec) -> bool:
    # Both libraries have a config.json, but only timm's has the key "architecture".
    return spec.config is not None and "architecture" not in spec.config


def _is_timm(spec: ModelSpec) -> bool:
    return spec.is_name or (spec.is_module and hasattr(unwrap(spec.source), "pretrained_cfg"))


# The next three import their libraries late: these are optional, and slow to import.


def _load_transformers(spec: ModelSpec) -> Model:
    _require(spec, "transformers")
    from build_c.evaluation.models.transformers_models import load_transformers_model

    return load_transformers_model(spec)


def _load_timm(spec: ModelSpec) -> Model:
    _require(spec, "timm")
    from build_c.evaluation.models.timm_models import TimmModel

    return TimmModel(spec)


def _load_module(spec: ModelSpec) -> Model:
    from build_c.evaluation.models.torch_models import CustomModule

    return CustomModule(spec)


def _require(spec: ModelSpec, library: str) -> None:
    missing = [name for name in (library, "torch") if not importlib.util.find_spec(name)]
    if missing:
        raise UsageError(
            f"{spec.name} is not of the form file.py:name, and a {library} model needs build-c's [eval] extra: "
            f"pip install {' '.join(missing)}."
        )


_REGISTERED: dict[str, ModelKind] = {}
_BUILT_IN = (
    ModelKind(custom.is_code_address, _load_from_code),
    ModelKind(_is_transformers, _load_transformers),
    ModelKind(_is_timm, _load_timm),
    ModelKind(lambda spec: spec.is_module, _load_module),
    ModelKind(custom.is_factory, _load_from_factory),
    ModelKind(lambda spec: callable(spec.source), custom.FunctionModel),
)
