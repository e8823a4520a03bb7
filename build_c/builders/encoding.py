"""The JPEG and PNG encoders.

An encoder can also fill `decoded`, a contiguous array of the pixels' shape, with what Pillow would read from the file.
"""

import io
import struct
import zlib
from functools import lru_cache
from threading import get_ident

import numba
import numpy as np
from PIL import Image

from build_c.builders.jpeg import JpegEncoder
from build_c.corruptions.jit import Bytes, kernel

JPEG_QUALITY = 85  # part of the published benchmark
_STORED_BLOCK = 65_535
_MAX_CACHED_PIXELS = 1 << 18  # for a larger image, making new buffers costs little beside the encoding


@kernel
def _spread_to_four(pixels: Bytes, out: Bytes) -> None:
    for i in range(len(pixels) // 3):
        out[4 * i], out[4 * i + 1], out[4 * i + 2] = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
        out[4 * i + 3] = 255


@lru_cache(maxsize=8)
def _canvas(height: int, width: int, _thread: int) -> tuple[Bytes, Image.Image]:
    """Return an image and its memory. Pillow is fast with four bytes per pixel, and slow to make them from three."""
    memory = np.empty(height * width * 4, np.uint8)
    return memory, Image.frombuffer("RGBX", (width, height), memory, "raw", "RGBX", 0, 1)


@lru_cache(maxsize=8)
def _own_encoder(side: int, quality: int, _thread: int) -> JpegEncoder:
    return JpegEncoder(side, side, quality)


def encode_jpeg(pixels: Bytes, decoded: Bytes | None = None) -> bytes:
    """Encode a JPEG file. Our encoder and Pillow's give the same bytes.

    It has the standard Huffman tables, which give the same pixels as optimised ones and are much faster.
    """
    pixels, side = pixels if pixels.flags.carray else pixels.copy(), len(pixels)
    if decoded is not None and decoded.shape != pixels.shape:
        raise ValueError(f"Pixels of shape {pixels.shape} cannot be decoded into {decoded.shape}.")
    fits_own_encoder = pixels.shape == (side, side, 3) and side % 16 == 0 and side * side <= _MAX_CACHED_PIXELS
    if fits_own_encoder and not numba.config.DISABLE_JIT:
        return _own_encoder(side, JPEG_QUALITY, get_ident())(pixels, decoded)
    content = _pillows_jpeg(pixels)
    if decoded is not None:
        decoded[...] = np.asarray(Image.open(io.BytesIO(content)))
    return content


def _pillows_jpeg(pixels: Bytes) -> bytes:
    """Encode with Pillow. `tobytes` runs the same encoder as `save`, but is faster for small images."""
    if pixels.ndim == 2:
        return Image.fromarray(pixels).tobytes("jpeg", "L", JPEG_QUALITY)
    height, width, _ = pixels.shape
    memory, image = (_canvas if height * width <= _MAX_CACHED_PIXELS else _canvas.__wrapped__)(
        height, width, get_ident()
    )
    _spread_to_four(pixels.ravel(), memory)
    return image.tobytes("jpeg", "RGB", JPEG_QUALITY)


def _chunk(*parts: bytes | memoryview) -> list[bytes | memoryview]:
    """Return the pieces of a PNG chunk. The first part starts with the chunk's name."""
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
    """Encode an uncompressed PNG file. We do not use zlib, whose versions cut even uncompressed blocks differently."""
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
