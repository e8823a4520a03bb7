"""Projected gradient descent as the testbed of Taori et al. (2020) ran it, oddities included."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from build_c.errors import BuildCError, UsageError
from build_c.scores.metrics import ATTACKS
from build_c.variants import Variant

STEPS = 100
_SMALLEST_LENGTH = 1e-6  # a shorter gradient is not scaled up, as in cleverhans
_L2_HEIGHT = 224  # an l2 radius is stated for images of this height, and grows with it

Logits = Callable[[Any], Any]


class Strength(NamedTuple):
    norm: float
    radius: float
    step: float

    def radius_at(self, height: int) -> float:
        return self.radius * height / _L2_HEIGHT if self.norm == 2 else self.radius


STRENGTHS = dict(
    zip(
        ATTACKS,
        (
            Strength(2, 0.1, 0.01),
            Strength(2, 0.5, 0.05),
            Strength(math.inf, 0.5 / 255, 0.03 * 0.5 / 255),
            Strength(math.inf, 2 / 255, 0.03 * 2 / 255),
        ),
        strict=True,
    )
)


def random_start(seed: int, attack: Variant, keys: Sequence[str], images: Any) -> Any:
    """Uniform on ±1, from nothing but the seed, the attack and each image's key."""
    names = (f"{seed}/{attack}/{key}".encode(errors="surrogatepass") for key in keys)
    cells = np.frombuffer(b"".join(hashlib.shake_128(name).digest(2 * images[0].numel()) for name in names), "<u2")
    return torch.from_numpy((cells.astype(np.float32) + 0.5) / 2**15 - 1).view(images.shape).to(images.device)


def pgd(logits: Logits, images: Any, attack: Variant, start: Any) -> Any:
    """The attacked images, not clipped to [0, 1]. They lead away from the model's own prediction, right or wrong."""
    norm, _, step = STRENGTHS[attack]
    radius = STRENGTHS[attack].radius_at(images.shape[2])

    def project(change: Any) -> Any:
        return change * (radius / _lengths(change)).clamp(max=1) if norm == 2 else change.clamp(-radius, radius)

    with torch.inference_mode(False), torch.no_grad():
        predicted = logits(images).argmax(dim=1)

    def loss(moved: Any) -> Any:  # a sum, so that an image's gradient does not depend on the size of its batch
        return torch.nn.functional.cross_entropy(logits(moved), predicted, reduction="sum")

    attacked = images + project(start * radius)
    for _ in range(STEPS):
        gradient = _gradient(loss, attacked)
        if not gradient.isfinite().all():
            raise BuildCError(f"The model's gradient under {attack.corruption} is NaN or infinite.")
        direction = gradient / _lengths(gradient) if norm == 2 else gradient.sign()
        attacked = images + project(attacked + step * direction - images)
    return attacked


def require_gradient(logits: Logits, images: Any, model: str) -> None:
    """Without one the attack would not move, and the model would seem robust."""
    gradient = _gradient(lambda moved: logits(moved).amax(dim=1).sum(), images)
    if gradient is None or not gradient.any():
        raise UsageError(
            f"{model} cannot be attacked: its class scores have no gradient with respect to the image. "
            "Its forward pass may round or detach the input, or run under torch.no_grad."
        )


def _gradient(function: Callable[[Any], Any], images: Any) -> Any:
    """The network's own `.grad` is left alone, and so is the caller's choice to compute none."""
    with torch.inference_mode(False), torch.enable_grad():
        moved = images.detach().clone().requires_grad_()
        value = function(moved)
        return torch.autograd.grad(value, moved, allow_unused=True)[0] if value.requires_grad else None


def _lengths(images: Any) -> Any:
    return images.square().sum(dim=(1, 2, 3), keepdim=True).sqrt().clamp(min=_SMALLEST_LENGTH)
