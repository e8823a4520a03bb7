"""The commands that describe a recipe or a dataset: `list`, `preview`, `info` and `verify`."""

import json
from dataclasses import asdict
from typing import Annotated, Any

import typer

from build_c.api import inspection as api
from build_c.commands.common import Json, command, print_json, running_users_code
from build_c.manifests.summary import details
from build_c.remote.lookup import find_dataset

app = typer.Typer()

Dataset = Annotated[str, typer.Argument(metavar="DIR", help="A dataset's folder, repository or bucket.")]


@command(app, "list", api.list_corruptions, "Inspect", "build-c list --recipe mnist")
def list_corruptions(*, as_json: Json = False, **options: Any) -> None:
    with running_users_code():
        corruptions = api.list_corruptions(**options)
    if as_json:
        print_json(corruptions)
        return
    width = max(len(each["name"]) for each in corruptions) + 2
    typer.echo(f"{'corruption':{width}}{'group':12}{'family':9}{'severities':12}{'by default':12}parameters")
    for each in corruptions:
        severities, default = (",".join(map(str, each[key])) for key in ("severities", "default_severities"))
        start = f"{each['name']:{width}}{each['group']:12}{each['family'] or '':9}{severities:12}{default:12}"
        parameters = [f"{name} = {json.dumps(values)}" for name, values in each["strengths"].items()]
        typer.echo((start + f"\n{' ' * len(start)}".join(parameters)).rstrip())


@command(app, "preview", api.preview, "Inspect", "build-c preview cat.jpg --corruptions weather")
def preview(
    image: Annotated[
        str | None, typer.Argument(metavar="[IMAGE]", help="Default: one of the demo's photographs.")
    ] = None,
    **options: Any,
) -> None:
    with running_users_code():
        picture = api.preview(image, **options)
    typer.echo(f"Wrote {picture}")


@command(app, "info", api.info, "Inspect", "build-c info imagenet-c")
def info(folder: Dataset, *, as_json: Json = False, **options: Any) -> None:
    if as_json:
        print_json(api.info(folder, **options))
    else:
        typer.echo(details(find_dataset(folder, **options)))


@command(app, "verify", api.verify, "Inspect", "build-c verify imagenet-c --against their/manifest.json")
def verify(folder: Dataset, *, as_json: Json = False, **options: Any) -> None:
    result = api.verify(folder, **options)
    if as_json:
        print_json({"ok": result.ok, **asdict(result)})
    elif result.ok and not result.shards:
        typer.echo(f"OK: a manifest with no shard, digest {result.digest}")
    elif result.ok:
        typer.echo(f"OK: {result.shards:,} shards match the manifest, digest {result.digest}")
    else:
        typer.echo("\n".join([*result.problems, f"FAILED: {len(result.problems):,} problem(s)"]))
    raise typer.Exit(0 if result.ok else 1)
