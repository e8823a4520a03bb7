"""Decode source images to 8-bit pixels, and apply their EXIF rotation where that is right."""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from build_c.checks import FULL_RANGE, NO_BACKGROUND
from build_c.errors import BuildCError, UsageError, some_of, unknown_name
from build_c.manifests.images import MAX_PIXELS, load_image, raster_formats, with_less_metadata
from build_c.sources import pixels
from build_c.sources.locations import DAMAGED, ByteRange, DiskFile, SourceFile, UnreadableImage, holds_pixels
from build_c.sources.samples import Location, SourceOptions

Result = TypeVar("Result")

_OUT_OF_RANGE = "values that are neither 16-bit nor between 0 and 1, and need a --range"
_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"RIFF")
_DEEP_JPEG = re.compile(
    rb"\xff\xd8.*?\xff[\xc1-\xc3]\0[\x0b\x11][\x09-\x10]", re.DOTALL
)  # its frame header has the bits
_EXIF_CHOICES = {"apply": True, "ignore": False}
_EXIF_ROTATIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageHeader(NamedTuple):
    """The stored width and height of an image, and its EXIF orientation, which is 1 for no rotation."""

    size: tuple[int, int]
    orientation: int

    @property
    def rotated_size(self) -> tuple[int, int]:
        return self.size if self.orientation < 5 else self.size[::-1]

    def fits_both_ways(self, size: tuple[int, int] | None) -> bool:
        """Return whether the image has an EXIF rotation, and has this size both with and without it."""
        return self.orientation != 1 and self.size == self.rotated_size == size


class AnnotatedImage(NamedTuple):
    """The location of an image whose boxes or masks give its `size`.

    EXIF rotation is applied if only the rotated size matches. If both sizes match, `apply_exif` decides.
    """

    file: SourceFile
    size: tuple[int, int] | None
    apply_exif: bool | None = None

    @property
    def path(self) -> str:
        return self.file.path

    def describe(self) -> str:
        return self.file.describe()

    def read(self) -> bytes:
        return self.file.read()

    def needs_rotation(self, header: ImageHeader) -> bool:
        if self.size and not header.fits_both_ways(self.size):
            return header.size != self.size
        if self.apply_exif is None:
            raise UnreadableImage(self.describe(), "its annotations fit it turned or not, which --exif decides")
        return self.apply_exif


def exif_choice(options: SourceOptions) -> bool | None:
    """Return whether `--exif` says to apply the rotation, or None if it is not given."""
    given = options.reading.get("exif")
    if given is None:
        return None
    if given.lower() not in _EXIF_CHOICES:
        raise unknown_name("--exif", given, _EXIF_CHOICES)
    return _EXIF_CHOICES[given.lower()]


def check_rotation_is_known(images: Sequence[tuple[AnnotatedImage, ImageHeader | None]], annotations: str) -> None:
    """Stop if neither the sizes nor `--exif` tell how the `annotations` ("boxes" or "masks") were drawn."""
    unknown = [
        image.describe()
        for image, header in images
        if image.apply_exif is None and header and header.fits_both_ways(image.size)
    ]
    if unknown:
        raise UsageError(
            f"{len(unknown):,} image(s) match the size of their {annotations} both with and without their EXIF "
            f"rotation: {some_of(unknown)}. Pass --exif=apply if the {annotations} were drawn on the images as a "
            "viewer shows them, or --exif=ignore if on the stored pixels."
        )


def decode(
    location: Location, *, grey: bool, upright: bool, reading: Mapping[str, str] = MappingProxyType({})
) -> Image.Image:
    """Decode the first frame, in mode RGB or L.

    Without a `range` and a `background` in `reading`, this is what the published generators do: alpha is dropped.
    """
    mode, background = "L" if grey else "RGB", reading.get("background", NO_BACKGROUND)
    if isinstance(location, ByteRange) and location.shape and location.dtype == "uint8":
        image = Image.fromarray(_row_values(location))
        return image if image.mode == mode else image.convert(mode)

    with naming_failures(location):
        image = _rotated(unrotated_image(location, reading.get("range")), location, upright)
        if background != NO_BACKGROUND and image.has_transparency_data:
            image = pixels.on_background(image, background)
        if image.mode != mode:
            image = image.convert(mode)
    if isinstance(location, AnnotatedImage) and location.size not in (None, image.size):
        raise UnreadableImage(location.describe(), "not the size that its annotations give")
    image.info = {}  # or an encoder would copy comments and profiles into the shards
    return image


def unrotated_image(location: Location, value_range: str | None) -> Image.Image:
    """Decode to 8 bits a value, in any mode. Only a TIFF is rotated already, as Pillow does that."""
    found = read_format(location) if value_range or holds_pixels(location) else None
    if not (found and found.is_deep):
        return _to_eight_bits(load_image(location.read()), location.describe())
    values, value_range = deep_values(location), value_range or FULL_RANGE
    if value_range == FULL_RANGE:
        check_full_range(values, location.describe())
    image = pixels.to_image(values, value_range, white_is_zero=found.white_is_zero)
    if header := read_header(location):
        image.getexif()[ExifTags.Base.Orientation] = header.orientation
    return image.transpose(_EXIF_ROTATIONS[found.orientation]) if found.orientation in _EXIF_ROTATIONS else image


