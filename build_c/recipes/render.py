"""Finding a variant's kernels and running them on an image."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from build_c.corruptions.allocator import keep_freed_memory
from build_c.corruptions.jit import Bytes
from build_c.corruptions.stream import Draws, Stream
from build_c.recipes.recipe import Recipe, kernel_function
from build_c.recipes.variant_choice import steps
from build_c.variants import Variant

Outside = Mapping[str, Any]  # the values of outside files, by option
Applied = Callable[[Bytes, Draws], Bytes]  # it leaves its image as it is, and returns a new one


def corruption(recipe: Recipe, step: Variant, outside: Outside | None = None) -> Applied:
    """One corruption at one severity, as a pure function of image and draws."""
    declared, outside = recipe.by_name[step.corruption], outside or {}
    arguments = declared.at(step.severity)
    for file in declared.needs:
        arguments[file.argument] = outside[file.option] if file.option in outside else file.load(None).value
    return partial(kernel_function(declared.kernel), nearest=recipe.nearest, **arguments)


class Renderer:
    def __init__(self, recipe: Recipe, variants: Sequence[Variant], seed: int, outside: Outside | None = None) -> None:
        keep_freed_memory()
        self._seed, self._clean = seed, kernel_function(recipe.clean) if recipe.clean else np.ndarray.copy
        self._colour = recipe.colour
        self._chains = [
            [(step, corruption(recipe, step, outside)) for step in steps(recipe, variant)] for variant in variants
        ]

    def render(self, image: Bytes, key: str) -> Iterator[Bytes]:
        """Each variant of an image, which may lack its channel axis. A sequence has its frames first."""
        image = self._plain(image)
        return (self._variant(chain, image, key) for chain in self._chains)

    def first(self, image: Bytes, key: str) -> Bytes:
        """The first variant alone."""
        return self._variant(self._chains[0], self._plain(image), key)

    def _variant(self, chain: Sequence[tuple[Variant, Applied]], image: Bytes, key: str) -> Bytes:
        result = image if image.ndim == 3 else image[..., None]
        if not chain:
            result = self._clean(result)
        for (name, severity), apply in chain:
            result = apply(result, Stream(self._seed, name, severity, key))
        return result if image.ndim == 3 else result[..., 0]

    def _plain(self, image: Bytes) -> Bytes:
        """Writable and contiguous, because Numba would compile every kernel again for any other kind of array."""
        if self._colour and image.shape[2:] != (3,):
            image = np.atleast_3d(image).repeat(3, axis=2)
        return image if type(image) is np.ndarray and image.flags.carray else np.array(image, order="C")
