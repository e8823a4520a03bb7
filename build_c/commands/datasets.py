"""The commands that make and share a dataset: one per suite, `pack`, `reproduce`, `push`, `pull` and `export`."""

import os
import shlex
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm

from build_c.api import datasets as api
from build_c.commands.common import Folder, Json, command, print_json, running_users_code
from build_c.console import format_size
from build_c.errors import unknown_name
from build_c.manifests.summary import headline, summary
from build_c.remote.lookup import find_dataset
from build_c.suites import SUITES, Suite, options_of_other_suites

app = typer.Typer()

Repository = Annotated[str, typer.Argument(metavar="REPO", help="ORG/NAME on the Hub, s3://… or gs://….")]

_PACKED = {name: suite for name, suite in SUITES.items() if not suite.kind.computed}
_PYTHON_ONLY = {"layout"}  # a layout can be registered only from Python
_EXAMPLE_VALUES = {
    "source": "photos",
    "images": "'val/**'",
    "annotations": "instances.json",
    "difficulty": "hard",
    "limit": "100",
    "corruptions": "gaussian_noise",
}


def build(suite: str, *, as_json: Json = False, **options: Any) -> None:
    started = time.monotonic()
    with running_users_code():
        root = api.build(suite, **options)
    _print_dataset(root, started, as_json)


def _add_build_command(suite: Suite) -> None:
    hidden = _PYTHON_ONLY | options_of_other_suites(suite)
    flags = " ".join(f"--{name} {value}" for name, value in _EXAMPLE_VALUES.items() if name not in hidden)
    example = f"build-c {suite.name} {flags} --out {suite.out}"
    register = command(app, suite.name, api.build, "Build", example, without=hidden, help=suite.help)
    register(partial(build, suite.name))


for _suite in SUITES.values():
    if _suite.kind.computed:
        _add_build_command(_suite)


@command(
    app,
    "pack",
    api.build,
    "Build",
    "build-c pack --as imagenet-c --source ImageNet-C --clean val --out imagenet-c",
    without=_PYTHON_ONLY | options_of_other_suites(*_PACKED.values()),
    help="Freeze your copy of a shifted test set or a released benchmark.",
)
def pack(
    name: Annotated[str, typer.Option("--as", metavar="NAME", help=f"{', '.join(_PACKED)}.")],
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    if name.lower() not in _PACKED:
        raise unknown_name("test set", name, _PACKED)
    build(name, as_json=as_json, **options)


@command(app, "reproduce", api.reproduce, "Build", "build-c reproduce my-lab/imagenet-c --source val --out imagenet-c")
def reproduce(
    manifest: Annotated[str, typer.Argument(metavar="MANIFEST", help="A manifest, its folder, or its address.")],
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    started = time.monotonic()
    with running_users_code():
        root = api.reproduce(manifest, **options)
    _print_dataset(root, started, as_json)


def _print_dataset(root: Path | str, started: float, as_json: bool) -> None:
    dataset = find_dataset(root)
    if as_json:
        print_json(summary(dataset))
        return
    is_below = isinstance(root, Path) and root.is_relative_to(Path.cwd())
    folder = os.path.relpath(root) if is_below else str(root)
    argument = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    typer.echo(headline(dataset))
    typer.echo(f"took      {tqdm.format_interval(time.monotonic() - started)}")
    if not dataset.is_manifest_only:
        typer.echo(f"look at   {folder}/preview.jpg")
    typer.echo(f"next      build-c verify {argument}")


@command(app, "push", api.push, "Share", "build-c push imagenet-c my-lab/imagenet-c --manifest-only")
def push(folder: Folder, repo: Repository, *, as_json: Json = False, **options: Any) -> None:
    pushed, dry_run = api.push(folder, repo, **options), "dry_run" in options
    if as_json:
        print_json(asdict(pushed))
        return
    if dry_run:
        for path, size in pushed.files.items():
            typer.echo(f"{size:>15,}  {path}")
    access = {True: " (private)", False: " (public)", None: ""}[pushed.private]
    typer.echo(
        f"{'Would push' if dry_run else 'Pushed'} {len(pushed.files):,} files ({format_size(pushed.bytes)}) "
        f"to {pushed.repo}{access}, tagged {pushed.tag}"
    )


@command(app, "pull", api.pull, "Share", "build-c pull my-lab/imagenet-c --out imagenet-c --severities 5")
def pull(repo: Repository, *, as_json: Json = False, **options: Any) -> None:
    pulled = api.pull(repo, **options)
    if as_json:
        print_json(asdict(pulled))
        return
    typer.echo(
        f"Fetched {pulled.shards:,} shards ({format_size(pulled.bytes)}) from {pulled.repo}; "
        f"{options['out']} holds {len(pulled.variants):,} variants of {pulled.digest}"
    )


@command(app, "export", api.export, "Share", "build-c export imagenet-c --out ImageNet-C")
def export(folder: Folder, **options: Any) -> None:
    api.export(folder, **options)
