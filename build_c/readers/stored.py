"""Reading a stored dataset. Threads decode ahead of the model, and each shard is verified before it is read."""

import math
from collections import Counter, deque
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import groupby, islice, tee
from pathlib import Path
from typing import NamedTuple

from build_c.manifests.layouts import StoredSample, read_serial_info
from build_c.manifests.manifest import Manifest, Shard
from build_c.readers.reader import (
    BlockEnd,
    BlocksByVariant,
    DatasetInfo,
    DatasetReader,
    Frames,
    SampleBatch,
    SampleName,
    members_hash,
    model_input,
    samples_per_batch,
)
from build_c.remote.stored import StoredDataset
from build_c.variants import WHOLE_STREAM, Variant

_LABEL_MEMBERS = ("cls", "json")
_FETCH_AHEAD = 200  # samples
_LARGE_IMAGES_AHEAD = 4
_TINY_IMAGES_AHEAD = 1000  # the model then gets several batches in a row, while its code is in the cache
_TINY_IMAGE_BYTES = 32 * 32 * 3  # handing it to a thread takes longer than decoding it


class _DecodedSample(NamedTuple):
    variant: Variant
    sample: StoredSample
    frames: Frames


@contextmanager
def open_reader(stored: StoredDataset, work: Path, threads: int | None = None) -> Iterator[DatasetReader]:
    """Open a reader. The shards of a remote dataset pass through the folder `work`."""
    with stored.reading(work), ThreadPoolExecutor(threads or 8) as pool:
        yield StoredReader(stored, pool)


