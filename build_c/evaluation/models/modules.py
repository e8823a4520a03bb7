"""What the parts of a user's torch module show about the input and the mode that it needs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from build_c.errors import UsageError

_NETWORK_LIBRARIES = ("timm.models.", "torchvision.models.", "transformers.models.")
_LAYER_LIBRARIES = ("timm.", "torch.", "torchvision.", "transformers.")
_DROPOUT_RATES = ("p", "dropout", "drop_prob", "drop_rate")
_OVERSHOOT = 0.25  # resizing may take values this far outside their range, as a fraction of it


def refuse_bare_network(name: str, module: Any) -> None:
    """Stop at a library's network. Only torchvision's detectors normalise their input, in their `transform`."""
    if isinstance(module, torch.jit.ScriptModule):
        origin = module._c.qualified_name.removeprefix("__torch__.")
    else:
        origin = _class_with_forward(module).__module__
    if origin.startswith(_NETWORK_LIBRARIES) and not hasattr(module, "transform"):
        raise _unknown_normalisation(name)


@contextmanager
def checking_normalisation(name: str, module: Any, images: Any) -> Iterator[None]:
    """Watch one call of a module that holds a library's network. Stop if the images reach it with their values."""
    lowest, highest, received = images.min().item(), images.max().item(), []
    parts = list(module.modules())
    with ExitStack() as hooks:
        if any(kind.__module__.startswith(_NETWORK_LIBRARIES) for part in parts for kind in type(part).__mro__):
            for part in parts:
                if isinstance(part, torch.nn.Conv2d) and part.in_channels in (3, images.shape[1]):
                    hooks.enter_context(part.register_forward_pre_hook(lambda _, given: received.extend(given)))
        yield
    margin = _OVERSHOOT * (highest - lowest)
    if received and lowest - margin <= received[-1].min() and received[-1].max() <= highest + margin:
        raise _unknown_normalisation(name)  # the last counts, because a denoiser may come before the network


def _unknown_normalisation(name: str) -> UsageError:
    return UsageError(
        f"The network in {name} would get images from 0 to 1, and it does not say how it was trained. Give "
        "--normalize=imagenet, which most pretrained networks need, or --normalize=none. For other values, put a "
        "Normalize before it in a torch.nn.Sequential."
    )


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
