"""The manifest that a user names: a file, a folder or a Hub repository."""

import re
from pathlib import Path

from build_c.errors import UsageError
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, read_manifest


def find_manifest(name: str, revision: str | None = None) -> Manifest:
    path = Path(name).expanduser()
    if path.exists():
        return read_manifest(path / MANIFEST_NAME if path.is_dir() else path)
    if path.suffix == ".json" or not re.fullmatch(r"\w+://.*|\w[\w.-]*/[\w.-]+(@.+)?", name):
        raise UsageError(f"There is no manifest at {name}.")
    from build_c.hub.pull import fetch_manifest  # the Hub's client is slow to import

    return fetch_manifest(name, revision)
