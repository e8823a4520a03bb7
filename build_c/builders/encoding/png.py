"""PNG files, with or without compression. Both have the same bytes on every machine."""

import struct
import zlib
from functools import lru_cache

import numpy as np
from numpy import int16, uint8

from build_c.builders.encoding.deflate import Compressor
from build_c.corruptions.jit import Array, Bytes, at, inline, kernel

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_STORED_BLOCK = 65_535
_NONE, _AVERAGE, _PAETH = _FILTERS = 0, 3, 4  # the other two would save a thousandth of the size
_STRIP_BYTES = 100_000
_SAMPLE_ROWS = 12


def encode_png(pixels: Array, decoded: Array | None = None, *, compress: bool = True) -> bytes:
    """Encode grey, grey and alpha, RGB or RGBA, as uint8 or uint16. What does not shrink is stored as it is."""
    if pixels.dtype.kind != "u" or pixels.itemsize > 2 or pixels.shape[2:] not in ((), (1,), (2,), (3,), (4,)):
        raise ValueError(f"PNG cannot hold {pixels.dtype} pixels of shape {pixels.shape}.")
    if decoded is not None:
        decoded[...] = pixels
    height, width = pixels.shape[:2]
    channels = pixels.size // (height * width)
    rows = (pixels.astype(">u2", "C").view(uint8) if pixels.itemsize == 2 else pixels).reshape(height, -1)
    stream = _compressed(rows if rows.flags.carray else rows.copy(), channels * pixels.itemsize) if compress else []
    if not stream or len(stream[0]) > rows.size + height:
        stream = _stored(rows)
    return b"".join([_start(height, width, channels, pixels.itemsize), *_chunk(b"IDAT\x78\x01", *stream), _END])


def png_chunk(name: bytes, content: bytes) -> bytes:
    return b"".join(_chunk(name, content))


def _chunk(*parts: bytes | memoryview) -> list[bytes | memoryview]:
    """Return the pieces of a chunk. The first part starts with the chunk's name."""
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return [struct.pack(">I", sum(map(len, parts)) - 4), *parts, struct.pack(">I", checksum)]


@lru_cache(maxsize=8)
def _start(height: int, width: int, channels: int, depth: int) -> bytes:
    header = struct.pack(">IIBBBBB", width, height, 8 * depth, _COLOUR_TYPES[channels], 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header)


_END = png_chunk(b"IEND", b"")


def _stored(rows: Bytes) -> list[bytes | memoryview]:
    """We do not use zlib here either, because its versions cut even uncompressed blocks differently."""
    marked = np.empty((len(rows), 1 + rows.shape[1]), uint8)
    marked[:, 0], marked[:, 1:] = _NONE, rows
    raw = marked.ravel().data
    stream: list[bytes | memoryview] = []
    for start in range(0, len(raw), _STORED_BLOCK):
        block = raw[start : start + _STORED_BLOCK]
        is_last = start + _STORED_BLOCK >= len(raw)
        stream += struct.pack("<BHH", is_last, len(block), len(block) ^ 0xFFFF), block
    return [*stream, struct.pack(">I", zlib.adler32(raw))]


def _compressed(rows: Bytes, pixel_bytes: int) -> list[bytes | memoryview]:
    """Use the filter that is best for a sample of the rows, and a Huffman code for each strip of the image."""
    height, length = len(rows), 1 + rows.shape[1]
    strips = min(height, 1 + height * length // _STRIP_BYTES)
    compressor, zeros = Compressor(height * length, strips), np.zeros(length, uint8)
    buffer = np.empty((height // strips + 1) * length, uint8)

    def filtered(top: int, bottom: int, step: int, kind: int) -> Bytes:
        return buffer[: _filter(rows, top, bottom, step, kind, pixel_bytes, zeros, buffer)]

    step = max(strips, height // _SAMPLE_ROWS) | 1  # odd, because many images are made of blocks of 8 rows
    best = min(_FILTERS, key=lambda kind: compressor.fit(filtered(step // 2, height, step, kind)))
    for strip in range(strips):
        compressor.add_block(filtered(height * strip // strips, height * (strip + 1) // strips, 1, best))
    return compressor.stream()


@inline
def _difference(kind: int, value: uint8, left: uint8, above: uint8, corner: uint8) -> uint8:
    """Return a byte minus its prediction. No step needs more than 8 bits, so that a vector holds many."""
    low, high = min(left, above), max(left, above)
    guess = uint8(0)
    if kind == _AVERAGE:
        guess = uint8(low + uint8(uint8(high - low) >> 1))
    elif kind == _PAETH:  # the neighbour that is nearest to left + above - corner
        rise, fall = uint8(max(corner, low) - low), uint8(max(high, corner) - corner)
        guess = high if rise <= uint8(fall >> 1) else low if fall <= uint8(rise >> 1) else corner
    return uint8(int16(value) - int16(guess) & 255)


@kernel
def _filter(
    rows: Bytes, top: int, bottom: int, step: int, kind: int, pixel_bytes: int, zeros: Bytes, out: Bytes
) -> int:
    """Write every `step`th row as its filter's number and its differences from the prediction. Return their size."""
    size, width = 0, rows.shape[1]
    for y in range(top, bottom, step):
        row, above = rows[y], rows[y - 1] if y else zeros
        out[size] = kind
        for i in range(pixel_bytes):  # to the left of the first pixel are zeros
            out[size + 1 + i] = _difference(kind, row[i], uint8(0), above[i], uint8(0))
        for i in range(width - pixel_bytes):
            x = at(i + pixel_bytes)
            out[at(size + 1 + pixel_bytes + i)] = _difference(kind, row[x], row[i], above[x], above[i])
        size += 1 + width
    return size
