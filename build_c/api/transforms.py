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
from build_c.recipes.catalogue import find_recipe
from build_c.recipes.preparation import MAX_SIDE
from build_c.recipes.render import Renderer
from build_c.recipes.variant_choice import choose, corruptions_in
from build_c.variants import CLEAN, Names, Severities, Variant, by_corruption, parse_names

_COUNTING = threading.Lock()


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
        recipe: The published recipe that defines the corruption.
        seed: The seed of the random numbers.
        key: The image's name. The random numbers depend only on `seed`, `name`, `severity` and `key`, so give each
            image its own.

    Returns:
        A new image of the same kind. The recipe `imagecorruptions` turns grey into RGB.

    Example:
        >>> foggy = build_c.corrupt(image, "fog", 3, key="cat")
    """
    try:
        renderer = _renderer(recipe, name, severity, seed)
    except TypeError:  # a value that cannot be hashed, which the checks will name
        renderer = _renderer.__wrapped__(recipe, name, severity, seed)
    if isinstance(image, np.ndarray):
        _check_layout(image.dtype, image.shape)
        return renderer.first(image, str(key))
    return Image.fromarray(renderer.first(_checked_pixels(image), str(key)))


@lru_cache(maxsize=512, typed=True)
def _renderer(recipe: str, name: str, severity: int, seed: int) -> Renderer:
    """The checks are in here too, because they take as long as corrupting a small image."""
    if not isinstance(severity, Integral):
        raise UsageError(f"The severity must be an integer from 1 to 5; got {severity!r}.")
    variant = Variant(checks.text("name", name), int(severity))
    return Renderer(find_recipe(recipe, stills_only=True), [variant], checks.integer("The seed", seed, 0))


def _checked_pixels(image: Bytes | Image.Image) -> Bytes:
    if isinstance(image, Image.Image):
        if image.mode not in ("L", "RGB"):
            raise UsageError(f'The image has mode {image.mode}; convert it first, with image.convert("RGB").')
        image = np.asarray(image)
    if not isinstance(image, np.ndarray):
        raise UsageError(f"The image must be a uint8 NumPy array or a PIL image, not a {type(image).__name__}.")
    _check_layout(image.dtype, image.shape)
    return image


@lru_cache(maxsize=64)
def _check_layout(dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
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
        recipe: The published recipe that defines the corruptions.
        seed: The random numbers depend on it, and on the number of calls so far. In a `DataLoader` worker they also
            depend on the worker's seed, which differs between workers and epochs, and follows `torch.manual_seed`.

    Example:
        >>> augmented = build_c.Corrupt(["noise", "clean"], "1-3")(image)
    """

    def __init__(self, names: Names, severities: Severities, *, recipe: str = "imagenet", seed: int = 0) -> None:
        found, words = find_recipe(recipe, stills_only=True), parse_names(names)
        variants = [each for each in choose(found, words or None, severities) if each != CLEAN or "clean" in words]
        for each in corruptions_in(found, variants):
            for file in each.needs:
                file.load(None)  # so that a lack shows here, and not in a worker
        self._choices = tuple(by_corruption(variants).values())
        self._recipe, self._seed = found.name, checks.integer("The seed", seed, 0)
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
