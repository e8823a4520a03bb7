"""`build_c.load`: one variant's samples, from a folder or a repository."""

import operator
import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from build_c.console import progress_bar
from build_c.corruptions.variants import Variant
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.manifests.manifest import Shard
from build_c.manifests.pixels import sample_pixels
from build_c.manifests.shards import StoredSample, damage, index_shard

Sample = tuple[str, NDArray[np.uint8], int]
UNLABELLED = -1  # not None, which torch's default collate refuses
_REPOSITORY = re.compile(r"\w+://.+|(huggingface|hf)\.co/.+|\w[\w.-]*/\w[\w.-]*(@.+)?")


class _IndexedShard:
    """A verified shard, and where its members lie. It keeps no file open, so it survives fork and pickle."""

    def __init__(self, root: Path, shard: Shard, kinds: tuple[str, ...]) -> None:
        self._path, self._shard, self._kinds = (root / shard.path).absolute(), shard, kinds
        self._verified = self._stamp()
        index = index_shard(root, shard)
        self._keys = [key for key, _ in index]
        self._spans = np.array([[spans.get(kind, (-1, 0)) for kind in kinds] for _, spans in index], np.int64)

    def read(self, position: int) -> StoredSample:
        if (stamp := self._stamp()) != self._verified:
            if problem := damage(self._path, self._shard):
                raise BuildCError(f"{self._path} was whole when it was loaded, but is now {problem}.")
            self._verified = stamp
        members = {}
        with self._path.open("rb") as file:
            for kind, (offset, size) in zip(self._kinds, self._spans[position].tolist(), strict=True):
                if offset >= 0:
                    file.seek(offset)
                    members[kind] = file.read(size)
        return StoredSample(self._keys[position], members)

    def _stamp(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns


class Samples:
    """(key, image, label) by position or in order: what a PyTorch DataLoader calls a map-style dataset."""

    def __init__(self, dataset: Dataset, variant: Variant, shards: Sequence[Shard], positions: range) -> None:
        """`positions` count from the first sample of `shards`."""
        self._settings, self._variant, self._positions = dataset.manifest.settings, variant, positions
        self._starts = [0, *accumulate(shard.samples for shard in shards)]
        kinds = ("cls", *self._settings.image_members(variant))
        self._shards = []
        with progress_bar("Checking", sum(shard.size for shard in shards), "B", delay=2) as bar:
            for shard in shards:
                self._shards.append(_IndexedShard(dataset.root, shard, kinds))
                bar.update(shard.size)

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: int) -> Sample:
        position = self._positions[operator.index(index)]
        number = bisect_right(self._starts, position) - 1
        sample = self._shards[number].read(position - self._starts[number])
        try:
            label = sample.label
        except ValueError:
            raise BuildCError(f"The label of {sample.key!r} in {self._variant} is not a number.") from None
        image = sample_pixels(self._settings, self._variant, sample)
        return sample.key, image, UNLABELLED if label is None else label

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))


def load(
    dir_or_repo: str | os.PathLike[str],
    corruption: str,
    severity: int | None = None,
    *,
    rank: int = 0,
    world_size: int = 1,
    revision: str | None = None,
) -> Samples:
    """The verified samples of one corruption at one severity, as (key, uint8 array, label or -1).

    The result has a length and can be indexed, iterated, or given to a PyTorch DataLoader. The ranks of
    `world_size` get every sample once between them. From a repository (`ORG/NAME`, at `revision`), only the
    shards that this rank reads are fetched, into a cache.
    """
    if not 0 <= operator.index(rank) < operator.index(world_size):
        raise UsageError(f"rank runs from 0 to world_size - 1; got rank {rank} and world_size {world_size}.")
    cached = None
    if isinstance(dir_or_repo, str) and _REPOSITORY.fullmatch(dir_or_repo) and not Path(dir_or_repo).exists():
        from build_c.hub.cache import open_cached  # the Hub's client is slow to import

        try:
            cached = open_cached(dir_or_repo, revision)
        except BuildCError as error:
            if "://" in dir_or_repo:
                raise
            raise type(error)(f"There is no folder {dir_or_repo}, so the Hub was asked. {error}") from None
    elif revision is not None:
        raise UsageError(f"A revision belongs to a repository, but {dir_or_repo} is read as a folder.")
    dataset = cached.dataset if cached else open_dataset(dir_or_repo)
    variant = dataset.find(corruption, severity)
    shards, positions = _share(dataset.shards_by_variant[variant], rank, world_size)
    if cached:
        cached.fetch(shards)
    return Samples(dataset, variant, shards, positions)


def _share(shards: list[Shard], rank: int, world_size: int) -> tuple[list[Shard], range]:
    """One rank's run of samples and the shards it touches. Runs differ in length by one at most."""
    starts = [0, *accumulate(shard.samples for shard in shards)]
    begin, end = starts[-1] * rank // world_size, starts[-1] * (rank + 1) // world_size
    first, last = bisect_right(starts, begin) - 1, bisect_right(starts, end - 1)
    return shards[first:last], range(begin - starts[first], end - starts[first])
