"""A folder in an S3 or Google Cloud bucket, as a store. It has the same files as a local folder.

Each object carries its SHA-256 as metadata, so that a rerun need not download it. A bucket has no history, so a
dataset is copied to `revisions/<tag>/` before it is replaced.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import fsspec

from build_c.addresses import BucketAddress
from build_c.errors import UsageError
from build_c.manifests.dataset import WORK_FOLDER
from build_c.manifests.layouts import StoredFile
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.remote.failures import Failure, RemoteError, Requests, one_line
from build_c.remote.store import UNFINISHED_NAME, Snapshot, Store, in_threads, tag_name

_REVISIONS = "revisions/"
_STATUS_OF_ERROR = {PermissionError: 403, FileNotFoundError: 404}  # gcsfs raises these without the response
_BAD_CREDENTIALS = ("Credential", "Token", "SSO", "Profile", "AccessKey", "Signature", "RefreshError")


class BucketRequests(Requests):
    advice_if_offline = "the endpoint may be wrong"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.service = name

    def parse(self, error: BaseException) -> Failure:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if isinstance(response, dict):  # botocore's, which s3fs wraps in an OSError
            details, http = response.get("Error", {}), response.get("ResponseMetadata", {})
            code, headers = str(details.get("Code", "")), http.get("HTTPHeaders", {})
            return Failure(error, one_line(details.get("Message") or code), http.get("HTTPStatusCode"), code, headers)
        name, reason = type(error).__name__, one_line(str(error))
        if any(word in name for word in _BAD_CREDENTIALS) or "Invalid Credentials" in reason:
            return Failure(error, reason, 401)
        if isinstance(error, OSError) and not error.errno:
            return Failure(error, reason, 403 if reason.startswith("Forbidden") else _STATUS_OF_ERROR.get(type(error)))
        return Failure(error, reason, 400 if isinstance(error, ValueError) else getattr(error, "code", None))

    def explain(self, failure: Failure, *, writing: bool) -> str | None:
        name, reason = self.name, failure.reason
        if failure.status == 401 or any(word in failure.code for word in _BAD_CREDENTIALS):
            return f"The credentials for {name} are missing, wrong or expired ({reason}). Log in, and run this again."
        if failure.status == 403:
            action = "write there, or the bucket is full" if writing else "read there"
            return f"No access to {name} ({reason}). Your credentials have expired or may not {action}."
        if failure.code == "NoSuchBucket" or (failure.status == 404 and writing):
            return f"The bucket of {name} does not exist. Create it first."
        return None


@dataclass
class Listing(Snapshot):
    """The files in a folder of the bucket. Unlike a commit, they may change while we read them."""

    store: "Bucket"
    folder: str
    commit = private = None

    @cached_property
    def top_sizes(self) -> dict[str, int]:
        return self._list(lambda: self.store.fs.ls(self.folder, detail=True))

    @cached_property
    def sizes(self) -> dict[str, int]:
        found = self._list(lambda: list(self.store.fs.find(self.folder, detail=True).values()))
        return {path: size for path, size in found.items() if not path.startswith(_REVISIONS)}

    def _get(self, path: str, folder: Path) -> None:
        try:
            self.store.requests.send(partial(self.store.fs.get_file, f"{self.folder}/{path}", str(folder / path)))
        except RemoteError as error:
            raise RemoteError(f"{self.store.name} lacks {path}.", 404) if error.status == 404 else error from None

    def recorded_sha256(self, path: str, local: Path | None) -> str | None:
        def request() -> str | None:
            try:
                return self.store.fs.getxattr(f"{self.folder}/{path}", "sha256")  # type: ignore[no-any-return]
            except KeyError:  # another program wrote it
                return None

        return self.store.requests.send(request)

    def _list(self, request: Callable[[], list[dict[str, Any]]]) -> dict[str, int]:
        try:
            entries = self.store.requests.send(request)
        except RemoteError as error:
            if error.status != 404:
                raise
            entries = []  # a folder without files does not exist
        files = (entry for entry in entries if entry["type"] == "file" and not entry["name"].endswith("/"))
        return {entry["name"].removeprefix(f"{self.folder}/"): entry["size"] for entry in files}


class Bucket(Store):
    has_history = False

    def __init__(self, address: BucketAddress) -> None:
        self._address, self._folder = address, address.path
        self.name = self.url = f"{address.scheme}://{address.path}"
        self.requests = BucketRequests(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's workers connect with their own credentials."""
        return Bucket, (self._address,)

    @cached_property
    def fs(self) -> Any:
        scheme = self._address.scheme
        try:
            kind = fsspec.get_filesystem_class(scheme)
        except ImportError:
            raise UsageError(f"{self.name} needs more packages: install build-c with its [{scheme}] extra.") from None
        # A cached client would have old credentials, and a cached listing old files.
        return self.requests.send(partial(kind, skip_instance_cache=True, use_listings_cache=False))

    def open(self, revision: str | None = None) -> Listing:
        head = Listing(self, self._folder)
        if not revision:
            return head
        kept = Listing(self, f"{self._folder}/{_REVISIONS}{revision}")
        if MANIFEST_NAME in kept.top_sizes:
            return kept
        if MANIFEST_NAME in head.top_sizes and tag_name(head.dataset) == revision:
            return head
        raise RemoteError(f"{self.name} has no revision {revision!r}.", 404)

    def check_access(self, head: Snapshot | None, *, public: bool) -> None:
        if public:
            raise UsageError(f"--public is for the Hub. The bucket's own settings decide who can read {self.name}.")

    def prepare(self, files: int, size: int, *, public: bool) -> Listing:
        return self.open()

    def remove(self, paths: Collection[str], *, or_all: bool = False) -> None:
        # `rm` would take a name with brackets for a pattern, and would hide a refusal.
        list(in_threads(lambda path: self._write(self.fs.rm_file, f"{self._folder}/{path}"), paths))

    def put(self, root: Path, files: Sequence[StoredFile]) -> None:
        list(in_threads(lambda file: self.put_file(root / file.path, file), files))

    def put_file(self, local: Path, file: StoredFile) -> None:
        """The server checks what arrives against a checksum. For S3, the client sends one by default."""
        metadata = {"sha256": file.sha256}
        options: dict[str, dict[str, object]] = {
            "s3": {"Metadata": metadata},
            "gs": {"metadata": metadata, "consistency": "md5"},
        }
        self._write(self.fs.put_file, str(local), f"{self._folder}/{file.path}", **options[self._address.scheme])

    def publish(
        self, head: Snapshot, root: Path, files: Sequence[StoredFile], removed: Sequence[str], message: str
    ) -> None:
        self.put(root, files[:-1])
        self.put(root, files[-1:])
        self.remove(removed[:-1])
        self.remove(removed[-1:])

    def tag(self, head: Snapshot, tag: str) -> Snapshot:
        return head  # `open` knows the tag of the latest dataset from its manifest

    def keep(self, head: Snapshot, tag: str) -> None:
        kept = Listing(self, f"{self._folder}/{_REVISIONS}{tag}")
        if MANIFEST_NAME in kept.top_sizes:
            return

        def copy(path: str) -> None:
            self._write(self.fs.cp_file, f"{self._folder}/{path}", f"{kept.folder}/{path}")

        skipped = (MANIFEST_NAME, UNFINISHED_NAME, f"{WORK_FOLDER}/")
        list(in_threads(copy, [path for path in head.sizes if not path.startswith(skipped) and path not in kept.sizes]))
        copy(MANIFEST_NAME)

    def _write(self, function: Callable[..., object], *arguments: str, **options: object) -> None:
        self.requests.send(partial(function, *arguments, **options), writing=True)
