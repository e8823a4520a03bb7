"""The models that `eval` runs: timm's, or any function from a uint8 batch to class scores."""

import hashlib
import importlib
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.console import say
from build_c.errors import BuildCError, UsageError

Batch = NDArray[np.uint8]  # images × height × width × channels


@dataclass(frozen=True)
class Model:
    """`weights` is a digest of a timm model's parameters; of a function only the name is known."""

    name: str
    weights: str
    run: Callable[[Batch], Any]

    def scores(self, batch: Batch) -> NDArray[np.float64]:
        try:
            output = self.run(batch)
            if hasattr(output, "detach"):  # a torch tensor, perhaps on a GPU or in bfloat16
                output = output.detach().float().cpu().numpy()
            scores = np.asarray(output, dtype=np.float64)
        except Exception as error:
            raise BuildCError(f"{self.name} failed on a batch of shape {batch.shape}: {_line(error)}") from error
        if scores.ndim != 2 or len(scores) != len(batch):
            raise BuildCError(
                f"{self.name} must return one row of class scores per image, but for {len(batch)} images it "
                f"returned the shape {scores.shape}."
            )
        if np.isnan(scores).any():
            raise BuildCError(f"{self.name} returned NaN among its class scores.")
        return scores


def load_model(name: str) -> Model:
    match = re.fullmatch(r"(?!hf_hub:)(.+\.py|[\w.]+):([\w.]+)", name)
    return _function(name, *match.groups()) if match else _timm_model(name)


def _function(name: str, module: str, attribute: str) -> Model:
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).resolve().parent, Path(module).stem
    sys.path.insert(0, str(folder))
    try:
        function: Any = reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise UsageError(f"Cannot load {name}: {_line(error)}") from error
    if not callable(function):
        raise UsageError(f"{name} is not a function from a batch of images to class scores.")
    return Model(name, "", function)


def _timm_model(name: str) -> Model:
    try:
        import timm
        import torch
    except ImportError as error:
        raise UsageError(
            f"{name} is not module:function, and a timm model needs build-c's [eval] extra: pip install timm."
        ) from error
    if (Path(name) / "config.json").is_file():
        address = f"local-dir:{name}"
    else:
        address = f"hf-hub:{name}" if "/" in name and ":" not in name else name
    if ":" not in address and not timm.is_model(address):
        raise UsageError(f"timm has no model {name!r}; give a timm name, a Hub id, a folder or module:function.")
    try:
        network = timm.create_model(address, pretrained=True).eval()
    except Exception as error:
        raise BuildCError(f"timm cannot load {name}: {_line(error)}") from error
    weights = hashlib.sha256()
    for tensor in network.state_dict().values():
        weights.update(tensor.reshape(-1).view(torch.uint8).numpy())
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    network.to(device, memory_format=torch.channels_last)
    config = timm.data.resolve_model_data_config(network)
    mean, deviation = (torch.tensor(config[part], device=device).view(1, -1, 1, 1) for part in ("mean", "std"))
    fixed_size = tuple(config["input_size"][1:]) if network.pretrained_cfg.get("fixed_input_size") else None
    resizing = f"; images that are not {fixed_size[0]}×{fixed_size[1]} are resized whole" if fixed_size else ""
    say(f"Running {name} on {device}{resizing}.")

    def run(batch: Batch) -> Any:
        with torch.inference_mode():
            images = torch.from_numpy(batch).to(device).permute(0, 3, 1, 2) / 255
            if fixed_size and images.shape[2:] != fixed_size:
                resized = torch.nn.functional.interpolate(images, fixed_size, mode="bicubic", antialias=True)
                images = resized.clamp(0, 1)
            return network((images - mean) / deviation)  # this also spreads grey over three channels

    return Model(name, weights.hexdigest(), run)


def _line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
