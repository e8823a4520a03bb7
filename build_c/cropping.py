"""ImageNet's standard resize and crop, shared by the builds and by the evaluation of packed sets."""

from PIL import Image

MAX_ASPECT = 1000  # at a short side of 256, that is 65 megapixels


def short_side_256(image: Image.Image) -> Image.Image:
    long = int(256 * max(image.size) / min(image.size))
    return image.resize(
        (256, long) if image.width <= image.height else (long, 256), Image.Resampling.BILINEAR
    )


def central(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))
