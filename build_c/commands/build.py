"""The commands that build a dataset: one per suite, `pack` and `reproduce`."""

import shlex
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm
from typer import Option
from typer.core import TyperCommand

from build_c.api.finding import find_manifest
from build_c.commands import options as o
from build_c.console import say
from build_c.errors import unknown_name
from build_c.manifests.dataset import open_dataset
from build_c.manifests.summary import headline, summary
from build_c.suites.catalogue import SUITES

_PACK = "pack"
_CARD = "The card"

Out = Annotated[Path | None, Option(metavar="DIR", help="Where to build. Default: a folder named after the suite.")]
PackedName = Annotated[
    str,
    Option("--as", metavar="NAME", help=", ".join(name for name, suite in SUITES.items() if suite.is_packed) + "."),
]


class _OwnOptionsOnly(TyperCommand):
    """Offers those of `build_suite`'s options that its suite takes; `pack` offers those of any packed set."""

    def __init__(self, name: str, *, params: list[Any], **rest: Any) -> None:
        suites = [suite for suite in SUITES.values() if suite.is_packed] if name == _PACK else [SUITES[name]]
        offered = {"as_json", *(option for suite in suites for option in suite.options)}
        offered |= {"packed"} if name == _PACK else set()
        super().__init__(name, params=[param for param in params if param.name in offered], **rest)


def build_suite(
    context: typer.Context,
    packed: PackedName,
    source: o.Source = None,
    out: Out = None,
    labels: o.Labels = None,
    annotations: o.Annotations = None,
    masks: o.Masks = None,
    clean: o.Clean = None,
    exif: o.Exif = None,
    label_column: o.LabelColumn = None,
    image_member: o.ImageMember = None,
    edition: o.Edition = None,
    split: o.Split = None,
    resolution: o.Resolution = None,
    recipe: o.Recipe = None,
    plugin: o.Plugin = None,
    corruptions: o.Corruptions = None,
    severities: o.Severities = None,
    noise_matrix: o.NoiseMatrix = None,
    styles: o.Styles = None,
    style_weights: o.StyleWeights = None,
    seed: o.Seed = 0,
    format: o.Format = None,
    limit: o.Limit = None,
    subset: o.Subset = None,
    shard_size: o.ShardSize = None,
    skip_bad: o.SkipBad = False,
    manifest_only: Annotated[
        bool, Option("--manifest-only", help="Write the card and manifest, and no shard.")
    ] = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    title: Annotated[str | None, Option(metavar="T", help="The dataset's name.", rich_help_panel=_CARD)] = None,
    license: Annotated[str | None, Option(metavar="L", help="Such as cc-by-4.0.", rich_help_panel=_CARD)] = None,
    author: Annotated[list[str] | None, Option(metavar="A", help="Repeatable.", rich_help_panel=_CARD)] = None,
    description: Annotated[Path | None, Option(metavar="F", help="A text file.", rich_help_panel=_CARD)] = None,
    as_json: o.Json = False,
) -> None:
    """Each option but `--as` and `--json` is an argument of `build_c.build` under the same name."""
    started, suite = time.monotonic(), str(context.command.name)
    if suite == _PACK and (suite := packed.lower()) not in (sets := [n for n in SUITES if SUITES[n].is_packed]):
        raise unknown_name("test set", packed, sets)
    from build_c.builders.build import build

    given = {name: value for name, value in context.params.items() if name not in ("packed", "as_json")}
    _report(build(suite, **given), started, as_json)


def reproduce(
    context: typer.Context,
    manifest: Annotated[str, typer.Argument(help="A manifest.json, its folder, or a Hub repository.")],
    source: o.Source = None,
    out: Out = None,
    corruptions: o.Corruptions = None,
    severities: o.Severities = None,
    revision: o.Revision = None,
    labels: o.Labels = None,
    annotations: o.Annotations = None,
    masks: o.Masks = None,
    clean: o.Clean = None,
    plugin: o.Plugin = None,
    noise_matrix: o.NoiseMatrix = None,
    styles: o.Styles = None,
    style_weights: o.StyleWeights = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
) -> None:
    """Rebuild all or part of a dataset from its manifest, and prove it identical."""
    from build_c.builders import build

    started, target = time.monotonic(), find_manifest(manifest, revision)
    given = {name: value for name, value in context.params.items() if name not in ("manifest", "revision", "as_json")}
    root = build.reproduce(target, **given)
    same = open_dataset(root).manifest.digest == target.digest
    say(f"Every {'' if same else 'other '}shard is identical to the manifest's.")
    _report(root, started, as_json)


def commands() -> typer.Typer:
    app = typer.Typer()
    texts = {name: suite.help for name, suite in SUITES.items() if not suite.is_packed}
    for name, text in (texts | {_PACK: "Freeze your copy of a shifted test set or a released benchmark."}).items():
        app.command(name, cls=_OwnOptionsOnly, help=text, rich_help_panel="Build")(build_suite)
    app.command(rich_help_panel="Build")(reproduce)
    return app


def _report(root: Path, started: float, as_json: bool) -> None:
    dataset = open_dataset(root)
    if as_json:
        o.print_json(summary(dataset))
        return
    folder = str(root.relative_to(Path.cwd()) if root.is_relative_to(Path.cwd()) else root)
    typed = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
    typer.echo(headline(dataset))
    typer.echo(f"took      {tqdm.format_interval(time.monotonic() - started)}")
    if not dataset.is_manifest_only:
        typer.echo(f"look at   {Path(folder, 'preview.jpg')}")
    typer.echo(f"next      build-c verify {typed}")
