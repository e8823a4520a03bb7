"""timm's classifiers."""

from pathlib import Path
from typing import Any

import timm
import torch

from build_c.errors import UsageError
from build_c.evaluation.models.model import ModelSpec, report_errors, unwrap
from build_c.evaluation.models.torch_models import FloatInputModel, Normalisation


class TimmModel(FloatInputModel):
    """A classifier from a timm name, a Hub id or a folder, or one that is already loaded."""

    channels_last = True

    def __init__(self, spec: ModelSpec) -> None:
        module = _create(spec.source).to(memory_format=torch.channels_last) if spec.is_name else spec.source
        network = unwrap(module)
        config = timm.data.resolve_model_data_config(network)
        patches = getattr(network, "patch_embed", None)  # `create_model(img_size=…)` changes it, but not the config
        size = getattr(patches, "img_size", None) or config["input_size"][1:]
        normalisation = Normalisation(config["mean"], config["std"])
        super().__init__(spec, module, normalisation, timm.layers.to_2tuple(size), config["interpolation"])
        self.class_names = dict(enumerate(network.pretrained_cfg.get("label_names") or ()))
        self.strict_class_names = False

    def call_module(self, inputs: Any) -> Any:
        shape = tuple(inputs.shape)
        with report_errors(f"{self.name} failed on the shape {shape}, which --input-size and --normalize decide"):
            return self.module(inputs)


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
