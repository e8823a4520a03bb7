"""Running the kernels of a recipe on an image."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xxhash

from build_c.corruptions.buffers import padded_copy
from build_c.corruptions.stream import Rng, Stream
from build_c.recipes.recipe import Pixels, Recipe, kernel_function
from build_c.recipes.selection import steps_of
from build_c.variants import Step, Variant

Assets = Mapping[str, Any]  # the loaded value of each asset, by the name of its option
BoundKernel = Callable[[Pixels, Rng], Pixels]


def bind_kernel(recipe: Recipe, step: Variant | Step, assets: Assets | None = None) -> BoundKernel:
    """Return one corruption as a function `(image, rng) -> image`. Its severity may be fractional."""
    corruption = recipe.by_name[step.corruption]
    if corruption.level_of(step.severity) == 0:
        return lambda image, rng: image.copy()
    arguments = corruption.arguments(step.severity)
    for asset in corruption.assets:
        if assets and asset.option in assets:
            arguments[asset.argument] = assets[asset.option]
        else:
            arguments[asset.argument] = asset.load(None).value
    return partial(kernel_function(corruption.kernel), **arguments)


def _nearest_severity(recipe: Recipe, step: Step) -> Variant:
    """Return the variant whose random numbers a step uses. So an image changes smoothly around each severity."""
    severities = recipe.by_name[step.corruption].severities
    return Variant(step.corruption, min(severities, key=lambda severity: abs(severity - step.severity)))


class Corruptor:
    """Applies some variants of a recipe to images.

    An image is a uint8 array of shape (H, W, C) or (H, W), and is never changed. A sequence has its frames on a new
    first axis. The random numbers depend only on the seed, the corruption, the severity and the image's `key`.
    If the key is None, the image's pixels take its place. With `keep_grey`, no recipe turns a grey image into RGB.
    """

    def __init__(
        self,
        recipe: Recipe,
        variants: Sequence[Variant | Step],
        seed: int,
        assets: Assets | None = None,
        *,
        keep_grey: bool = False,
    ) -> None:
        self._seed = seed
        self._to_rgb, self._keep_grey = recipe.colour, keep_grey
        self._clean = kernel_function(recipe.clean) if recipe.clean else np.ndarray.copy
        self._chains = [
            [(_nearest_severity(recipe, step), bind_kernel(recipe, step, assets)) for step in steps_of(recipe, variant)]
            for variant in variants
        ]

    def apply_all(self, image: Pixels, key: str | None) -> Iterator[Pixels]:
        """Yield the image under each variant, in order."""
        image = padded_copy(self._as_input(image))
        key = self.pixel_key(image) if key is None else key
        return (self._apply(chain, image, key) for chain in self._chains)

    def apply_first(self, image: Pixels, key: str | None) -> Pixels:
        """Return the image under the first variant."""
        image = self._as_input(image)
        return self._apply(self._chains[0], image, self.pixel_key(image) if key is None else key)

    def pixel_key(self, image: Pixels) -> str:
        """Return the key of an image that has no name. `keep_grey` has no effect on it."""
        pixels = np.ascontiguousarray(self._coloured(image))
        return f"{image.shape[0]}x{image.shape[1]}/{xxhash.xxh3_128_hexdigest(pixels.data)}"

    def _apply(self, chain: Sequence[tuple[Variant, BoundKernel]], image: Pixels, key: str) -> Pixels:
        result = image if image.ndim == 3 else image[..., None]
        if not chain:
            result = self._clean(result)
        for (name, severity), kernel in chain:
            result = kernel(result, Stream(self._seed, name, severity, key))
        return result if image.ndim == 3 else result[..., 0]

    def _coloured(self, image: Pixels) -> Pixels:
        return np.atleast_3d(image).repeat(3, axis=2) if self._to_rgb and image.shape[2:] != (3,) else image

    def _as_input(self, image: Pixels) -> Pixels:
        """Make the array writable and contiguous. Numba would compile every kernel again for any other array."""
        image = self._coloured(image) if self._to_rgb and not self._keep_grey else image
        return image if type(image) is np.ndarray and image.flags.carray else np.array(image, order="C")
