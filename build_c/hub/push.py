"""Publishing a dataset. No commit holds shards of two builds, and one that has a manifest is whole."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from build_c.console import format_size, log, progress_bar
from build_c.errors import BuildCError, UsageError, some_of
from build_c.hub.failures import HubError, ask
from build_c.hub.release import (
    CARD_NAME,
    DESCRIPTIONS,
    LICENSE_NAME,
    Release,
    descriptions_in,
    prepare_release,
    tag_name,
)
from build_c.hub.repository import Snapshot, holds, parse_repository, resolve, validate_card, without_its_bars
from build_c.manifests.dataset import open_dataset
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, Shard
from build_c.manifests.verification import verify
from build_c.suites.catalogue import SUITES

FILES_PER_COMMIT = 90  # added or removed; the Hub advises at most about 100
FREE_PRIVATE_STORAGE = 100 * 10**9
_SHARDS_PER_STEP = 10  # of the progress bar
_SHARD_PATH = re.compile(r"data/[^/]+/[0-9]{1,2}/[0-9]{5,9}\.tar")


@dataclass(frozen=True)
class Pushed:
    """`files` gives each published file's size. A dry run has no `commit`, and `private` is then as asked."""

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
) -> Pushed:
    repo, revision = parse_repository(repo)
    if revision not in (None, "main"):
        raise UsageError(f"push writes to the main branch, not {revision!r}; name the repository alone.")
    dataset = open_dataset(folder)
    if dataset.is_manifest_only and not manifest_only:
        log.info(f"{dataset.root} holds no images, so only its card and manifest are published.")
        manifest_only = True
    if public and not manifest_only and not accept_imagenet_terms and _is_from_imagenet(dataset.manifest):
        raise UsageError(
            "ImageNet's terms allow only non-commercial research and education, and sharing only with people "
            "who accept them; add --accept-imagenet-terms to answer for that, or push with --manifest-only."
        )
    if problems := verify(dataset.root).problems:
        raise BuildCError(f"Nothing was pushed, because {dataset.root} does not verify: {some_of(problems, 3)}")
    release = prepare_release(dataset, repo, manifest_only=manifest_only)
    sizes = release.sizes
    plan = Pushed(repo, None, release.tag, dataset.manifest.digest, not public, sizes, sum(sizes.values()))
    if dry_run:
        return plan

    head = _find(repo)
    if head is None or not release.is_current_in(head):
        validate_card(repo, release.descriptions[CARD_NAME])
    head = head or _create_repository(repo, public)
    if not head.private and not public:
        raise BuildCError(f"{repo} is public; add --public to publish there, or name another repository.")
    if head.private and public:
        log.info(f"{repo} exists and stays private; make it public in its settings on the Hub.")
    tagged = _find(repo, release.tag)
    if tagged:
        _require_same(release, tagged)
    with without_its_bars():
        if not release.is_whole_in(head):
            _check_replaceable(release, head)
            head = _commit_descriptions(release, _commit_shards(release, head))
        elif not release.is_current_in(head):
            log.info(
                f"Only the title, licence, authors or description differ; commit {head.commit} keeps the earlier card."
            )
            head = _commit_descriptions(release, head)
    if not tagged:
        tagged = _create_tag(head, release.tag)
        _require_same(release, tagged)
    return replace(plan, commit=tagged.commit, private=head.private)


def _is_from_imagenet(manifest: Manifest) -> bool:
    # `about` lies outside the digest, so the suite is asked too.
    suite = SUITES.get(manifest.settings.suite)
    return manifest.about.from_imagenet or not suite or suite.from_imagenet


def _find(repo: str, revision: str | None = None) -> Snapshot | None:
    try:
        return resolve(repo, revision)
    except HubError as error:
        if error.status in (401, 404):
            return None
        raise


def _create_repository(repo: str, public: bool) -> Snapshot:
    create = partial(HfApi().create_repo, repo, repo_type="dataset", private=not public, exist_ok=True)
    ask(repo, create, writing=True)
    return resolve(repo)  # `exist_ok` accepts a public repository without a word


def _require_same(release: Release, tagged: Snapshot) -> None:
    if not release.is_whole_in(tagged):
        raise BuildCError(
            f"The tag {release.tag} in {tagged.repo} points at other content, and build-c never moves a tag; "
            "name another repository."
        )


def _check_replaceable(release: Release, head: Snapshot) -> None:
    """Only build-c's own files are ever replaced, and a whole earlier build keeps a tag."""
    repo = head.repo
    others = [path for path in head.files if not _SHARD_PATH.fullmatch(path) and path not in DESCRIPTIONS]
    is_ours = MANIFEST_NAME in head.files or any(map(_SHARD_PATH.fullmatch, head.files))
    in_the_way = [
        path for path in others if path.startswith("data/") or not (is_ours or path.startswith((".", "LICEN")))
    ]
    if in_the_way:
        raise BuildCError(f"{repo} holds something else ({some_of(in_the_way, 3)}); name another repository.")
    if head.has_shards and not release.shards:
        raise BuildCError(
            f"{repo} already holds images, which its history would keep; "
            "push with --manifest-only to another repository."
        )
    if MANIFEST_NAME not in head.files:
        if not is_ours and CARD_NAME in head.files:
            log.info(f"Replacing the {CARD_NAME} of {repo}; commit {head.commit} keeps it.")
        return
    earlier = head.manifest
    tag = tag_name(earlier, with_shards=head.has_shards)
    if tag != release.tag:
        is_whole = not head.has_shards or all(shard.path in head.files for shard in earlier.shards)
        kept_at = _create_tag(head, tag).commit if is_whole else head.commit
        if earlier.digest != release.manifest.digest:
            log.info(f"Replacing build {earlier.digest[:12]} on the main branch; --revision {kept_at} keeps it.")