class StoredReader(DatasetReader):
    """Reads the shards of a dataset in a folder or a store."""

    def __init__(self, stored: StoredDataset, pool: Executor) -> None:
        self._stored, dataset = stored, stored.dataset
        self.info = DatasetInfo.of(stored.name, dataset.manifest, dataset.variants)
        self._dataset, self._pool, self._settings = dataset, pool, dataset.manifest.settings
        self._labels: list[StoredSample] = []

    def labels(self) -> list[StoredSample]:
        self._labels = self._labels or [
            StoredSample(key, {name: members[name] for name in _LABEL_MEMBERS if name in members})
            for key, members in self.annotations()
        ]
        return self._labels

    def annotations(self) -> Iterator[StoredSample]:
        for reader in self._stored.stream(self._dataset.shards_by_variant[self._dataset.variants[0]]):
            yield from reader

    def scan(
        self, blocks: BlocksByVariant, batch_size: int, keys: Collection[str] | None = None
    ) -> Generator[SampleBatch | BlockEnd, None, None]:
        shards_of = self._dataset.shards_by_variant
        shards = [shard for variant in blocks for shard in shards_of[variant] if shard.block in blocks[variant]]
        for reader in self._stored.stream(shards):
            variant, block = reader.shard.variant, reader.shard.block
            ahead = 2 * batch_size // len(self._settings.image_members(variant))
            decoded = self._decode(((variant, each) for each in reader if keys is None or each.key in keys), ahead)
            for _, same_size in groupby(decoded, lambda each: each.frames.shape):
                for first in same_size:
                    others = islice(same_size, samples_per_batch(batch_size, first.frames) - 1)  # noqa: B031
                    yield _batch([first, *others], block)
            yield BlockEnd(block, (variant,))

    def fetch(self, batches: Iterable[Sequence[SampleName]]) -> Generator[SampleBatch, None, None]:
        # Every variant has the same keys in the same places.
        positions = ((number, at) for number, size in enumerate(self.info.blocks.values()) for at in range(size))
        places = dict(zip((sample.key for sample in self.labels()), positions, strict=True))
        shards = _OpenShards(self._stored)

        def read(variant: Variant, key: str) -> tuple[Variant, StoredSample]:
            number, position = places[key]
            return variant, shards.read(self._dataset.shards_by_variant[variant][number], position)

        ahead, current = tee(batches)
        decoded = self._decode((read(variant, key) for batch in ahead for variant, key in batch), _FETCH_AHEAD)
        with closing(shards):
            for batch in current:
                yield _batch(list(islice(decoded, len(batch))))

    def in_order(self, batch_size: int, start: int = 0, stop: int | None = None) -> Generator[SampleBatch, None, None]:
        positions, size = range(self._dataset.manifest.source.samples)[start:stop], self._settings.shard_size
        shards = self._dataset.shards[positions.start // size : math.ceil(positions.stop / size)]
        # Hashing them all would take long, but one that is missing or cut should not end a run after hours.
        self._stored.check([shard for shard in shards if not _has_size(self._dataset.root / shard.path, shard.size)])

        def samples() -> Iterator[tuple[Variant, StoredSample]]:
            for reader in self._stored.stream(shards):
                first = reader.shard.block * size
                for sample in islice(reader, max(positions.start - first, 0), positions.stop - first):
                    yield WHOLE_STREAM, sample._replace(key=read_serial_info(sample)[0])

        decoded = self._decode(samples(), _FETCH_AHEAD)
        while batch := list(islice(decoded, batch_size)):
            yield _batch(batch)

    def check(self, variants: Iterable[Variant]) -> None:
        shards_of = self._dataset.shards_by_variant
        self._stored.check([shard for variant in dict.fromkeys(variants) for shard in shards_of[variant]])

    def manifest(self) -> Manifest:
        return self._dataset.manifest

    def _decode(self, samples: Iterable[tuple[Variant, StoredSample]], ahead: int) -> Iterator[_DecodedSample]:
        """Decode samples in order. From the first that is not tiny, the pool has about `ahead` of them under way."""

        def decode(variant: Variant, sample: StoredSample) -> _DecodedSample:
            return _DecodedSample(variant, sample, model_input(self._settings, variant, sample))

        samples, ready = iter(samples), []
        for variant, sample in samples:
            ready.append(decode(variant, sample))
            if ready[-1].frames.nbytes > _TINY_IMAGE_BYTES:
                break
            if len(ready) == _TINY_IMAGES_AHEAD:
                yield from ready
                ready = []
        yield from ready
        may_be_large = self._settings.recipe and self._settings.resize is None
        limit = _LARGE_IMAGES_AHEAD if may_be_large else 2 + ahead
        waiting: deque[Future[_DecodedSample]] = deque()
        for variant, sample in samples:
            waiting.append(self._pool.submit(decode, variant, sample))
            if len(waiting) > limit:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class _OpenShards:
    """Reads samples in any order, and releases the shards that will not be needed soon.

    Those are the ones that were read to the end, and the ones that a whole pass over the samples did not touch.
    """

    def __init__(self, stored: StoredDataset) -> None:
        self._stored, self._time = stored, 0
        self._last_use: dict[Shard, int] = {}  # the oldest first
        self._reads: Counter[Shard] = Counter()
        self._samples_seen: set[tuple[int, int]] = set()

    def read(self, shard: Shard, position: int) -> StoredSample:
        sample = self._stored.reader(shard).read(position)
        self._time += 1
        self._reads[shard] += 1
        self._samples_seen.add((shard.block, position))
        self._last_use.pop(shard, None)
        self._last_use[shard] = self._time
        oldest = next(iter(self._last_use))
        if self._reads[shard] == shard.samples:
            self._release(shard)
        elif self._time - self._last_use[oldest] > len(self._samples_seen):
            self._release(oldest)
        return sample

    def close(self) -> None:
        for shard in list(self._last_use):
            self._release(shard)

    def _release(self, shard: Shard) -> None:
        del self._last_use[shard], self._reads[shard]
        self._stored.release(shard)


def _has_size(path: Path, size: int) -> bool:
    return path.is_file() and path.stat().st_size == size


def _batch(decoded: Sequence[_DecodedSample], block: int | None = None) -> SampleBatch:
    return SampleBatch(
        [each.variant for each in decoded],
        [each.sample for each in decoded],
        [members_hash(each.sample.members) for each in decoded],
        [each.frames for each in decoded],
        block,
    )
