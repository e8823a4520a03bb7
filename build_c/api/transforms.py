"""`corrupt` and `Corrupt`: corruptions of images in memory, for your own pipeline."""

import itertools
import multiprocessing
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c import checks
from build_c.corruptions.jit import Bytes
from build_c.corruptions.stream import Stream
from build_c.errors import UsageError
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.preprocessing import MAX_SIDE
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import RECIPES, get_recipe
from build_c.recipes.selection import corruptions_in, select_levels
from build_c.variants import CLEAN, Levels, Names, Step, by_corruption, parse_names

Images = TypeVar("Images")

_COUNTER_LOCK = threading.Lock()
_POSITION_KEY = re.compile("mask|box|keypoint|segmentation|depth", re.IGNORECASE)


def corrupt(
    image: Images,
    name: str,
    severity: float,
    *,
    recipe: str = "imagenet",
    seed: int = 0,
    key: str | Sequence[str] | None = None,
) -> Images:
    """Corrupt an image or a batch at its own size, as a build does before it stores the image.

    Args:
        image: A PIL image of mode L or RGB, an array of shape (H, W) or (H, W, C), or a tensor of shape (C, H, W),
            with 1 or 3 channels. Its values are uint8, or floats from 0 to 1, which are rounded to 256 levels.
            A batch is a list of images, or has four dimensions.
        name: A corruption, or a composite such as `fog+motion_blur`.
        severity: 1 to 5 are the published ones. Any level from 0 (clean) to 10 will do, such as 2.5.
        recipe: The name of the recipe that defines the corruption.
        seed: The seed of the random numbers.
        key: The image's name, or a list of names for a batch. The random numbers depend only on `seed`, `name`,
            `severity` and `key`. Without it, the image's pixels are its key.

    Returns:
        A new image or batch of the same kind. The recipe `imagecorruptions` turns grey into RGB.

    Example:
        >>> foggy = build_c.corrupt(image, "fog", 3)
    """
    try:
        corruptor = _named_corruptor(recipe, name, severity, seed, RECIPES[-1])
    except TypeError:  # an argument cannot be hashed for the cache. The checks will say which
        corruptor = _corruptor.__wrapped__(_cached_recipe(str(recipe), RECIPES[-1]), name, severity, seed)
    given: Any = image
    result: Images
    if type(given) is np.ndarray and given.ndim == 3 and given.dtype.char == "B":  # the usual call, in the fewest steps
        _check_array(given.dtype, given.shape)
        result = corruptor.apply_first(given, None if key is None else str(key))  # type: ignore[assignment]
    else:
        keys = _keys(key, image)
        result = _map_images(image, lambda pixels: corruptor.apply_first(pixels, next(keys)))
    return result


def _keys(key: Any, images: Any) -> Iterator[str | None]:
    """Return the key of each image. With one name for a whole batch, each image adds its position."""
    if key is None:
        return itertools.repeat(None)
    if not isinstance(images, list | tuple) and getattr(images, "ndim", 0) != 4:
        return itertools.repeat(str(key))
    key = key.tolist() if _is_tensor(key) else key
    if isinstance(key, str) or not isinstance(key, Iterable):
        return (f"{key}/{position}" for position in itertools.count())
    if len(keys := list(key)) != len(images):
        raise UsageError(f"The batch has {len(images)} images, but there are {len(keys)} keys.")
    return map(str, keys)


@lru_cache(maxsize=512, typed=True)
def _named_corruptor(recipe: str, name: str, severity: float, seed: int, last_registered: Recipe) -> Corruptor:
    """`last_registered` is only part of the cache's key, so that a new registration takes effect."""
    return _corruptor(_cached_recipe(str(recipe), last_registered), name, severity, seed)


@lru_cache(maxsize=64)
def _cached_recipe(name: str, last_registered: Recipe) -> Recipe:
    return get_recipe(name, stills_only=True)


