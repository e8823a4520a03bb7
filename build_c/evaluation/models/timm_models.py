"""timm's classifiers."""

from pathlib import Path
from typing import Any

import timm
import torch

from build_c.console import log
from build_c.errors import UsageError
from build_c.evaluation.models.model import ModelSpec, report_errors
from build_c.evaluation.models.torch_models import FloatInputModel, resize


class TimmModel(FloatInputModel):
    """A classifier from a timm name, a Hub id or a folder. Images are resized only if it cannot take their size."""

    channels_last = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, _create(spec.source))
        self.module.to(memory_format=torch.channels_last)
        self.class_names = dict(enumerate(self.module.pretrained_cfg.get("label_names") or ()))
        self.strict_class_names = False
        config = timm.data.resolve_model_data_config(self.module)
        self._mean = torch.tensor(config["mean"], device=self.device).view(1, -1, 1, 1)
        self._std = torch.tensor(config["std"], device=self.device).view(1, -1, 1, 1)
        self._input_size = tuple(config["input_size"][1:])
        self._has_fixed_size = self.module.pretrained_cfg.get("fixed_input_size")
        self._refused_sizes: set[tuple[int, ...]] = set()

    def call_module(self, floats: Any) -> Any:
        size = tuple(floats.shape[2:])
        if size == self._input_size:
            return self._normalise_and_call(floats)
        if not self._has_fixed_size and size not in self._refused_sizes:
            try:
                return self._normalise_and_call(floats)
            except torch.cuda.OutOfMemoryError:
                raise
            except (AssertionError, RuntimeError):  # some models take only certain sizes, and do not declare it
                pass
        if not self._refused_sizes:
            height, width = self._input_size
            log.info(f"Images of a size that {self.name} cannot take are resized to {height}×{width}, with no crop.")
        self._refused_sizes.add(size)
        return self._normalise_and_call(resize(floats, self._input_size))

    def _normalise_and_call(self, floats: Any) -> Any:
        return self.module((floats - self._mean) / self._std)  # this also turns grey into three channels


def _create(name: str) -> Any:
    if Path(name, "config.json").is_file():
        address = f"local-dir:{name}"
    elif "/" in name and ":" not in name:
        address = f"hf-hub:{name}"
    elif ":" in name or timm.is_model(name):
        address = name
    else:
        raise UsageError(f"timm has no model {name!r}; give a timm name, a Hub id, a folder or file.py:name.")
    with report_errors(f"timm cannot load {name}"):
        weights = Path(name, "model.safetensors")
        if weights.is_file():  # before 1.0.26, timm would read it as a pickle
            return timm.create_model(address, checkpoint_path=str(weights))
        return timm.create_model(address, pretrained=True)
