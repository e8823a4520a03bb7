"""ImageNet's standard resize and crop, shared by the builds and by the evaluation of packed sets."""

from PIL import Image

MAX_ASPECT = 1000  # at a short side of 256, that is 65 megapixels


def bilinear(image: Image.Image, width: int, height: int) -> Image.Image:
    """Along the rows first, as in 2018. Pillow 13 would choose the order by cost, which changes the rounding."""
    method = Image.Resampling.BILINEAR
    return image.resize((width, image.height), method).resize((width, height), method)


def short_side_256(image: Image.Image) -> Image.Image:
    long = int(256 * max(image.size) / min(image.size))
    return bilinear(image, 256, long) if image.width <= image.height else bilinear(image, long, 256)


def central(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))
