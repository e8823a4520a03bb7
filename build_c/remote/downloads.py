"""Verified downloads of a published dataset's shards."""

import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from build_c.console import format_size, progress_bar
from build_c.errors import BuildCError, some_of
from build_c.manifests.dataset import Dataset, shard_files
from build_c.manifests.layouts import StoredFile
from build_c.manifests.manifest import Shard
from build_c.manifests.shards import ShardReader
from build_c.remote.failures import Unavailable
from build_c.remote.store import Snapshot, Store, in_threads, tag_name
from build_c.variants import CLEAN

DOWNLOAD_PREFIX = "incoming-"  # of the temporary folders of downloads


class Downloads:
    """Reads the dataset that a store has when it is first asked, even if a push replaces it meanwhile."""

    def __init__(self, store: Store, revision: str | None = None) -> None:
        self.store, self._revision = store, revision
        self._arrived: dict[str, Path] = {}  # by hash. The variants of a copy share most of their small files

    @cached_property
    def head(self) -> Snapshot:
        return self.store.open(self._revision)

    @cached_property
    def snapshot(self) -> Snapshot:
        """Where the shards are. During a replacement, that is the tag of the dataset whose manifest is still there."""
        head = self.head
        return (head.is_unfinished and self.store.find(tag_name(head.dataset))) or head

    def check(self, shards: Sequence[Shard], room: Path | None = None) -> None:
        """Check before any download that the store has these shards, and that the folder `room` has space for them."""

        def check_in(snapshot: Snapshot) -> None:
            if missing := [shard.path for shard in shards if shard.path not in snapshot.sizes]:
                raise BuildCError(f"{self.store.name} lacks {some_of(missing)}, which its manifest lists.")
            if changed := [shard.path for shard in shards if snapshot.sizes[shard.path] != shard.size]:
                raise BuildCError(
                    f"{some_of(changed)} in {self.store.name} is not the file that its manifest describes."
                )

        self._in_either(check_in)
        linked = {(shard.block, shard.pixels): shard.other_bytes for shard in shards}  # a copy's labels are stored once
        needed = sum(shard.size for shard in shards) + sum(linked.values())
        if room and needed > (free := shutil.disk_usage(room).free):
            raise BuildCError(f"The download needs {format_size(needed)}, but {room} has {format_size(free)} free.")

    def download(self, dataset: Dataset, shards: Sequence[Shard], scratch: Path) -> None:
        """Download shards into `scratch`, which is on the dataset's file system. Each moves in once it is verified."""

        def move_in(shard: Shard) -> int:
            with tempfile.TemporaryDirectory(prefix=DOWNLOAD_PREFIX, dir=scratch) as name:
                incoming = Path(name)
                self.download_shard(dataset, shard, incoming)
                for file in list(shard_files(incoming, [shard], dataset.layout)):
                    (dataset.root / file.path).parent.mkdir(parents=True, exist_ok=True)
                    self._arrived[file.sha256] = (incoming / file.path).replace(dataset.root / file.path)
            return shard.total_size

        with progress_bar("Downloading", sum(shard.total_size for shard in shards), "B", delay=1) as bar:
            # A copy's clean shards come first, so that the others can link to their files.
            first = [shard for shard in shards if shard.other_files and shard.variant == CLEAN]
            for group in (first, [shard for shard in shards if not shard.other_files or shard.variant != CLEAN]):
                for size in in_threads(move_in, group):
                    bar.update(size)

    def download_shard(self, dataset: Dataset, shard: Shard, folder: Path) -> ShardReader:
        """Download a shard and its other files into `folder`, and verify them."""

        def download_from(snapshot: Snapshot) -> None:
            others = dataset.layout.other_files(snapshot.download(shard.path, folder, shard.sha256))
            new = [file for file in others if not self._link(file, folder)]
            list(in_threads(lambda file: snapshot.download(file.path, folder, file.sha256), new))

        folder = folder.absolute()
        reader = replace(dataset, root=folder).reader(shard)
        with self.store.named_in_errors(folder):
            self._in_either(download_from)
            reader.verify()
            if not dataset.layout.has_other_files:
                reader.keys  # noqa: B018 (listing them checks their names)
        return reader

    def _link(self, file: StoredFile, folder: Path) -> bool:
        with suppress(KeyError, OSError):  # a file system may have no links
            (folder / file.path).parent.mkdir(parents=True, exist_ok=True)
            os.link(self._arrived[file.sha256], folder / file.path)
            return True
        return False

    def _in_either(self, read: Callable[[Snapshot], None]) -> None:
        """Read from the snapshot. If a push has changed it since, go on with the copy that the push has kept."""
        snapshot = self.snapshot
        try:
            read(snapshot)
        except Unavailable:
            raise
        except BuildCError:
            kept = self.store.find(tag_name(snapshot.dataset))
            if not kept or kept == snapshot:
                raise
            read(kept)
            self.snapshot = kept
