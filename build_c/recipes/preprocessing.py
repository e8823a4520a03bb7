"""Resizing and cropping a source image before it is corrupted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

MAX_SIDE = 16_384
MAX_ASPECT = 1000  # with a short side of 256, that is 65 megapixels


class ImageSizeError(ValueError):
    """An image has a size that cannot be used. Manifests store these messages, so their wording must not change."""


def resize_bilinear(image: Image.Image, width: int, height: int) -> Image.Image:
    """Resize the width first and then the height, as Pillow did in 2018.

    Pillow 13 chooses the faster order, which changes the rounding.
    """
    method = Image.Resampling.BILINEAR
    return image.resize((width, image.height), method).resize((width, height), method)


def centre_crop(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def resize_to_square(image: Image.Image, side: int) -> Image.Image:
    """Resize to `side`×`side`, without keeping the aspect ratio."""
    return image if image.size == (side, side) else resize_bilinear(image, side, side)


def crop_and_resize(image: Image.Image, side: int) -> Image.Image:
    """Keep the central 87.5% of each side, then resize to a square. This is Inception's preprocessing."""
    cropped = centre_crop(image, max(1, int(0.875 * image.width)), max(1, int(0.875 * image.height)))
    return resize_to_square(cropped, side)


def resize_256(image: Image.Image, side: int) -> Image.Image:
    """Resize the short side to 256 pixels. ImageNet-P's kernels crop to `side` themselves."""
    return resize_bilinear(image, *_size_at_256(image))


def resize_256_and_crop(image: Image.Image, side: int) -> Image.Image:
    """Resize the short side to 256 pixels, then crop the centre. This is ImageNet's standard preprocessing."""
    from build_c.corruptions.bilinear import resize, resized_axis

    across, down = (
        resized_axis(old, new).part(round((new - side) / 2), side)
        for old, new in zip(image.size, _size_at_256(image), strict=True)
    )
    pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return Image.fromarray(resize(pixels, across, down)).convert(image.mode)


def require_size(image: Image.Image, side: int) -> Image.Image:
    """Return the image unchanged, if it is `side`×`side` already."""
    if image.size != (side, side):
        raise ImageSizeError(f"{image.width}×{image.height} pixels instead of {side}×{side}")
    return image


def _size_at_256(image: Image.Image) -> tuple[int, int]:
    if max(image.size) > MAX_ASPECT * min(image.size):
        raise ImageSizeError(f"over {MAX_ASPECT} times as long as wide")
    long_side = int(256 * max(image.size) / min(image.size))
    return (256, long_side) if image.width <= image.height else (long_side, 256)


@dataclass(frozen=True)
class Preprocessing:
    """The resizing that a recipe applies before it corrupts an image.

    Args:
        name: The name that a manifest records, in its field `resize`.
        side: The width and height of the stored images, in pixels.
        resize: A function `(PIL image, side) -> PIL image`. The default is a bilinear resize to a square.

    Example:
        >>> small = Preprocessing("small", 28)
    """

    name: str
    side: int
    resize: Callable[[Image.Image, int], Image.Image] = resize_to_square


def preprocess(image: Image.Image, preprocessing: Preprocessing | None) -> Image.Image:
    """Apply a preprocessing. With None, the image keeps its size."""
    if preprocessing:
        return preprocessing.resize(image, preprocessing.side)
    if max(image.size) > MAX_SIDE:
        raise ImageSizeError(f"over the limit of {MAX_SIDE:,} pixels a side")
    return image
