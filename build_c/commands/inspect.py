"""The commands that show things: `list`, `preview`, `info` and `verify`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from build_c.api.finding import find_manifest
from build_c.commands.options import Json, shared, with_options
from build_c.commands.printing import example, print_json, running_users_code
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.lookup import recipe_for

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A dataset's folder.")]


@app.command("list", rich_help_panel="Inspect", epilog=example("build-c list --recipe mnist"))
@with_options(shared("recipe", "plugin"))
def list_corruptions(*, as_json: Json = False, **options: Any) -> None:
    """List a recipe's corruptions, their severities and their strengths. Default: imagenet's."""
    with running_users_code():
        offered = recipe_for(options.get("recipe") or IMAGENET, options.get("plugin", ())).corruptions
    if as_json:
        fields = ("name", "group", "family", "severities", "default_severities", "strengths")
        print_json([{field: getattr(each, field) for field in fields} for each in offered])
        return
    width = max(len(each.name) for each in offered) + 2
    typer.echo(f"{'corruption':{width}}{'group':12}{'family':9}{'severities':12}{'by default':12}strengths")
    for each in offered:
        levels, default = (",".join(map(str, some)) for some in (each.severities, each.default_severities))
        strengths = f"\n{'':{width + 45}}".join(f"{name} = {json.dumps(v)}" for name, v in each.strengths.items())
        typer.echo(
            f"{each.name:{width}}{each.group:12}{each.family or '':9}{levels:12}{default:12}{strengths}".rstrip()
        )


@app.command("preview", rich_help_panel="Inspect", epilog=example("build-c preview cat.jpg --corruptions weather"))
@with_options(shared("corruptions", "severities", "recipe", "seed", "plugin"))
def preview(
    image: Annotated[
        Path | None, typer.Argument(metavar="[IMAGE]", help="Default: one of the demo's photographs.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="F.png", help="A .gif animates imagenet-p's sequences.")] = Path(
        "preview.png"
    ),
    **options: Any,
) -> None:
    """Draw one image under every corruption and severity."""
    from build_c.builders.preview import draw_preview

    recipe, corruptions, severities = map(options.get, ("recipe", "corruptions", "severities"))
    with running_users_code():
        draw_preview(image, out, recipe, options.get("plugin", ()), corruptions, severities, options.get("seed", 0))
    typer.echo(f"Wrote {out}")


@app.command(rich_help_panel="Inspect", epilog=example("build-c info imagenet-c"))
def info(folder: Folder, as_json: Json = False) -> None:
    """Summarise a dataset."""
    from build_c.manifests.dataset import open_dataset
    from build_c.manifests.summary import details, summary

    dataset = open_dataset(folder)
    if as_json:
        print_json(summary(dataset))
    else:
        typer.echo(details(dataset))


@app.command(rich_help_panel="Inspect", epilog=example("build-c verify imagenet-c --against their/manifest.json"))
def verify(
    folder: Folder,
    against: Annotated[
        str | None,
        typer.Option(metavar="MANIFEST", help="Also compare with another build, and say why they differ."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every byte of a dataset against its manifest."""
    from build_c.manifests import verification

    result = verification.verify(folder)
    if against:
        result = verification.compared(result, folder, find_manifest(against))
    if as_json:
        print_json({"ok": result.ok, **asdict(result)})
    elif result.ok and not result.shards:
        typer.echo(f"OK: a manifest with no shard, digest {result.digest}")
    elif result.ok:
        typer.echo(f"OK: {result.shards:,} shards match the manifest, digest {result.digest}")
    else:
        typer.echo("\n".join([*result.problems, f"FAILED: {len(result.problems):,} problem(s)"]))
    raise typer.Exit(0 if result.ok else 1)
