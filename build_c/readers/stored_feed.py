"""Samples from verified shards."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice, tee
from pathlib import Path

from build_c.console import progress_bar
from build_c.manifests.dataset import Dataset
from build_c.manifests.layouts import LAYOUTS
from build_c.manifests.manifest import Manifest, Shard
from build_c.manifests.shards import ShardReader, StoredSample, read_shard
from build_c.readers.decoding import LABEL_MEMBERS, frames_of, members_hash
from build_c.readers.feed import DatasetFacts, Parcel, Pick, Picked, ShardsEnd, Wanted, in_turn
from build_c.variants import Variant

Stretch = tuple[Shard, range]  # some positions within a shard

_PICKED_AHEAD = 200


class ShardRun:
    """A stretch of a verified shard. Listing its members takes longer than hashing it, so that waits for a reader."""

    def __init__(self, root: Path, stretch: Stretch) -> None:
        self._reader, self._positions = ShardReader(root, stretch[0], LAYOUTS["webdataset"]), stretch[1]
        self.variant = stretch[0].variant
        self._reader.verify()

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def keys(self) -> list[str]:
        return self._reader.keys[self._positions.start : self._positions.stop]

    def read(self, position: int, only: Collection[str] | None = None) -> StoredSample:
        key, members = self._reader.read(self._positions[position])
        return StoredSample(key, {name: content for name, content in members.items() if only is None or name in only})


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
