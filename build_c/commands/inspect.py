"""The commands that show things: `list`, `preview`, `info` and `verify`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from build_c.commands.options import Corruptions, Json, Severities, find_manifest, print_json

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A dataset's folder.")]
Recipe = Annotated[str, typer.Option(metavar="NAME", help="imagenet, inception, tiny, cifar, mnist or imagenet-p.")]


@app.command("list", rich_help_panel="Inspect")
def list_corruptions(recipe: Recipe = "imagenet", as_json: Json = False) -> None:
    """List a recipe's corruptions and their severities."""
    from build_c.corruptions.catalogue import entries

    offered = entries(recipe.lower())
    if as_json:
        print_json([{"name": name, **asdict(entry)} for name, entry in offered.items()])
        return
    typer.echo(f"{'corruption':19}{'group':12}{'family':9}{'severities':12}by default")
    for name, entry in offered.items():
        levels, default = (",".join(map(str, some)) for some in (entry.severities, entry.default_severities))
        typer.echo(f"{name:19}{entry.group:12}{entry.family or '':9}{levels:12}{default}")


@app.command(rich_help_panel="Inspect")
def preview(
    image: Annotated[Path | None, typer.Argument(help="Default: one of the demo's photographs.")] = None,
    out: Annotated[
        Path, typer.Option(metavar="F.png", help="With imagenet-p, a .gif, .webp or .png is animated.")
    ] = Path("preview.png"),
    recipe: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="As for `list`. Default: imagenet, or imagenet-p for a .gif."),
    ] = None,
    corruptions: Corruptions = None,
    severities: Severities = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides every random draw.")] = 0,
) -> None:
    """Draw one image under every corruption and severity."""
    from build_c.builders.preview import draw_preview

    draw_preview(image, out, recipe, corruptions, severities, seed)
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
    elif result.ok:
        typer.echo(f"OK: {result.shards:,} shards match the manifest, digest {result.digest}")
    else:
        typer.echo("\n".join([*result.problems, f"FAILED: {len(result.problems):,} problem(s)"]))
    raise typer.Exit(0 if result.ok else 1)
