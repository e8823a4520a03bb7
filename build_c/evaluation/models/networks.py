"""What all torch models share: the device, the precision, the digest of their weights, and their input."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import torch

from build_c.console import say
from build_c.errors import UsageError
from build_c.evaluation.models.model import Batch, Model, Network, Placement, one_line


@dataclass(frozen=True)
class Placed:
    """A network in evaluation mode on its device."""

    name: str
    weights: str
    device: Any
    dtype: Any
    precision: str

    def computing(self) -> AbstractContextManager[Any]:
        if not self.precision:
            return nullcontext()
        autocast: AbstractContextManager[Any] = torch.autocast(self.device.type, getattr(torch, self.precision))
        return autocast

    def announce(self, detail: str = "") -> None:
        say(f"Running {self.name} on {self.device}{f' in {self.precision}' * bool(self.precision)}{detail}.")

    def model(self, network: Callable[[Any], Any], *, channels_last: bool = False) -> Model:
        """`network` takes floats in [0, 1], N×C×H×W."""

        def images(batch: Batch) -> Any:
            floats = torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2) / 255
            return floats if channels_last else floats.contiguous()

        def forward(floats: Any) -> Any:
            with self.computing():
                output = network(floats.to(self.dtype))
            if isinstance(output, Mapping):  # transformers' outputs, and torchvision's segmenters'
                return next((output[key] for key in ("logits", "out") if key in output), output)
            return output

        def run(batch: Batch) -> Any:
            with torch.no_grad():
                return forward(images(batch))

        return Model(self.name, self.weights, run, Network(images, forward))


def where_it_is(network: Any, placement: Placement) -> Placement:
    first = next(chain(network.parameters(), network.buffers()), None)
    return replace(placement, device=placement.device or ("cpu" if first is None else str(first.device)))


def place(network: Any, name: str, placement: Placement, restoring: ExitStack) -> Placed:
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.ones(1, device=placement.device or best).device
    except Exception as error:
        raise UsageError(f"--device {placement.device or best} cannot be used: {one_line(error)}") from error
    weights = hashlib.sha256()
    for tensor in filter(torch.is_tensor, network.state_dict().values()):
        plain = tensor.int_repr() if tensor.is_quantized else tensor.to_dense()
        weights.update(plain.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    for part in network.modules():
        restoring.callback(setattr, part, "training", part.training)
    network.eval()
    if (home := where_it_is(network, Placement()).device) != str(device):
        restoring.callback(network.to, home)
        network.to(device)
    dtype = next((each.dtype for each in network.parameters() if each.is_floating_point()), torch.float32)
    return Placed(name, weights.hexdigest(), device, dtype, placement.precision)


def module_model(network: Any, name: str, placement: Placement, restoring: ExitStack) -> Model:
    placed = place(network, name, placement, restoring)
    placed.announce()
    if type(network).__module__.startswith(("timm.", "transformers.", "torchvision.models.")) and not hasattr(
        network,
        "transform",  # torchvision's detectors normalise for themselves
    ):
        say(
            f"Warning: {name} gets images in [0, 1], but its library's models expect them normalised. "
            "Put the normalisation before it in a torch.nn.Sequential, or give a pretrained model by its name."
        )
    return replace(placed.model(network), class_names=getattr(getattr(network, "config", None), "id2label", None) or {})


def resized_whole(images: Any, size: tuple[int, ...] | None, mode: str = "bicubic") -> Any:
    if not size or images.shape[2:] == size:
        return images
    return torch.nn.functional.interpolate(images, size, mode=mode, antialias=True).clamp(0, 1)


def resizing_note(size: tuple[int, ...] | None) -> str:
    return f"; images that are not {size[0]}×{size[1]} are resized whole" if size else ""
