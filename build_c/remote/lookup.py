"""Opening a dataset or a manifest by its address, which may be local or a repository.

The Hub's client is slow to import, so it is loaded only for a repository.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from build_c.addresses import is_url, parse_address
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, Shard, read_manifest


@dataclass(frozen=True)
class StoredDataset:
    """A dataset to read from. Call `fetch` with the shards that you need, and then read them from `dataset.root`."""

    dataset: Dataset
    fetch: Callable[[Sequence[Shard]], None]


def open_stored(name: str | PathLike[str], revision: str | None = None) -> StoredDataset:
    """Open a dataset's folder, or the local cache of a repository."""
    address = parse_address(name, revision)
    if isinstance(address, Path):
        return StoredDataset(open_dataset(address), fetch=lambda shards: None)
    from build_c.remote.cache import open_cache

    with _mentioning_the_folder(name):
        cache = open_cache(address)
    return StoredDataset(cache.dataset, cache.fetch)


def find_manifest(name: str | PathLike[str], revision: str | None = None) -> Manifest:
    """Read a manifest from its file, from a dataset's folder or from a repository."""
    address = parse_address(name, revision)
    if isinstance(address, Path):
        if not address.exists():
            raise UsageError(f"There is no manifest at {name}.")
        return read_manifest(address / MANIFEST_NAME if address.is_dir() else address)
    from build_c.remote.hub import resolve

    with _mentioning_the_folder(name):
        return resolve(address.repo, address.revision).manifest


@contextmanager
def _mentioning_the_folder(name: str | PathLike[str]) -> Iterator[None]:
    """Explain why the Hub was asked, because a mistyped folder looks like `ORG/NAME`."""
    try:
        yield
    except BuildCError as error:
        if is_url(str(name)):
            raise
        raise type(error)(f"There is no folder {name}, so it was looked for on the Hub. {error.message}") from None
