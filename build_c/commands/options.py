"""Options that several commands share, and the printing of `--json`."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from build_c.errors import UsageError
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, read_manifest

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Corruptions = Annotated[
    str | None,
    typer.Option(
        metavar="NAME,…",
        help="Names, composites (fog+motion_blur, fog:2+motion_blur:4), a family, benchmark, extra or all.",
    ),
]
Severities = Annotated[str | None, typer.Option(metavar="LIST", help="Like 1-5 or 1,3,5.")]


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False))


def find_manifest(name: str, revision: str | None = None) -> Manifest:
    """The manifest that an argument names: a file, a folder or a Hub repository."""
    path = Path(name).expanduser()
    if path.exists():
        return read_manifest(path / MANIFEST_NAME if path.is_dir() else path)
    if path.suffix == ".json" or not re.fullmatch(r"\w+://.*|\w[\w.-]*/[\w.-]+", name):
        raise UsageError(f"There is no manifest at {name}.")
    from build_c.hub.pull import fetch_manifest

    return fetch_manifest(name, revision)
