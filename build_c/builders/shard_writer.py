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


@lru_cache(maxsize=64)  # a sample's label and PNG headers are the same in every variant
def _header(name: str, size: int) -> bytes:
    member = tarfile.TarInfo(name)  # no time, owner or host
    member.size = size
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")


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
        return Shard(
            self._path, self._samples, self._size, self._sha256.hexdigest(), self._pixels.hexdigest()
        )

    def _flush(self) -> None:
        with self.file.open("ab") as file:
            file.write(self._pending)
        self._sha256.update(self._pending)
        self._size += len(self._pending)
        self._pending = bytearray()
