"""A dataset repository on the Hub: its name, and what one of its commits holds."""

import hashlib
import io
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import unquote

from huggingface_hub import HfApi, get_session
from huggingface_hub.errors import HFValidationError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, validate_repo_id  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

from build_c.errors import BuildCError, UsageError
from build_c.hub.failures import HubError, T, ask
from build_c.manifests.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES, Manifest, read_manifest

_TRIES = 3
_PATH = (
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)"
    r"(?:(?:@|/tree/|/blob/|/resolve/)(?P<revision>(?:refs/\w+/)?[^/]+))?"
    r"(?:/manifest\.json)?"
)


def parse_repository(text: str, revision: str | None = None) -> tuple[str, str | None]:
    """`ORG/NAME` and the revision, from that name, an `hf://datasets/` address or the repository's URL."""
    sites = rf"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|{re.escape(HfApi().endpoint)}/|hf://"
    match = re.fullmatch(rf"(?:(?:{sites})datasets/)?{_PATH}", text.strip().partition("?")[0].rstrip("/"))
    repo = match["repo"] if match else ""
    try:
        validate_repo_id(repo)
    except HFValidationError:
        raise UsageError(f"{text!r} does not name a dataset repository; write it as ORG/NAME.") from None
    named = unquote(match["revision"]) if match and match["revision"] else None
    if revision and named and revision != named:
        raise UsageError(f"Two revisions are named, {named!r} and {revision!r}; give one.")
    return repo, revision or named


@contextmanager
def without_its_bars() -> Iterator[None]:
    """The client would draw one for each file."""
    were_shown = not are_progress_bars_disabled()
    disable_progress_bars()
    try:
        yield
    finally:
        if were_shown:
            enable_progress_bars()


def holds(file: RepoFile | None, content: bytes | Path) -> bool:
    """Whether the Hub's hash of a file is that of `content`. Small files have only git's."""
    if file is None:
        return False
    git = hashlib.new("sha256" if len(file.blob_id) == 64 else "sha1", b"blob %d\0" % file.size)
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
        found = hashlib.file_digest(stream, "sha256" if file.lfs else lambda: git).hexdigest()
    return found == (file.lfs.sha256 if file.lfs else file.blob_id)


@dataclass(frozen=True)
class Snapshot:
    """One commit, so that a push by someone else cannot change the files halfway through reading them."""

    repo: str
    commit: str
    private: bool

    @cached_property
    def files(self) -> dict[str, RepoFile]:
        def listing() -> dict[str, RepoFile]:
            tree = HfApi().list_repo_tree(self.repo, recursive=True, revision=self.commit, repo_type="dataset")
            return {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

        return ask(self.repo, listing)

    @property
    def has_shards(self) -> bool:
        return any(path.startswith("data/") for path in self.files)

    @cached_property
    def manifest(self) -> Manifest:
        listed = self.files.get(MANIFEST_NAME)
        if listed is None:
            raise BuildCError(
                f"{self.repo} has no {MANIFEST_NAME} at this revision: "
                "it is not a build-c dataset, or a push to it is unfinished."
            )
        if listed.size > MAX_MANIFEST_BYTES:
            raise BuildCError(f"The manifest of {self.repo} is over the limit of {MAX_MANIFEST_BYTES // 10**6} MB.")
        with tempfile.TemporaryDirectory() as folder, without_its_bars():
            return self.download(MANIFEST_NAME, Path(folder), read_manifest)

    def download(self, path: str, folder: Path, read: Callable[[Path], T]) -> T:
        """Fetch a file into `folder`, again if it arrives damaged, and `read` it."""
        name, local = f"{path} in {self.repo}", folder / path
        fetch = partial(HfApi().hf_hub_download, self.repo, path, repo_type="dataset", revision=self.commit)
        for _ in range(_TRIES):
            ask(self.repo, partial(fetch, local_dir=folder, force_download=True))  # or it may keep the damaged copy
            if holds(self.files[path], local):
                try:
                    return read(local)
                except BuildCError as error:
                    raise BuildCError(str(error).replace(str(local), name)) from None
        raise HubError(f"{name} arrived damaged {_TRIES} times.")


def resolve(repo: str, revision: str | None = None) -> Snapshot:
    try:
        info = ask(repo, lambda: HfApi().dataset_info(repo, revision=revision, timeout=30))
    except HubError as error:
        if revision and error.status == 404:
            resolve(repo)  # fails if it is the repository that is missing
            raise HubError(f"{repo} has no such revision as {revision!r}.", 404) from None
        raise
    return Snapshot(repo, info.sha or revision or "main", bool(info.private))


def validate_card(repo: str, card: bytes) -> None:
    """Ask now what the Hub would otherwise say at the last commit.

    The client's `DatasetCard.validate` would send its own rewriting of the YAML, not the card.
    """

    def request() -> None:
        body = {"content": card.decode(), "repoType": "dataset"}
        response = get_session().post(f"{HfApi().endpoint}/api/validate-yaml", json=body, headers=build_hf_headers())
        hf_raise_for_status(response)

    try:
        ask(repo, request, writing=True)
    except HubError as error:
        if error.status != 400:
            raise
        raise BuildCError(f"Nothing was pushed, because the dataset's card is not accepted. {error}") from None
