"""From pixels to the stored bytes."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from build_c.corruptions.jit import Bytes, kernel

JPEG_QUALITY = 85  # part of the published benchmark
_STORED_BLOCK = 65_535


@kernel
def _spread_to_four(pixels: Bytes, out: Bytes) -> None:
    for i in range(len(pixels) // 3):
        out[4 * i], out[4 * i + 1], out[4 * i + 2] = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
        out[4 * i + 3] = 255


def encode_jpeg(pixels: Bytes) -> bytes:
    """With the standard Huffman tables: the same pixels as with optimised ones, much sooner."""
    if pixels.ndim == 2:
        image = Image.fromarray(pixels)
    else:  # Pillow takes four bytes a pixel as they are, and is slow to make them from three
        padded = np.empty(pixels.size // 3 * 4, np.uint8)
        _spread_to_four(np.require(pixels, requirements=["C", "W"]).ravel(), padded)
        image = Image.frombuffer("RGBX", pixels.shape[1::-1], padded, "raw", "RGBX", 0, 1)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()


def encode_png(pixels: Bytes) -> bytes:
    """Uncompressed. Written here because zlib builds differ even in how they cut uncompressed blocks."""
    height, width = pixels.shape[:2]
    rows = np.zeros((height, 1 + pixels.size // height), np.uint8)  # each starts with filter type 0
    rows[:, 1:] = pixels.reshape(height, -1)
    raw = rows.tobytes()
    stream = [b"\x78\x01"]
    for start in range(0, len(raw), _STORED_BLOCK):
        block = raw[start : start + _STORED_BLOCK]
        is_last = start + _STORED_BLOCK >= len(raw)
        stream += struct.pack("<BHH", is_last, len(block), len(block) ^ 0xFFFF), block
    stream.append(struct.pack(">I", zlib.adler32(raw)))
    header = struct.pack(">IIBBBBB", width, height, 8, 0 if pixels.ndim == 2 else 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"".join([b"IDAT", *stream]), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


ENCODERS = {"jpeg": encode_jpeg, "png": encode_png}
