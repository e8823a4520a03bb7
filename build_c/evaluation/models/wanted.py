"""A model that is yet to be loaded, and what can be told of it by then."""

import json
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from build_c.errors import UsageError
from build_c.evaluation.models.model import Placement, failing_as


@dataclass(frozen=True)
class Wanted:
    """`source` is a name or an object, and `head` what the dataset needs, such as "classifier".

    A model that `adapts` runs under a protocol. One that `is_callers` was handed over, and stays on its device
    unless another is asked for. `restoring` undoes what loading changed in it.
    """

    source: Any
    name: str
    head: str
    placement: Placement
    adapts: bool
    is_callers: bool
    restoring: ExitStack

    @property
    def is_named(self) -> bool:
        return isinstance(self.source, str)

    @property
    def is_module(self) -> bool:
        torch = sys.modules.get("torch")
        return torch is not None and isinstance(self.source, torch.nn.Module)

    @cached_property
    def config(self) -> dict[str, Any] | None:
        """The config.json of a model's folder or repository, or the gist of it for a network loaded from one."""
        if self.is_named:
            return _stored_config(self.source)
        network = unwrapped(self.source)
        if self.is_module and getattr(network, "name_or_path", None) and "transformers" in sys.modules:
            return {"model_type": network.config.model_type, "architectures": [type(network).__name__]}
        return None


def unwrapped(network: Any) -> Any:
    """The network inside wrappers that only pass their input on, such as `DataParallel` and `torch.compile`."""
    while type(network).__module__.startswith(("torch.", "timm.utils.")):
        parts = dict(getattr(network, "_modules", {}).items())  # TorchScript's are no dict
        if list(parts) not in (["module"], ["_orig_mod"]):
            break
        (network,) = parts.values()
    return network


def _stored_config(name: str) -> dict[str, Any] | None:
    config = Path(name, "config.json")
    if not config.is_file():
        if Path(name).exists() and "/" in name:
            raise UsageError(f"{name} is no model folder, as it has no config.json; load weights in a file.py:name.")
        if "/" not in name or ":" in name:
            return None
        from huggingface_hub import hf_hub_download

        repository, _, revision = name.partition("@")
        with failing_as(f"{name} is no folder, and cannot be had from the Hub"):
            config = Path(hf_hub_download(repository, config.name, revision=revision or None))
    with failing_as(f"{config} is damaged", UsageError):
        return dict(json.loads(config.read_bytes()))
