"""Finding a variant's kernels and running them on an image."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from build_c.corruptions import (
    assets,
    blur,
    digits,
    elastic,
    jpeg,
    noise,
    pixelate,
    sequences,
    spatter,
    tones,
    weather,
)
from build_c.corruptions.catalogue import SEQUENCE_RECIPE, parameters
from build_c.corruptions.jit import Bytes
from build_c.corruptions.stream import Draws, Stream
from build_c.corruptions.variants import Variant, steps

Corruption = Callable[[Bytes, Draws], Bytes]


def _by_name(*functions: Callable[..., Bytes]) -> dict[str, Callable[..., Bytes]]:
    return {function.__name__: function for function in functions}


_COMMON = _by_name(
    noise.gaussian_noise, noise.shot_noise, noise.impulse_noise, noise.speckle_noise,
    blur.defocus_blur, blur.glass_blur, blur.motion_blur, blur.zoom_blur, blur.gaussian_blur,
    weather.snow, weather.frost, weather.fog, spatter.spatter,
    tones.brightness, tones.contrast, tones.saturate, tones.greyscale,
    elastic.elastic_transform, pixelate.pixelate, jpeg.jpeg_compression,
)  # fmt: skip
_MNIST: dict[str, Callable[..., Bytes]] = {
    **_COMMON,
    **_by_name(
        digits.gaussian_blur, digits.saturate, digits.quantize, digits.inverse, digits.stripe, digits.canny_edges,
        digits.pessimal_noise, digits.shear, digits.rotate, digits.scale, digits.translate,
        digits.line, digits.dotted_line, digits.zigzag,
    ),
    "glass_blur": partial(blur.glass_blur, as_mnist=True),
    "elastic_transform": partial(elastic.elastic_transform, as_mnist=True),
}  # fmt: skip

# Freeing one large block makes glibc keep those of an image's size, instead of mapping each afresh.
np.empty(30_000_000, np.uint8)


@cache
def corruption(recipe: str, step: Variant, noise_matrix: bytes | None = None) -> Corruption:
    """One corruption at one severity, as a pure function of image and draws."""
    if recipe == SEQUENCE_RECIPE:
        return lambda big, draws: np.stack(list(sequences.frames(big, *step, draws)))
    named = parameters(recipe, *step)
    if step.corruption == "pessimal_noise":
        named["matrix"] = noise_matrix or assets.noise_matrix()
    function = (_MNIST if recipe == "mnist" else _COMMON)[step.corruption]
    return partial(function, nearest=recipe == "mnist", **named)


class Renderer:
    def __init__(self, recipe: str, variants: Sequence[Variant], seed: int, noise_matrix: bytes | None = None) -> None:
        self._seed, self._crops = seed, recipe == SEQUENCE_RECIPE
        self._chains = [
            [(step, corruption(recipe, step, noise_matrix)) for step in steps(recipe, variant)] for variant in variants
        ]

    def render(self, image: Bytes, key: str) -> Iterator[Bytes]:
        """Each variant of an image, which may lack its channel axis. A sequence has its frames first."""
        # Writable and contiguous, because Numba would compile every kernel again for any other kind of array.
        prepared = np.array(image if image.ndim == 3 else image[..., None], order="C")
        for chain in self._chains:
            result = prepared if chain or not self._crops else sequences.crop(prepared)
            for step, apply in chain:
                result = apply(result, Stream(self._seed, *step, key))
            yield result if image.ndim == 3 else result[..., 0]
