"""A dataset repository on the Hugging Face Hub, as a store.

Files are uploaded first, and committed later in batches. Each commit names its parent, so two jobs cannot mix.
"""

import hashlib
import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_session
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from build_c.console import format_size, log, warn
from build_c.errors import BuildCError
from build_c.manifests.dataset import WORK_FOLDER
from build_c.manifests.layouts import StoredFile
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.remote.failures import RemoteError
from build_c.remote.hub_requests import HubRequests
from build_c.remote.store import DATA_FOLDERS, UNFINISHED_NAME, Snapshot, Store, changed_meanwhile

# The Hub's limits.
MAX_FILES = 100_000
MAX_FILES_IN_A_FOLDER = 10_000
FILES_PER_COMMIT = 100
COMMITS_PER_HOUR = 128
FREE_PRIVATE_STORAGE = 100 * 10**9

_SMALL_FILES = 20  # room for the card and its companions
_PLANNED_COMMITS = 80  # a job commits less than a full batch if it then needs no more than this
_Operation = CommitOperationAdd | CommitOperationDelete


@dataclass
class Commit(Snapshot):
    """One commit. Someone else's push cannot change its files while we read them."""

    store: "Hub"
    commit: str
    private: bool
    gated: bool

    @cached_property
    def files(self) -> dict[str, RepoFile]:
        return self._list(recursive=True)

    @cached_property
    def _top_files(self) -> dict[str, RepoFile]:
        return self._list(recursive=False)

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {path: file.size for path, file in self.files.items()}

    @cached_property
    def top_sizes(self) -> dict[str, int]:
        return {path: file.size for path, file in self._top_files.items()}

    def _get(self, path: str, folder: Path) -> None:
        request = partial(
            HfApi().hf_hub_download,
            self.store.name,
            path,
            repo_type="dataset",
            revision=self.commit,
            local_dir=folder,
            force_download=True,  # or the client may keep a damaged copy
        )
        with _no_client_progress_bars():
            self.store.requests.send(request)

    def recorded_sha256(self, path: str, local: Path | None) -> str | None:
        """A small file has only git's hash. Once we have seen its content, we know both."""
        file = (self.files if "/" in path else self._top_files)[path]
        if file.lfs:
            return file.lfs.sha256
        known = self.store.sha256_of_blob
        if local and file.blob_id not in known:
            content = local.read_bytes()
            if _blob_id(content, "sha256" if len(file.blob_id) == 64 else "sha1") != file.blob_id:
                return f"that of git's object {file.blob_id}"
            known[file.blob_id] = hashlib.sha256(content).hexdigest()
        return known.get(file.blob_id)

    def _list(self, *, recursive: bool) -> dict[str, RepoFile]:
        def request() -> dict[str, RepoFile]:
            name = self.store.name
            tree = HfApi().list_repo_tree(name, recursive=recursive, revision=self.commit, repo_type="dataset")
            return {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

        return self.store.requests.send(request)


class Hub(Store):
    has_history = True
    _head: Commit  # the parent of the next commit

    def __init__(self, repo: str) -> None:
        self.name, self.url, self.requests = repo, f"hf://datasets/{repo}", HubRequests(repo)
        self.sha256_of_blob: dict[str, str] = {}
        self._queue: list[_Operation] = []
        self._smallest_commit = FILES_PER_COMMIT
        self._is_removing = False

    def open(self, revision: str | None = None) -> Commit:
        try:
            info = self.requests.send(lambda: HfApi().dataset_info(self.name, revision=revision, timeout=30))
        except RemoteError as error:
            if revision and error.status == 404:
                self.open()  # this fails if the whole repository is missing
                raise RemoteError(f"{self.name} has no revision {revision!r}.", 404) from None
            raise
        return Commit(self, info.sha or revision or "main", bool(info.private), bool(info.gated))

    def check_access(self, head: Snapshot | None, *, public: bool) -> None:
        if head and not head.private and not public:
            raise BuildCError(f"{self.name} is public. Add --public to publish there, or choose another repository.")

    def check_paths(self, paths: Collection[str]) -> None:
        names = {path.rsplit("/", depth)[0] for path in paths for depth in range(path.count("/"))}
        fullest, most = (Counter(name.rpartition("/")[0] for name in names).most_common(1) or [("", 0)])[0]
        advice = "Use a bucket, share only the manifest, or build fewer variants. For shards, raise --shard-size."
        if len(paths) + _SMALL_FILES > MAX_FILES:
            raise BuildCError(f"The Hub takes {MAX_FILES:,} files, and this dataset has {len(paths):,}. {advice}")
        if most > MAX_FILES_IN_A_FOLDER:
            raise BuildCError(
                f"The Hub takes {MAX_FILES_IN_A_FOLDER:,} files a folder, and {fullest} has {most:,}. {advice}"
            )
        if forbidden := next((name for name in names if name.endswith(("/.git", "/.cache/huggingface"))), None):
            raise BuildCError(f"The Hub does not take {forbidden}. Remove it from the source, or use a bucket.")

    def check_card(self, card: bytes) -> None:
        """Let the Hub check the card now. Otherwise it would refuse a bad one only at the last commit."""

        def request() -> None:
            # The client's `DatasetCard.validate` would send its own rewritten YAML, not this card.
            body = {"content": card.decode(), "repoType": "dataset"}
            url = f"{HfApi().endpoint}/api/validate-yaml"
            hf_raise_for_status(get_session().post(url, json=body, headers=build_hf_headers()))

        try:
            self.requests.send(request, writing=True)
        except RemoteError as error:
            if error.status == 413:
                raise BuildCError(
                    f"The card is too large for the Hub, at {format_size(len(card))}. Shorten it."
                ) from None
            if error.status == 400:
                raise BuildCError(f"The Hub does not accept the card. {error.message}") from None
            raise

    def prepare(self, files: int, size: int, *, public: bool) -> Commit:
        if not self.find():
            self._create(partial(HfApi().create_repo, self.name, repo_type="dataset", private=not public))
        self._head = self.open()
        self._smallest_commit = min(FILES_PER_COMMIT, math.ceil(files / _PLANNED_COMMITS))
        if (commits := math.ceil(files / FILES_PER_COMMIT)) > COMMITS_PER_HOUR:
            log.info(
                f"This needs {commits:,} commits. The Hub may allow only {COMMITS_PER_HOUR} an hour, and we then wait."
            )
        if self._head.private and size and (needed := size + sum(self._head.sizes.values())) > FREE_PRIVATE_STORAGE:
            warn(
                f"With its history, {self.name} will need at least {format_size(needed)} of private storage. "
                f"A free account has {format_size(FREE_PRIVATE_STORAGE)}. --manifest-only needs almost none."
            )
        return self._head

    def gate(self) -> None:
        if not self._head.gated:
            request = partial(HfApi().update_repo_settings, self.name, gated="auto", repo_type="dataset")
            self.requests.send(request, writing=True)
            if not self.open().gated:
                raise BuildCError(
                    f"No image was sent, because the Hub did not gate {self.name}. Gate it in its settings."
                )

    def remove(self, paths: Collection[str], *, or_all: bool = False) -> None:
        """Removing a file takes as much of a commit as adding one, and so does removing a whole folder."""
        if or_all and len(paths) >= FILES_PER_COMMIT:
            paths = {path.partition("/")[0] + "/" for path in paths}
            self._smallest_commit = FILES_PER_COMMIT  # the unchanged files come again, and `prepare` did not count them
        self._queue += map(CommitOperationDelete, sorted(paths))
        self._is_removing = or_all and bool(paths)

    def put(self, root: Path, files: Sequence[StoredFile]) -> None:
        for start in range(0, len(files), FILES_PER_COMMIT):
            request = partial(self._upload, root, files[start : start + FILES_PER_COMMIT])
            self._queue += self.requests.send(request, writing=True)
            if not self._is_removing:  # an earlier dataset stays in place until all of the new one has arrived
                self._commit_queue(self._smallest_commit)

    def flush(self) -> None:
        self._commit_queue(1)
        self._is_removing = False

    def publish(
        self, head: Snapshot, root: Path, files: Sequence[StoredFile], removed: Sequence[str], message: str
    ) -> None:
        assert isinstance(head, Commit)
        self._head = head
        gone = {f"{WORK_FOLDER}/" if path.startswith(f"{WORK_FOLDER}/") else path for path in removed}
        self.put(root, files[:-_SMALL_FILES])  # a layout may have one for each variant
        self.flush()
        additions = self.requests.send(partial(self._upload, root, files[-_SMALL_FILES:]), writing=True)
        self._commit([*map(CommitOperationDelete, sorted(gone)), *additions], message)

    def tag(self, head: Snapshot, tag: str) -> Snapshot:
        if tagged := self.find(tag):
            return tagged
        self._create(partial(HfApi().create_tag, self.name, tag=tag, revision=head.commit, repo_type="dataset"), tag)
        tagged = self.open(tag)
        return head if tagged.commit == head.commit else tagged

    def keep(self, head: Snapshot, tag: str) -> None:
        if all(shard.path in head.sizes for shard in head.dataset.shards):  # a tag is forever, so it must be whole
            self.tag(head, tag)

    def _create(self, create: Callable[[], object], revision: str | None = None) -> None:
        """Create the repository or a tag. The client's `exist_ok` would take any 409 for success."""

        def request() -> None:
            try:
                create()
            except HfHubHTTPError:
                if not self.find(revision):
                    raise

        self.requests.send(request, writing=True)

    def _upload(self, root: Path, files: Sequence[StoredFile]) -> list[CommitOperationAdd]:
        """Upload the large files. Small ones travel in the commit, so they are read now."""
        # Each attempt needs new operations: the client skips one that it has seen, even if the upload failed.
        additions = [CommitOperationAdd(file.path, root / file.path) for file in files]
        with _no_client_progress_bars():
            HfApi().preupload_lfs_files(self.name, additions, repo_type="dataset")
        for addition in additions:
            if isinstance(addition.path_or_fileobj, str):
                addition.path_or_fileobj = content = Path(addition.path_or_fileobj).read_bytes()
                self.sha256_of_blob[_blob_id(content)] = hashlib.sha256(content).hexdigest()
        return additions

    def _commit_queue(self, smallest: int) -> None:
        while len(self._queue) >= max(1, smallest):
            batch = {each.path_in_repo + type(each).__name__: each for each in self._queue[:FILES_PER_COMMIT]}
            self._commit(list(batch.values()), f"Write {len(batch)} files of an unfinished dataset")
            del self._queue[:FILES_PER_COMMIT]

    def _commit(self, operations: list[_Operation], message: str) -> None:
        paths = tuple(operation.path_in_repo for operation in operations)
        folders = tuple(path for path in paths if path.endswith("/"))
        while True:
            parent = self._head
            request = partial(
                HfApi().create_commit,
                self.name,
                operations,
                commit_message=message,
                repo_type="dataset",
                parent_commit=parent.commit,
            )
            try:
                self._head = replace(parent, commit=self.requests.send(request, writing=True).oid)
                return
            except RemoteError as error:
                if error.status != 412 or self.open().commit == parent.commit:
                    raise
            # The branch was moved by an attempt whose answer was lost, by an edit of the card, or by another job.
            self._head = self.open()
            before, after = ({path: file.blob_id for path, file in each.files.items()} for each in (parent, self._head))
            changed = {path for path, _ in before.items() ^ after.items()}
            ours = {path for path in changed if path in paths or path.startswith(folders)}
            if any(path.startswith((*DATA_FOLDERS, MANIFEST_NAME, UNFINISHED_NAME)) for path in changed - ours):
                raise changed_meanwhile(self)
            if ours:  # the caller checks the result
                return


def _blob_id(content: bytes, algorithm: str = "sha1") -> str:
    return hashlib.new(algorithm, b"blob %d\0" % len(content) + content).hexdigest()


_quiet_lock = threading.Lock()
_quiet_users: list[bool] = []  # for each, whether the bars were off when it began


@contextmanager
def _no_client_progress_bars() -> Iterator[None]:
    """Hide the client's bars, which it would draw for each file. The switch is global, and threads share it."""
    with _quiet_lock:
        _quiet_users.append(are_progress_bars_disabled())
        disable_progress_bars()
    try:
        yield
    finally:
        with _quiet_lock:
            if not _quiet_users.pop():
                enable_progress_bars()
