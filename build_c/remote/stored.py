"""A dataset to read from, whether it is in a folder or in a store."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from build_c.console import warn
from build_c.errors import some_of
from build_c.files import write_atomic
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Shard, read_manifest
from build_c.manifests.shards import ShardReader, find_damage, verify_shards
from build_c.remote.downloads import DOWNLOAD_PREFIX, Downloads
from build_c.remote.failures import Unavailable
from build_c.remote.store import NoDataset, Store

SHARDS_AHEAD = 2


class StoredDataset:
    """A dataset in a local folder."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.name = dataset, dataset.root.resolve().name
        self._readers: dict[Shard, ShardReader] = {}  # kept, so that a shard is hashed and listed only once

    def fetch(self, shards: Sequence[Shard]) -> None:
        """Make sure that these shards are under `dataset.root`, and stay there."""

    def check(self, shards: Sequence[Shard]) -> None:
        """Fail early if one of these shards is not whole."""
        verify_shards([self.reader(shard) for shard in shards])

    @contextmanager
    def reading(self, scratch: Path) -> Iterator[None]:
        """Allow calls of `reader` and `stream`. Shards that only pass through are kept under `scratch`."""
        yield

    def reader(self, shard: Shard) -> ShardReader:
        """Return a shard's reader, which works until `release`."""
        if shard not in self._readers:
            self._readers[shard] = self.dataset.reader(shard)
        return self._readers[shard]

    def release(self, shard: Shard) -> None:
        """Free the room that a shard takes."""

    def stream(self, shards: Sequence[Shard]) -> Iterator[ShardReader]:
        """Yield the shards' readers. Each works until the next is taken."""
        return map(self.dataset.reader, shards)


class RemoteDataset(StoredDataset):
    """A dataset in a store. Its `root` is a local cache, which several processes may share.

    If the store has no dataset to offer, the one that was cached last is used.
    """

    _pool: ThreadPoolExecutor
    _scratch: Path

    def __init__(self, store: Store, revision: str | None) -> None:
        folder = cache_folder(store)
        self._last_cached = folder / f"{quote(revision or 'main', safe='')}.json"
        self._downloads = Downloads(store, revision)
        self._passing: dict[Shard, Future[ShardReader]] = {}
        store.requests.waits = not self._last_cached.is_file()
        try:
            dataset = self._downloads.snapshot.dataset
        except (Unavailable, NoDataset) as error:
            if store.requests.waits:
                raise
            manifest = read_manifest(self._last_cached)
            warn(
                f"{store.name} cannot be read now, so its cached copy is used ({manifest.digest[:12]}). {error.message}"
            )
            dataset = Dataset(folder, manifest, manifest.variants, store.url)
        finally:
            store.requests.waits = True
        super().__init__(replace(dataset, root=folder / dataset.manifest.digest))
        self.name = store.name.rpartition("/")[2]

    def fetch(self, shards: Sequence[Shard]) -> None:
        dataset = self.dataset
        dataset.root.mkdir(parents=True, exist_ok=True)
        if needed := list(find_damage([dataset.reader(shard) for shard in shards])):
            try:
                self._downloads.check(needed, room=dataset.root)
                self._downloads.download(dataset, needed, scratch=dataset.root)
            except Unavailable as error:
                paths = some_of([shard.path for shard in needed], 3)
                raise Unavailable(f"{error.message} The cache in {dataset.root} lacks {paths}.") from None
        write_atomic(self._last_cached, dataset.manifest.encode())

    def check(self, shards: Sequence[Shard]) -> None:
        """Only look at the listing. Each shard is verified when it comes."""
        if needed := [shard for shard in shards if not (self.dataset.root / shard.path).exists()]:
            self._downloads.check(needed)

    @contextmanager
    def reading(self, scratch: Path) -> Iterator[None]:
        self._pool, self._scratch = ThreadPoolExecutor(SHARDS_AHEAD + 1), scratch / DOWNLOAD_PREFIX
        shutil.rmtree(self._scratch, ignore_errors=True)  # a killed run may have left some
        self._scratch.mkdir(parents=True)
        try:
            yield
        finally:
            self._pool.shutdown(cancel_futures=True)
            shutil.rmtree(self._scratch, ignore_errors=True)

    def reader(self, shard: Shard) -> ShardReader:
        return self._start(shard).result()

    def release(self, shard: Shard) -> None:
        if self._passing.pop(shard, None):
            shutil.rmtree(self._folder_of(shard), ignore_errors=True)

    def stream(self, shards: Sequence[Shard]) -> Iterator[ShardReader]:
        for position, shard in enumerate(shards):
            for upcoming in shards[position : position + 1 + SHARDS_AHEAD]:
                self._start(upcoming)
            try:
                yield self.reader(shard)
            finally:
                self.release(shard)

    def _start(self, shard: Shard) -> Future[ShardReader]:
        if shard not in self._passing:
            self._passing[shard] = self._pool.submit(self._cached_or_downloaded, shard)
        return self._passing[shard]

    def _cached_or_downloaded(self, shard: Shard) -> ShardReader:
        cached = self.dataset.reader(shard)
        if not cached.damage():
            return cached
        return self._downloads.download_shard(self.dataset, shard, self._folder_of(shard))

    def _folder_of(self, shard: Shard) -> Path:
        return self._scratch / quote(shard.path, safe="")


def cache_folder(store: Store) -> Path:
    """Return the local folder for a store's files. It lies beside the Hub client's other caches."""
    from huggingface_hub import constants

    name = store.name if store.has_history else quote(store.name, safe="")
    return Path(constants.HF_ASSETS_CACHE, "build-c", name).expanduser().absolute()
