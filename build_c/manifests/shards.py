"""Checking and reading stored shards, in any layout."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

from build_c.console import progress_bar
from build_c.errors import BuildCError, some_of
from build_c.files import file_sha256
from build_c.manifests.content import content_digest
from build_c.manifests.layouts import Layout, StoredFile, StoredSample, files_digest, is_safe_name
from build_c.manifests.manifest import Shard

_BYTES_AT_ONCE = 250_000

LinkedFiles = set[int]  # stands for the hard-linked files that were found whole, so that each is read only once


class ShardReader:
    """Reads a shard's samples by position. It keeps no file open, so it survives fork and pickle.

    The shard is verified before the first sample is read, and again if the file changes.
    """

    def __init__(self, root: Path, shard: Shard, layout: Layout) -> None:
        self.shard, self._root, self._layout = shard, root.absolute(), layout
        self._path = self._root / shard.path
        self._verified_state: tuple[int, int] | None = None

    def __len__(self) -> int:
        return self.shard.samples

    def __iter__(self) -> Iterator[StoredSample]:
        keys, locations = self._index
        step = max(1, _BYTES_AT_ONCE * len(self) // max(1, self.shard.size))
        for start in range(0, len(self), step):
            self.verify()
            samples = self._layout.read_many(self._path, locations[start : start + step])
            for key, members in zip(keys[start : start + step], samples, strict=True):
                for name in members:
                    if not is_safe_name(key, name):  # an export makes a path of it
                        raise BuildCError(f"{self._path} holds the unsafe member {f'{key}.{name}'!r}.")
                yield StoredSample(key, members)

    @property
    def keys(self) -> list[str]:
        return self._index[0]

    def read(self, position: int) -> StoredSample:
        self.verify()
        keys, locations = self._index
        return StoredSample(keys[position], self._layout.read(self._path, locations[position]))

    def verify(self) -> None:
        """Fail unless the shard is as the manifest says."""
        if problem := self.damage():
            raise BuildCError(f"{self._path} is {problem}. Build or pull it again to repair it.")

    def damage(self, linked: LinkedFiles | None = None) -> str | None:
        """Describe how the shard differs from the manifest, or return None if it is whole."""
        try:
            status = self._path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return "missing"
        state, shard = (status.st_size, status.st_mtime_ns), self.shard
        if state == self._verified_state:
            return None
        if not self._path.is_file():
            return "missing"
        if status.st_size != shard.size:
            word = "cut" if status.st_size < shard.size else "changed"
            return f"{word}: {status.st_size:,} bytes instead of {shard.size:,}"
        if (found := file_sha256(self._path)) != shard.sha256:
            return f"changed: SHA-256 {found} instead of {shard.sha256}"
        others = self._layout.other_files(self._path)
        if shard.content not in (None, files_digest(others)):
            return "changed: it lists other files than the digest names"
        linked = set() if linked is None else linked
        if broken := [file.path for file in others if not is_whole(self._root / file.path, file, linked)]:
            return f"incomplete: {some_of(broken)} missing or changed"
        self._verified_state = state
        return None

    @cached_property
    def _index(self) -> tuple[list[str], list[Any]]:
        """The keys and locations. Listing them takes longer than hashing the file, so it waits until it is needed."""
        self.verify()
        index = list(self._layout.index(self._path))
        if len(index) != len(self):
            raise BuildCError(f"{self._path} holds {len(index):,} samples, but the manifest says {len(self):,}.")
        return [sys.intern(key) for key, _ in index], [location for _, location in index]  # variants share their keys


def find_damage(readers: Sequence[ShardReader]) -> dict[Shard, str]:
    """Hash many shards at once. Return those that are not whole, each with what is wrong."""
    damaged = {}
    linked: LinkedFiles = set()
    pool = ThreadPoolExecutor(8)  # hashing releases the GIL
    try:
        with progress_bar("Checking", sum(reader.shard.total_size for reader in readers), "B", delay=2) as bar:
            for reader, problem in zip(readers, pool.map(lambda each: each.damage(linked), readers), strict=True):
                bar.update(reader.shard.total_size)
                if problem:
                    damaged[reader.shard] = problem
    finally:
        pool.shutdown(cancel_futures=True)
    return damaged


def verify_shards(readers: Sequence[ShardReader]) -> None:
    """Fail unless all these shards are whole."""
    damaged = find_damage(readers)
    for reader in readers:
        if reader.shard in damaged:
            reader.verify()


def is_whole(path: Path, file: StoredFile, linked: LinkedFiles) -> bool:
    """Return whether the file at `path` has the size and the hashes of `file`."""
    if not path.is_file() or (status := path.stat()).st_size != file.size:
        return False
    link = hash((status.st_dev, status.st_ino, file.sha256, file.content))
    if link in linked:
        return True
    if file_sha256(path) != file.sha256 or (file.content and content_digest(path, file.path) != file.content):
        return False
    if status.st_nlink > 1:
        linked.add(link)
    return True