def _commit_shards(release: Release, head: Snapshot) -> Snapshot:
    """Send the shards that are not there. What belongs to another build goes before the first is committed."""
    absent = release.absent_from(head)
    right = {shard.path for shard in release.shards} - {shard.path for shard in absent}
    stale = [path for path in head.files if path.startswith("data/") and path not in right]
    if not absent:
        return _remove(head, stale) if stale else head
    _say_storage(release, head, absent)
    with progress_bar("Uploading", sum(shard.size for shard in absent), "B", delay=1) as bar:
        for start in range(0, len(absent), FILES_PER_COMMIT):
            batch = absent[start : start + FILES_PER_COMMIT]
            additions = _upload(release, head.repo, batch, bar.update)
            if start == 0:  # only now, so that a push that may not upload leaves the earlier build in place
                head = _remove(head, stale)
            head = _commit(head, additions, [], f"Add {len(batch)} shards of {release.manifest.digest[:12]}")
    _require_intact(head, [shard.path for shard in release.absent_from(head)])
    return head


def _say_storage(release: Release, head: Snapshot, absent: Sequence[Shard]) -> None:
    needed = sum(shard.size for shard in absent)
    held = sum(file.size for file in head.files.values()) if head.has_shards else 0
    words = f"Sending {len(absent):,} of {len(release.shards):,} shards, which need up to {format_size(needed)} "
    words += f"of {'private' if head.private else 'public'} storage"
    if held:
        words += f", besides the {format_size(held)} now in {head.repo}, which its history keeps"
    if head.private and needed + held > FREE_PRIVATE_STORAGE:
        words += f". That is more than a free account's {format_size(FREE_PRIVATE_STORAGE)}; --manifest-only needs none"
    log.info(f"{words}.")


def _remove(head: Snapshot, shards: list[str]) -> Snapshot:
    """The manifest goes in the first commit, so that none has it without all of its shards."""
    paths = descriptions_in(head) + shards
    for start in range(0, len(paths), FILES_PER_COMMIT):
        batch = paths[start : start + FILES_PER_COMMIT]
        head = _commit(head, [], batch, f"Remove {len(batch)} files of the earlier build")
    return head


def _upload(
    release: Release, repo: str, shards: Sequence[Shard], advance: Callable[[int], object]
) -> list[CommitOperationAdd]:
    def send(step: Sequence[Shard]) -> list[CommitOperationAdd]:
        # Each try makes its own: the client passes over an operation that it has seen, sent or not.
        additions = [CommitOperationAdd(shard.path, release.root / shard.path) for shard in step]
        HfApi().preupload_lfs_files(repo, additions, repo_type="dataset", free_memory=False)
        return additions

    sent = []
    for start in range(0, len(shards), _SHARDS_PER_STEP):
        step = shards[start : start + _SHARDS_PER_STEP]
        sent += ask(repo, partial(send, step), writing=True)
        advance(sum(shard.size for shard in step))
    return sent


def _commit_descriptions(release: Release, head: Snapshot) -> Snapshot:
    contents, stale = dict(release.descriptions), descriptions_in(head)
    if LICENSE_NAME in head.files and LICENSE_NAME not in stale:
        contents.pop(LICENSE_NAME, None)
        log.info(f"Keeping the {LICENSE_NAME} file that {head.repo} has.")
    additions = [CommitOperationAdd(name, content) for name, content in contents.items()]
    head = _commit(head, additions, stale, f"Publish {release.tag}")
    _require_intact(head, [name for name, content in contents.items() if not holds(head.files.get(name), content)])
    return head


def _commit(head: Snapshot, additions: list[CommitOperationAdd], stale: list[str], message: str) -> Snapshot:
    """Commit on top of `head` and of nothing else, so that two pushes at once cannot interleave."""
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
        return replace(head, commit=ask(head.repo, request, writing=True).oid)
    except HubError as error:
        if error.status not in (409, 412):
            raise
    now = resolve(head.repo)  # an earlier try may have gone through, and only its answer been lost
    if all(_has(now, addition) for addition in additions) and not any(path in now.files for path in removed):
        return now
    raise BuildCError(f"Someone else changed {head.repo} during this push; run it again when they are done.")


def _has(snapshot: Snapshot, addition: CommitOperationAdd) -> bool:
    with addition.as_file() as content:
        return holds(snapshot.files.get(addition.path_in_repo), content.read())


def _require_intact(head: Snapshot, damaged: list[str]) -> None:
    if damaged:
        raise BuildCError(f"The hash of {some_of(damaged, 3)} in {head.repo} is not the local file's; push again.")


def _create_tag(head: Snapshot, tag: str) -> Snapshot:
    """Tag `head`, and return where the tag points: `exist_ok` hides one that was already elsewhere."""
    create = partial(HfApi().create_tag, head.repo, tag=tag, revision=head.commit, repo_type="dataset", exist_ok=True)
    ask(head.repo, create, writing=True)
    tagged = resolve(head.repo, tag)
    return head if tagged.commit == head.commit else tagged
