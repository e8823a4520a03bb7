"""`corrupt` and `Corrupt`: corruptions of single images, for your own pipeline."""

import multiprocessing
import sys
import threading
from collections.abc import Mapping
from functools import lru_cache
from numbers import Integral
from typing import Any, overload

import numpy as np
from PIL import Image

from build_c import checks
from build_c.corruptions.jit import Bytes
from build_c.corruptions.stream import Stream
from build_c.errors import UsageError
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.preprocessing import MAX_SIDE
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import RECIPES, get_recipe
from build_c.recipes.selection import corruptions_in, select_variants
from build_c.variants import CLEAN, Names, Severities, Variant, by_corruption, parse_names

_COUNTER_LOCK = threading.Lock()


@overload
def corrupt(image: Bytes, name: str, severity: int, *, recipe: str = ..., seed: int = ..., key: str = ...) -> Bytes: ...
@overload
def corrupt(
    image: Image.Image, name: str, severity: int, *, recipe: str = ..., seed: int = ..., key: str = ...
) -> Image.Image: ...
def corrupt(
    image: Bytes | Image.Image,
    name: str,
    severity: int,
    *,
    recipe: str = "imagenet",
    seed: int = 0,
    key: str = "",
) -> Bytes | Image.Image:
    """Corrupt one image at its own size, as a build does before it stores the image.

    Args:
        image: A uint8 array of shape (H, W), (H, W, 1) or (H, W, 3), or a PIL image of mode L or RGB.
        name: A corruption, or a composite such as `fog+motion_blur`.
        severity: From 1 to 5.
        recipe: The name of the recipe that defines the corruption.
        seed: The seed of the random numbers.
        key: The image's name. The random numbers depend only on `seed`, `name`, `severity` and `key`, so give each
            image its own.

    Returns:
        A new image of the same kind. The recipe `imagecorruptions` turns grey into RGB.

    Example:
        >>> foggy = build_c.corrupt(image, "fog", 3, key="cat")
    """
    return _corrupt(image, _cached_recipe(str(recipe), RECIPES[-1]), name, severity, seed, str(key))


@lru_cache(maxsize=64)
def _cached_recipe(name: str, last_registered: Recipe) -> Recipe:
    """Look up a recipe. `last_registered` is only part of the cache's key, so that a new registration takes effect."""
    return get_recipe(name, stills_only=True)


def _corrupt(image: Any, recipe: Recipe, name: str, severity: int, seed: int, key: str) -> Bytes | Image.Image:
    try:
        corruptor = _corruptor(recipe, name, severity, seed)
    except TypeError:  # an argument cannot be hashed for the cache. The checks will say which
        corruptor = _corruptor.__wrapped__(recipe, name, severity, seed)
    if isinstance(image, np.ndarray):
        _check_array(image.dtype, image.shape)
        return corruptor.apply_first(image, key)
    if not isinstance(image, Image.Image):
        raise UsageError(f"The image must be a uint8 NumPy array or a PIL image, not a {type(image).__name__}.")
    if image.mode not in ("L", "RGB"):
        raise UsageError(f'The image has mode {image.mode}; convert it first, with image.convert("RGB").')
    pixels = np.asarray(image)
    _check_array(pixels.dtype, pixels.shape)
    return Image.fromarray(corruptor.apply_first(pixels, key))


@lru_cache(maxsize=512, typed=True)
def _corruptor(recipe: Recipe, name: str, severity: int, seed: int) -> Corruptor:
    """Check the arguments and bind the kernels. This is cached, because it takes as long as a small image does."""
    if not isinstance(severity, Integral):
        raise UsageError(f"The severity must be an integer from 1 to 5; got {severity!r}.")
    variant = Variant(checks.text("name", name), int(severity))
    return Corruptor(recipe, [variant], checks.integer("The seed", seed, 0))


