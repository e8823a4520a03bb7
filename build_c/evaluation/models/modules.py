"""What the parts of a user's torch module show about the input and the mode that it needs."""

from typing import Any

_NETWORK_LIBRARIES = ("timm.models.", "torchvision.models.", "transformers.models.")
_LAYER_LIBRARIES = ("timm.", "torch.", "torchvision.", "transformers.")
_DROPOUT_RATES = ("p", "dropout", "drop_prob", "drop_rate")


def expects_normalised_input(module: Any) -> bool:
    """Return whether this is a library's network. Only torchvision's detectors normalise, in their `transform`."""
    return _class_with_forward(module).__module__.startswith(_NETWORK_LIBRARIES) and not hasattr(module, "transform")


def mode_matters(layer: Any) -> bool:
    """Return whether a layer computes something else in training mode. Its children do not count."""
    owner = _class_with_forward(layer)
    if owner.__module__.startswith(_LAYER_LIBRARIES):
        rates = (getattr(layer, name, None) for name in _DROPOUT_RATES)
        return getattr(layer, "track_running_stats", False) or any(isinstance(rate, float) and rate for rate in rates)
    methods = (getattr(member, "__wrapped__", member) for member in vars(owner).values())
    return any("training" in method.__code__.co_names for method in methods if hasattr(method, "__code__"))


def _class_with_forward(module: Any) -> type:
    return next(each for each in type(module).__mro__ if "forward" in vars(each))