@lru_cache(maxsize=512, typed=True)
def _corruptor(recipe: Recipe, name: str, severity: float, seed: int) -> Corruptor:
    """Check the arguments and bind the kernels. This is cached, because it takes as long as a small image does."""
    if not isinstance(severity, Real):
        raise UsageError(f"The severity must be a number, such as 3 or 2.5; got {severity!r}.")
    step = Step(checks.text("name", name), float(severity))
    return Corruptor(recipe, [step], checks.integer("The seed", seed, 0))


def _map_images(images: Any, function: Callable[[Bytes], Bytes]) -> Any:
    """Apply a function of uint8 pixels to an image, or to each of a batch. Return the kind that was given."""
    if isinstance(images, np.ndarray):
        return _map_array(images, function)
    if isinstance(images, Image.Image):
        if images.mode not in ("L", "RGB"):
            raise UsageError(f'The image has mode {images.mode}; convert it first, with image.convert("RGB").')
        return Image.fromarray(_map_array(np.asarray(images), function))
    if _is_tensor(images):
        return _map_tensor(images, function)
    if type(images) in (list, tuple):
        return type(images)(_map_images(image, function) for image in images)
    raise UsageError(f"An image must be a NumPy array, a tensor or a PIL image; got {type(images).__name__}.")


def _map_tensor(tensor: Any, function: Callable[[Bytes], Bytes]) -> Any:
    has_channels = tensor.ndim > 2
    if has_channels and tensor.shape[-3] not in (1, 3):
        raise UsageError(
            f"A tensor must have shape (C, H, W) or (N, C, H, W), with C 1 or 3; got {tuple(tensor.shape)}."
        )
    values = tensor.detach().cpu()
    if values.is_floating_point():
        values = values.float()  # NumPy has no bfloat16
    array = np.moveaxis(values.numpy(), -3, -1) if has_channels else values.numpy()
    array = _map_array(array, function)
    result = sys.modules["torch"].from_numpy(np.moveaxis(array, -1, -3) if array.ndim > 2 else array)
    return result.contiguous().to(tensor.device, tensor.dtype).as_subclass(type(tensor))


def _map_array(array: NDArray[Any], function: Callable[[Bytes], Bytes]) -> NDArray[Any]:
    if array.ndim == 4:
        return np.stack([_map_array(image, function) for image in array]) if len(array) else array.copy()
    _check_array(array.dtype, array.shape)
    if array.dtype == np.uint8:
        return function(array)
    levels = np.rint(np.multiply(array, 255, dtype=np.float32))
    if not 0 <= levels.min() <= levels.max() <= 255:
        raise UsageError(
            f"Floats must lie between 0 and 1; these run from {array.min():.3g} to {array.max():.3g}. "
            "Corrupt an image before you normalise it."
        )
    return np.divide(function(levels.astype(np.uint8)), 255, dtype=array.dtype)


