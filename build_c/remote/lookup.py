"""Opening a dataset, a manifest or a store by its address.

A store's client is slow to import, so it is loaded only when it is needed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path

from build_c.addresses import HubAddress, RemoteAddress, is_url, parse_address, parse_remote
from build_c.errors import BuildCError, UsageError
from build_c.manifests import verification
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, read_manifest
from build_c.remote.store import Store
from build_c.remote.stored import RemoteDataset, StoredDataset
from build_c.remote.verification import verify_remote


def find_store(address: RemoteAddress) -> Store:
    if isinstance(address, HubAddress):
        from build_c.remote.hub import Hub

        return Hub(address.repo)
    from build_c.remote.bucket import Bucket

    return Bucket(address)


def store_to_write(name: str) -> Store:
    address = parse_remote(name)
    if address.revision not in (None, "main"):
        raise UsageError(f"build-c writes to the main branch, not to {address.revision!r}. Leave out the revision.")
    return find_store(address)


def open_stored(name: str | PathLike[str], revision: str | None = None) -> StoredDataset:
    """Open a dataset to read its shards."""
    address = parse_address(name, revision)
    if isinstance(address, Path):
        return StoredDataset(open_dataset(address))
    with _mentioning_the_folder(name):
        return RemoteDataset(find_store(address), address.revision)


def find_dataset(name: str | PathLike[str], revision: str | None = None) -> Dataset:
    """Read a dataset's manifest, and which variants it holds."""
    address = parse_address(name, revision)
    if isinstance(address, Path):
        return open_dataset(address)
    with _mentioning_the_folder(name):
        return find_store(address).open(address.revision).dataset


def find_manifest(name: str | PathLike[str], revision: str | None = None) -> Manifest:
    """Read a manifest from its file, from a dataset's folder or from a store."""
    address = parse_address(name, revision)
    if not isinstance(address, Path):
        return find_dataset(name, revision).manifest
    if not address.exists():
        raise UsageError(f"There is no manifest at {name}.")
    return read_manifest(address / MANIFEST_NAME if address.is_dir() else address)


def verify(name: str | PathLike[str], revision: str | None, against: Manifest | None) -> verification.Verification:
    address = parse_address(name, revision)
    if isinstance(address, Path):
        return verification.verify(address, against)
    with _mentioning_the_folder(name):
        return verify_remote(find_store(address), address.revision, against)


@contextmanager
def _mentioning_the_folder(name: str | PathLike[str]) -> Iterator[None]:
    """Explain why the Hub was asked, because a mistyped folder looks like `ORG/NAME`."""
    try:
        yield
    except BuildCError as error:
        if is_url(fspath(name)):
            raise
        raise type(error)(f"There is no folder {name}, so it was looked for on the Hub. {error.message}") from None
