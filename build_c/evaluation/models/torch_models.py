"""What all torch models share: the device, the mode, the precision, the input, resets and the digest of the weights."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any, NamedTuple

import torch

from build_c.console import log
from build_c.errors import UsageError
from build_c.evaluation.models.model import DifferentiableModel, Images, Model, ModelSpec, report_errors, unwrap
from build_c.evaluation.models.modules import checking_normalisation, mode_matters, refuse_bare_network

_HALF_PRECISIONS = {torch.float16: "float16", torch.bfloat16: "bfloat16"}


class Normalisation(NamedTuple):
    """The mean and the standard deviation of each channel."""

    mean: Sequence[float]
    std: Sequence[float]

    def __str__(self) -> str:
        """Return its name, or else its numbers."""
        mean, std = (tuple(round(value, 4) + 0 for value in values) for values in self)  # adding 0 turns -0 into 0
        for name, known in _NORMALISATIONS.items():
            if (mean, std) in (known, (tuple(known.mean) * 3, tuple(known.std) * 3)):
                return name
        return f"mean {' '.join(map(str, mean))} std {' '.join(map(str, std))}"


_NORMALISATIONS = {
    "imagenet": Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "none": Normalisation((0,), (1,)),
}


class TorchModel(Model):
    """A torch module on its device, in evaluation mode unless it adapts. A reset may replace `module` with a copy."""

    def __init__(self, spec: ModelSpec, module: Any) -> None:
        super().__init__(spec)
        self.module = self._original = module
        self._original_device = _device_of(module)
        self._original_modes = [(part, part.training) for part in module.modules()]
        self._autocast = spec.precision
        self._adapts = spec.mode == "train" if spec.is_name else spec.adapts  # by name, it has no other way to adapt
        if self._adapts and not spec.mode:
            _check_mode_was_chosen(spec.name, unwrap(module))
        self.is_stateless = spec.is_name or (spec.mode == "eval" and not hasattr(unwrap(module), "reset"))

        self.device = _check_device(spec.device or (self._original_device if spec.from_caller else _best_device()))
        if str(self.device) != self._original_device:
            _move(module, self.device)
        if spec.mode or not self._adapts:
            module.train(spec.mode == "train")
        is_training = any(part.training and mode_matters(part) for part in module.modules())
        self.metadata["mode"] = spec.mode or ("train" if is_training else "eval")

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
    """A torch model that gets floats, N×C×H×W. They are resized and normalised as it needs, unless options decide."""

    channels_last = False

    def __init__(
        self,
        spec: ModelSpec,
        module: Any,
        normalisation: Normalisation = _NORMALISATIONS["none"],
        size: tuple[int, ...] | None = None,
        interpolation: str = "bicubic",
    ) -> None:
        super().__init__(spec, module)
        self._copy_stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None
        normalisation = _NORMALISATIONS.get(spec.normalize, normalisation)
        with no_gradients():
            self._mean, self._std = (torch.tensor(each, device=self.device).view(-1, 1, 1) for each in normalisation)
        self.size = (spec.input_size, spec.input_size) if spec.input_size else size
        self.interpolation = "bilinear" if interpolation == "bilinear" else "bicubic"
        self.metadata["normalize"] = str(normalisation)
        self.metadata["input_size"] = "x".join(map(str, self.size)) if self.size else "unchanged"
        if self.size:
            log.info(f"It gets images of {self.metadata['input_size']}, with the normalisation {normalisation}.")

    def predict(self, images: Images) -> Any:
        with no_gradients():
            return self.forward(self.to_floats(images))

    def to_floats(self, images: Images) -> Any:
        floats = self._upload(images).permute(0, 3, 1, 2) / 255  # on the device, so a quarter of the bytes travel
        return floats if self.channels_last else floats.contiguous()

    def forward(self, floats: Any) -> Any:
        if self.size and floats.shape[2:] != self.size:
            floats = self.resize(floats, self.size)
        inputs = self.normalise(floats).to(self.dtype)
        with self.running():
            return self.call_module(inputs)

    def resize(self, floats: Any, size: tuple[int, ...]) -> Any:
        """Resize whole images, with no crop."""
        if floats.is_mps:  # before torch 2.8 it cannot antialias
            floats = floats.cpu()
        resized = torch.nn.functional.interpolate(floats, size, mode=self.interpolation, antialias=True)
        return resized.clamp(0, 1).to(self.device)

    def normalise(self, floats: Any) -> Any:
        """Normalise a batch. Three means also turn grey into three channels."""
        return (floats - self._mean) / self._std

    def call_module(self, inputs: Any) -> Any:
        return self.module(inputs)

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
    """A user's `torch.nn.Module`. It normalises its input itself, unless `--normalize` is given."""

    def __init__(self, spec: ModelSpec) -> None:
        module = unwrap(spec.source)
        if not spec.normalize:
            refuse_bare_network(spec.name, module)
        super().__init__(spec, spec.source)
        self.class_names = getattr(getattr(module, "config", None), "id2label", None) or {}
        self._may_lack_normalisation = not spec.normalize

    def call_module(self, inputs: Any) -> Any:
        if not self._may_lack_normalisation:
            return self.module(inputs)
        with checking_normalisation(self.name, self.module, inputs):
            output = self.module(inputs)
        self._may_lack_normalisation = False
        return output


def _check_mode_was_chosen(name: str, module: Any) -> None:
    """Every new module is in training mode, so that may be an oversight. One with `reset` is meant to adapt."""
    if module.training and not callable(getattr(module, "reset", None)):
        for part in module.modules():
            if part.training and mode_matters(part):
                raise UsageError(
                    f"{name} is in training mode, which changes what its {type(part).__name__} computes. Give "
                    "--mode=eval for a frozen model, or --mode=train for batch-norm adaptation."
                )


@contextmanager
def no_gradients() -> Iterator[None]:
    """Use `no_grad`, which a model that adapts can undo. Leave the caller's `inference_mode`, which it cannot."""
    with torch.inference_mode(False), torch.no_grad():
        yield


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
