"""Publishing a dataset on the Hub.

No commit holds shards of two builds, and a commit that has a manifest is complete. So a push first removes an earlier
build, then commits the shards in batches, and commits the manifest last.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_session
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from build_c.addresses import parse_repository
from build_c.cards import CARD_NAME
from build_c.cards.metadata import LICENSE_NAME
from build_c.console import format_size, log, progress_bar, warn
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.dataset import open_dataset
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, Shard
from build_c.manifests.verification import verify
from build_c.remote.failures import HubError, with_retries
from build_c.remote.hub import Snapshot, no_client_progress_bars, resolve
from build_c.remote.publication import METADATA_FILES, Publication, our_metadata_files, prepare_publication, tag_name
from build_c.suites import SUITES

FILES_PER_COMMIT = 90  # added or removed; the Hub advises at most about 100
FREE_PRIVATE_STORAGE = 100 * 10**9
_SHARDS_PER_UPLOAD = 10  # the progress bar moves after each upload
_SHARD_PATH = re.compile(r"data/[^/]+/[0-9]{1,2}/[0-9]{5,9}\.\w+")


@dataclass(frozen=True)
class PushResult:
    """What a push published, or would publish in a dry run.

    Attributes:
        repo: The repository, as ORG/NAME.
        commit: The commit that `tag` points to. None in a dry run.
        tag: The tag of this build.
        digest: The dataset's digest.
        private: Whether the repository is private. In a dry run, whether a private one was requested.
        files: The size of each published file, by path.
        bytes: Their total size.
    """

    repo: str
    commit: str | None
    tag: str
    digest: str
    private: bool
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
    """Verify the dataset in `folder`, and publish it on the main branch of `repo`."""
    address = parse_repository(repo)
    if address.revision not in (None, "main"):
        raise UsageError(f"push writes to the main branch, not to {address.revision!r}. Leave out the revision.")
    dataset = open_dataset(folder)
    if dataset.is_manifest_only and not manifest_only:
        log.info(f"{dataset.root} holds no images, so only its card and manifest are published.")
        manifest_only = True
    if public and not manifest_only and not accept_imagenet_terms and _may_be_from_imagenet(dataset.manifest):
        raise UsageError(
            "ImageNet's terms allow only non-commercial research and education, and sharing only with people who "
            "accept them. Add --accept-imagenet-terms to take responsibility for that, or push with --manifest-only."
        )
    if problems := verify(dataset.root).problems:
        raise BuildCError(f"Nothing was pushed, because {dataset.root} is damaged: {some_of(problems, 3)}")
    publication = prepare_publication(dataset, address.repo, manifest_only=manifest_only)
    commit, private = None, not public
    if not dry_run:
        with no_client_progress_bars():
            tagged = _publish(publication, address.repo, public)
        commit, private = tagged.commit, tagged.private
    sizes = publication.file_sizes
    return PushResult(
        address.repo, commit, publication.tag, dataset.manifest.digest, private, sizes, sum(sizes.values())
    )


def _may_be_from_imagenet(manifest: Manifest) -> bool:
    # The digest does not cover `about`, so the suite is checked too.
    suite = SUITES.get(manifest.settings.suite)
    return manifest.about.from_imagenet or not suite or suite.from_imagenet


def _publish(publication: Publication, repo: str, public: bool) -> Snapshot:
    """Do the steps that an earlier push has not done, and return the commit that has the build's tag."""
    head = _find(repo)
    if head is None or not publication.is_published_in(head):
        _validate_card(repo, publication.metadata[CARD_NAME])
    head = head or _create_repository(repo, public)
    if not head.private and not public:
        raise BuildCError(f"{repo} is public. Add --public to publish there, or choose another repository.")
    if head.private and public:
        warn(f"{repo} already exists and stays private. You can make it public in its settings on the Hub.")
    tagged = _find(repo, publication.tag)
    if tagged:
        _check_tag(publication, tagged)
    if not publication.same_data_as(head):
        _check_replaceable(publication, head)
        _keep_earlier_build(publication, head)
        head = _commit_shards(publication, head)
        head = _commit_metadata(publication, head)
    elif not publication.is_published_in(head):
        log.info(f"Only the title, licence, authors or description differ. Commit {head.commit} keeps the old card.")
        head = _commit_metadata(publication, head)
    if not tagged:
        tagged = _create_tag(head, publication.tag)
        _check_tag(publication, tagged)
    return tagged


