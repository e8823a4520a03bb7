"""Take an image apart into 8-bit pixels and the rest, and put other pixels back in their place."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from build_c.builders.encoding import encode_jpeg, encode_png
from build_c.checks import FULL_RANGE
from build_c.manifests.images import load_image
from build_c.recipes.preprocessing import MAX_SIDE
from build_c.recipes.recipe import Pixels
from build_c.sources.copies.files import InMemory
from build_c.sources.copies.survey import image_problem, is_grey
from build_c.sources.images import check_full_range, naming_failures, read_format
from build_c.sources.locations import UnreadableImage
from build_c.sources.pixels import PixelFormat, Values, bounds, read_values, split_alpha, to_levels
from build_c.sources.samples import Location

_JFIF_END, _PNG_HEADER_END = 20, 33
_PNG_METADATA = (b"eXIf", b"iCCP", b"gAMA", b"cHRM", b"sRGB", b"cICP", b"pHYs", b"tEXt", b"iTXt", b"zTXt")
# A TIFF's camera, orientation, XMP, GeoTIFF and GDAL tags.
_TIFF_METADATA = (271, 272, 274, 306, 700, 33550, 33922, 34264, 34675, 34735, 34736, 34737, 42112, 42113)
_TIFF_UNTURNED: dict[int, Callable[[Values], Values]] = {
    2: np.fliplr,
    3: partial(np.rot90, k=2),
    4: np.flipud,
    5: lambda values: values.swapaxes(0, 1),
    6: np.rot90,
    7: lambda values: np.rot90(values, 2).swapaxes(0, 1),
    8: partial(np.rot90, k=3),
}

Encode = Callable[[Values], bytes]


@dataclass(frozen=True)
class Picture:
    """An image as a corruption takes it.

    Attributes:
        name: What messages call it.
        pixels: uint8 of the shape H×W or H×W×3, as they are stored. EXIF rotation is kept as a tag, and not applied.
        encode: Returns the image's file, or its bytes in an array, with other pixels in place of these.
        is_lossy: Whether that file decodes to other pixels again.
        is_portable: Whether its bytes are the same with every version of every library.
        key: What seeds its random numbers. If None, each corruption finds it from the pixels.
    """

    name: str
    pixels: Pixels
    encode: Callable[[Pixels], bytes]
    is_lossy: bool = False
    is_portable: bool = True
    key: str | None = None

    def stored(self, pixels: Pixels) -> Pixels:
        """Return what a harness reads when these pixels have been stored."""
        if not self.is_lossy:
            return pixels
        return np.asarray(load_image(self.encode(pixels)).convert("L" if pixels.ndim == 2 else "RGB"))


def array_picture(values: Values, value_range: str, where: str) -> Picture:
    """Take one image of an array. Its channels may come first."""
    channels_first = values.ndim == 3 and values.shape[2] not in (1, 3)
    last = np.moveaxis(values, 0, 2) if channels_first else values

    def encode(changed: Values) -> bytes:
        changed = changed.reshape(last.shape)
        return (np.moveaxis(changed, 2, 0) if channels_first else changed).tobytes()

    return Picture(where, *_taken_apart(last[..., 0] if last.shape[2:] == (1,) else last, encode, value_range, where))


def read_picture(location: Location, value_range: str, quality: int) -> Picture:
    """Decode an image file, or raise `UnreadableImage`."""
    content, where = location.read(), location.describe()
    with naming_failures(location):
        found = read_format(InMemory(content, where)) or PixelFormat()
        is_tiff = content.startswith((b"II", b"MM"))
        image = None if is_tiff and (found.is_deep or found.problem) else load_image(content)
        if problem := image_problem(image, found):
            raise UnreadableImage(where, problem)
        values = read_values(content) if found.is_deep or not image else _values(image)
        if not image or is_tiff:
            values, encode = _tiff(content, values, is_turned=bool(image))
        else:
            encode = _ENCODERS.get(str(image.format), _pillows_encoder)(image, content, quality)
    kind = image.format if image else "TIFF"
    is_jpeg = kind in ("JPEG", "MPO")
    return Picture(where, *_taken_apart(values, encode, value_range, where), is_jpeg, is_jpeg or kind == "PNG")


def _values(image: Image.Image) -> Values:
    """Return grey or RGB values, with alpha if the image has any."""
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    mode = ("L" if is_grey(image) else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _taken_apart(values: Values, encode: Encode, value_range: str, where: str) -> tuple[Pixels, Encode]:
    """Set alpha and depth aside. Return the 8-bit pixels, and an encoder that puts both back."""
    if max(values.shape[:2]) > MAX_SIDE:
        raise UnreadableImage(where, f"over the limit of {MAX_SIDE:,} pixels a side")
    colours, alpha = split_alpha(values)
    if values.dtype != np.uint8 and value_range == FULL_RANGE:
        check_full_range(colours, where)
    deep_values = None if values.dtype == np.uint8 else _level_values(value_range, values.dtype)

    def encode_pixels(pixels: Pixels) -> bytes:
        changed = pixels if deep_values is None else deep_values[pixels]
        return encode(changed if alpha is None else np.dstack([changed, alpha]))

    return np.array(colours if deep_values is None else to_levels(colours, value_range), order="C"), encode_pixels


def _level_values(value_range: str, dtype: np.dtype[Any]) -> Values:
    """Return the value of each of the 256 levels. This undoes `to_levels`."""
    low, high = bounds(value_range, dtype)
    values = low + np.arange(256) * (high - low) / 255
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def _jpeg_encoder(image: Any, content: bytes, quality: int) -> Encode:
    segments = [(int(name[3:]) if name != "COM" else 30, data) for name, data in image.applist]
    kept = [(kind, data) for kind, data in segments if kind in (1, 30) or data.startswith((b"JFIF\0", b"ICC_PROFILE"))]
    metadata = b"".join(struct.pack(">BBH", 0xFF, 0xE0 + kind, len(data) + 2) + data for kind, data in kept)
    if image.mode == "CMYK":
        return lambda pixels: _saved(Image.fromarray(pixels).convert("CMYK"), "JPEG", quality=quality, **_info(image))
    start = 2 if any(kind == 0 for kind, _ in kept) else _JFIF_END  # the source's JFIF segment has its resolution

    def encode(pixels: Values) -> bytes:
        file = encode_jpeg(pixels, quality=quality)
        return b"".join((file[:start], metadata, memoryview(file)[_JFIF_END:]))

    return encode


def _png_encoder(image: Image.Image, content: bytes, quality: int) -> Encode:
    chunks, at = [], _PNG_HEADER_END
    while at + 12 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, at)
        if kind in _PNG_METADATA and at + size + 12 <= len(content):
            chunks.append(content[at : at + size + 12])
        at += size + 12

    def encode(values: Values) -> bytes:
        file = memoryview(encode_png(values))
        return b"".join((file[:_PNG_HEADER_END], *chunks, file[_PNG_HEADER_END:]))

    return encode


def _pnm_encoder(image: Image.Image, content: bytes, quality: int) -> Encode:
    def encode(values: Values) -> bytes:
        if values.dtype != np.uint16:
            return _saved(Image.fromarray(values), "PPM")
        header = f"P{5 if values.ndim == 2 else 6}\n{image.width} {image.height}\n65535\n"
        return header.encode() + values.astype(">u2").tobytes()

    return encode


def _jpeg2000_encoder(image: Image.Image, content: bytes, quality: int) -> Encode:
    from imagecodecs import jpeg2k_encode

    container = "j2k" if content.startswith(b"\xff\x4f") else "jp2"
    return lambda values: bytes(jpeg2k_encode(values, level=0, codecformat=container, reversible=True))


def _pillows_encoder(image: Image.Image, content: bytes, quality: int) -> Encode:
    """WebP is always written without loss, because its lossy pixels depend on the library's version."""
    options = {"lossless": True, "exact": True, "method": 0, "quality": 25} if image.format == "WEBP" else {}
    return lambda values: _saved(Image.fromarray(values), str(image.format), **_info(image), **options)