def read_format(location: Location) -> pixels.PixelFormat | None:
    """Read what an image's header says about its pixels. Return None if that fails."""
    if isinstance(location, ByteRange) and location.shape:
        return pixels.PixelFormat(is_deep=location.dtype != "uint8")
    return _first_result(pixels.pixel_format, location)


def deep_values(location: Location) -> pixels.Values:
    """Return the values of an image that has more than 8 bits."""
    if isinstance(location, ByteRange) and location.shape:
        return _row_values(location)
    values = _first_result(lambda file: pixels.read_values(file.read()), location)
    if values is None:
        raise UnreadableImage(location.describe(), DAMAGED)
    return values


def _row_values(row: ByteRange) -> pixels.Values:
    return np.frombuffer(row.read(), row.dtype).reshape(row.shape or ())


@contextmanager
def naming_failures(location: Location) -> Iterator[None]:
    """Turn whatever a decoder raises into an `UnreadableImage`."""
    name = location.describe()
    # Training scripts often turn this on for their whole process, but a padded image must not get in.
    was_lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about metadata, which is not used
            yield
    except (BuildCError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage(name, f"over the limit of {MAX_PIXELS // 10**6} million pixels") from error
    except Exception as error:  # decoders raise many kinds
        content = location.read()  # if the file itself cannot be read, that is the error
        is_unidentified = isinstance(error, UnidentifiedImageError)
        raise UnreadableImage(name, _why_unidentified(content) if is_unidentified else DAMAGED) from error
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = was_lenient


def check_decodes(content: bytes, name: str) -> None:
    """Raise `UnreadableImage` unless the bytes are a complete image file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            load_image(content)
    except MemoryError:
        raise
    except Exception as error:  # decoders raise many kinds
        raise UnreadableImage(name, DAMAGED) from error


def read_header(location: Location) -> ImageHeader | None:
    """Read an image's header without decoding it. Return None if that fails."""
    if isinstance(location, ByteRange) and location.shape:
        return ImageHeader((location.shape[1], location.shape[0]), 1)

    def header(file: BinaryIO) -> ImageHeader:
        image = Image.open(file, formats=raster_formats())
        # Pillow always rotates a TIFF, and reports the rotated size.
        return ImageHeader(image.size, 1 if image.format == "TIFF" else _orientation(image))

    with warnings.catch_warnings(action="ignore"), suppress(Image.DecompressionBombError):
        return _first_result(header, location)
    return None


def pixel_count(location: Location) -> int:
    """Return width × height from the header, or 0 for an image that `decode` would refuse."""
    header = read_header(location)
    count = math.prod(header.size) if header else 0
    return count if count <= MAX_PIXELS else 0


def _first_result(read: Callable[[BinaryIO], Result], location: Location) -> Result | None:
    """Try the file, and then copies with less metadata, in case that is what the decoder refuses."""
    for file in _files_to_try(location.file if isinstance(location, AnnotatedImage) else location):
        try:
            return read(file)
        except (Image.DecompressionBombError, MemoryError):
            raise
        except Exception:  # decoders raise many kinds
            continue
    return None


def _files_to_try(location: Location) -> Iterator[BinaryIO]:
    with suppress(BuildCError, OSError):
        with Path(location.path).open("rb") if isinstance(location, DiskFile) else io.BytesIO(location.read()) as file:
            yield file
        yield from map(io.BytesIO, with_less_metadata(location.read()))


def _orientation(image: Image.Image) -> int:
    """Damaged EXIF counts as no rotation."""
    with suppress(Exception):
        # PNG's own `getexif` would decode the image, in case EXIF follows the pixels.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        if orientation in _EXIF_ROTATIONS:
            return int(orientation)
    return 1


def _rotated(image: Image.Image, location: Location, upright: bool) -> Image.Image:
    header = ImageHeader(image.size, _orientation(image))
    if header.orientation == 1:
        return image
    if isinstance(location, AnnotatedImage):
        upright = location.needs_rotation(header)
    return image.transpose(_EXIF_ROTATIONS[header.orientation]) if upright else image


def _to_eight_bits(image: Image.Image, name: str) -> Image.Image:
    """Scale down 16-bit and floating-point grey, which `convert` would clip to white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    values = np.asarray(image)
    check_full_range(values, name)
    scaled = Image.fromarray(pixels.to_levels(values, FULL_RANGE))
    scaled.getexif()[ExifTags.Base.Orientation] = _orientation(image)
    return scaled


def check_full_range(values: pixels.Values, name: str) -> None:
    if not 0 <= values.min() <= values.max() <= pixels.bounds(FULL_RANGE, values.dtype)[1]:
        raise UnreadableImage(name, _OUT_OF_RANGE)


def _why_unidentified(content: bytes) -> str:
    if not content:
        return "empty file"
    if content[4:8] == b"ftyp":
        return "HEIC or another format to convert first"
    if _DEEP_JPEG.match(content):
        return "a JPEG of over 8 bits, to convert to PNG first"
    return DAMAGED if content.startswith(_SIGNATURES) else "not an image"
