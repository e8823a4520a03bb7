"""`build_c.Corrupt`: a random corruption as a step of an input pipeline."""

import multiprocessing
import sys
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from build_c import checks
from build_c.api.corrupting import corrupt
from build_c.corruptions.stream import Stream
from build_c.errors import UsageError
from build_c.recipes.catalogue import find_recipe
from build_c.recipes.variant_choice import choose, corruptions_in
from build_c.variants import CLEAN, Names, Severities, by_corruption, parse_names

_COUNTING = threading.Lock()


class Corrupt:
    """A transform for torchvision pipelines: each call draws one of `names`, then one of its `severities`.

    Both are written as for a build: names, composites, families or groups, with `clean` for no corruption; and
    `3`, `"1-5"` or `[1, 3]`. It takes what `build_c.corrupt` takes, or a uint8 C×H×W tensor, and returns a new
    image of the same kind. Of `(image, label)` or a dict, as `v2.Compose` passes them, only the first image changes.

    The draws depend on `seed` and on the number of calls so far. In a `DataLoader` worker they depend on the
    worker's seed too, which differs between workers and epochs, and follows `torch.manual_seed`.
    """

    def __init__(self, names: Names, severities: Severities, *, recipe: str = "imagenet", seed: int = 0) -> None:
        found, words = find_recipe(recipe, stills_only=True), parse_names(names)
        variants = [each for each in choose(found, words or None, severities) if each != CLEAN or "clean" in words]
        for each in corruptions_in(found, variants):
            for file in each.needs:
                file.load(None)  # so that a lack shows here, and not in a worker
        self._choices = tuple(by_corruption(variants).values())
        self._recipe, self._seed = found.name, checks.whole_number("The seed", seed, 0)
        self._calls = 0

    def __call__(self, image: Any, *others: Any) -> Any:
        if others:
            return self((image, *others))
        if isinstance(image, Mapping) and (name := next((k for k in image if _is_image(image[k])), None)) is not None:
            return {**image, name: self(image[name])}
        if type(image) in (tuple, list) and image and _is_image(image[0]):
            return type(image)([self(image[0]), *image[1:]])
        return self._of_tensor(image) if _is_tensor(image) else self._corrupted(image)

    def _of_tensor(self, image: Any) -> Any:
        torch = sys.modules["torch"]
        if image.dtype != torch.uint8 or image.ndim != 3 or len(image) not in (1, 3):
            raise UsageError(
                f"A tensor must be uint8 of shape (3, H, W) or (1, H, W); got {image.dtype} of {tuple(image.shape)}. "
                "Put Corrupt before ToTensor, ToDtype and Normalize."
            )
        result = torch.from_numpy(self._corrupted(image.permute(1, 2, 0).cpu().numpy()))
        return result.permute(2, 0, 1).contiguous().to(image.device).as_subclass(type(image))

    def _corrupted(self, image: Any) -> Any:
        with _COUNTING:
            call = self._calls = self._calls + 1
        key = f"{_process()}/{call}"
        draws = Stream(self._seed, "", 0, key)
        variants = self._choices[draws.integer(0, len(self._choices))]
        name, severity = variants[draws.integer(0, len(variants))]
        return corrupt(image, name, severity, recipe=self._recipe, seed=self._seed, key=key)

    def __repr__(self) -> str:
        names = [variants[0].corruption for variants in self._choices]
        severities = sorted({each.severity for variants in self._choices for each in variants if each != CLEAN})
        return f"Corrupt({names}, {severities}, recipe={self._recipe!r}, seed={self._seed})"


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and sys.modules["torch"].is_tensor(value)


def _is_image(value: Any) -> bool:
    if _is_tensor(value):
        return bool(value.ndim >= 3)
    return isinstance(value, Image.Image) or (isinstance(value, np.ndarray) and value.ndim >= 2)


def _process() -> str:
    """What tells apart the copies of one transform. Torch is asked only if the program has loaded it."""
    data, distributed = sys.modules.get("torch.utils.data"), sys.modules.get("torch.distributed")
    rank = distributed.get_rank() if distributed and distributed.is_available() and distributed.is_initialized() else 0
    if data and (worker := data.get_worker_info()):
        return f"{rank}/{worker.id}/{worker.seed}"
    return f"{rank}/{multiprocessing.current_process().name}"