def _find(repo: str, revision: str | None = None) -> Snapshot | None:
    try:
        return resolve(repo, revision)
    except HubError as error:
        if error.status in (401, 404):
            return None
        raise


def _validate_card(repo: str, card: bytes) -> None:
    """Let the Hub check the card now. Otherwise it would refuse a bad one only at the last commit."""

    def request() -> None:
        # The client's `DatasetCard.validate` would send its own rewritten YAML, not this card.
        body = {"content": card.decode(), "repoType": "dataset"}
        response = get_session().post(f"{HfApi().endpoint}/api/validate-yaml", json=body, headers=build_hf_headers())
        hf_raise_for_status(response)

    try:
        with_retries(repo, request, writing=True)
    except HubError as error:
        if error.status != 400:
            raise
        raise BuildCError(f"Nothing was pushed, because the Hub does not accept the card. {error.message}") from None


def _create_repository(repo: str, public: bool) -> Snapshot:
    request = partial(HfApi().create_repo, repo, repo_type="dataset", private=not public, exist_ok=True)
    with_retries(repo, request, writing=True)
    return resolve(repo)  # with `exist_ok`, it may be a public repository that already existed


def _check_tag(publication: Publication, tagged: Snapshot) -> None:
    if not publication.same_data_as(tagged):
        raise BuildCError(
            f"The tag {publication.tag} in {tagged.repo} points to other content, and build-c never moves a tag. "
            "Choose another repository."
        )


def _check_replaceable(publication: Publication, head: Snapshot) -> None:
    """Refuse a repository that holds someone else's data, or whose history would leak images."""
    is_ours = MANIFEST_NAME in head.files or any(map(_SHARD_PATH.fullmatch, head.files))
    foreign = [path for path in head.files if not _SHARD_PATH.fullmatch(path) and path not in METADATA_FILES]
    if is_ours:
        conflicts = [path for path in foreign if path.startswith("data/")]
    else:  # a new repository has only hidden files, a card and a licence
        conflicts = [path for path in foreign if not path.startswith((".", "LICEN"))]
    if conflicts:
        raise BuildCError(f"{head.repo} holds something else ({some_of(conflicts, 3)}). Choose another repository.")
    if head.data_paths and not publication.shards:
        raise BuildCError(
            f"{head.repo} already holds images, and its history would keep them. "
            "Push with --manifest-only to another repository."
        )
    if not is_ours and CARD_NAME in head.files:
        warn(f"Replacing the {CARD_NAME} of {head.repo}. Commit {head.commit} keeps it.")


def _keep_earlier_build(publication: Publication, head: Snapshot) -> None:
    """Make sure that a complete earlier build has its tag before it is replaced."""
    if MANIFEST_NAME not in head.files:
        return
    earlier = head.manifest
    tag = tag_name(earlier, with_shards=bool(head.data_paths))
    if tag == publication.tag:
        return
    is_complete = not head.data_paths or all(shard.path in head.files for shard in earlier.shards)
    commit = _create_tag(head, tag).commit if is_complete else head.commit
    if earlier.digest != publication.manifest.digest:
        log.info(f"Replacing build {earlier.digest[:12]} on the main branch. It stays at revision {commit}.")


def _commit_shards(publication: Publication, head: Snapshot) -> Snapshot:
    """Remove the shards of any other build, and commit the ones that are missing."""
    missing = publication.shards_missing_from(head)
    correct = {shard.path for shard in publication.shards} - {shard.path for shard in missing}
    stale = [path for path in head.data_paths if path not in correct]
    if not missing:
        return _remove_earlier_build(head, stale) if stale else head
    _log_storage(publication, head, missing)
    with progress_bar("Uploading", sum(shard.size for shard in missing), "B", delay=1) as bar:
        for start in range(0, len(missing), FILES_PER_COMMIT):
            batch = missing[start : start + FILES_PER_COMMIT]
            additions = _upload(publication.root, head.repo, batch, bar.update)
            if start == 0:  # only now, so that a push that cannot upload leaves the earlier build in place
                head = _remove_earlier_build(head, stale)
            head = _commit(head, additions, [], f"Add {len(batch)} shards of {publication.manifest.digest[:12]}")
    _refuse_damaged(head, [shard.path for shard in publication.shards_missing_from(head)])
    return head


