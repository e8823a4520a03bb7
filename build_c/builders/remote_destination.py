"""A build that goes straight to the Hub or a bucket. Only a few blocks are on the local disk at a time."""

import errno
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from build_c.builders.destinations import Destination, Folder, Receiver
from build_c.builders.plan import Plan
from build_c.cards import CARD_NAME
from build_c.cards.contact_sheet import PREVIEW_NAME, dataset_sheet
from build_c.cards.gate import names_show_imagenet
from build_c.checkpoint import Checkpoints
from build_c.console import log
from build_c.errors import BuildCError, some_of
from build_c.files import file_sha256, locked
from build_c.manifests.dataset import WORK_FOLDER, Dataset, shard_files
from build_c.manifests.layouts import Layout, StoredFile
from build_c.manifests.manifest import Manifest, Shard
from build_c.options import Options
from build_c.remote.failures import RemoteError
from build_c.remote.lookup import store_to_write
from build_c.remote.publication import Publication, edits_in
from build_c.remote.store import Snapshot, Store, describe_file, in_threads
from build_c.remote.stored import cache_folder
from build_c.variants import Variant

_CHECKPOINTS = f"{WORK_FOLDER}/checkpoints/"


@dataclass(frozen=True)
class _Uploader:
    """Lets a cluster's worker upload its own files."""

    root: Path
    store: Store

    def put(self, file: Path, path: str) -> None:
        self.store.put_file(file, StoredFile(path, file.stat().st_size, file_sha256(file)))


