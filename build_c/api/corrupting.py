"""`build_c.corrupt`: the argument checks around the kernels."""

from functools import lru_cache
from numbers import Integral
from typing import Any, overload

import numpy as np
from PIL import Image

from build_c import checks
from build_c.corruptions.jit import Bytes
from build_c.errors import UsageError
from build_c.recipes.catalogue import find_recipe
from build_c.recipes.preparation import MAX_SIDE
from build_c.recipes.render import Renderer
from build_c.variants import Variant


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
    """Corrupt one image at its own size, as a build does before storing it.

    `image` is a uint8 array of shape (H, W), (H, W, 1) or (H, W, 3), or a PIL image of mode L or RGB. The result
    is a new one of the same kind, except that the recipe `imagecorruptions` turns grey into RGB. `name` may be a
    composite such as `fog+motion_blur`. The random draws depend on `seed`, `name`, `severity` and `key` alone, so
    give each image its own `key`.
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
        raise UsageError(f"The severity must be a whole number from 1 to 5; got {severity!r}.")
    variant = Variant(checks.text("name", name), int(severity))
    return Renderer(find_recipe(recipe, stills_only=True), [variant], checks.whole_number("The seed", seed, 0))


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
