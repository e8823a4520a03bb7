"""The interface of a store: a remote place that holds one dataset. `hub.py` and `bucket.py` implement it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

from build_c.errors import BuildCError
from build_c.files import file_sha256, temporary_folder
from build_c.manifests.dataset import CHECKSUMS_NAME, SELECTION_NAME, Dataset, open_dataset
from build_c.manifests.layouts import Layout, StoredFile
from build_c.manifests.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES, Shard
from build_c.remote.failures import RemoteError, Requests

T = TypeVar("T")
R = TypeVar("R")

UNFINISHED_NAME = ".build-c-unfinished"  # it is there from the first write of a push or a build until the last
DATA_FOLDERS = ("data/", "index/")
THREADS = 8
_DOWNLOAD_ATTEMPTS = 3


class NoDataset(BuildCError):
    """A store has no manifest."""


class Snapshot(ABC):
    """The files of a store at one revision. Each listing is read once."""

    store: "Store"
    commit: str | None  # only the Hub has commits
    private: bool | None  # None where we cannot tell

    @property
    @abstractmethod
    def top_sizes(self) -> dict[str, int]:
        """The size of each file that is in no folder. This listing is short."""

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The size of every file, by path."""

    @abstractmethod
    def _get(self, path: str, folder: Path) -> None:
        """Download a file to `folder / path`, whose parent exists."""

    @abstractmethod
    def recorded_sha256(self, path: str, local: Path | None) -> str | None:
        """Return a file's hash, if that needs no download. `local` may have the same content."""

    @property
    def is_unfinished(self) -> bool:
        return UNFINISHED_NAME in self.top_sizes

    @property
    def data_paths(self) -> list[str]:
        return [path for path in self.sizes if path.startswith(DATA_FOLDERS)]

    @cached_property
    def dataset(self) -> Dataset:
        """The dataset that the manifest describes. It has an `address`, but no files under its `root`."""
        name, top = self.store.name, self.top_sizes
        if MANIFEST_NAME not in top:
            cause = "A push or a build to it is unfinished" if self.is_unfinished else "It is not a build-c dataset"
            raise NoDataset(f"{name} has no {MANIFEST_NAME}. {cause}.")
        if top[MANIFEST_NAME] > MAX_MANIFEST_BYTES:
            raise BuildCError(f"The manifest of {name} is over the limit of {MAX_MANIFEST_BYTES // 10**6} MB.")
        with temporary_folder() as folder, self.store.named_in_errors(folder):
            for path in {MANIFEST_NAME, SELECTION_NAME} & top.keys():
                self.download(path, folder)
            dataset = replace(open_dataset(folder), address=self.store.url)
        has_images = CHECKSUMS_NAME in top or (not self.is_unfinished and self.data_paths)
        return dataset if has_images else replace(dataset, variants=())

    def get(self, path: str, folder: Path) -> Path:
        """Download a file to `folder / path`, without checking it."""
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        self._get(path, folder)
        return folder / path

    def download(self, path: str, folder: Path, sha256: str | None = None) -> Path:
        """Like `get`, but download the file again if it arrives damaged."""
        for _ in range(_DOWNLOAD_ATTEMPTS):
            local = self.get(path, folder)
            found = file_sha256(local)
            if found == (sha256 or self.recorded_sha256(path, local) or found):
                return local
        raise RemoteError(
            f"{path} in {self.store.name} is damaged: it came {_DOWNLOAD_ATTEMPTS} times with a wrong hash."
        )

    def read(self, path: str) -> bytes:
        with temporary_folder() as folder:
            return self.download(path, folder).read_bytes()

    def lacking(self, files: Sequence[StoredFile], root: Path | None = None) -> list[StoredFile]:
        """Return the files that are missing, or have other bytes. A local copy under `root` may save downloads."""
        sizes = self.sizes

        def is_whole(file: StoredFile) -> bool:
            if sizes.get(file.path) != file.size:
                return False
            if recorded := self.recorded_sha256(file.path, root and root / file.path):
                return recorded == file.sha256
            with temporary_folder() as folder:
                return file_sha256(self.download(file.path, folder)) == file.sha256

        return [file for file, whole in zip(files, in_threads(is_whole, files), strict=True) if not whole]

    def files_of(self, shards: Sequence[Shard], layout: Layout) -> dict[Shard, list[StoredFile]]:
        """Return each shard's files. One that is not whole itself cannot tell its other files."""
        files = {shard: [StoredFile(shard.path, shard.size, shard.sha256)] for shard in shards}
        if layout.has_other_files:
            lacking = {file.path for file in self.lacking([own for [own] in files.values()])}

            def add_other_files(shard: Shard) -> None:
                with temporary_folder() as folder:
                    files[shard][:0] = layout.other_files(self.download(shard.path, folder, shard.sha256))

            list(in_threads(add_other_files, [shard for shard in shards if shard.path not in lacking]))
        return files


