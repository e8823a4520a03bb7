"""Samples from verified shards."""

import sys
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, tee
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from build_c.console import progress_bar
from build_c.errors import BuildCError
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest, Shard
from build_c.manifests.shards import StoredSample, damage, list_members, read_shard, require_whole
from build_c.readers.decoding import LABEL_MEMBERS, frames_of, members_hash
from build_c.readers.feed import DatasetFacts, Parcel, Pick, Picked, ShardsEnd, Wanted, in_turn
from build_c.variants import Variant

Stretch = tuple[Shard, range]  # some positions within a shard

_PICKED_AHEAD = 200


class ShardRun:
    """A stretch of a verified shard. Listing its members takes longer than hashing it, so that waits for a reader."""

    def __init__(self, root: Path, stretch: Stretch) -> None:
        self._shard, self._positions = stretch
        self.variant, self._path = self._shard.variant, (root / self._shard.path).absolute()
        self._verified = self._stamp()
        require_whole(self._path, self._shard)

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def keys(self) -> list[str]:
        return self._index[0]

    def read(self, position: int, only: Collection[str] | None = None) -> StoredSample:
        if (stamp := self._stamp()) != self._verified:
            if problem := damage(self._path, self._shard):
                raise BuildCError(f"{self._path} was whole when it was loaded, but is now {problem}.")
            self._verified = stamp
        keys, kinds, spans = self._index
        members = {}
        with self._path.open("rb") as file:
            for kind, (offset, size) in zip(kinds, spans[position].tolist(), strict=True):
                if offset >= 0 and (only is None or kind in only):
                    file.seek(offset)
                    members[kind] = file.read(size)
        return StoredSample(keys[position], members)

    @cached_property
    def _index(self) -> tuple[list[str], list[str], NDArray[np.int64]]:
        """The keys, the kinds of member, and each sample's offset and size for each kind."""
        samples = list_members(self._path, self._shard)[self._positions.start : self._positions.stop]
        kinds = list(dict.fromkeys(kind for _, spans in samples for kind in spans))
        spans = np.array([[own.get(kind, (-1, 0)) for kind in kinds] for _, own in samples], np.int64)
        return [sys.intern(key) for key, _ in samples], kinds, spans  # every variant has the same keys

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
    dataset: Dataset
    threads: int | None = None

    @property
    def facts(self) -> DatasetFacts:
        return DatasetFacts.of(self.dataset.root.resolve().name, self.dataset.manifest, self.dataset.variants)

    def check_archives(self) -> None:
        """The manifest says what `pack` found."""

    def carried(self) -> Iterator[StoredSample]:
        for shard in self.dataset.shards_by_variant[self.dataset.variants[0]]:
            yield from read_shard(self.dataset.root, shard)

    @contextmanager
    def opened(self, wanted: Wanted) -> Iterator["_Reader"]:
        with ThreadPoolExecutor(self.threads or 8) as threads:
            yield _Reader(self.dataset, wanted, threads)

    def manifest(self) -> Manifest:
        return self.dataset.manifest


class _Reader:
    """Threads decode ahead of the model. Each shard is verified before its first sample is read."""

    def __init__(self, dataset: Dataset, wanted: Wanted, threads: Executor) -> None:
        self._dataset, self._threads, self._settings = dataset, threads, dataset.manifest.settings
        by_variant = dataset.shards_by_variant
        self._wanted = [each for variant in wanted for each in by_variant[variant] if each.block in wanted[variant]]
        self._runs: dict[Shard, ShardRun] = {}

    def labelled(self) -> list[StoredSample]:
        runs = map(self._run, self._dataset.shards_by_variant[self._dataset.variants[0]])
        return [run.read(position, LABEL_MEMBERS) for run in runs for position in range(len(run))]

    def parcels(self, batch_size: int, keys: Collection[str] | None) -> Generator[Parcel | ShardsEnd, None, None]:
        for shard in self._wanted:
            variant, samples = shard.variant, read_shard(self._dataset.root, shard)
            chosen = ((variant, sample) for sample in samples if keys is None or sample.key in keys)
            for sample, frames in self._decoded(chosen, 2 * batch_size // len(self._settings.image_members(variant))):
                yield Parcel(shard.block, [variant], [sample], [members_hash(sample)], frames[None])
            yield ShardsEnd(shard.block, (variant,))

    def check(self) -> None:
        runs = verified_runs(self._dataset.root, [(shard, range(shard.samples)) for shard in self._wanted])
        self._runs |= dict(zip(self._wanted, runs, strict=True))

    def picked(self, batches: Iterable[Sequence[Pick]]) -> Generator[list[Picked], None, None]:
        shards, places = self._dataset.shards_by_variant, dict[str, tuple[int, int]]()
        for number, shard in enumerate(shards[self._dataset.variants[0]]):
            places |= {key: (number, position) for position, key in enumerate(self._run(shard).keys)}

        def read(variant: Variant, key: str) -> tuple[Variant, StoredSample]:
            number, position = places[key]
            return variant, self._run(shards[variant][number]).read(position)

        ahead, feeding = tee(batches)
        decoded = self._decoded((read(*pick) for batch in ahead for pick in batch), _PICKED_AHEAD)
        for batch in feeding:
            yield list(islice(decoded, len(batch)))

    def _run(self, shard: Shard) -> ShardRun:
        if shard not in self._runs:
            self._runs[shard] = ShardRun(self._dataset.root, (shard, range(shard.samples)))
        return self._runs[shard]

    def _decoded(self, samples: Iterable[tuple[Variant, StoredSample]], ahead: int) -> Iterator[Picked]:
        def decode(variant: Variant, sample: StoredSample) -> Picked:
            return Picked(sample, frames_of(self._settings, variant, sample))

        may_be_large = self._settings.recipe and self._settings.resize is None
        return in_turn((self._threads.submit(decode, *each) for each in samples), 4 if may_be_large else 2 + ahead)
