"""Turning a source image into 8-bit pixels."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from build_c.manifests.pixels import MAX_PIXELS, loaded_image, raster_formats
from build_c.manifests.stripping import with_less_metadata
from build_c.sources.containers.locations import DAMAGED, Annotated, File, Span, UnreadableImage
from build_c.sources.listing import Location

_TOO_MANY_PIXELS = f"over the limit of {MAX_PIXELS // 10**6} million pixels"
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"RIFF")
_RARE = re.compile(rb"P[1-7f]\s|....ftyp.*avi[fs]|\0\0\0\x0cjP  |\xff\x4f\xff\x51", re.DOTALL)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Header(NamedTuple):
    """The stored size, and EXIF's orientation."""

    size: tuple[int, int]
    orientation: int

    @property
    def turned_size(self) -> tuple[int, int]:
        return self.size if self.orientation < 5 else self.size[::-1]

    def fits_either_way(self, size: tuple[int, int] | None) -> bool:
        return self.orientation != 1 and self.size == self.turned_size == size


def decode(location: Location, *, grey: bool, upright: bool) -> Image.Image:
    """The first frame, in mode RGB or L. As in the published generators, alpha and profiles are dropped."""
    content, mode = location.read(), "L" if grey else "RGB"
    if isinstance(location, Span) and location.shape:
        image = Image.fromarray(np.frombuffer(content, np.uint8).reshape(location.shape))
        return image if image.mode == mode else image.convert(mode)
    name = location.describe()
    # Training scripts often switch this on for their whole process; a padded image must not get in.
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with warnings.catch_warnings(action="ignore"):  # about metadata, which is not used
            image = loaded_image(content)
            header = Header(image.size, _orientation(image))
            if header.orientation in _TURNS and (
                _turns(location, header) if isinstance(location, Annotated) else upright
            ):
                image = image.transpose(_TURNS[header.orientation])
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
    if isinstance(location, Annotated) and location.size not in (None, image.size):
        raise UnreadableImage(name, "not the size that its annotations give")
    image.info = {}  # or an encoder would copy comments and profiles into the shards
    return image


def decode_file(path: Path, *, upright: bool) -> Image.Image:
    return decode(File(str(path)), grey=False, upright=upright)


def header_of(location: Location) -> Header | None:
    """Without decoding; None for an image that `decode` would refuse."""
    if isinstance(location, Span) and location.shape:
        return Header((location.shape[1], location.shape[0]), 1)
    with warnings.catch_warnings(action="ignore"), suppress(Exception):  # decoders raise many kinds
        for file in _readings(location):
            with suppress(Exception), Image.open(file, formats=raster_formats()) as image:
                # Pillow always turns a TIFF, and gives the size that it then has.
                return Header(image.size, 1 if image.format == "TIFF" else _orientation(image))
    return None


def pixel_count(location: Location) -> int:
    """From the header alone; 0 for an image that `decode` would refuse."""
    count = math.prod(header.size) if (header := header_of(location)) else 0
    return count if count <= MAX_PIXELS else 0


def rare_format(location: Location) -> bool:
    """Whether a file is in a format that many readers lack, whatever its name."""
    try:
        if isinstance(location, File):
            with Path(location.path).open("rb") as file:
                return bool(_RARE.match(file.read(32)))
        start = location._replace(size=min(location.size, 32)) if isinstance(location, Span) else location
        return bool(_RARE.match(start.read()))
    except (OSError, UnreadableImage):  # the task that meets it names it
        return False


def check_decodes(content: bytes, name: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            loaded_image(content)
    except MemoryError:
        raise
    except Exception as error:  # decoders raise many kinds
        raise UnreadableImage(name, DAMAGED) from error


def _readings(location: Location) -> Iterator[str | io.BytesIO]:
    yield location.path if isinstance(location, File) else io.BytesIO(location.read())
    yield from map(io.BytesIO, with_less_metadata(location.read()))


def _orientation(image: Image.Image) -> int:
    """Damaged EXIF turns nothing."""
    with suppress(Exception):
        # PNG's own method would decode the image, in case EXIF follows the pixels.
        if (orientation := Image.Image.getexif(image).get(ExifTags.Base.Orientation)) in _TURNS:
            return int(orientation)
    return 1


def _turns(location: Annotated, header: Header) -> bool:
    """Annotations that agree only with the turned picture were made on the turned picture."""
    if location.size and not header.fits_either_way(location.size):
        return header.size != location.size
    if location.turn is None:
        raise UnreadableImage(location.describe(), "its annotations fit it turned or not, which --exif decides")
    return location.turn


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
