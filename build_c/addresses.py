"""The one rule that tells a local path from a remote address.

A name with a scheme, such as `hf://datasets/ORG/NAME`, is remote. So is `ORG/NAME`, unless a file or folder has that
name. Everything else is a local path. Another kind of store needs a class here, and a branch in `parse_url`.
"""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from build_c.errors import UsageError

_URL_START = r"[A-Za-z]\w+://|hf:|(?:www\.)?(?:huggingface|hf)\.co/"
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


Address = Path | HubAddress


def parse_address(name: str | os.PathLike[str], revision: str | None = None) -> Address:
    """Return the place of a dataset or its manifest: a local path, which may not exist, or a repository."""
    if isinstance(name, str) and (is_url(name) or _is_repo_id(name)):
        return parse_repository(name, revision)
    if revision is not None:
        raise UsageError(f"--revision is for a repository, but {name} is a local path.")
    return Path(name).expanduser()


def parse_repository(name: str, revision: str | None = None) -> HubAddress:
    """Parse a name that can only be a whole repository: `ORG/NAME`, or the URL of the repository or its manifest."""
    name = name.strip()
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

    hub = rf"hf://|(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|{re.escape(constants.ENDPOINT)}/"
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
    return UsageError(f"{name!r} is not a dataset repository on the Hub. Write it as hf://datasets/ORG/NAME.")
