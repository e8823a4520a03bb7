"""The one rule that tells a local path from a remote address.

A name with a scheme, such as `hf://datasets/ORG/NAME` or `s3://BUCKET/NAME`, is remote. So is `ORG/NAME`, unless a
file or folder has that name or it follows --out. Everything else is a local path.
"""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from build_c.errors import UsageError

_URL_START = r"[A-Za-z][\w+.-]+:/|hf:|(?:www\.)?(?:huggingface|hf)\.co/"  # `Path` turns `s3://` into `s3:/`
_BUCKET = r"(?P<scheme>(?i:s3|gs))://?(?P<path>[\w.-]+(?:/[^*?\[]*)?)"
_REPO_ID = r"\w[\w.-]*/\w[\w.-]*"
_IN_A_REPO = (
    rf"(?P<repo>{_REPO_ID})"
    r"(?:(?:@|/tree/|/blob/|/resolve/)(?P<revision>(?:refs/\w+/)?[^/]+))?"
    r"(?:/(?P<path>.+))?"
)


@dataclass(frozen=True)
class HubAddress:
    """A dataset repository on the Hugging Face Hub. `path` is a file or folder in it, or empty for all of it."""

    repo: str
    revision: str | None = None
    path: str = ""


@dataclass(frozen=True)
class BucketAddress:
    """A folder in a bucket. `path` starts with the bucket's name."""

    scheme: str
    path: str
    revision: str | None = None


RemoteAddress = HubAddress | BucketAddress


def parse_address(name: str | os.PathLike[str], revision: str | None = None) -> Path | RemoteAddress:
    """Return the place of a dataset or its manifest: a local path, which may not exist, or a remote."""
    if is_url(os.fspath(name)) or (isinstance(name, str) and _is_repo_id(name)):
        return parse_remote(os.fspath(name), revision)
    if revision is not None:
        raise UsageError(f"--revision is for a repository, but {name} is a local path.")
    return Path(name).expanduser()


def parse_remote(name: str, revision: str | None = None) -> RemoteAddress:
    """Parse a name that can only be a whole remote dataset: `ORG/NAME`, or the URL of the dataset or its manifest."""
    name = name.strip()
    if bucket := re.fullmatch(_BUCKET, name):
        parts = [part for part in bucket["path"].removesuffix("/manifest.json").split("/") if part]
        return BucketAddress(bucket["scheme"].lower(), "/".join(parts), revision)
    address = parse_url(name) if is_url(name) else _parse_hub_path(name, name)
    if address.path not in ("", "manifest.json"):
        raise _not_a_repository(name)
    if revision and address.revision and revision != address.revision:
        raise UsageError(f"Two revisions are given, {address.revision!r} and {revision!r}. Give only one.")
    return replace(address, revision=revision or address.revision, path="")


def is_url(name: str) -> bool:
    """Return whether a name starts with a scheme or with the Hub's host name."""
    return bool(re.match(_URL_START, name))


def parse_url(url: str) -> HubAddress:
    """Parse `hf://datasets/ORG/NAME[@REVISION][/PATH]`, or the web address of the same place."""
    from huggingface_hub import constants  # local paths do not need the Hub's client

    hub = rf"hf://?|(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|{re.escape(constants.ENDPOINT)}/"
    if match := re.match(rf"(?:{hub})datasets/", url):
        return _parse_hub_path(url[match.end() :].partition("?")[0], url)
    raise _not_a_repository(url)


def _is_repo_id(name: str) -> bool:
    fits = re.fullmatch(rf"{_REPO_ID}(@.+)?", name) and not name.endswith(".json")
    return bool(fits) and not Path(name).exists()


def _parse_hub_path(text: str, typed: str) -> HubAddress:
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    match = re.fullmatch(_IN_A_REPO, text.rstrip("/"))
    if not match:
        raise _not_a_repository(typed)
    try:
        validate_repo_id(match["repo"])
    except HFValidationError:
        raise _not_a_repository(typed) from None
    revision = unquote(match["revision"]) if match["revision"] else None
    return HubAddress(match["repo"], revision, match["path"] or "")


def _not_a_repository(name: str) -> UsageError:
    return UsageError(
        f"{name!r} is no address of a dataset. Write hf://datasets/ORG/NAME, s3://BUCKET/NAME or gs://BUCKET/NAME."
    )
