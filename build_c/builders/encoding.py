"""From pixels to the stored bytes."""

import io
import struct
import zlib

import numpy as np
from numpy.typing import NDArray
from PIL import Image

JPEG_QUALITY = 85  # part of the published benchmark
_STORED_BLOCK = 65_535


def encode_jpeg(pixels: NDArray[np.uint8]) -> bytes:
    """With the standard Huffman tables: the same pixels as with optimised ones, much sooner."""
    file = io.BytesIO()
    # Not `fromarray`, which first paints the image black.
    image = Image.new("L" if pixels.ndim == 2 else "RGB", pixels.shape[1::-1], None)
    image.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    image.save(file, "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()


def encode_png(pixels: NDArray[np.uint8]) -> bytes:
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
