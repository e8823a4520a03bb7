"""`build_c.corrupt`: the argument checks around the kernels."""

from functools import lru_cache
from numbers import Integral
from typing import overload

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
    is a new one of the same kind. `name` may be a composite such as `fog+motion_blur`. The random draws depend on
    `seed`, `name`, `severity` and `key` alone, so give each image its own `key`.
    """
    if not isinstance(severity, Integral):
        raise UsageError(f"The severity must be a whole number from 1 to 5; got {severity!r}.")
    renderer = _renderer(
        checks.text("recipe", recipe),
        checks.text("name", name),
        int(severity),
        checks.whole_number("The seed", seed, 0),
    )
    result = next(renderer.render(_checked_pixels(image), str(key)))
    return Image.fromarray(result) if isinstance(image, Image.Image) else result


@lru_cache(maxsize=512)
def _renderer(recipe: str, name: str, severity: int, seed: int) -> Renderer:
    return Renderer(find_recipe(recipe, stills_only=True), [Variant(name, severity)], seed)


def _checked_pixels(image: Bytes | Image.Image) -> Bytes:
    if isinstance(image, Image.Image):
        if image.mode not in ("L", "RGB"):
            raise UsageError(f'The image has mode {image.mode}; convert it first, with image.convert("RGB").')
        image = np.asarray(image)
    if not isinstance(image, np.ndarray):
        raise UsageError(f"The image must be a uint8 NumPy array or a PIL image, not a {type(image).__name__}.")
    if image.dtype != np.uint8:
        raise UsageError(
            f"The image must be uint8, not {image.dtype}; "
            "for floats from 0 to 1, pass (image * 255).round().astype(numpy.uint8)."
        )
    if image.ndim == 3 and image.shape[2] == 4:
        raise UsageError("The image has 4 channels (RGBA); drop the alpha channel with image[..., :3].")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)) or not image.size:
        raise UsageError(f"The image must have shape (H, W), (H, W, 1) or (H, W, 3), channels last; got {image.shape}.")
    if max(image.shape) > MAX_SIDE:
        raise UsageError(f"The image has shape {image.shape}, over the limit of {MAX_SIDE:,} pixels a side.")
    return image
