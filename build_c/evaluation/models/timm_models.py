"""timm's classifiers."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch

from build_c.errors import BuildCError, UsageError
from build_c.evaluation.models.model import Model, Placement, one_line
from build_c.evaluation.models.networks import place, resized_whole, resizing_note


def timm_model(name: str, placement: Placement, restoring: ExitStack) -> Model:
    if (Path(name) / "config.json").is_file():
        address = f"local-dir:{name}"
    else:
        address = f"hf-hub:{name}" if "/" in name and ":" not in name else name
    if ":" not in address and not timm.is_model(address):
        raise UsageError(f"timm has no model {name!r}; give a timm name, a Hub id, a folder or file.py:name.")
    try:
        network = timm.create_model(address, pretrained=True)
    except Exception as error:
        raise BuildCError(f"timm cannot load {name}: {one_line(error)}") from error
    placed = place(network, name, placement, restoring)
    network.to(memory_format=torch.channels_last)
    config = timm.data.resolve_model_data_config(network)
    mean, deviation = (torch.tensor(config[part], device=placed.device).view(1, -1, 1, 1) for part in ("mean", "std"))
    size = tuple(config["input_size"][1:]) if network.pretrained_cfg.get("fixed_input_size") else None
    placed.announce(resizing_note(size))

    def normalising(images: Any) -> Any:
        return network((resized_whole(images, size) - mean) / deviation)  # this also spreads grey over three channels

    names = dict(enumerate(network.pretrained_cfg.get("label_names") or ()))
    return replace(placed.model(normalising, channels_last=True), class_names=names, loosely_named=True)