class Store(ABC):
    """A repository or a bucket's folder. To write, call `prepare` first and `publish` last."""

    name: str  # for messages and the card
    url: str
    requests: Requests
    has_history: bool  # it has commits, which come one at a time. Otherwise several machines may `put` at once

    @abstractmethod
    def open(self, revision: str | None = None) -> Snapshot:
        """Return the latest files, or those of a revision. One that does not exist is a `RemoteError` with 404."""

    def find(self, revision: str | None = None) -> Snapshot | None:
        """Like `open`, but return None if there is nothing."""
        try:
            return self.open(revision)
        except RemoteError as error:
            if error.status == 404:
                return None
            raise

    @abstractmethod
    def check_access(self, head: Snapshot | None, *, public: bool) -> None:
        """Stop if more people could read the dataset than the user expects."""

    def check_paths(self, paths: Collection[str]) -> None:  # noqa: B027
        """Stop if the store cannot hold these files."""

    def check_card(self, card: bytes) -> None:  # noqa: B027
        """Stop if the store would refuse this card."""

    @abstractmethod
    def prepare(self, files: int, size: int, *, public: bool) -> Snapshot:
        """Get ready to write about so many files and bytes. Create the store if needed, and return what it holds."""

    def gate(self) -> None:  # noqa: B027
        """Let only those read a public store who accept the terms in its card."""

    @abstractmethod
    def remove(self, paths: Collection[str], *, or_all: bool = False) -> None:
        """Remove data files, in `flush` at the latest. With `or_all`, all data may be removed if that is cheaper."""

    @abstractmethod
    def put(self, root: Path, files: Sequence[StoredFile]) -> None:
        """Upload files from a local folder, which may then be deleted. They appear in `flush` at the latest."""

    def put_file(self, local: Path, file: StoredFile) -> None:
        """Upload one file at once, from any machine. Only a store without a history can."""
        raise NotImplementedError

    def flush(self) -> None:  # noqa: B027
        """Finish every `remove` and `put`."""

    @abstractmethod
    def publish(
        self, head: Snapshot, root: Path, files: Sequence[StoredFile], removed: Sequence[str], message: str
    ) -> None:
        """Write small files over `head`, and remove others. If that takes several steps, each list's end is last."""

    @abstractmethod
    def tag(self, head: Snapshot, tag: str) -> Snapshot:
        """Name the latest dataset, unless the name is taken. Return what `open(tag)` then gives."""

    @abstractmethod
    def keep(self, head: Snapshot, tag: str) -> None:
        """Make sure that `open(tag)` gives the latest dataset after another has replaced it."""

    @contextmanager
    def named_in_errors(self, folder: Path) -> Iterator[None]:
        """Let errors about the files that were downloaded to `folder` name this store."""
        try:
            yield
        except RemoteError:
            raise
        except BuildCError as error:
            raise BuildCError(error.message.replace(str(folder), self.name)) from None


def tag_name(dataset: Dataset) -> str:
    """Return a dataset's tag. It has a prefix because the Hub would take a bare digest for a commit id."""
    digest = dataset.manifest.digest
    if dataset.is_manifest_only:
        return f"manifest-{digest}"
    if dataset.is_partial_copy:
        return f"part-{hashlib.sha256(' '.join(map(str, dataset.variants)).encode()).hexdigest()[:8]}-{digest}"
    return f"digest-{digest}"


def changed_meanwhile(store: Store) -> BuildCError:
    return BuildCError(f"Someone else changed {store.name} meanwhile. Run this again when they have finished.")


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, with several requests at once. Items are taken in portions, since there may be millions."""
    pool, remaining = ThreadPoolExecutor(THREADS), iter(items)
    try:
        while portion := list(islice(remaining, 1000)):
            yield from pool.map(function, portion)
    finally:
        pool.shutdown(cancel_futures=True)


def describe_file(root: Path, path: str) -> StoredFile:
    return StoredFile(path, (root / path).stat().st_size, file_sha256(root / path))
