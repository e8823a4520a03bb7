"""ImageNet's standard resize and crop, shared by the builds and by the evaluation of packed sets."""

from PIL import Image

MAX_ASPECT = 1000  # at a short side of 256, that is 65 megapixels


def bilinear(image: Image.Image, width: int, height: int) -> Image.Image:
    """Along the rows first, as in 2018. Pillow 13 would choose the order by cost, which changes the rounding."""
    method = Image.Resampling.BILINEAR
    return image.resize((width, image.height), method).resize((width, height), method)


def _size_at_256(image: Image.Image) -> tuple[int, int]:
    long = int(256 * max(image.size) / min(image.size))
    return (256, long) if image.width <= image.height else (long, 256)


def short_side_256(image: Image.Image) -> Image.Image:
    return bilinear(image, *_size_at_256(image))


def short_side_256_centre(image: Image.Image, side: int) -> Image.Image:
    """The centre of `short_side_256`. Columns that are cut off are spared the second pass."""
    width, height = _size_at_256(image)
    columns = central(image.resize((width, image.height), Image.Resampling.BILINEAR), side, image.height)
    return central(columns.resize((side, height), Image.Resampling.BILINEAR), side, side)


def central(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))
