"""Turning a source image into 8-bit pixels."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from build_c.manifests.pixels import raster_formats
from build_c.sources.listing import Location
from build_c.sources.locations import DAMAGED, Annotated, File, Span, UnreadableImage

__all__ = ["UnreadableImage", "decode", "decode_file", "original_bytes", "pixel_count"]

MAX_PIXELS = 128_000_000
_TOO_MANY_PIXELS = f"over the limit of {MAX_PIXELS // 10**6} million pixels"
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"RIFF")


def decode(location: Location, *, grey: bool, upright: bool) -> Image.Image:
    """The first frame, in mode RGB or L. As in the published generators, alpha and profiles are dropped."""
    content, mode = original_bytes(location), "L" if grey else "RGB"
    if isinstance(location, Span) and location.shape:
        image = Image.fromarray(np.frombuffer(content, np.uint8).reshape(location.shape))
        return image if image.mode == mode else image.convert(mode)
    name = location.describe()
    # Training scripts often switch this on for their whole process; a padded image must not get in.
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with warnings.catch_warnings(action="ignore"):  # about metadata, which is not used
            image = _load(content, name)
            # Annotations that agree only with the turned picture were made on the turned picture.
            if upright or (isinstance(location, Annotated) and image.size != location.size):
                ImageOps.exif_transpose(image, in_place=True)
            image = image if image.mode == mode else _eight_bit(image, name).convert(mode)
    except (UnreadableImage, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage(name, _TOO_MANY_PIXELS) from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(name, _why_unknown(content)) from error
    except Exception as error:  # decoders raise many kinds
        raise UnreadableImage(name, DAMAGED) from error
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient
    if isinstance(location, Annotated) and image.size != location.size:
        raise UnreadableImage(name, "not the size that its annotations give")
    image.info = {}  # or an encoder would copy comments and profiles into the shards
    return image


def decode_file(path: Path, *, upright: bool) -> Image.Image:
    return decode(File(str(path)), grey=False, upright=upright)


def pixel_count(location: Location) -> int:
    """From the header alone; 0 for an image that `decode` would refuse."""
    if isinstance(location, Span) and location.shape:
        return location.shape[0] * location.shape[1]
    try:
        with warnings.catch_warnings(action="ignore"):
            width, height = Image.open(io.BytesIO(original_bytes(location)), formats=raster_formats()).size
    except Exception:  # decoders raise many kinds
        return 0
    return width * height if width * height <= MAX_PIXELS else 0


def original_bytes(location: Location) -> bytes:
    return location.read()


def _load(content: bytes, name: str) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=raster_formats())
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(name, _TOO_MANY_PIXELS)
    image.load()
    return image


def _eight_bit(image: Image.Image, name: str) -> Image.Image:
    """Scale deep grey down, which `convert` would clip to white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise UnreadableImage(name, "values that are neither 16-bit nor between 0 and 1")
    # The high byte is what Pillow keeps of 16-bit colour.
    return Image.fromarray((np.rint(values * 255) if white == 1 else values >> 8).astype(np.uint8))


def _why_unknown(content: bytes) -> str:
    if not content:
        return "empty file"
    if content[4:8] == b"ftyp":
        return "HEIC or another format to convert first"
    return DAMAGED if content.startswith(_SIGNATURES) else "not an image"