def _log_storage(publication: Publication, head: Snapshot, missing: Sequence[Shard]) -> None:
    needed = sum(shard.size for shard in missing)
    used = sum(file.size for file in head.files.values()) if head.data_paths else 0
    log.info(
        f"Sending {len(missing):,} of {len(publication.shards):,} shards, which need up to {format_size(needed)} "
        f"of {'private' if head.private else 'public'} storage."
    )
    if used:
        log.info(f"The history of {head.repo} also keeps the {format_size(used)} that it holds now.")
    if head.private and needed + used > FREE_PRIVATE_STORAGE:
        warn(
            f"{head.repo} will need more than the {format_size(FREE_PRIVATE_STORAGE)} of private storage "
            "that a free account has. A push with --manifest-only needs almost none."
        )


def _remove_earlier_build(head: Snapshot, shard_paths: list[str]) -> Snapshot:
    paths = our_metadata_files(head) + shard_paths  # the manifest goes first, so no commit has it without its shards
    for start in range(0, len(paths), FILES_PER_COMMIT):
        batch = paths[start : start + FILES_PER_COMMIT]
        head = _commit(head, [], batch, f"Remove {len(batch)} files of the earlier build")
    return head


def _upload(
    root: Path, repo: str, shards: Sequence[Shard], on_progress: Callable[[int], object]
) -> list[CommitOperationAdd]:
    """Upload shards without committing them, and return the operations that will commit them."""

    def request(batch: Sequence[Shard]) -> list[CommitOperationAdd]:
        # Each attempt needs new operations: the client skips one that it has seen, even if the upload failed.
        additions = [CommitOperationAdd(shard.path, root / shard.path) for shard in batch]
        HfApi().preupload_lfs_files(repo, additions, repo_type="dataset", free_memory=False)
        return additions

    uploaded = []
    for start in range(0, len(shards), _SHARDS_PER_UPLOAD):
        batch = shards[start : start + _SHARDS_PER_UPLOAD]
        uploaded += with_retries(repo, partial(request, batch), writing=True)
        on_progress(sum(shard.size for shard in batch))
    return uploaded


def _commit_metadata(publication: Publication, head: Snapshot) -> Snapshot:
    files, stale = dict(publication.metadata), our_metadata_files(head)
    if LICENSE_NAME in head.files and LICENSE_NAME not in stale:
        files.pop(LICENSE_NAME, None)
        log.info(f"Keeping the {LICENSE_NAME} file that {head.repo} has.")
    additions = [CommitOperationAdd(name, content) for name, content in files.items()]
    head = _commit(head, additions, stale, f"Publish {publication.tag}")
    _refuse_damaged(head, [name for name, content in files.items() if not head.has(name, content)])
    return head


def _commit(head: Snapshot, additions: list[CommitOperationAdd], stale: list[str], message: str) -> Snapshot:
    """Commit directly on top of `head`. This fails if the branch has moved, so two pushes at once cannot mix."""
    removed = sorted(set(stale) - {addition.path_in_repo for addition in additions})
    request = partial(
        HfApi().create_commit,
        head.repo,
        [*(CommitOperationDelete(path) for path in removed), *additions],
        commit_message=message,
        repo_type="dataset",
        parent_commit=head.commit,
    )
    try:
        return replace(head, commit=with_retries(head.repo, request, writing=True).oid)
    except HubError as error:
        if error.status not in (409, 412):
            raise
    latest = resolve(head.repo)  # an earlier attempt may have succeeded, and only its response was lost
    if all(_was_added(latest, addition) for addition in additions) and not any(p in latest.files for p in removed):
        return latest
    raise BuildCError(f"Someone else changed {head.repo} during this push. Run it again when they have finished.")


def _was_added(snapshot: Snapshot, addition: CommitOperationAdd) -> bool:
    with addition.as_file() as file:
        return snapshot.has(addition.path_in_repo, file.read())


def _refuse_damaged(head: Snapshot, damaged: list[str]) -> None:
    if damaged:
        raise BuildCError(f"The hash of {some_of(damaged, 3)} in {head.repo} is not the local file's. Push again.")


def _create_tag(head: Snapshot, tag: str) -> Snapshot:
    """Tag `head`, and return the commit that the tag points to. That is another one if the tag already existed."""
    request = partial(HfApi().create_tag, head.repo, tag=tag, revision=head.commit, repo_type="dataset", exist_ok=True)
    with_retries(head.repo, request, writing=True)
    tagged = resolve(head.repo, tag)
    return head if tagged.commit == head.commit else tagged
