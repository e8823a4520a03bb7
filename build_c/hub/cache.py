"""The shards that `load` reads from a repository, kept beside the Hub client's other caches."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import constants

from build_c.console import log
from build_c.errors import some_of
from build_c.files import write_whole
from build_c.hub.download import download_shards, require_shards
from build_c.hub.failures import UnavailableError
from build_c.hub.repository import Snapshot, parse_repository, resolve
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Shard, read_manifest
from build_c.manifests.verification import damaged_shards


@dataclass(frozen=True)
class CachedRepository:
    """`snapshot` is the error if the Hub is unavailable. Files appear by renaming, so processes may share them."""

    dataset: Dataset
    snapshot: Snapshot | UnavailableError

    def fetch(self, shards: Sequence[Shard]) -> None:
        root = self.dataset.root
        needed = list(damaged_shards(root, shards))
        if not needed:
            return
        if isinstance(self.snapshot, UnavailableError):
            paths = some_of([shard.path for shard in needed], 3)
            raise UnavailableError(f"{self.snapshot} The cache in {root} lacks {paths}.")
        root.mkdir(exist_ok=True)
        require_shards(self.snapshot, needed, root)
        download_shards(self.snapshot, needed, root, root)


def open_cached(name: str, revision: str | None) -> CachedRepository:
    repo, revision = parse_repository(name, revision)
    folder = Path(constants.HF_ASSETS_CACHE, "build-c", repo).expanduser()
    last_seen = folder / f"{quote(revision or 'main', safe='')}.json"
    snapshot: Snapshot | UnavailableError
    try:
        snapshot = resolve(repo, revision)
        manifest = snapshot.manifest
    except UnavailableError as error:
        if not last_seen.is_file():
            raise
        trouble = f"The Hub answers {error.status}" if error.status else "Cannot reach the Hub"
        log.info(f"{trouble}; using {repo} as it was last loaded.")
        snapshot, manifest = error, read_manifest(last_seen)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(last_seen, manifest.encode())
    return CachedRepository(Dataset(folder / manifest.digest, manifest, manifest.variants), snapshot)
