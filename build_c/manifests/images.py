"""Decoding an image file, and the images of a stored sample."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.errors import BuildCError
from build_c.manifests.layouts import StoredSample
from build_c.manifests.manifest import Settings
from build_c.variants import Variant

MAX_PIXELS = 128_000_000

_IMAGE_EXTENSIONS = ("png", "jpg", "jpeg", "webp", "tif", "tiff", "bmp", "gif", "pgm", "ppm")
_PNG = b"\x89PNG\r\n\x1a\n"
_TINY_PNG = re.compile(  # 8-bit grey or RGB, in one uncompressed block
    re.escape(_PNG) + rb"\0\0\0\rIHDR\0\0\0(?P<width>[^\0])\0\0\0(?P<height>[^\0])\x08(?P<colour>[\0\2])\0\0\0.{8}"
    rb"IDAT\x78\x01\x01.{4}(?P<rows>.*)(?P<checksum>.{4}).{4}\0\0\0\0IEND.{4}",
    re.DOTALL,
)
_JPEG = b"\xff\xd8"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}  # not APP0 and APP14, which say how the colours are coded


@cache
def raster_formats() -> tuple[str, ...]:
    """Return the formats that we decode. Files may come from anyone, and Pillow gives EPS to an outside program."""
    formats = "JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000"
    has_avif = "AVIF" in Image.OPEN or find_spec("PIL.AvifImagePlugin")  # Pillow loads each reader when it is tried
    return (*formats, "AVIF") if has_avif else formats


def load_image(content: bytes) -> Image.Image:
    """Decode an image file. Good pixels are read even if Pillow refuses the file's metadata."""
    try:
        return _load(content)
    except (Image.DecompressionBombError, MemoryError):
        raise
    except Exception:  # decoders raise many kinds
        for stripped in with_less_metadata(content):
            with suppress(OSError, ValueError, SyntaxError):
                return _load(stripped)
        raise


def _load(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=raster_formats())
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError(f"it has over {MAX_PIXELS // 10**6} million pixels")
    image.load()
    return image


def is_image_member(name: str) -> bool:
    """Return whether a member's name, such as `mask.png`, is that of an image file."""
    return name.rpartition(".")[2].lower() in _IMAGE_EXTENSIONS


def decode_member(name: str, content: bytes) -> Image.Image:
    """Decode a stored image. `name` is for the error message."""
    try:
        return load_image(content)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BuildCError(f"{name!r} cannot be decoded: {error}") from error


def decode_sample(settings: Settings, variant: Variant, sample: StoredSample) -> NDArray[np.uint8]:
    """Return a sample's pixels: H×W×3, or H×W if its recipe stores grey. A sequence has the frames as first axis."""
    kind = settings.kind
    is_packed_jpeg = settings.format == "jpeg" and not kind.computed  # it may be a grey one among colour
    modes = ("RGB", "L") if kind.has_corruptions and not is_packed_jpeg else ("RGB",)
    frames = []
    for member in settings.image_members(variant):
        pixels = _tiny_png(sample.members.get(member, b"")) if "L" in modes else None
        if pixels is None:
            name = f"{variant}/{sample.key}.{member}"
            if member not in sample.members:
                raise BuildCError(f"{name!r} is missing from its shard.")
            image = decode_member(name, sample.members[member])
            pixels = np.array(image if image.mode in modes else image.convert("RGB"))
        frames.append(pixels)
    if len(frames) == 1:
        return frames[0]
    if len({frame.shape for frame in frames}) > 1:
        raise BuildCError(f"The frames of {sample.key!r} in {variant} differ in size.")
    return np.stack(frames)


def _tiny_png(content: bytes) -> NDArray[np.uint8] | None:
    """Read a PNG file as the MNIST and CIFAR suites store it, or return None. Pillow takes far longer to start."""
    found = _TINY_PNG.fullmatch(content)
    if not found:
        return None
    width, height, is_colour = ord(found["width"]), ord(found["height"]), found["colour"] == b"\2"
    row_size = 1 + width * (3 if is_colour else 1)
    rows = bytearray(found["rows"])
    if len(rows) != height * row_size or zlib.adler32(rows) != int.from_bytes(found["checksum"]):
        return None
    if any(rows[::row_size]):  # a row starts with the number of its filter, and 0 is none
        return None
    del rows[::row_size]
    return np.ndarray((height, width, 3) if is_colour else (height, width), np.uint8, rows)


def with_less_metadata(content: bytes) -> Iterator[bytes]:
    """Yield a PNG or JPEG file without its metadata: first with its EXIF, which may rotate it, and then without."""
    if not content.startswith((_PNG, _JPEG)):
        return
    strip = _strip_png if content.startswith(_PNG) else _strip_jpeg
    for keep_exif in (True, False):
        stripped = strip(content, keep_exif)
        if len(stripped) < len(content):
            yield stripped
            content = stripped


def _strip_png(content: bytes, keep_exif: bool) -> bytes:
    kept, at = [_PNG], len(_PNG)
    while at + 12 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, at)
        if not kind.isalpha() or at + size + 12 > len(content):
            break
        if kind in _PNG_PIXEL_CHUNKS or kind[:1].isupper() or (keep_exif and kind == b"eXIf"):
            kept.append(content[at : at + size + 12])
        at += size + 12
    return b"".join([*kept, content[at:]])


def _strip_jpeg(content: bytes, keep_exif: bool) -> bytes:
    kept, at = [content[:2]], 2
    while at + 4 <= len(content) and content[at] == 0xFF and content[at + 1] not in (0xDA, 0xFF):  # up to the scan
        marker, size = struct.unpack_from(">xBH", content, at)
        segment = content[at : at + size + 2]
        bad_header = marker in (0xE0, 0xEE) and size < 14
        if (marker not in _JPEG_METADATA and not bad_header) or (keep_exif and segment[4:8] == b"Exif"):
            kept.append(segment)
        at += size + 2
    return b"".join([*kept, content[at:]])
