"""What all torch models share: the device, the mode, the precision, resets and the digest of the weights."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any

import torch

from build_c.console import log
from build_c.errors import UsageError
from build_c.evaluation.models.model import DifferentiableModel, Images, Model, ModelSpec, report_errors, unwrap

_HALF_PRECISIONS = {torch.float16: "float16", torch.bfloat16: "bfloat16"}


class TorchModel(Model):
    """A torch module on its device, in evaluation mode unless it adapts. A reset may replace `module` with a copy."""

    def __init__(self, spec: ModelSpec, module: Any) -> None:
        super().__init__(spec)
        self.module = self._original = module
        self._original_device = _device_of(module)
        self._original_modes = [(part, part.training) for part in module.modules()]
        self._autocast = spec.precision
        self._adapts = spec.adapts and not spec.is_name  # a model that is loaded by name has no way to adapt

        self.device = _check_device(spec.device or (self._original_device if spec.from_caller else _best_device()))
        if str(self.device) != self._original_device:
            _move(module, self.device)
        if not self._adapts:
            if module.training and not spec.is_name:
                log.info(f"{self.name} was in training mode, and runs in evaluation mode. To adapt, give --protocol.")
            module.eval()

        self._needs_reset = True
        self.reset()  # so that the fingerprint is of the weights that a run begins with
        self.fingerprint = _weights_digest(self.module)
        dtypes = [each.dtype for each in module.parameters() if each.is_floating_point()]
        self.dtype = dtypes[0] if dtypes else torch.float32
        half_precisions = [_HALF_PRECISIONS[dtype] for dtype in dtypes if dtype in _HALF_PRECISIONS]
        self.precision = spec.precision or (half_precisions[0] if half_precisions else "")
        log.info(f"Running {self.name} on {self.device}{f' in {self.precision}' if self.precision else ''}.")

    def running(self) -> AbstractContextManager[Any]:
        """Return the context for one call of the module."""
        self._needs_reset = True
        return torch.autocast(self.device.type, getattr(torch, self._autocast)) if self._autocast else nullcontext()

    def reset(self) -> None:
        if not (self._adapts and self._needs_reset):
            return
        own_reset = getattr(unwrap(self._original), "reset", None)
        with no_gradients():
            if callable(own_reset):
                with report_errors(f"{self.name} failed in reset()"):
                    own_reset()
            else:
                with report_errors(f"{self.name} needs a reset() method, because it cannot be copied", UsageError):
                    self.module = copy.deepcopy(self._original)
        self._needs_reset = False

    def weights_changed(self) -> bool:
        return _weights_digest(self.module) != self.fingerprint

    def close(self) -> None:
        for part, was_training in self._original_modes:
            part.training = was_training
        if str(self.device) != self._original_device:
            _move(self._original, self._original_device)


class FloatInputModel(TorchModel, DifferentiableModel):
    """A torch model whose input is floats in [0, 1], N×C×H×W. A subclass preprocesses them in `call_module`."""

    channels_last = False

    def __init__(self, spec: ModelSpec, module: Any) -> None:
        super().__init__(spec, module)
        self._copy_stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None

    def predict(self, images: Images) -> Any:
        with no_gradients():
            return self.forward(self.to_floats(images))

    def to_floats(self, images: Images) -> Any:
        floats = self._upload(images).permute(0, 3, 1, 2) / 255  # on the device, so a quarter of the bytes travel
        return floats if self.channels_last else floats.contiguous()

    def forward(self, floats: Any) -> Any:
        with self.running():
            return self.call_module(floats.to(self.dtype))

    def call_module(self, floats: Any) -> Any:
        return self.module(floats)

    def _upload(self, images: Images) -> Any:
        """Copy a batch to the device. On CUDA the copy overlaps with the work on the previous batch."""
        if self._copy_stream is None:
            return torch.from_numpy(images).to(self.device)
        pinned = torch.empty(images.shape, dtype=torch.uint8, pin_memory=True)  # torch reuses it after the copy
        pinned.numpy()[:] = images
        with torch.cuda.stream(self._copy_stream):
            pixels = pinned.to(self.device, non_blocking=True)
        compute_stream = torch.cuda.current_stream(self.device)
        compute_stream.wait_stream(self._copy_stream)
        pixels.record_stream(compute_stream)
        return pixels


class CustomModule(FloatInputModel):
    """A user's `torch.nn.Module`. It normalises its input itself."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec, spec.source)
        module = unwrap(spec.source)
        self.class_names = getattr(getattr(module, "config", None), "id2label", None) or {}
        is_from_library = type(module).__module__.startswith(("timm.", "transformers.", "torchvision.models."))
        if is_from_library and not hasattr(module, "transform"):  # torchvision's detectors normalise in `transform`
            self.warnings.append(
                f"{self.name} gets images in [0, 1], but its library's models expect them normalised. "
                "Put the normalisation before it in a torch.nn.Sequential, or give a pretrained model by its name."
            )


@contextmanager
def no_gradients() -> Iterator[None]:
    """Use `no_grad`, which a model that adapts can undo. Leave the caller's `inference_mode`, which it cannot."""
    with torch.inference_mode(False), torch.no_grad():
        yield


def resize(floats: Any, size: tuple[int, ...] | None, mode: str = "bicubic") -> Any:
    """Resize whole images, with no crop. None keeps their size."""
    if not size or floats.shape[2:] == size:
        return floats
    return torch.nn.functional.interpolate(floats, size, mode=mode, antialias=True).clamp(0, 1)


def _device_of(module: Any) -> str:
    first = next(chain(module.parameters(), module.buffers()), None)
    return "cpu" if first is None else str(first.device)


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _check_device(name: str) -> Any:
    with report_errors(f"--device={name} cannot be used", UsageError):
        return torch.ones(1, device=name).device


def _move(module: Any, device: Any) -> None:
    """Move a module, and the state of any optimizer that it holds."""
    with no_gradients():
        module.to(device)  # in place, so an optimizer still holds the parameters
        for part in module.modules():
            for member in vars(part).values():
                if isinstance(member, torch.optim.Optimizer) and member.state:
                    member.load_state_dict(member.state_dict())  # loading puts the state beside the parameters


def _weights_digest(module: Any) -> str:
    digest = hashlib.sha256()
    for tensor in filter(torch.is_tensor, module.state_dict().values()):
        dense = tensor.int_repr() if tensor.is_quantized else tensor.to_dense()
        digest.update(dense.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()
