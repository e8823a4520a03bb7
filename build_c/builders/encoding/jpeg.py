"""JPEG files, with exactly the bytes that Pillow writes and the pixels that it reads from them.

A build encodes 96 images for each that it reads, and libjpeg works on one block at a time. Here, SIMD works on 16 at
once. The arithmetic is libjpeg's, all in integers: JFIF's YCbCr, 4:2:0, its accurate DCT and its "fancy" enlargement.
"""

import io
from functools import lru_cache
from threading import get_ident

import numba
import numpy as np
from numpy import int16, int32, uint8, uint16, uint32
from PIL import Image

from build_c.builders.encoding.jpeg_decoder import read_colours, read_planes
from build_c.builders.encoding.jpeg_encoder import FACTORS, encode_units
from build_c.builders.encoding.jpeg_tables import BATCH, LANES, UNIT_BYTES, tables
from build_c.corruptions.buffers import aligned_zeros
from build_c.corruptions.jit import Bytes

_GROUP_UNITS = 16 * LANES  # they are encoded in one call, and then decoded while they are in the cache
_MAX_UNIT_WORDS = 6 * 54  # that its codes take
_MAX_SIDE = 65_500

# By the number of channels: where each block starts in its unit.
_BLOCK_ROWS = {1: [0, 0, 0, 0, 0, 0], 3: [0, 0, 8, 8, 0, 0]}
_BLOCK_COLUMNS = {1: [0, 8, 16, 24, 32, 40], 3: [0, 8, 0, 8, 0, 0]}


def encode_jpeg(pixels: Bytes, decoded: Bytes | None = None, *, quality: int = 85) -> bytes:
    """Encode grey or RGB. The default quality is part of the published benchmarks.

    The file has the standard Huffman tables. They give the same pixels as optimised ones, and need one pass.
    """
    height, width = pixels.shape[:2]
    if pixels.dtype != uint8 or pixels.shape[2:] not in ((), (3,)):
        raise ValueError(f"JPEG cannot hold {pixels.dtype} pixels of shape {pixels.shape}.")
    if decoded is not None and decoded.shape != pixels.shape:
        raise ValueError(f"Pixels of shape {pixels.shape} cannot be decoded into {decoded.shape}.")
    if numba.config.DISABLE_JIT or max(height, width) > _MAX_SIDE:  # Pillow has the error for the second
        return _pillows_jpeg(pixels, decoded, quality)
    encoder = _encoder(height, width, pixels.size // (height * width), quality, get_ident())
    return encoder(pixels if pixels.flags.carray else pixels.copy(), decoded)


class _Encoder:
    """Encodes contiguous images of one size, in one thread."""

    def __init__(self, height: int, width: int, channels: int, quality: int, _thread: int) -> None:
        self._channels, self._tables = channels, tables(quality, "RGB" if channels == 3 else "L")
        self._header = self._tables.before_size + height.to_bytes(2) + width.to_bytes(2) + self._tables.after_size

        # Each unit's first row and byte, and the first pixel of each of its blocks.
        tops, lefts = range(0, height, 16 if channels == 3 else 8), range(0, width * channels, UNIT_BYTES)
        corners = np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1).reshape(-1, 2)
        y, x = corners[:, :1] + _BLOCK_ROWS[channels], corners[:, 1:] // channels + _BLOCK_COLUMNS[channels]
        outside = np.packbits((y >= height) | (x >= width), axis=1, bitorder="little").ravel()

        # The blocks are decoded into planes. In colour, blue and red lie side by side below the luma.
        self._chroma_top, stride = len(tops) * tops.step, len(lefts) * UNIT_BYTES // channels
        if channels == 3:
            y[:, 4:], x[:, 4:] = self._chroma_top + y[:, 4:] // 2, x[:, 4:] // 2 + [0, stride // 2]
        self._planes_shape = y.max() + 8 + 1, stride  # a vector may be loaded from the end of the last row
        starts = y * stride + x

        groups = [slice(first, first + _GROUP_UNITS) for first in range(0, len(corners), _GROUP_UNITS)]
        self._groups = [(corners[group], outside[group], starts[group]) for group in groups]
        batches = -(-min(len(corners), _GROUP_UNITS) // LANES)
        words, blocks, marks = (aligned_zeros(n * BATCH, int32) for n in (1, batches, batches))
        scan = np.empty(batches * LANES * _MAX_UNIT_WORDS + 32, uint32)  # and a vector to spare
        self._words, self._tile, self._blocks = words, words.view(uint8), blocks
        self._out = np.empty(2 * scan.nbytes, uint8)
        self._written = self._out.data
        self._arrays = (
            FACTORS, self._tables.divisions, self._tables.codes, words, self._tile, blocks, blocks.view(int16), marks,
            marks.view(uint16), scan, scan.view(uint8), self._out,
        )  # fmt: skip

    def __call__(self, pixels: Bytes, decoded: Bytes | None) -> bytes:
        rows, state = pixels.reshape(len(pixels), -1), np.zeros(5, np.intp)
        pieces: list[bytes | memoryview] = [self._header]
        planes = None if decoded is None else np.empty(self._planes_shape, uint8)
        step = LANES if decoded is None else _GROUP_UNITS  # one batch stays in the fastest cache
        for number, (corners, outside, starts) in enumerate(self._groups, 1):
            is_last = number == len(self._groups)
            size = encode_units(rows, self._channels, corners, outside, is_last, step, state, *self._arrays)
            pieces.append(self._written[:size] if is_last else bytes(self._written[:size]))
            if planes is not None:
                read_planes(self._blocks, self._tables.steps, starts, self._words, self._tile, planes)
        if planes is not None and decoded is not None:
            self._join_planes(planes, np.frombuffer(decoded.data, uint8).reshape(rows.shape))
        return b"".join([*pieces, b"\xff\xd9"])

    def _join_planes(self, planes: Bytes, rows: Bytes) -> None:
        if self._channels == 1:
            rows[...] = planes[: len(rows), : rows.shape[1]]
        else:
            padded = planes.shape[1] + 64
            read_colours(planes, self._chroma_top, np.empty(padded // 2, int32), np.empty(3 * padded, uint8), rows)


_encoder = lru_cache(maxsize=16)(_Encoder)


def _pillows_jpeg(pixels: Bytes, decoded: Bytes | None, quality: int) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    if decoded is not None:
        decoded[...] = np.asarray(Image.open(file))
    return file.getvalue()