@lru_cache(maxsize=64)
def _check_array(dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if dtype != np.uint8:
        raise UsageError(
            f"The image must be uint8, not {dtype}; "
            "for floats from 0 to 1, pass (image * 255).round().astype(numpy.uint8)."
        )
    if shape[2:] == (4,):
        raise UsageError("The image has 4 channels (RGBA); drop the alpha channel with image[..., :3].")
    if len(shape) < 2 or shape[2:] not in ((3,), (), (1,)) or 0 in shape:
        raise UsageError(f"The image must have shape (H, W), (H, W, 1) or (H, W, 3), channels last; got {shape}.")
    if shape[0] > MAX_SIDE or shape[1] > MAX_SIDE:
        raise UsageError(f"The image has shape {shape}, over the limit of {MAX_SIDE:,} pixels a side.")


class Corrupt:
    """A transform for torchvision pipelines. Each call draws one of `names`, then one of its `severities`.

    It takes what `corrupt` takes, or a uint8 C×H×W tensor, and returns a new image of the same kind. In
    `(image, label)` or a dict, as `v2.Compose` passes them, only the first image changes.

    Args:
        names: Corruptions, composites, families or groups, as for a build. `clean` means no corruption.
        severities: Such as `3`, `"1-5"` or `[1, 3]`.
        recipe: The name of the recipe that defines the corruptions.
        seed: The random numbers depend on it, and on the number of calls so far. In a `DataLoader` worker they also
            depend on the worker's seed, which differs between workers and epochs, and follows `torch.manual_seed`.

    Example:
        >>> augmented = build_c.Corrupt(["noise", "clean"], "1-3")(image)
    """

    def __init__(self, names: Names, severities: Severities, *, recipe: str = "imagenet", seed: int = 0) -> None:
        self._recipe = get_recipe(recipe, stills_only=True)
        words = parse_names(names)
        variants = list(select_variants(self._recipe, words or None, severities))
        if "clean" not in words:
            variants.remove(CLEAN)
        for corruption in corruptions_in(self._recipe, variants):
            for asset in corruption.assets:
                asset.load(None)  # so that a missing file is reported here, and not in a worker
        self._choices = tuple(by_corruption(variants).values())
        self._seed = checks.integer("The seed", seed, 0)
        self._calls = 0

    def __call__(self, image: Any, *others: Any) -> Any:
        if others:
            return self((image, *others))
        if isinstance(image, Mapping) and (name := next((k for k in image if _is_image(image[k])), None)) is not None:
            return {**image, name: self(image[name])}
        if type(image) in (tuple, list) and image and _is_image(image[0]):
            return type(image)([self(image[0]), *image[1:]])
        return self._corrupt_tensor(image) if _is_tensor(image) else self._corrupt_image(image)

    def _corrupt_tensor(self, image: Any) -> Any:
        torch = sys.modules["torch"]
        if image.dtype != torch.uint8 or image.ndim != 3 or len(image) not in (1, 3):
            raise UsageError(
                f"A tensor must be uint8 of shape (3, H, W) or (1, H, W); got {image.dtype} of {tuple(image.shape)}. "
                "Put Corrupt before ToTensor, ToDtype and Normalize."
            )
        result = torch.from_numpy(self._corrupt_image(image.permute(1, 2, 0).cpu().numpy()))
        return result.permute(2, 0, 1).contiguous().to(image.device).as_subclass(type(image))

    def _corrupt_image(self, image: Any) -> Any:
        with _COUNTER_LOCK:
            call = self._calls = self._calls + 1
        key = f"{_process_id()}/{call}"
        rng = Stream(self._seed, "", 0, key)
        variants = self._choices[rng.integer(0, len(self._choices))]
        name, severity = variants[rng.integer(0, len(variants))]
        return _corrupt(image, self._recipe, name, severity, self._seed, key)

    def __repr__(self) -> str:
        names = [variants[0].corruption for variants in self._choices]
        severities = sorted({each.severity for variants in self._choices for each in variants if each != CLEAN})
        return f"Corrupt({names}, {severities}, recipe={self._recipe.name!r}, seed={self._seed})"


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and sys.modules["torch"].is_tensor(value)


def _is_image(value: Any) -> bool:
    if _is_tensor(value):
        return bool(value.ndim >= 3)
    return isinstance(value, Image.Image) or (isinstance(value, np.ndarray) and value.ndim >= 2)


def _process_id() -> str:
    """Return a name that differs between the copies of a transform in different processes. It never imports torch."""
    data, distributed = sys.modules.get("torch.utils.data"), sys.modules.get("torch.distributed")
    rank = distributed.get_rank() if distributed and distributed.is_available() and distributed.is_initialized() else 0
    if data and (worker := data.get_worker_info()):
        return f"{rank}/{worker.id}/{worker.seed}"
    return f"{rank}/{multiprocessing.current_process().name}"
