"""Samples from verified shards."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from build_c.console import progress_bar
from build_c.errors import BuildCError
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest, Shard
from build_c.manifests.shards import StoredSample, damage, list_members, read_shard, require_whole
from build_c.readers.feed import DatasetFacts, Fed, ShardEnd, Wanted
from build_c.variants import Variant

Stretch = tuple[Shard, range]  # some positions within a shard


class ShardRun:
    """A stretch of a verified shard. Listing its members takes longer than hashing it, so that waits for a reader."""

    def __init__(self, root: Path, stretch: Stretch) -> None:
        self._shard, self._positions = stretch
        self.variant, self._path = self._shard.variant, (root / self._shard.path).absolute()
        self._verified = self._stamp()
        require_whole(self._path, self._shard)

    def __len__(self) -> int:
        return len(self._positions)

    def read(self, position: int) -> StoredSample:
        if (stamp := self._stamp()) != self._verified:
            if problem := damage(self._path, self._shard):
                raise BuildCError(f"{self._path} was whole when it was loaded, but is now {problem}.")
            self._verified = stamp
        keys, kinds, spans = self._index
        members = {}
        with self._path.open("rb") as file:
            for kind, (offset, size) in zip(kinds, spans[position].tolist(), strict=True):
                if offset >= 0:
                    file.seek(offset)
                    members[kind] = file.read(size)
        return StoredSample(keys[position], members)

    @cached_property
    def _index(self) -> tuple[list[str], list[str], NDArray[np.int64]]:
        """The keys, the kinds of member, and each sample's offset and size for each kind."""
        samples = list_members(self._path, self._shard)[self._positions.start : self._positions.stop]
        kinds = list(dict.fromkeys(kind for _, spans in samples for kind in spans))
        spans = np.array([[own.get(kind, (-1, 0)) for kind in kinds] for _, own in samples], np.int64)
        return [key for key, _ in samples], kinds, spans

    def _stamp(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns


def stretches(dataset: Dataset, variant: Variant, positions: range) -> list[Stretch]:
    """The parts of a variant's shards that hold these of its samples."""
    found, start = [], 0
    for shard in dataset.shards_by_variant[variant]:
        if inside := range(max(positions.start - start, 0), min(positions.stop - start, shard.samples)):
            found.append((shard, inside))
        start += shard.samples
    return found


def verified_runs(root: Path, wanted: Sequence[Stretch]) -> list[ShardRun]:
    runs, pool = [], ThreadPoolExecutor(4)  # hashing leaves the interpreter free
    try:
        with progress_bar("Checking", sum(shard.size for shard, _ in wanted), "B", delay=2) as bar:
            for (shard, _), run in zip(wanted, pool.map(partial(ShardRun, root), wanted), strict=True):
                runs.append(run)
                bar.update(shard.size)
    finally:
        pool.shutdown(cancel_futures=True)
    return runs


@dataclass(frozen=True)
class StoredFeed:
    """One shard after another, each verified before its first sample."""

    dataset: Dataset

    @property
    def facts(self) -> DatasetFacts:
        return DatasetFacts.of(self.dataset.root.resolve().name, self.dataset.manifest, self.dataset.variants)

    def samples(self, wanted: Wanted) -> Iterator[Fed | ShardEnd]:
        for variant, blocks in wanted.items():
            for shard in self.dataset.shards_by_variant[variant]:
                if (block := shard.block) in blocks:
                    yield from (Fed(variant, block, sample) for sample in read_shard(self.dataset.root, shard))
                    yield ShardEnd(variant, block)

    def manifest(self) -> Manifest:
        return self.dataset.manifest
