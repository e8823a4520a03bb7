"""Fetching shards, so that nothing unchecked ever has a shard's final name."""

import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from build_c.console import format_size, progress_bar
from build_c.errors import BuildCError, some_of
from build_c.hub.repository import Snapshot, without_its_bars
from build_c.manifests.manifest import Shard
from build_c.manifests.shards import index_shard


def require_shards(snapshot: Snapshot, shards: Sequence[Shard], root: Path) -> None:
    """Refuse, before any download, what the listing or the disk's free space shows cannot succeed."""
    repo = snapshot.repo
    if shards and not snapshot.has_shards:
        raise BuildCError(
            f"{repo} holds a manifest but no images; "
            f"rebuild them with `build-c reproduce {repo} --source SOURCE --out DIR`."
        )
    if missing := [shard.path for shard in shards if shard.path not in snapshot.files]:
        raise BuildCError(f"{repo} lacks {some_of(missing)}, which its manifest lists.")
    for shard in shards:
        listed = snapshot.files[shard.path]
        if listed.size != shard.size or (listed.lfs and listed.lfs.sha256 != shard.sha256):
            raise BuildCError(f"{shard.path} in {repo} is not the file that its manifest describes.")
    needed, free = sum(shard.size for shard in shards), shutil.disk_usage(root).free
    if needed > free:
        raise BuildCError(f"The download takes {format_size(needed)}, but {root} has {format_size(free)} free.")


def download_shards(snapshot: Snapshot, shards: Sequence[Shard], root: Path, scratch: Path) -> None:
    """Put `shards` under `root`, by way of `scratch`, a folder on the same file system."""
    with (
        tempfile.TemporaryDirectory(prefix="incoming-", dir=scratch) as incoming,
        without_its_bars(),
        progress_bar("Downloading", sum(shard.size for shard in shards), "B", delay=1) as bar,
    ):
        pool = ThreadPoolExecutor(8)
        try:
            jobs = {pool.submit(_download, snapshot, shard, root, Path(incoming)): shard for shard in shards}
            for job in as_completed(jobs):
                job.result()
                bar.update(jobs[job].size)
        finally:
            pool.shutdown(cancel_futures=True)


def _download(snapshot: Snapshot, shard: Shard, root: Path, incoming: Path) -> None:
    snapshot.download(shard.path, incoming, lambda _: index_shard(incoming, shard))  # its hash, and safe member names
    (root / shard.path).parent.mkdir(parents=True, exist_ok=True)
    (incoming / shard.path).replace(root / shard.path)