@lru_cache(maxsize=64)
def _check_array(dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if dtype != np.uint8 and dtype.kind != "f":
        raise UsageError(f"The image must be uint8, or floats from 0 to 1; got {dtype}.")
    if shape[2:] == (4,):
        raise UsageError("The image has 4 channels, but a corruption takes 1 or 3.")
    if len(shape) < 2 or shape[2:] not in ((3,), (), (1,)) or 0 in shape:
        raise UsageError(f"An array must have shape (H, W), (H, W, C) or (N, H, W, C), with C 1 or 3; got {shape}.")
    if shape[0] > MAX_SIDE or shape[1] > MAX_SIDE:
        raise UsageError(f"The image has shape {shape}, over the limit of {MAX_SIDE:,} pixels a side.")


class Corrupt:
    """A transform for torchvision pipelines. For each image it draws one of `names`, then one of its `severities`.

    It takes what `corrupt` takes, and returns the same kind. But a tuple, list or dict is one sample, as `v2.Compose`
    passes it, and only its first image changes. If it also has masks, boxes or key points, a corruption that moves
    objects is drawn only if it is named.

    Args:
        names: Corruptions, composites, families or groups, as for a build. `clean` means no corruption.
        severities: Such as `3`, `"1-5"` or `[0.5, 2.5, 7]`.
        recipe: The name of the recipe that defines the corruptions.
        seed: Without it, the random numbers come from torch's global generator, or from NumPy's if torch is not
            imported. With it, they depend on the seed, the number of images so far, and a `DataLoader` worker's seed.

    Example:
        >>> augmented = build_c.Corrupt(["noise", "clean"], "1-3")(image)
    """

    def __init__(self, names: Names, severities: Levels, *, recipe: str = "imagenet", seed: int | None = None) -> None:
        self._recipe = get_recipe(recipe, stills_only=True)
        words = parse_names(names)
        variants = list(select_levels(self._recipe, words or None, severities))
        if "clean" not in words:
            variants.remove(Step(*CLEAN))
        for corruption in corruptions_in(self._recipe, variants):
            for asset in corruption.assets:
                asset.load(None)  # so that a missing file is reported here, and not in a worker
        self._choices = tuple(by_corruption(variants).values())
        moving = {each.name for each in self._recipe.corruptions if each.moves_pixels} - set(
            re.findall(r"\w+", str(words))
        )
        self._choices_in_place = tuple(each for each in self._choices if each[0].corruption not in moving)
        self._seed = None if seed is None else checks.integer("The seed", seed, 0)
        self._calls = 0

    def __call__(self, image: Any, *others: Any) -> Any:
        if others:
            return self((image, *others))
        if isinstance(image, Mapping) and (names := [key for key in image if _is_image(image[key])]):
            name = min(names, key=lambda key: bool(_POSITION_KEY.search(str(key))))
            rest = {key: value for key, value in image.items() if key != name}
            return {**image, name: self._corrupt_images(image[name], rest)}
        if type(image) in (tuple, list) and image and _is_image(image[0]):
            return type(image)([self._corrupt_images(image[0], image[1:]), *image[1:]])
        return self._corrupt_images(image, None)

    def _corrupt_images(self, images: Any, rest: Any) -> Any:
        choices = self._choices_in_place if _has_positions(rest) else self._choices
        return _map_images(images, lambda pixels: self._corrupt(pixels, choices))

    def _corrupt(self, pixels: Bytes, choices: Sequence[Sequence[Step]]) -> Bytes:
        seed, key = self._seed or 0, f"{_process_id()}/{self._next_number()}"
        rng = Stream(seed, "", 0, key)
        variants = choices[rng.integer(0, len(choices))]
        name, severity = variants[rng.integer(0, len(variants))]
        return _corruptor(self._recipe, name, severity, seed).apply_first(pixels, key)

    def _next_number(self) -> int:
        if self._seed is not None:
            with _COUNTER_LOCK:
                self._calls += 1
                return self._calls
        if torch := sys.modules.get("torch"):
            return int(torch.randint(2**62, (), device="cpu"))
        return int(np.random.randint(2**62, dtype=np.int64))

    def __repr__(self) -> str:
        names = [variants[0].corruption for variants in self._choices]
        severities = sorted({each.severity for variants in self._choices for each in variants if each != Step(*CLEAN)})
        return f"Corrupt({names}, {severities}, recipe={self._recipe.name!r}, seed={self._seed})"


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and sys.modules["torch"].is_tensor(value)


def _has_positions(value: Any) -> bool:
    """Return whether the rest of a sample may hold masks, boxes or key points. A label has fewer dimensions."""
    if isinstance(value, Mapping):
        return any(_POSITION_KEY.search(str(key)) or _has_positions(each) for key, each in value.items())
    if isinstance(value, tuple | list):
        return any(map(_has_positions, value))
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= 2


def _is_image(value: Any) -> bool:
    if _is_tensor(value):
        return value.ndim >= 3 and type(value).__name__ not in ("Mask", "KeyPoints")
    return isinstance(value, Image.Image) or (isinstance(value, np.ndarray) and value.ndim >= 2)


def _process_id() -> str:
    """Return a name that differs between the copies of a transform in different processes. It never imports torch."""
    data, distributed = sys.modules.get("torch.utils.data"), sys.modules.get("torch.distributed")
    rank = distributed.get_rank() if distributed and distributed.is_available() and distributed.is_initialized() else 0
    if data and (worker := data.get_worker_info()):
        return f"{rank}/{worker.id}/{worker.seed}"
    return f"{rank}/{multiprocessing.current_process().name}"
