"""A fast JPEG encoder for colour images whose sides are multiples of 16. It gives Pillow's file and pixels exactly.

A build encodes 96 images for each that it reads, and libjpeg works on one block at a time. Here, eight of the image's
16×16 units are processed at once with SIMD. The arithmetic is libjpeg's, all in integers: JFIF's YCbCr, 4:2:0, and
the 13-bit factorisation of the DCT by Loeffler, Ligtenberg and Moschytz.
"""

import numpy as np
from numpy import int32, uint32

from build_c.builders.jpeg.decoder import read_chroma, read_pixels
from build_c.builders.jpeg.encoder import write_scan
from build_c.builders.jpeg.tables import UNIT, tables, unit_starts
from build_c.corruptions.buffers import aligned_zeros
from build_c.corruptions.jit import Bytes

_MOST_WORDS = 6 * 54  # that a unit's codes take


class JpegEncoder:
    """Encodes contiguous images of one size, in one thread."""

    def __init__(self, height: int, width: int, quality: int) -> None:
        self._tables = tables(quality)
        self._header = self._tables.before_size + height.to_bytes(2) + width.to_bytes(2) + self._tables.after_size
        down, across = height // 16, width // 16
        self._units, self._stride = down * across, 12 * across  # the kernels take the pixels as 32-bit words
        self._starts = unit_starts(down, across, 16 * self._stride, 12)
        self._chroma = np.zeros((height // 2 + 2, width // 2 + 4), int32)
        self._chroma_starts = unit_starts(down, across, 8 * self._chroma.shape[1], 8)
        memory = aligned_zeros((2 + len(self._starts)) * UNIT, int32).reshape(-1, UNIT)
        self._words, self._unit, self._levels = memory[0], memory[1], memory[2:]
        self._previous, self._scan = np.empty(3, int32), np.empty(self._units * _MOST_WORDS, uint32)

    def __call__(self, pixels: Bytes, decoded: Bytes | None) -> bytes:
        tables, starts, stride, words, unit = self._tables, self._starts, self._stride, self._words, self._unit
        levels = self._levels[:1] if decoded is None else self._levels
        size = write_scan(
            np.frombuffer(pixels, int32), starts, stride, self._units, tables.reciprocals, tables.dc_codes,
            tables.ac_codes, words, unit, self._previous, levels, self._scan,
        )  # fmt: skip
        if decoded is not None:
            image = np.frombuffer(decoded, int32)
            read_chroma(levels, tables.steps[1], self._chroma_starts, unit, self._chroma)
            read_pixels(levels, tables.steps[0], self._chroma, self._chroma_starts, starts, stride, words, unit, image)
        scan = self._scan[: size // 4 + 1].byteswap().tobytes()[:size]
        return b"".join((self._header, scan.replace(b"\xff", b"\xff\0"), b"\xff\xd9"))
