"""The local cache of the shards that `load` reads from a repository. It lies beside the Hub client's other caches."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import constants

from build_c.addresses import HubAddress
from build_c.console import warn
from build_c.errors import some_of
from build_c.files import write_atomic
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Shard, read_manifest
from build_c.manifests.shards import find_damage
from build_c.remote.failures import HubUnavailable
from build_c.remote.hub import Snapshot, check_downloadable, download_shards, resolve


@dataclass(frozen=True)
class ShardCache:
    """The cache of one dataset. Files appear by renaming, so several processes may share it."""

    dataset: Dataset
    snapshot: Snapshot | HubUnavailable  # the error, if the Hub could not be reached

    def fetch(self, shards: Sequence[Shard]) -> None:
        """Download the shards that are missing from the cache, or damaged in it."""
        root = self.dataset.root
        needed = list(find_damage([self.dataset.reader(shard) for shard in shards]))
        if not needed:
            return
        if isinstance(self.snapshot, HubUnavailable):
            paths = some_of([shard.path for shard in needed], 3)
            raise HubUnavailable(f"{self.snapshot.message} The cache in {root} lacks {paths}.")
        root.mkdir(exist_ok=True)
        check_downloadable(self.snapshot, needed, root)
        download_shards(self.snapshot, self.dataset, needed, scratch=root)


def open_cache(address: HubAddress) -> ShardCache:
    """Open the cache for a repository's current manifest. Without the Hub, use the manifest that was seen last."""
    folder = Path(constants.HF_ASSETS_CACHE, "build-c", address.repo).expanduser()
    last_seen = folder / f"{quote(address.revision or 'main', safe='')}.json"
    snapshot: Snapshot | HubUnavailable
    try:
        snapshot = resolve(address.repo, address.revision)
        manifest = snapshot.manifest
    except HubUnavailable as error:
        if not last_seen.is_file():
            raise
        problem = f"The Hub returns status {error.status}" if error.status else "The Hub cannot be reached"
        warn(f"{problem}, so the cached copy of {address.repo} is used.")
        snapshot, manifest = error, read_manifest(last_seen)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomic(last_seen, manifest.encode())
    return ShardCache(Dataset(folder / manifest.digest, manifest, manifest.variants), snapshot)
