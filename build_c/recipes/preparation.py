"""How a source image is brought to the size that a recipe corrupts."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from build_c.cropping import MAX_ASPECT, bilinear, central, short_side_256, short_side_256_centre

MAX_SIDE = 16_384


class UnfitImage(ValueError):
    """Its message is a fixed phrase, because a manifest records it."""


@dataclass(frozen=True)
class Preparation:
    """A manifest records `name` as `resize`. `side` is that of the stored images."""

    name: str
    side: int
    resize: Callable[[Image.Image, int], Image.Image]


def prepared(image: Image.Image, preparation: Preparation | None) -> Image.Image:
    """With no preparation, an image keeps its own size."""
    if preparation:
        return preparation.resize(image, preparation.side)
    if max(image.size) > MAX_SIDE:
        raise UnfitImage(f"over the limit of {MAX_SIDE:,} pixels a side")
    return image


def to_short_side_256(image: Image.Image, side: int) -> Image.Image:
    return short_side_256(_not_too_long(image))


def centre_of_256(image: Image.Image, side: int) -> Image.Image:
    return short_side_256_centre(_not_too_long(image), side)


def _not_too_long(image: Image.Image) -> Image.Image:
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise UnfitImage(f"over {MAX_ASPECT} times as long as wide")
    return image


def squeezed(image: Image.Image, side: int) -> Image.Image:
    return image if image.size == (side, side) else bilinear(image, side, side)


def squeezed_centre(image: Image.Image, side: int) -> Image.Image:
    return squeezed(central(image, max(1, int(0.875 * image.width)), max(1, int(0.875 * image.height))), side)


def exactly(image: Image.Image, side: int) -> Image.Image:
    if image.size != (side, side):
        raise UnfitImage(f"{image.width}×{image.height} pixels instead of {side}×{side}")
    return image
