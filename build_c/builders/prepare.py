"""From a source image to the pixels that a recipe corrupts."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.builders.sources.images import UnreadableImage, decode
from build_c.builders.sources.listing import Location
from build_c.corruptions.catalogue import MAX_SIDE
from build_c.cropping import MAX_ASPECT, bilinear, central, short_side_256
from build_c.manifests.manifest import Settings

SIDES = {
    "imagenet": 224, "imagenet-p": 224, "inception": 299, "tiny": 64,
    "cifar": 32, "exactly-32": 32, "mnist": 28, "exactly-28": 28,
}  # fmt: skip


def prepare(location: Location, settings: Settings) -> NDArray[np.uint8]:
    # The published generators ignore EXIF; people expect their own photographs upright.
    image = decode(location, grey=settings.recipe == "mnist", upright=settings.suite == "folder")
    if settings.resize is None and max(image.size) > MAX_SIDE:
        raise UnreadableImage(location.describe(), f"over the limit of {MAX_SIDE:,} pixels a side")
    return np.asarray(resized(image, settings.resize, location.describe()))


def resized(image: Image.Image, resize: str | None, name: str) -> Image.Image:
    if resize is None:
        return image
    side = SIDES[resize]
    if resize in ("imagenet", "imagenet-p"):
        if max(image.size) > MAX_ASPECT * min(image.size):
            raise UnreadableImage(name, f"over {MAX_ASPECT} times as long as wide")
        image = short_side_256(image)
        return central(image, side, side) if resize == "imagenet" else image
    if resize == "inception":
        image = central(image, max(1, int(0.875 * image.width)), max(1, int(0.875 * image.height)))
    if image.size == (side, side):
        return image
    if resize.startswith("exactly"):
        raise UnreadableImage(name, f"{image.width}×{image.height} pixels instead of {side}×{side}")
    return bilinear(image, side, side)
