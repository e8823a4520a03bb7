"""Reading a stored dataset. Threads decode ahead of the model, and each shard is verified before it is read."""

from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby, islice, tee
from typing import NamedTuple

from build_c.manifests.dataset import Dataset
from build_c.manifests.layouts import StoredSample
from build_c.manifests.manifest import Manifest, Shard
from build_c.manifests.shards import ShardReader, verify_shards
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
from build_c.variants import Variant

_LABEL_MEMBERS = ("cls", "json")
_FETCH_AHEAD = 200  # samples
_LARGE_IMAGES_AHEAD = 4


class _DecodedSample(NamedTuple):
    variant: Variant
    sample: StoredSample
    frames: Frames


@contextmanager
def open_stored(dataset: Dataset, threads: int | None = None) -> Iterator[DatasetReader]:
    with ThreadPoolExecutor(threads or 8) as pool:
        yield StoredReader(dataset, pool)


class StoredReader(DatasetReader):
    """Reads the shards in a dataset's folder."""

    def __init__(self, dataset: Dataset, pool: Executor) -> None:
        self.info = DatasetInfo.of(dataset.root.resolve().name, dataset.manifest, dataset.variants)
        self._dataset, self._pool, self._settings = dataset, pool, dataset.manifest.settings
        self._readers: dict[Shard, ShardReader] = {}

    def labels(self) -> list[StoredSample]:
        return [
            StoredSample(key, {name: members[name] for name in _LABEL_MEMBERS if name in members})
            for key, members in self.annotations()
        ]

    def annotations(self) -> Iterator[StoredSample]:
        for reader in self._readers_of(self._dataset.variants[0]):
            yield from reader

    def scan(
        self, blocks: BlocksByVariant, batch_size: int, keys: Collection[str] | None = None
    ) -> Generator[SampleBatch | BlockEnd, None, None]:
        for variant in blocks:
            ahead = 2 * batch_size // len(self._settings.image_members(variant))
            for shard in self._dataset.shards_by_variant[variant]:
                if shard.block not in blocks[variant]:
                    continue
                samples = (sample for sample in self._dataset.reader(shard) if keys is None or sample.key in keys)
                decoded = self._decode(((variant, sample) for sample in samples), ahead)
                for _, same_size in groupby(decoded, lambda each: each.frames.shape):
                    for first in same_size:
                        others = islice(same_size, samples_per_batch(batch_size, first.frames) - 1)  # noqa: B031
                        yield _batch([first, *others], shard.block)
                yield BlockEnd(shard.block, (variant,))

    def fetch(self, batches: Iterable[Sequence[SampleName]]) -> Generator[SampleBatch, None, None]:
        places: dict[str, tuple[int, int]] = {}  # every variant has the same keys in the same places
        for number, reader in enumerate(self._readers_of(self._dataset.variants[0])):
            places |= {key: (number, position) for position, key in enumerate(reader.keys)}

        def read(variant: Variant, key: str) -> tuple[Variant, StoredSample]:
            number, position = places[key]
            return variant, self._reader(self._dataset.shards_by_variant[variant][number]).read(position)

        ahead, current = tee(batches)
        decoded = self._decode((read(variant, key) for batch in ahead for variant, key in batch), _FETCH_AHEAD)
        for batch in current:
            yield _batch(list(islice(decoded, len(batch))))

    def check(self, variants: Iterable[Variant]) -> None:
        verify_shards([reader for variant in dict.fromkeys(variants) for reader in self._readers_of(variant)])

    def manifest(self) -> Manifest:
        return self._dataset.manifest

    def _reader(self, shard: Shard) -> ShardReader:
        """Return a reader that is kept, so that the shard is hashed and listed only once."""
        if shard not in self._readers:
            self._readers[shard] = self._dataset.reader(shard)
        return self._readers[shard]

    def _readers_of(self, variant: Variant) -> list[ShardReader]:
        return [self._reader(shard) for shard in self._dataset.shards_by_variant[variant]]

    def _decode(self, samples: Iterable[tuple[Variant, StoredSample]], ahead: int) -> Iterator[_DecodedSample]:
        """Decode samples in the pool, in order, with about `ahead` of them under way."""

        def decode(variant: Variant, sample: StoredSample) -> _DecodedSample:
            return _DecodedSample(variant, sample, model_input(self._settings, variant, sample))

        may_be_large = self._settings.recipe and self._settings.resize is None
        limit = _LARGE_IMAGES_AHEAD if may_be_large else 2 + ahead
        waiting: deque[Future[_DecodedSample]] = deque()
        for variant, sample in samples:
            waiting.append(self._pool.submit(decode, variant, sample))
            if len(waiting) > limit:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _batch(decoded: Sequence[_DecodedSample], block: int | None = None) -> SampleBatch:
    return SampleBatch(
        [each.variant for each in decoded],
        [each.sample for each in decoded],
        [members_hash(each.sample.members) for each in decoded],
        [each.frames for each in decoded],
        block,
    )