class Remote(Destination):
    """A store. Workers put their files into a local folder, and this process uploads them while the workers go on.

    The checkpoints go to the store too, so that any machine can resume. Nothing local outlives a run.
    """

    def __init__(self, address: str, options: Options) -> None:
        self._store = store = store_to_write(address)
        super().__init__(cache_folder(store) / "build")
        self.stores_shards = not options.get("manifest_only")
        self.needs_shared_folder = "scheduler" not in options or store.has_history
        self.holds_workers_back = self.needs_shared_folder
        self._publication = Publication(
            store,
            public=options.get("public", False),
            accept_imagenet_terms=options.get("accept_imagenet_terms", False),
        )
        self._sent: dict[str, StoredFile] = {}  # the checkpoints that the store has
        self._has_begun = False

    @property
    def name(self) -> str:
        return self._store.url

    @contextmanager
    def opened(self) -> Iterator[Path]:
        self._publication.open()
        self.root.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.root.with_suffix(".lock"), self.name):
            shutil.rmtree(self.root, ignore_errors=True)
            try:
                self._download_checkpoints()
                yield self.root / WORK_FOLDER
            except BaseException as error:
                if self._has_begun and not isinstance(error, Exception):
                    log.info("Stopped. What has arrived is kept; run the same command again to resume.")
                elif self._has_begun and not isinstance(error, RemoteError):
                    with suppress(OSError, BuildCError):
                        self._send([])
                        self._store.flush()
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise BuildCError(
                        f"The disk under {self.root} is full. Blocks wait there for their upload. To resume, free "
                        "some space, use fewer --workers, or set HF_ASSETS_CACHE to a folder on another disk."
                    ) from error
                raise
            finally:
                shutil.rmtree(self.root, ignore_errors=True)

    def dataset(self) -> Dataset | None:
        return self._publication.earlier

    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.root / _CHECKPOINTS)

    def check(self, plan: Plan) -> None:
        self._layout, self._first_block = plan.layout, min(plan.blocks)
        paths = list(plan.paths(dict.fromkeys(plan.blocks, plan.variants))) if self.stores_shards else []
        is_declared = plan.spec.suite.from_imagenet or bool(plan.base and plan.base.about.from_imagenet)
        self._publication.expect(
            paths, from_imagenet=is_declared or names_show_imagenet(each.key for each in plan.samples)
        )
        self._publication.check_replaceable()
        self._files_per_shard = len(paths) / (len(plan.blocks) * len(plan.variants))
        self._blocks = len(plan.blocks)

    def whole_shards(self, shards: Sequence[Shard], layout: Layout) -> list[Shard]:
        head = self._publication.head
        if not self.stores_shards or not head:
            return [] if self.stores_shards else list(shards)
        files = head.files_of(shards, layout)
        lacking = set(head.lacking([file for each in files.values() for file in each]))
        return [shard for shard in shards if lacking.isdisjoint(files[shard])]

    def begin(self, paths: Collection[str], layout: Layout, size: int) -> None:
        self._publication.begin(int(len(paths) * self._files_per_shard) + self._blocks, size)
        self._has_begun = True
        self._send([])
        self._store.flush()  # if we may not write, this fails before any work is done

    def receiver(self) -> Receiver:
        return Folder(self.root) if self.needs_shared_folder else _Uploader(self.root, self._store)

    def collect(self, shards: Sequence[Shard]) -> None:
        """Upload a task's files and its checkpoint. The first block's shards stay, for the preview."""
        are_local = self.stores_shards and self.needs_shared_folder
        files = list(shard_files(self.root, shards, self._layout)) if are_local else []
        self._send(files)
        kept = {shard.path for shard in shards if shard.block == self._first_block}
        for file in files:
            if file.path not in kept:
                (self.root / file.path).unlink()

    def publish(self, manifest: Manifest, variants: tuple[Variant, ...]) -> Dataset:
        publication, store = self._publication, self._store
        dataset = Dataset(self.root, manifest, variants if self.stores_shards else (), self.name)
        if not self._has_begun:
            publication.begin(0, 0)
        head = publication.settle()
        files = [file for each in head.files_of(dataset.shards, dataset.layout).values() for file in each]
        if lacking := [file.path for file in head.lacking(files)]:
            raise BuildCError(f"{some_of(lacking, 3)} did not arrive whole in {store.name}. Run this again to resume.")
        if strays := publication.strays(head, dataset, files):
            log.info(f"Removing the unfinished {some_of(strays, 3)}.")
            store.remove(strays)
            head = publication.settle()
        small = publication.small_files(dataset, edits_in(head), self._preview(head, dataset))
        store.check_card(small[CARD_NAME])
        publication.finish(head, dataset, small)
        return dataset

    def _download_checkpoints(self) -> None:
        (self.root / WORK_FOLDER).mkdir(parents=True)
        if head := self._publication.head:
            paths = [path for path in head.sizes if re.fullmatch(rf"{re.escape(_CHECKPOINTS)}\.?[\w-]+", path)]
            list(in_threads(lambda path: head.get(path, self.root), paths))
            self._sent = {path: describe_file(self.root, path) for path in paths}

    def _send(self, files: Sequence[StoredFile]) -> None:
        """Upload the changed checkpoints, and these files. A rerun asks the store which files have arrived."""
        paths = [_CHECKPOINTS + file.name for file in sorted(self.checkpoints().folder.iterdir())]
        now = {path: describe_file(self.root, path) for path in paths}
        self._store.remove(self._sent.keys() - now.keys())
        self._store.put(self.root, [*(file for file in now.values() if file != self._sent.get(file.path)), *files])
        self._sent = now

    def _preview(self, head: Snapshot, dataset: Dataset) -> bytes | None:
        earlier = self._publication.earlier
        if dataset.is_manifest_only:
            return None
        if earlier and earlier.shards == dataset.shards and PREVIEW_NAME in head.top_sizes:
            return head.read(PREVIEW_NAME)
        first_shards = [dataset.shards_by_variant[variant][0] for variant in dataset.variants]
        elsewhere = [shard for shard in first_shards if not (self.root / shard.path).exists()]
        list(in_threads(lambda shard: head.download(shard.path, self.root, shard.sha256), elsewhere))
        return dataset_sheet(dataset)
