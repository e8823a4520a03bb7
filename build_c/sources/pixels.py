"""Bit depth, transparency and bands: what a file holds, and how that becomes 8-bit pixels.

Pillow keeps only the high byte of 16-bit colour, and misreads several kinds of TIFF. So *deep* images, which have
more than 8 bits a value, are read here with other decoders.
"""

import io
import math
import re
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from build_c.checks import FULL_RANGE
from build_c.manifests.images import MAX_PIXELS, raster_formats

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _GREY, _RGB, _CMYK, _YCBCR, _LAB = 0, 1, 2, 5, 6, 8  # a TIFF's photometric interpretation
_COLOUR_BANDS = {_RGB: 3, _CMYK: 4, _YCBCR: 3, _LAB: 3}
_DEEP_PNM = re.compile(rb"P[56]\s+(?:#.*\s+)*\d+\s+\d+\s+65535\s")
_JPEG2000_SIZES = b"\xff\x4f\xff\x51"  # 42 bytes on, it has the first band's bits minus 1

Values = NDArray[Any]


class PixelFormat(NamedTuple):
    """What a file's header says about its pixels."""

    is_deep: bool = False
    pillow_misreads: bool = False  # even at the full range
    white_is_zero: bool = False
    orientation: int = 1  # of a TIFF, as in EXIF
    has_alpha: bool = False
    alpha_may_be_a_band: bool = False  # writers of this format call any fourth band alpha
    is_animated: bool = False
    problem: str = ""  # why it cannot become one grey or RGB image


def pixel_format(file: BinaryIO) -> PixelFormat:
    """Read a file's header. A damaged one raises whatever its decoder raises."""
    start = file.read(1024)
    file.seek(0)
    if start.startswith(b"\xff\xd8"):  # JPEG, the usual case
        return PixelFormat()
    if start.startswith(_TIFF_SIGNATURES):
        return _tiff_format(file)
    image = Image.open(file, formats=raster_formats())
    if image.format == "PNG":
        is_deep = start[24] == 16
    elif image.format == "JPEG2000":
        is_deep = start.partition(_JPEG2000_SIZES)[2][38:39] == b"\x0f"
    else:
        is_deep = image.mode == "F" or bool(_DEEP_PNM.match(start))
    return PixelFormat(
        is_deep,
        pillow_misreads=is_deep
        and ("transparency" in image.info or (image.format == "JPEG2000" and image.mode != "I;16")),
        has_alpha=image.has_transparency_data,
        alpha_may_be_a_band=image.format == "JPEG2000",
        is_animated=getattr(image, "is_animated", False),
    )


def _tiff_format(file: BinaryIO) -> PixelFormat:
    from tifffile import TiffFile

    with TiffFile(file, name="") as tiff:
        page, is_little_endian = tiff.pages.first, tiff.byteorder == "<"
        pages = sum(other.shape == page.shape and not other.aspage().is_mask for other in tiff.pages)
        orientation = int(page.tags.valueof("Orientation", 1))
    bands, colours = page.samplesperpixel, _COLOUR_BANDS.get(page.photometric, 1)
    has_alpha = bands == colours + 1 and any(page.extrasamples)
    if bands > colours + has_alpha:
        return PixelFormat(problem=f"{bands} bands, of which only {colours} can be used")
    if pages * page.imagedepth > 1:
        return PixelFormat(problem=f"{pages * page.imagedepth} pages or bands, of which only 1 can be used")
    if page.dtype is not None and page.dtype.kind == "c":
        return PixelFormat(problem="complex values, which are 2 bands")
    is_deep = page.photometric in (_WHITE_IS_ZERO, _GREY, _RGB) and page.dtype not in (np.uint8, np.bool_)
    if page.dtype == np.uint16:
        pillow_reads = bands == 1 or (page.photometric == _RGB and page.planarconfig == 1)
    else:
        is_swapped = page.compression != 1 and not is_little_endian
        pillow_reads = bands == 1 and page.dtype in (np.int16, np.int32, np.uint32, np.float32) and not is_swapped
    white_is_zero = page.photometric == _WHITE_IS_ZERO
    pillow_misreads = is_deep and (white_is_zero or not pillow_reads)
    return PixelFormat(is_deep, pillow_misreads, white_is_zero, orientation, has_alpha, alpha_may_be_a_band=True)


def read_values(content: bytes) -> Values:
    """Decode a deep image at its full depth, as H×W or H×W×C. With 2 or 4 channels, the last is alpha."""
    import imagecodecs
    from tifffile import TiffFile

    if content.startswith(_TIFF_SIGNATURES):
        with TiffFile(io.BytesIO(content)) as tiff:
            page = tiff.pages.first
            _check_size(page.imagewidth, page.imagelength)
            values: Values = page.asarray(maxworkers=1)
        return np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values
    image = Image.open(io.BytesIO(content), formats=raster_formats())
    _check_size(*image.size)
    if image.format == "PNG":
        return np.asarray(imagecodecs.png_decode(content))
    if image.format == "JPEG2000":
        return np.asarray(imagecodecs.jpeg2k_decode(content))
    if image.mode == "RGB" and (header := _DEEP_PNM.match(content)):
        shape = (image.height, image.width, 3)
        return np.frombuffer(content, ">u2", math.prod(shape), header.end()).reshape(shape).astype(np.uint16)
    return np.asarray(image)


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def split_alpha(values: Values) -> tuple[Values, Values | None]:
    if values.shape[2:] == (2,):
        return values[..., 0], values[..., 1]
    return (values[..., :3], values[..., 3]) if values.shape[2:] == (4,) else (values, None)


def bounds(value_range: str, dtype: np.dtype[Any]) -> tuple[float, float]:
    """Return the values that become black and white, under a `--range` in its standard form."""
    if value_range == FULL_RANGE:
        return (0, 1) if dtype.kind == "f" else (0, 65535)
    low, high = map(float, value_range.split(","))
    return low, high


def to_levels(values: Values, value_range: str) -> NDArray[np.uint8]:
    """Scale values to 8 bits. Those outside the range are clipped, and NaN becomes black.

    Integers are cut into 256 equal steps, so that the full range gives their high byte.
    """
    low, high = bounds(value_range, values.dtype)
    if values.dtype.kind == "f":
        levels = np.nan_to_num(np.rint((values.astype(np.result_type(values, np.float32)) - low) / (high - low) * 255))
    elif high - low < 255:  # too few values to fill the steps, and the highest must still be white
        levels = np.rint((values - np.float64(low)) * 255 / (high - low))
    else:
        levels = (values - np.float64(low)) * 256 / (high - low + 1)
    return np.asarray(levels.clip(0, 255), np.uint8)


def to_image(values: Values, value_range: str, *, white_is_zero: bool = False) -> Image.Image:
    """Make an 8-bit image of deep values. Alpha always has its type's full range."""
    colours, alpha = split_alpha(values)
    levels = to_levels(colours, value_range)
    levels = 255 - levels if white_is_zero else levels
    return Image.fromarray(levels if alpha is None else np.dstack([levels, to_levels(alpha, FULL_RANGE)]))


def on_background(image: Image.Image, colour: str) -> Image.Image:
    """Lay an image on a colour. This is integer arithmetic, so that no version of a library decides a bit."""
    pixels = np.asarray(image.convert("RGBA")).astype(np.uint16)
    alpha, background = pixels[..., 3:], np.array(ImageColor.getrgb(colour), np.uint16)
    return Image.fromarray(((pixels[..., :3] * alpha + background * (255 - alpha) + 127) // 255).astype(np.uint8))
