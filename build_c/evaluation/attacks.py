"""Projected gradient descent as the testbed of Taori et al. (2020) ran it, oddities included."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from build_c.errors import BuildCError, UsageError
from build_c.variants import Variant

STEPS = 100
_MIN_NORM = 1e-6  # a shorter gradient is not scaled up, as in cleverhans
_L2_HEIGHT = 224  # an l2 radius is given for images of this height, and grows with the height

Logits = Callable[[Any], Any]  # from images in [0, 1] to class scores


class AttackParameters(NamedTuple):
    norm: float
    radius: float
    step: float


_PARAMETERS = {
    "pgd.l2.eps0.1": AttackParameters(2, 0.1, 0.01),
    "pgd.l2.eps0.5": AttackParameters(2, 0.5, 0.05),
    "pgd.linf.eps0.5": AttackParameters(math.inf, 0.5 / 255, 0.03 * 0.5 / 255),
    "pgd.linf.eps2": AttackParameters(math.inf, 2 / 255, 0.03 * 2 / 255),
}


@contextmanager
def full_precision(device: Any) -> Iterator[None]:
    """Turn off TF32, which recent GPUs use for float32, and autocast. Both would round the smallest steps away."""
    cudnn = torch.backends.cudnn
    with ExitStack() as restore, torch.autocast(device.type, enabled=False):
        try:
            allow_tf32, matmul_precision = cudnn.allow_tf32, torch.get_float32_matmul_precision()
        except RuntimeError:  # the caller has used the newer settings, and torch refuses a mix of both kinds
            for backend in (cudnn.conv, torch.backends.cuda.matmul):
                restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        else:
            restore.callback(setattr, cudnn, "allow_tf32", allow_tf32)
            cudnn.allow_tf32 = False
            if matmul_precision != "highest":
                restore.callback(torch.set_float32_matmul_precision, matmul_precision)
                torch.set_float32_matmul_precision("highest")
        yield


def random_start(seed: int, attack: Variant, keys: Sequence[str], images: Any) -> Any:
    """Return noise that is uniform between -1 and 1. It depends only on the seed, the attack and each image's key."""
    names = (f"{seed}/{attack}/{key}".encode(errors="surrogatepass") for key in keys)
    bits = np.frombuffer(b"".join(hashlib.shake_128(name).digest(2 * images[0].numel()) for name in names), "<u2")
    return torch.from_numpy((bits.astype(np.float32) + 0.5) / 2**15 - 1).view(images.shape).to(images.device)


def pgd(logits: Logits, images: Any, attack: Variant, start: Any) -> Any:
    """Return the attacked images, not clipped to [0, 1]. The attack is on the model's prediction, right or wrong."""
    norm, radius, step = _PARAMETERS[attack.corruption]
    if norm == 2:
        radius = radius * images.shape[2] / _L2_HEIGHT

    def project(change: Any) -> Any:
        return change * (radius / _l2_norms(change)).clamp(max=1) if norm == 2 else change.clamp(-radius, radius)

    with torch.inference_mode(False), torch.no_grad():
        predicted = logits(images).argmax(dim=1)

    def loss(moved: Any) -> Any:  # a sum, so that an image's gradient does not depend on the size of its batch
        return torch.nn.functional.cross_entropy(logits(moved), predicted, reduction="sum")

    attacked = images + project(start * radius)
    for _ in range(STEPS):
        gradient = _gradient(loss, attacked)
        if not gradient.isfinite().all():
            raise BuildCError(f"The model's gradient under {attack.corruption} is NaN or infinite.")
        direction = gradient / _l2_norms(gradient) if norm == 2 else gradient.sign()
        attacked = images + project(attacked + step * direction - images)
    return attacked


def check_gradient(logits: Logits, images: Any, model: str) -> None:
    """Refuse a model that has no gradient. The attack would not move, and the model would seem robust."""
    gradient = _gradient(lambda moved: logits(moved).amax(dim=1).sum(), images)
    if gradient is None or not gradient.any():
        raise UsageError(
            f"--attacks needs a gradient, and the class scores of {model} have none with respect to the image. "
            "Its forward pass may round or detach the input, or run under torch.no_grad."
        )


def _gradient(function: Callable[[Any], Any], images: Any) -> Any:
    """Return the gradient with respect to the images, even under `no_grad`. The model's own `.grad` is not changed."""
    with torch.inference_mode(False), torch.enable_grad():
        moved = images.detach().clone().requires_grad_()
        value = function(moved)
        return torch.autograd.grad(value, moved, allow_unused=True)[0] if value.requires_grad else None


def _l2_norms(images: Any) -> Any:
    return images.square().sum(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=_MIN_NORM)