_ENCODERS = {
    "JPEG": _jpeg_encoder,
    "MPO": _jpeg_encoder,
    "PNG": _png_encoder,
    "PPM": _pnm_encoder,
    "JPEG2000": _jpeg2000_encoder,
}


def _info(image: Image.Image) -> dict[str, Any]:
    return {name: image.info[name] for name in ("exif", "icc_profile", "xmp", "dpi") if image.info.get(name)}


def _saved(image: Image.Image, format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def _tiff(content: bytes, values: Values, *, is_turned: bool) -> tuple[Values, Encode]:
    """Return a TIFF's values as it stores them, which Pillow does not, and its encoder."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        page = tiff.pages.first
        tags = [tag.astuple() for tag in page.tags if tag.code in _TIFF_METADATA]
        turn = _TIFF_UNTURNED.get(page.tags.valueof(274)) if is_turned else None
        is_cmyk, has_colours = page.photometric == 5, split_alpha(values)[0].ndim == 3
        is_planar = page.planarconfig == 2 and values.ndim == 3
        options: dict[str, Any] = {
            "photometric": 5 if is_cmyk else 2 if has_colours else 1 if is_turned else page.photometric,
            "planarconfig": "separate" if is_planar else "contig" if values.ndim == 3 else None,
            "extrasamples": None if split_alpha(values)[1] is None else ["unassalpha"],
            "compression": None if page.compression == 1 else "zlib",
            "resolution": page.resolution if 282 in page.tags else None,
            "resolutionunit": page.resolutionunit if 282 in page.tags else None,
            "byteorder": tiff.byteorder,
        }

    def encode(changed: Values) -> bytes:
        changed = np.asarray(Image.fromarray(changed).convert("CMYK")) if is_cmyk else changed
        changed = np.moveaxis(changed, 2, 0) if is_planar else changed
        file = io.BytesIO()
        tifffile.imwrite(file, changed, extratags=tags, metadata=None, software=False, maxworkers=1, **options)
        return file.getvalue()

    return turn(values) if turn else values, encode
