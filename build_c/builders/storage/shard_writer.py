"""The bytes of one shard, and their digests."""

import hashlib
import struct
import tarfile
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
import xxhash
from numpy.typing import NDArray

from build_c.manifests.manifest import Shard

_FLUSH_BYTES = 256 * 1024
# A ustar header: name, mode and owners; size; time; checksum; the rest.
_HEADER = struct.Struct("124s 12s 12s 8s 356s")


@lru_cache(maxsize=16)
def _spelt(shape: tuple[int, ...]) -> bytes:
    return repr(shape).encode()


class PixelDigest:
    """A digest of a run of images and their shapes. It tells causes apart; SHA-256 guards the files."""

    def __init__(self) -> None:
        self._hash = xxhash.xxh3_128()

    def add(self, pixels: NDArray[np.uint8]) -> None:
        self._hash.update(_spelt(pixels.shape))
        self._hash.update(np.ascontiguousarray(pixels).data)

    def hexdigest(self) -> str:
        return self._hash.hexdigest()


@lru_cache(maxsize=512)  # a sample's names are the same in every variant
def _header_maker(name: str) -> Callable[[int], bytes]:
    """Gives `tarfile`'s header for any size. `tarfile` itself takes longer over one than some corruptions take."""
    empty = tarfile.TarInfo(name).tobuf(tarfile.PAX_FORMAT, "utf-8")  # no time, owner or host
    long_name, own = empty[: -tarfile.BLOCKSIZE], empty[-tarfile.BLOCKSIZE :]
    start, _, time, _, rest = _HEADER.unpack(own)
    sum_without_size = sum(start + time + b" " * 8 + rest)  # the checksum counts itself as spaces

    def header(size: int) -> bytes:
        digits = b"%011o\0" % size
        return long_name + _HEADER.pack(start, digits, time, b"%06o\0 " % (sum_without_size + sum(digits)), rest)

    return header


def tar_entries(key: str, members: Mapping[str, bytes]) -> bytes:
    parts: list[bytes] = []
    for kind, content in members.items():
        parts += _header_maker(f"{key}.{kind}")(len(content)), content, bytes(-len(content) % tarfile.BLOCKSIZE)
    return b"".join(parts)


class ShardWriter:
    """Hashes a shard as it grows, and hands its bytes to `write` in large pieces."""

    def __init__(self, path: str, write: Callable[[bytes], None]) -> None:
        self._path, self._write = path, write
        self._pending: list[bytes] = []
        self._sha256 = hashlib.sha256()
        self._pixels = PixelDigest()
        self._samples = self._size = self._written = 0

    def add(self, pixels: NDArray[np.uint8], *entries: bytes) -> None:
        """Append one sample, as `tar_entries` gives its members."""
        self._samples += 1
        self._pixels.add(pixels)
        for content in entries:
            self._append(content)
        if self._size - self._written >= _FLUSH_BYTES:
            self._flush()

    def finish(self) -> Shard:
        self._append(bytes(2 * tarfile.BLOCKSIZE))
        self._flush()
        return Shard(self._path, self._samples, self._size, self._sha256.hexdigest(), self._pixels.hexdigest())

    def _append(self, content: bytes) -> None:
        self._sha256.update(content)
        self._pending.append(content)
        self._size += len(content)

    def _flush(self) -> None:
        self._write(b"".join(self._pending))
        self._pending, self._written = [], self._size
