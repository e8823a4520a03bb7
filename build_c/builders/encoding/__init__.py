"""The JPEG and PNG encoders.

An encoder can also fill `decoded`, a contiguous array of the pixels' shape, with what Pillow would read from the file.
"""

import io
from functools import lru_cache, partial
from threading import get_ident

import numba
import numpy as np
from PIL import Image

from build_c.builders.encoding.png import encode_png, png_chunk
from build_c.builders.jpeg import JpegEncoder
from build_c.corruptions.jit import Bytes, kernel
from build_c.manifests.manifest import RAW_PNG

__all__ = ["ENCODERS", "encode_jpeg", "encode_png", "png_chunk"]

JPEG_QUALITY = 85  # part of the published benchmark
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


def encode_jpeg(pixels: Bytes, decoded: Bytes | None = None, *, quality: int | None = None) -> bytes:
    """Encode a JPEG file. Our encoder and Pillow's give the same bytes.

    It has the standard Huffman tables, which give the same pixels as optimised ones and are much faster.
    """
    pixels, side = pixels if pixels.flags.carray else pixels.copy(), len(pixels)
    if decoded is not None and decoded.shape != pixels.shape:
        raise ValueError(f"Pixels of shape {pixels.shape} cannot be decoded into {decoded.shape}.")
    fits_own_encoder = pixels.shape == (side, side, 3) and side % 16 == 0 and side * side <= _MAX_CACHED_PIXELS
    if fits_own_encoder and quality is None and not numba.config.DISABLE_JIT:
        return _own_encoder(side, JPEG_QUALITY, get_ident())(pixels, decoded)
    content = _pillows_jpeg(pixels, quality or JPEG_QUALITY)
    if decoded is not None:
        decoded[...] = np.asarray(Image.open(io.BytesIO(content)))
    return content


def _pillows_jpeg(pixels: Bytes, quality: int) -> bytes:
    """Encode with Pillow. `tobytes` runs the same encoder as `save`, but is faster for small images."""
    if pixels.ndim == 2:
        return Image.fromarray(pixels).tobytes("jpeg", "L", quality)
    height, width, _ = pixels.shape
    memory, image = (_canvas if height * width <= _MAX_CACHED_PIXELS else _canvas.__wrapped__)(
        height, width, get_ident()
    )
    _spread_to_four(pixels.ravel(), memory)
    return image.tobytes("jpeg", "RGB", quality)


ENCODERS = {"jpeg": encode_jpeg, "png": encode_png, RAW_PNG: partial(encode_png, compress=False)}
