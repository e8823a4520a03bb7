"""timm's classifiers."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch

from build_c.console import log
from build_c.errors import UsageError
from build_c.evaluation.models.model import Model, failing_as
from build_c.evaluation.models.networks import Placed, resized_whole
from build_c.evaluation.models.wanted import Wanted


def load(wanted: Wanted) -> Model:
    network = _created(wanted.source)
    placed = Placed(network, wanted)
    network.to(memory_format=torch.channels_last)
    config = timm.data.resolve_model_data_config(network)
    mean, deviation = (torch.tensor(config[part], device=placed.device).view(1, -1, 1, 1) for part in ("mean", "std"))
    own_size, is_fixed = tuple(config["input_size"][1:]), network.pretrained_cfg.get("fixed_input_size")
    refused_sizes: set[tuple[int, ...]] = set()

    def normalising(images: Any) -> Any:
        return network((images - mean) / deviation)  # this also spreads grey over three channels

    def answer(images: Any) -> Any:
        size = tuple(images.shape[2:])
        if size == own_size:
            return normalising(images)
        if not is_fixed and size not in refused_sizes:
            try:
                return normalising(images)
            except torch.cuda.OutOfMemoryError:
                raise
            except (AssertionError, RuntimeError):  # some take only certain sizes, and do not declare it
                pass
        if not refused_sizes:
            log.info(
                f"Images of a size that {wanted.name} cannot take are resized whole to {own_size[0]}×{own_size[1]}."
            )
        refused_sizes.add(size)
        return normalising(resized_whole(images, own_size))

    names = dict(enumerate(network.pretrained_cfg.get("label_names") or ()))
    return replace(placed.model_of_floats(answer, channels_last=True), class_names=names, loosely_named=True)


def _created(name: str) -> Any:
    if (Path(name) / "config.json").is_file():
        address = f"local-dir:{name}"
    else:
        address = f"hf-hub:{name}" if "/" in name and ":" not in name else name
    if ":" not in address and not timm.is_model(address):
        raise UsageError(f"timm has no model {name!r}; give a timm name, a Hub id, a folder or file.py:name.")
    with failing_as(f"timm cannot load {name}"):
        if (weights := Path(name, "model.safetensors")).is_file():  # before 1.0.26, timm takes it for a pickle
            return timm.create_model(address, checkpoint_path=str(weights))
        return timm.create_model(address, pretrained=True)
