"""The commands that show things: `list`, `preview`, `info` and `verify`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from build_c.api.finding import find_manifest
from build_c.commands.options import Corruptions, Json, Plugin, Recipe, Seed, Severities, print_json
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.lookup import recipe_for

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A dataset's folder.")]


@app.command("list", rich_help_panel="Inspect")
def list_corruptions(recipe: Recipe = None, plugin: Plugin = None, as_json: Json = False) -> None:
    """List a recipe's corruptions, their severities and their strengths. Default: imagenet's."""
    offered = recipe_for(recipe or IMAGENET, plugin or ()).corruptions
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


@app.command(rich_help_panel="Inspect")
def preview(
    image: Annotated[Path | None, typer.Argument(help="Default: one of the demo's photographs.")] = None,
    out: Annotated[
        Path, typer.Option(metavar="F.png", help="With imagenet-p, a .gif, .webp or .png is animated.")
    ] = Path("preview.png"),
    recipe: Annotated[
        str | None,
        typer.Option(metavar="NAME|F.toml", help="As for `list`. Default: imagenet, or imagenet-p for a .gif."),
    ] = None,
    plugin: Plugin = None,
    corruptions: Corruptions = None,
    severities: Severities = None,
    seed: Seed = 0,
) -> None:
    """Draw one image under every corruption and severity."""
    from build_c.builders.preview import draw_preview

    draw_preview(image, out, recipe, plugin or (), corruptions, severities, seed)
    typer.echo(f"Wrote {out}")


@app.command(rich_help_panel="Inspect")
def info(folder: Folder, as_json: Json = False) -> None:
    """Summarise a dataset."""
    from build_c.manifests.dataset import open_dataset
    from build_c.manifests.summary import details, summary

    dataset = open_dataset(folder)
    if as_json:
        print_json(summary(dataset))
    else:
        typer.echo(details(dataset))


@app.command(rich_help_panel="Inspect")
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
