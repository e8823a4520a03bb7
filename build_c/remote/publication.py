"""Writing a dataset to a store, for a push and for a direct build.

A reader always finds a whole dataset. The manifest is written last, so an extension is unseen until then. Before a
file of an earlier dataset is removed, that dataset is kept under its tag, and a marker sends readers there.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from build_c.cards import (
    CARD_FILES,
    CARD_NAME,
    EDITABLE_FILES,
    Edits,
    card_files,
    log_unanswered,
    read_edits,
    with_gate_terms,
)
from build_c.cards.layouts import layout_card
from build_c.console import warn
from build_c.errors import BuildCError, UsageError, some_of
from build_c.files import SYSTEM_FILES, temporary_folder
from build_c.manifests.dataset import CHECKSUMS_NAME, SELECTION_NAME, WORK_FOLDER, Dataset
from build_c.manifests.layouts import StoredFile
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.remote.store import UNFINISHED_NAME, Snapshot, Store, changed_meanwhile, describe_file, tag_name

_MARKER = b"A push or a build is writing here, or was interrupted. build-c removes this file when it has finished.\n"
_SHARD_OF_FORMAT_3 = re.compile(r"data/[^/]+/[0-9]{1,2}/[0-9]{5,9}\.tar")  # earlier releases wrote no marker


class Publication:
    """One job's writes to a store. Its methods come in the order of their use, and `begin` is the first that writes."""

    def __init__(self, store: Store, *, public: bool, accept_imagenet_terms: bool) -> None:
        self.store, self.public, self._accepts_terms = store, public, accept_imagenet_terms
        self.head: Snapshot | None = None  # None if the store does not exist yet
        self._is_gated = False
        self._paths: Collection[str] = ()
        store.check_access(None, public=public)

    def expect(self, paths: Collection[str], *, from_imagenet: bool) -> None:
        """Check, without the network, that the store may hold a dataset with these data files."""
        self._paths, self._is_gated = paths, from_imagenet and self.public and bool(paths)
        if self._is_gated and not self._accepts_terms:
            raise UsageError(
                "ImageNet's terms allow only non-commercial research and education, and sharing only with people who "
                "accept them. Add --accept-imagenet-terms to publish the images behind a gate with these terms, "
                "or use --manifest-only."
            )
        self.store.check_paths(paths)

    def open(self) -> None:
        self.head = self.store.find()
        self.store.check_access(self.head, public=self.public)

    @property
    def earlier(self) -> Dataset | None:
        """The dataset that is published now."""
        return self.head.dataset if self.head and MANIFEST_NAME in self.head.top_sizes else None

    def check_replaceable(self) -> None:
        """Refuse a store that holds someone else's data, or whose history would leak images."""
        head, earlier, name = self.head, self.earlier, self.store.name
        if not head:
            return
        if head.is_unfinished or (earlier and earlier.layout.has_other_files):
            foreign = []
        elif earlier:
            known = {shard.path for shard in earlier.manifest.shards}
            foreign = [path for path in head.data_paths if path not in known and not _SHARD_OF_FORMAT_3.fullmatch(path)]
        else:  # a new repository has only hidden files, a card and a licence
            usual = (".", "LICEN", *CARD_FILES, *SYSTEM_FILES)
            foreign = [
                path for path in head.sizes if not path.startswith(usual) and not _SHARD_OF_FORMAT_3.fullmatch(path)
            ]
        if foreign:
            raise BuildCError(f"{name} holds something else ({some_of(foreign, 3)}). Choose another address.")
        if head.data_paths and not self._paths:
            raise BuildCError(
                f"{name} already holds images, and would keep them. Use --manifest-only on another address."
            )

    def small_files(self, dataset: Dataset, edits: Edits, preview: bytes | None) -> dict[str, bytes]:
        """Return the card, the manifest and their companions. Those in folders are first, and the manifest last."""
        files, manifest = card_files(dataset, self.store.name, edits, preview=preview), dataset.manifest.encode()
        if self._is_gated:
            files[CARD_NAME] = with_gate_terms(files[CARD_NAME])
        if not dataset.is_manifest_only:
            files[CHECKSUMS_NAME] = dataset.checksums(manifest)
            if dataset.is_partial_copy:
                files[SELECTION_NAME] = dataset.selection()
        in_folders = {name: content for name, content in files.items() if "/" in name}
        return in_folders | files | {MANIFEST_NAME: manifest}

    def check_tag(self, tagged: Snapshot | None, dataset: Dataset) -> None:
        if tagged and not (MANIFEST_NAME in tagged.top_sizes and tag_name(tagged.dataset) == tag_name(dataset)):
            raise BuildCError(
                f"The tag {tag_name(dataset)} in {self.store.name} points to other content, and build-c never moves "
                "a tag. Choose another repository."
            )

    def begin(self, files: int, size: int) -> Snapshot:
        """Get ready to send about this many files and bytes. Return what the store holds."""
        head = self.store.prepare(files, size, public=self.public)
        self.store.check_access(head, public=self.public)  # someone may have made it just now
        if head.private and self.public:
            warn(f"{self.store.name} already exists and stays private. You can make it public in its settings.")
        if self._is_gated:
            card = head.read(CARD_NAME) if CARD_NAME in head.top_sizes else None
            self._publish(head, {CARD_NAME: with_gate_terms(card)}, [], "Ask for ImageNet's terms")
            self.store.gate()
        if files and not head.is_unfinished:
            with temporary_folder() as folder:
                self.store.put(folder, _written(folder, {UNFINISHED_NAME: _MARKER}))
        return head

    def is_replaced_by(self, dataset: Dataset) -> bool:
        return bool(self.earlier and set(self.earlier.shards) - set(dataset.shards))

    def strays(self, head: Snapshot, dataset: Dataset, files: Sequence[StoredFile]) -> list[str]:
        """Return the data files that are not the dataset's. A harness may have added its own to a finished copy."""
        is_extended = self.head and self.earlier and not (self.head.is_unfinished or self.is_replaced_by(dataset))
        if is_extended and dataset.layout.has_other_files:
            return []
        of_card = layout_card(dataset, self.store.name).files()
        return sorted(set(head.data_paths) - {file.path for file in files} - of_card.keys())

    def settle(self) -> Snapshot:
        """Finish the writes so far, and return what the store then holds."""
        self.store.flush()
        head = self.store.open()
        if MANIFEST_NAME in head.top_sizes and not (self.earlier and head.dataset.manifest == self.earlier.manifest):
            raise changed_meanwhile(self.store)
        return head

    def finish(self, head: Snapshot, dataset: Dataset, files: Mapping[str, bytes]) -> Snapshot:
        """Publish the small files on top of `head`, which has all the data. Return the tagged snapshot."""
        ours, tag = (
            (SELECTION_NAME, CHECKSUMS_NAME, *dict.fromkeys(CARD_FILES + EDITABLE_FILES), UNFINISHED_NAME),
            tag_name(dataset),
        )
        removed = [path for path in head.sizes if path.startswith(f"{WORK_FOLDER}/")]
        removed += [name for name in ours if name in head.top_sizes and name not in files]
        tagged = self.store.tag(self._publish(head, files, removed, f"Publish {tag}"), tag)
        self.check_tag(tagged, dataset)
        log_unanswered(files)
        return tagged

    def _publish(self, head: Snapshot, contents: Mapping[str, bytes], removed: Sequence[str], message: str) -> Snapshot:
        with temporary_folder() as folder:
            changed = head.lacking(_written(folder, contents), folder)
            if not changed and not removed:
                return head
            self.store.publish(head, folder, changed, removed, message)
            head = self.store.open()
            if head.lacking(changed, folder):
                raise changed_meanwhile(self.store)
        return head


def edits_in(head: Snapshot | None) -> Edits:
    """Return what users have written in a store's card and its companions."""
    top = head.top_sizes if head else {}
    files = {name: head.read(name) for name in EDITABLE_FILES if head and name in top}
    return read_edits(files, head.dataset.manifest if head and MANIFEST_NAME in top else None, head and head.store.name)


def _written(folder: Path, contents: Mapping[str, bytes]) -> list[StoredFile]:
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return [describe_file(folder, name) for name in contents]
