"""The commands that build a dataset: one per suite, `pack` and `reproduce`."""

import shlex
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm

from build_c.api.finding import find_manifest
from build_c.commands.options import Json, shared, with_options
from build_c.commands.printing import example, print_json, running_users_code
from build_c.console import log
from build_c.errors import unknown_name
from build_c.manifests.dataset import open_dataset
from build_c.manifests.summary import headline, summary
from build_c.suites.catalogue import SUITES, locating_options
from build_c.suites.suite import Suite

_PACKED = {name: suite for name, suite in SUITES.items() if not suite.kind.computed}
_USUAL = {"source": "images", "annotations": "instances.json", "limit": "100"}  # for a suite's example


def commands() -> typer.Typer:
    app = typer.Typer()
    for suite in SUITES.values():
        if suite.kind.computed:
            command = with_options(shared(*suite.options))(partial(build, suite.name))
            app.command(suite.name, help=suite.help, epilog=_example(suite), rich_help_panel="Build")(command)
    app.command(
        "pack",
        rich_help_panel="Build",
        epilog=example("build-c pack --as imagenet-c --source ImageNet-C --clean val --out imagenet-c"),
    )(pack)
    app.command(
        "reproduce",
        rich_help_panel="Build",
        epilog=example("build-c reproduce my-lab/imagenet-c --source val --out imagenet-c"),
    )(reproduce)
    return app


def _example(suite: Suite) -> str:
    options = " ".join(f"--{name} {value}" for name, value in _USUAL.items() if name in suite.options)
    return example(f"build-c {suite.name} {options} --corruptions gaussian_noise --out {suite.out}")


def build(suite: str, *, as_json: Json = False, **options: Any) -> None:
    started = time.monotonic()
    from build_c.builders import build as building

    with running_users_code():
        root = building.build(suite, **options)
    _report(root, started, as_json)


@with_options(shared(*{option for suite in _PACKED.values() for option in suite.options}))
def pack(
    name: Annotated[str, typer.Option("--as", metavar="NAME", help=f"{', '.join(_PACKED)}.")],
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Freeze your copy of a shifted test set or a released benchmark."""
    if name.lower() not in _PACKED:
        raise unknown_name("test set", name, _PACKED)
    build(name, as_json=as_json, **options)


@with_options(shared(*locating_options(), "out", "corruptions", "severities", "revision", "workers", "scheduler"))
def reproduce(
    manifest: Annotated[str, typer.Argument(metavar="MANIFEST", help="A manifest, its folder, or a Hub repository.")],
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Rebuild all or part of a dataset from its manifest, and prove it identical."""
    started = time.monotonic()
    from build_c.builders import build as building

    target = find_manifest(manifest, options.pop("revision", None))
    with running_users_code():
        root = building.reproduce(target, **options)
    if open_dataset(root).manifest.digest == target.digest:
        log.info("Every shard is identical to the manifest's.")
    else:  # the build has named those of a network, whose bytes depend on the machine
        log.info("Every other shard is identical to the manifest's.")
    _report(root, started, as_json)


def _report(root: Path, started: float, as_json: bool) -> None:
    dataset = open_dataset(root)
    if as_json:
        print_json(summary(dataset))
        return
    folder = str(root.relative_to(Path.cwd()) if root.is_relative_to(Path.cwd()) else root)
    typed = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    typer.echo(headline(dataset))
    typer.echo(f"took      {tqdm.format_interval(time.monotonic() - started)}")
    if not dataset.is_manifest_only:
        typer.echo(f"look at   {Path(folder, 'preview.jpg')}")
    typer.echo(f"next      build-c verify {typed}")
