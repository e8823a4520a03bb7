"""The interface of a model, and the settings for loading one."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c import checks
from build_c.errors import BuildCError, UsageError

Images = NDArray[np.uint8]  # N×H×W×C


@dataclass(frozen=True)
class ModelSpec:
    """Settings for loading a model. A model kind receives them: see `register_model_kind`.

    Attributes:
        source: What the user gave as the model: a name or path as text, or a Python object.
        name: The model's name in messages.
        task: What the dataset needs: "classification", "detection" or "segmentation".
        device: The device that the user asked for, or "".
        precision: "float16" or "bfloat16", or "" to leave the model as it is.
        adapts: Whether the model runs under a protocol, where it may change from batch to batch.
        from_caller: Whether the caller passed the object in. It then stays on its device, unless `device` is set.
        normalize: "imagenet" or "none", or "" for the model's own normalisation.
        input_size: The side to resize images to, or None for the model's own size.
        mode: "eval" or "train", or "" to choose a module's mode as the manual says.
    """

    source: Any
    name: str
    task: str = "classification"
    device: str = ""
    precision: str = ""
    adapts: bool = False
    from_caller: bool = False
    normalize: str = ""
    input_size: int | None = None
    mode: str = ""

    def refuse_options(self, *names: str, reason: str) -> None:
        """Raise an error if the user gave one of these options, which this kind of model cannot apply."""
        for name in names:
            if getattr(self, name):
                raise UsageError(f"Leave out {checks.flag(name)}: {self.name} {reason}.")

    @property
    def is_name(self) -> bool:
        """Whether `source` is text."""
        return isinstance(self.source, str)

    @property
    def is_module(self) -> bool:
        """Whether `source` is a `torch.nn.Module`. Asking does not import torch."""
        torch = sys.modules.get("torch")
        return torch is not None and isinstance(self.source, torch.nn.Module)

    @cached_property
    def config(self) -> dict[str, Any] | None:
        """The config.json of the model's folder or repository, if it has one.

        For a transformers model that is already loaded, it holds only `model_type` and `architectures`.
        """
        if self.is_name:
            return _read_config(self.source)
        module = unwrap(self.source)
        if self.is_module and getattr(module, "name_or_path", None) and "transformers" in sys.modules:
            return {"model_type": module.config.model_type, "architectures": [type(module).__name__]}
        return None


class Model(ABC):
    """The base class of models. A subclass needs only `predict`; see `register_model_kind` for an example.

    Args:
        spec: The settings for loading it.

    Attributes:
        fingerprint: A digest of the weights. A rerun is refused if it has changed.
        precision: "float16" or "bfloat16" if the model runs in half precision.
        metadata: The `normalize`, `input_size` and `mode` that the results record, if they are known.
        class_names: The name of each output index, if known. They are compared with the dataset's classes.
        strict_class_names: Whether to refuse the model if none of those names is a class of the dataset.
        mask_values: For a segmenter, the `mask_values` of the masks that it was trained on.
        ignore_label: For a segmenter, a mask value other than 255 that it was trained to ignore.
        is_stateless: Whether its outputs surely do not depend on earlier batches. Then a run on a stream can resume.
        warnings: Sentences to print, and to store with the results.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self.name, self.from_caller = spec.name, spec.from_caller
        self.is_stateless = False
        self.fingerprint = ""
        self.precision = ""
        self.metadata: dict[str, str] = {}
        self.class_names: Mapping[int, str] = {}
        self.strict_class_names = True
        self.mask_values = ""
        self.ignore_label: int | None = None
        self.warnings: list[str] = []

    @abstractmethod
    def predict(self, images: Images) -> Any:
        """Return the outputs for a batch of uint8 images, N×H×W×C, in a form that the task accepts."""

    def reset(self) -> None:  # noqa: B027
        """Undo all adaptation. A protocol calls this. Override it if the model changes as it predicts."""

    @property
    def can_reset(self) -> bool:
        """Whether the subclass has its own `reset`."""
        return type(self).reset is not Model.reset

    def weights_changed(self) -> bool:
        """Return whether the weights differ from those that were loaded."""
        return False

    def close(self) -> None:  # noqa: B027
        """Free what the model holds, and undo what loading changed in the caller's object."""


class DifferentiableModel(Model):
    """A model that can be attacked, because its outputs have a gradient with respect to the images."""

    @abstractmethod
    def to_floats(self, images: Images) -> Any:
        """Convert a batch to a torch tensor of floats in [0, 1], N×C×H×W, on the model's device."""

    @abstractmethod
    def forward(self, floats: Any) -> Any:
        """Return the outputs for such a tensor."""


class ZeroShotModel(Model):
    """A classifier that has no classes until it is given a description of each."""

    @abstractmethod
    def set_prompts(self, prompts: list[list[str]]) -> None:
        """Take a list of prompts for each class. From then on, `predict` gives one score for each class."""


@contextmanager
def report_errors(context: str, error_type: type[BuildCError] = BuildCError) -> Iterator[None]:
    """Run other people's code. If it raises or exits, raise `error_type` with a message that begins with `context`."""
    try:
        yield
    except (BuildCError, MemoryError):
        raise
    except SystemExit as error:
        raise error_type(f"{context}: it called exit({error.code!r}).") from error
    except Exception as error:
        raise error_type(f"{context}: {type(error).__name__}: {' '.join(str(error).split())[:300]}") from error


def unwrap(module: Any) -> Any:
    """Return the module inside wrappers that only pass their input on, such as `DataParallel` and `torch.compile`."""
    while type(module).__module__.startswith(("torch.", "timm.utils.")):
        children = dict(getattr(module, "_modules", {}).items())  # in TorchScript, `_modules` is not a dict
        if list(children) not in (["module"], ["_orig_mod"]):
            break
        (module,) = children.values()
    return module


def _read_config(name: str) -> dict[str, Any] | None:
    path = Path(name, "config.json")
    if not path.is_file():
        if Path(name).exists() and "/" in name:
            raise UsageError(f"{name} has no config.json, so it is not a model folder. Load it in a file.py:name.")
        if "/" not in name or ":" in name:  # one of timm's own names
            return None
        from huggingface_hub import hf_hub_download

        repository, _, revision = name.partition("@")
        with report_errors(f"{name} is not a folder, and cannot be downloaded from the Hub"):
            path = Path(hf_hub_download(repository, path.name, revision=revision or None))
    with report_errors(f"{path} is damaged", UsageError):
        return dict(json.loads(path.read_bytes()))
