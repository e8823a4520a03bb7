"""From pixels to the stored bytes.

An encoder also fills `decoded`, a contiguous array of the pixels' shape, with what Pillow reads from those bytes.
"""

import io
import struct
import zlib
from functools import lru_cache
from threading import get_ident

import numba
import numpy as np
from PIL import Image

from build_c.builders.jpeg.encoder import Encoder
from build_c.corruptions.jit import Bytes, kernel

JPEG_QUALITY = 85  # part of the published benchmark
_STORED_BLOCK = 65_535
_MOST_KEPT = 1 << 18  # pixels in a canvas; a larger one takes too long to encode for its making to matter


@kernel
def _spread_to_four(pixels: Bytes, out: Bytes) -> None:
    for i in range(len(pixels) // 3):
        out[4 * i], out[4 * i + 1], out[4 * i + 2] = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
        out[4 * i + 3] = 255


@lru_cache(maxsize=8)
def _canvas(height: int, width: int, _thread: int) -> tuple[Bytes, Image.Image]:
    """An image and its memory. Pillow takes four bytes a pixel as they are, and is slow to make them from three."""
    memory = np.empty(height * width * 4, np.uint8)
    return memory, Image.frombuffer("RGBX", (width, height), memory, "raw", "RGBX", 0, 1)


@lru_cache(maxsize=8)
def _own_encoder(side: int, quality: int, _thread: int) -> Encoder:
    return Encoder(side, side, quality)


def encode_jpeg(pixels: Bytes, decoded: Bytes | None = None) -> bytes:
    """With the standard Huffman tables: the same pixels as with optimised ones, much sooner.

    Every way here gives the same bytes.
    """
    pixels, side = pixels if pixels.flags.carray else pixels.copy(), len(pixels)
    if decoded is not None and decoded.shape != pixels.shape:
        raise ValueError(f"Pixels of shape {pixels.shape} cannot be decoded into {decoded.shape}.")
    is_prepared = pixels.shape == (side, side, 3) and side % 16 == 0 and side * side <= _MOST_KEPT
    if is_prepared and not numba.config.DISABLE_JIT:
        return _own_encoder(side, JPEG_QUALITY, get_ident())(pixels, decoded)
    content = _pillows_jpeg(pixels)
    if decoded is not None:
        decoded[...] = np.asarray(Image.open(io.BytesIO(content)))
    return content


def _pillows_jpeg(pixels: Bytes) -> bytes:
    """`tobytes` runs the encoder that `save` would, without reading options that take as long as a small image."""
    if pixels.ndim == 2:
        return Image.fromarray(pixels).tobytes("jpeg", "L", JPEG_QUALITY)
    height, width, _ = pixels.shape
    memory, image = (_canvas if height * width <= _MOST_KEPT else _canvas.__wrapped__)(height, width, get_ident())
    _spread_to_four(pixels.ravel(), memory)
    return image.tobytes("jpeg", "RGB", JPEG_QUALITY)


def _chunk(*parts: bytes | memoryview) -> list[bytes | memoryview]:
    """The first part starts with the chunk's name."""
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return [struct.pack(">I", sum(map(len, parts)) - 4), *parts, struct.pack(">I", checksum)]


@lru_cache(maxsize=8)
def _png_start(height: int, width: int, grey: bool) -> bytes:
    header = struct.pack(">IIBBBBB", width, height, 8, 0 if grey else 2, 0, 0, 0)
    return b"".join([b"\x89PNG\r\n\x1a\n", *_chunk(b"IHDR", header)])


_PNG_END = b"".join(_chunk(b"IEND"))


def encode_png(pixels: Bytes, decoded: Bytes | None = None) -> bytes:
    """Uncompressed. Written here because zlib builds differ even in how they cut uncompressed blocks."""
    if decoded is not None:
        decoded[...] = pixels
    height, width = pixels.shape[:2]
    rows = np.empty((height, 1 + pixels.size // height), np.uint8)
    rows[:, 0], rows[:, 1:] = 0, pixels.reshape(height, -1)  # each starts with its filter type
    raw = rows.ravel().data
    stream: list[bytes | memoryview] = []
    for start in range(0, len(raw), _STORED_BLOCK):
        block = raw[start : start + _STORED_BLOCK]
        is_last = start + _STORED_BLOCK >= len(raw)
        stream += struct.pack("<BHH", is_last, len(block), len(block) ^ 0xFFFF), block
    data = _chunk(b"IDAT\x78\x01", *stream, struct.pack(">I", zlib.adler32(raw)))
    return b"".join([_png_start(height, width, pixels.ndim == 2), *data, _PNG_END])


ENCODERS = {"jpeg": encode_jpeg, "png": encode_png}
