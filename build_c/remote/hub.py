"""Reading a dataset repository on the Hub: the files of one commit, and verified downloads."""

import hashlib
import io
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from huggingface_hub import HfApi
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from build_c.console import format_size, progress_bar
from build_c.errors import BuildCError, some_of
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES, Manifest, Shard, read_manifest
from build_c.remote.failures import HubError, with_retries

T = TypeVar("T")

DOWNLOAD_PREFIX = "incoming-"  # of the temporary folders of downloads
_DOWNLOAD_ATTEMPTS = 3
_DOWNLOAD_THREADS = 8


@dataclass(frozen=True)
class Snapshot:
    """One commit of a repository. Someone else's push cannot change its files while we read them."""

    repo: str
    commit: str
    private: bool

    @cached_property
    def files(self) -> dict[str, RepoFile]:
        def list_files() -> dict[str, RepoFile]:
            tree = HfApi().list_repo_tree(self.repo, recursive=True, revision=self.commit, repo_type="dataset")
            return {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

        return with_retries(self.repo, list_files)

    @property
    def data_paths(self) -> list[str]:
        return [path for path in self.files if path.startswith("data/")]

    @cached_property
    def manifest(self) -> Manifest:
        file = self.files.get(MANIFEST_NAME)
        if file is None:
            raise BuildCError(
                f"{self.repo} has no {MANIFEST_NAME} at this revision. "
                "It is not a build-c dataset, or a push to it is unfinished."
            )
        if file.size > MAX_MANIFEST_BYTES:
            raise BuildCError(f"The manifest of {self.repo} is over the limit of {MAX_MANIFEST_BYTES // 10**6} MB.")
        with tempfile.TemporaryDirectory() as folder, no_client_progress_bars():
            return self.download(MANIFEST_NAME, Path(folder), read_manifest)

    def has(self, path: str, content: bytes | Path) -> bool:
        """Return whether the file at `path` has this content, by comparing hashes. Small files have only git's hash."""
        file = self.files.get(path)
        if file is None:
            return False
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            if file.lfs:
                return hashlib.file_digest(stream, "sha256").hexdigest() == file.lfs.sha256
            git_hash = hashlib.new("sha256" if len(file.blob_id) == 64 else "sha1", b"blob %d\0" % file.size)
            return hashlib.file_digest(stream, lambda: git_hash).hexdigest() == file.blob_id

    def download(self, path: str, folder: Path, read: Callable[[Path], T]) -> T:
        """Download a file into `folder` and `read` it. If it arrives damaged, download it again."""
        local, remote = folder / path, f"{path} in {self.repo}"
        request = partial(
            HfApi().hf_hub_download,
            self.repo,
            path,
            repo_type="dataset",
            revision=self.commit,
            local_dir=folder,
            force_download=True,  # or the client may keep a damaged copy
        )
        for _ in range(_DOWNLOAD_ATTEMPTS):
            with_retries(self.repo, request)
            if self.has(path, local):
                try:
                    return read(local)
                except BuildCError as error:
                    raise BuildCError(error.message.replace(str(local), remote)) from None
        raise HubError(f"{remote} arrived damaged {_DOWNLOAD_ATTEMPTS} times.")


def resolve(repo: str, revision: str | None = None) -> Snapshot:
    """Return the commit that a branch or tag points to now."""
    try:
        info = with_retries(repo, lambda: HfApi().dataset_info(repo, revision=revision, timeout=30))
    except HubError as error:
        if revision and error.status == 404:
            resolve(repo)  # this fails if the whole repository is missing
            raise HubError(f"{repo} has no revision {revision!r}.", 404) from None
        raise
    return Snapshot(repo, info.sha or revision or "main", bool(info.private))


def check_downloadable(snapshot: Snapshot, shards: Sequence[Shard], root: Path) -> None:
    """Check before any download that the repository has these shards, and that `root` has room for them."""
    repo = snapshot.repo
    if shards and not snapshot.data_paths:
        raise BuildCError(
            f"{repo} holds a manifest but no images. "
            f"Rebuild them with `build-c reproduce {repo} --source SOURCE --out DIR`."
        )
    if missing := [shard.path for shard in shards if shard.path not in snapshot.files]:
        raise BuildCError(f"{repo} lacks {some_of(missing)}, which its manifest lists.")
    for shard in shards:
        file = snapshot.files[shard.path]
        if file.size != shard.size or (file.lfs and file.lfs.sha256 != shard.sha256):
            raise BuildCError(f"{shard.path} in {repo} is not the file that its manifest describes.")
    needed, free = sum(shard.size for shard in shards), shutil.disk_usage(root).free
    if needed > free:
        raise BuildCError(f"The download needs {format_size(needed)}, but {root} has {format_size(free)} free.")


def download_shards(snapshot: Snapshot, dataset: Dataset, shards: Sequence[Shard], scratch: Path) -> None:
    """Download shards into `scratch`, which is on the dataset's file system. Each moves in once it is verified."""
    with (
        tempfile.TemporaryDirectory(prefix=DOWNLOAD_PREFIX, dir=scratch) as incoming,
        no_client_progress_bars(),
        progress_bar("Downloading", sum(shard.size for shard in shards), "B", delay=1) as bar,
    ):
        pool = ThreadPoolExecutor(_DOWNLOAD_THREADS)
        try:
            jobs = {pool.submit(_download_shard, snapshot, dataset, shard, Path(incoming)): shard for shard in shards}
            for job in as_completed(jobs):
                job.result()
                bar.update(jobs[job].size)
        finally:
            pool.shutdown(cancel_futures=True)


def _download_shard(snapshot: Snapshot, dataset: Dataset, shard: Shard, incoming: Path) -> None:
    reader = replace(dataset, root=incoming).reader(shard)
    snapshot.download(shard.path, incoming, lambda _: reader.keys)  # listing the keys checks the hash and the names
    path = dataset.root / shard.path
    path.parent.mkdir(parents=True, exist_ok=True)
    (incoming / shard.path).replace(path)


@contextmanager
def no_client_progress_bars() -> Iterator[None]:
    """Hide the Hub client's progress bars. It would draw one for each file."""
    were_enabled = not are_progress_bars_disabled()
    disable_progress_bars()
    try:
        yield
    finally:
        if were_enabled:
            enable_progress_bars()
