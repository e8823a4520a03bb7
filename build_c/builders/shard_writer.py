"""Appending samples to one shard."""

import hashlib
import tarfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from build_c.manifests.manifest import Shard

_FLUSH_BYTES = 256 * 1024


class PixelDigest:
    """A digest of a run of images and their shapes. It tells causes apart; SHA-256 guards the files."""

    def __init__(self) -> None:
        self._hash = xxhash.xxh3_128()

    def add(self, pixels: NDArray[np.uint8]) -> None:
        self._hash.update(repr(pixels.shape).encode())
        self._hash.update(np.ascontiguousarray(pixels).data)

    def hexdigest(self) -> str:
        return self._hash.hexdigest()


@lru_cache(maxsize=64)  # a sample's names are the same in every variant
def _header_of_empty(name: str) -> tuple[bytes, bytes, int, bytes]:
    """What comes before its size, what lies between that and the checksum, the checksum, and the rest."""
    header = tarfile.TarInfo(name).tobuf(tarfile.PAX_FORMAT, "utf-8")  # no time, owner or host
    return header[:-388], header[-377:-364], int(header[-364:-358], 8), header[-358:]


def _header(name: str, size: int) -> bytes:
    """The header that `tarfile` gives, which would take longer over it than some corruptions take."""
    start, middle, checksum, end = _header_of_empty(name)
    digits = b"%011o" % size
    return b"%s%s%s%06o%s" % (start, digits, middle, checksum + sum(digits) - 11 * ord("0"), end)


class ShardWriter:
    """Holds its file open only while flushing: a task writes some hundred shards, whatever the file limit."""

    def __init__(self, file: Path, path: str) -> None:
        self.file = file
        self._path = path
        self._pending = bytearray()
        self._sha256 = hashlib.sha256()
        self._pixels = PixelDigest()
        self._samples = 0
        self._size = 0

    def add(self, key: str, pixels: NDArray[np.uint8], members: dict[str, bytes]) -> None:
        self._samples += 1
        self._pixels.add(pixels)
        for kind, content in members.items():
            self._pending += _header(f"{key}.{kind}", len(content))
            self._pending += content
            self._pending += bytes(-len(content) % tarfile.BLOCKSIZE)
        if len(self._pending) >= _FLUSH_BYTES:
            self._flush()

    def finish(self) -> Shard:
        self._pending += bytes(2 * tarfile.BLOCKSIZE)
        self._flush()
        return Shard(self._path, self._samples, self._size, self._sha256.hexdigest(), self._pixels.hexdigest())

    def _flush(self) -> None:
        with self.file.open("ab") as file:
            file.write(self._pending)
        self._sha256.update(self._pending)
        self._size += len(self._pending)
        self._pending = bytearray()
