"""What all torch models share: the device, the mode, the precision, the digest of their weights, and their input."""

import copy
import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import chain
from typing import Any

import torch

from build_c.console import log
from build_c.errors import UsageError
from build_c.evaluation.models.model import Batch, Model, Network, failing_as
from build_c.evaluation.models.transfers import uploader
from build_c.evaluation.models.wanted import Wanted, unwrapped

_HALF = {torch.float16: "float16", torch.bfloat16: "bfloat16"}


class Placed:
    """A network on its device, in evaluation mode unless it adapts. A reset may replace `network`."""

    def __init__(self, network: Any, wanted: Wanted) -> None:
        self.network = self._original = network
        self.name, self._autocast = wanted.name, wanted.placement.precision
        self._adapts = wanted.adapts and not wanted.is_named  # a pretrained model has no mode of its own
        home = _device_of(network)
        self.device = _usable(wanted.placement.device or (home if wanted.is_callers else _best_device()))
        for part in network.modules():
            wanted.restoring.callback(setattr, part, "training", part.training)
        if home != str(self.device):
            wanted.restoring.callback(_move, network, home)
            _move(network, self.device)
        if not self._adapts:
            if network.training and not wanted.is_named:
                log.info(
                    f"{self.name} came in training mode, and runs in evaluation mode; to let it adapt, give --protocol."
                )
            network.eval()
        self._is_fresh = False
        self.reset()  # so that the digest is of the weights that a run begins with
        self._weights = _digest(self.network)
        dtypes = [each.dtype for each in network.parameters() if each.is_floating_point()]
        self.dtype = dtypes[0] if dtypes else torch.float32
        self._precision = self._autocast or next((_HALF[each] for each in dtypes if each in _HALF), "")

    def reset(self) -> None:
        if self._is_fresh or not self._adapts:
            return
        own_reset = getattr(unwrapped(self._original), "reset", None)
        with without_gradients():
            if callable(own_reset):
                with failing_as(f"{self.name} failed in reset()"):
                    own_reset()
            else:
                with failing_as(f"{self.name} needs a reset(), since it cannot be copied", UsageError):
                    self.network = copy.deepcopy(self._original)
        self._is_fresh = True

    def computing(self) -> AbstractContextManager[Any]:
        """Around each call of the network."""
        self._is_fresh = False
        return torch.autocast(self.device.type, getattr(torch, self._autocast)) if self._autocast else nullcontext()

    def model(self, run: Callable[[Batch], Any], network: Network | None = None) -> Model:
        precision = f" in {self._precision}" if self._precision else ""
        log.info(f"Running {self.name} on {self.device}{precision}.")
        model = Model(self.name, self._weights, without_gradients()(run), network, self.reset, self._precision)
        return replace(model, has_learnt=lambda: _digest(self.network) != self._weights)

    def model_of_floats(self, answer: Callable[[Any], Any], *, channels_last: bool = False) -> Model:
        """`answer` takes floats in [0, 1], N×C×H×W. They are made on the device, from a quarter of the bytes."""
        upload = uploader(self.device)

        def images(batch: Batch) -> Any:
            floats = upload(batch).permute(0, 3, 1, 2) / 255
            return floats if channels_last else floats.contiguous()

        def forward(floats: Any) -> Any:
            with self.computing():
                return answer(floats.to(self.dtype))

        return self.model(lambda batch: forward(images(batch)), Network(images, forward))


def load(wanted: Wanted) -> Model:
    """A user's module, which gets images in [0, 1]."""
    placed, bare, doubts = Placed(wanted.source, wanted), unwrapped(wanted.source), []
    is_of_a_library = type(bare).__module__.startswith(("timm.", "transformers.", "torchvision.models."))
    if is_of_a_library and not hasattr(bare, "transform"):  # torchvision's detectors normalise for themselves
        doubts.append(
            f"{wanted.name} gets images in [0, 1], but its library's models expect them normalised. "
            "Put the normalisation before it in a torch.nn.Sequential, or give a pretrained model by its name."
        )
    names = getattr(getattr(bare, "config", None), "id2label", None) or {}
    return replace(placed.model_of_floats(lambda images: placed.network(images)), class_names=names, doubts=doubts)


@contextmanager
def without_gradients() -> Iterator[None]:
    """A model that adapts can undo `no_grad`, but not the `inference_mode` that our caller may be in."""
    with torch.inference_mode(False), torch.no_grad():
        yield


def resized_whole(images: Any, size: tuple[int, ...] | None, mode: str = "bicubic") -> Any:
    if not size or images.shape[2:] == size:
        return images
    return torch.nn.functional.interpolate(images, size, mode=mode, antialias=True).clamp(0, 1)


def _device_of(network: Any) -> str:
    first = next(chain(network.parameters(), network.buffers()), None)
    return "cpu" if first is None else str(first.device)


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _usable(device: str) -> Any:
    with failing_as(f"--device {device} cannot be used", UsageError):
        return torch.ones(1, device=device).device


def _move(network: Any, device: Any) -> None:
    """Parameters move in place, so an optimizer still holds them. Its own state follows them on being loaded."""
    with without_gradients():
        network.to(device)
        for part in network.modules():
            for member in vars(part).values():
                if isinstance(member, torch.optim.Optimizer) and member.state:
                    member.load_state_dict(member.state_dict())


def _digest(network: Any) -> str:
    weights = hashlib.sha256()
    for tensor in filter(torch.is_tensor, network.state_dict().values()):
        plain = tensor.int_repr() if tensor.is_quantized else tensor.to_dense()
        weights.update(plain.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return weights.hexdigest()
