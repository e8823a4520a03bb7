"""Publishing a dataset that is in a local folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from build_c.cards import CARD_NAME, edits_to_push, holds_imagenet, record_push
from build_c.cards.contact_sheet import PREVIEW_NAME
from build_c.console import format_size, log, progress_bar
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.manifests.layouts import StoredFile
from build_c.manifests.verification import verify
from build_c.remote.lookup import store_to_write
from build_c.remote.publication import Publication, edits_in
from build_c.remote.store import Snapshot, Store, changed_meanwhile, tag_name
from build_c.suites import SUITES

_BYTES_PER_UPLOAD, _FILES_PER_UPLOAD = 200_000_000, 100  # the progress bar moves after each


@dataclass(frozen=True)
class PushResult:
    """What a push published, or would publish in a dry run.

    Attributes:
        repo: The repository, as ORG/NAME, or the bucket's address.
        commit: The commit that `tag` points to. None in a dry run, and for a bucket.
        tag: The tag of this build.
        digest: The dataset's digest.
        private: Whether the repository is private. In a dry run, whether a private one was requested.
            None for a bucket.
        files: The size of each published file, by path.
        bytes: Their total size.
    """

    repo: str
    commit: str | None
    tag: str
    digest: str
    private: bool | None
    files: dict[str, int]
    bytes: int


def push(
    folder: Path,
    repo: str,
    *,
    public: bool = False,
    accept_imagenet_terms: bool = False,
    manifest_only: bool = False,
    dry_run: bool = False,
) -> PushResult:
    """Verify the dataset in `folder`, and publish it at the address `repo`."""
    store = store_to_write(repo)
    publication = Publication(store, public=public, accept_imagenet_terms=accept_imagenet_terms)
    dataset = _dataset_to_push(folder, manifest_only)
    files = list(dataset.files())
    publication.expect([file.path for file in files], from_imagenet=public and _is_from_imagenet(dataset))
    if problems := verify(dataset.root).problems:  # after the quick refusals, since it reads every byte
        raise BuildCError(f"Nothing was pushed, because {dataset.root} is damaged: {some_of(problems, 3)}")
    if dry_run:
        small = publication.small_files(
            dataset, edits_to_push(dataset, store.name, {}, dry_run=True), _preview(dataset)
        )
        commit, private = None, not public if store.has_history else None
    else:
        tagged, small = _publish(publication, dataset, files)
        commit, private = tagged.commit, tagged.private
    sizes = {file.path: file.size for file in files} | {name: len(content) for name, content in small.items()}
    return PushResult(
        store.name, commit, tag_name(dataset), dataset.manifest.digest, private, sizes, sum(sizes.values())
    )


def _dataset_to_push(folder: Path, manifest_only: bool) -> Dataset:
    dataset = open_dataset(folder)
    if dataset.is_manifest_only and not manifest_only:
        log.info(f"{dataset.root} holds no images, so only its card and manifest are published.")
    elif dataset.is_partial_copy and not manifest_only:
        raise UsageError(
            f"{dataset.root} is a partial copy, but a digest names a whole dataset. "
            "Pull or reproduce the rest first, or push with --manifest-only."
        )
    return replace(dataset, variants=()) if manifest_only else dataset


def _is_from_imagenet(dataset: Dataset) -> bool:
    """Earlier releases did not record it for `folder`, but the names may show it. An unknown suite counts too."""
    if dataset.manifest.settings.suite not in SUITES:
        return True
    if dataset.layout.has_other_files:
        return holds_imagenet(dataset.manifest, (file.path for file in dataset.files()))
    shards = [shard for variant in dataset.variants[:1] for shard in dataset.shards_by_variant[variant]]
    return holds_imagenet(dataset.manifest, (key for shard in shards for key in dataset.reader(shard).keys))


def _preview(dataset: Dataset) -> bytes | None:
    """The manifest has no hash for it, so a symbolic link could publish any file on this machine."""
    path = dataset.root / PREVIEW_NAME
    return path.read_bytes() if dataset.variants and path.is_file() and not path.is_symlink() else None


def _publish(
    publication: Publication, dataset: Dataset, files: Sequence[StoredFile]
) -> tuple[Snapshot, dict[str, bytes]]:
    """Do the steps that an earlier push has not done. Return the tagged snapshot, and the small files."""
    store, root = publication.store, dataset.root
    publication.open()
    publication.check_replaceable()
    head = publication.head
    publication.check_tag(head and store.find(tag_name(dataset)), dataset)
    remote_edits = edits_in(head)
    edits = edits_to_push(dataset, store.name, remote_edits)
    small = publication.small_files(dataset, edits, _preview(dataset))
    store.check_card(small[CARD_NAME])

    missing = head.lacking(files, root) if head else list(files)
    stale = (
        [*publication.strays(head, dataset, files), *(f.path for f in missing if f.path in head.sizes)] if head else []
    )
    publication.begin(len(missing) or len(stale), sum(file.size for file in missing))
    is_replacing = publication.is_replaced_by(dataset)
    if head and is_replacing:
        store.keep(head, tag_name(head.dataset))
        log.info(f"Replacing the dataset in {store.name}. It stays at the revision {tag_name(head.dataset)}.")
    store.remove(stale, or_all=is_replacing)
    for _ in range(2):  # the second round sends what arrived damaged, or was removed along with the stale files
        _upload(store, root, missing)
        head = publication.settle()
        if not (missing := head.lacking(files, root)):
            break
    else:
        paths = some_of([file.path for file in missing], 3)
        raise BuildCError(f"The hash of {paths} in {store.name} is not the local file's. Push again.")
    if publication.strays(head, dataset, files):
        raise changed_meanwhile(store)

    if (latest_edits := edits_in(head)) != remote_edits:  # an upload may take hours
        edits = edits_to_push(dataset, store.name, latest_edits)
        small = publication.small_files(dataset, edits, _preview(dataset))
    tagged = publication.finish(head, dataset, small)
    record_push(dataset, store.name, edits)
    return tagged, small


def _upload(store: Store, root: Path, files: Sequence[StoredFile]) -> None:
    if not files:
        return
    size = sum(file.size for file in files)
    log.info(f"Sending {len(files):,} files ({format_size(size)}).")
    step = max(8, min(_FILES_PER_UPLOAD, _BYTES_PER_UPLOAD * len(files) // max(1, size)))
    with progress_bar("Uploading", size, "B", delay=1) as bar:
        for start in range(0, len(files), step):
            store.put(root, files[start : start + step])
            bar.update(sum(file.size for file in files[start : start + step]))
