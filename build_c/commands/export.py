"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from build_c.commands.printing import example
from build_c.console import log

app = typer.Typer()


@app.command(rich_help_panel="Share", epilog=example("build-c export imagenet-c --out ImageNet-C"))
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A built or pulled dataset.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="An empty or new folder.")],
    no_empty_folders: Annotated[
        bool,
        typer.Option(
            "--no-empty-folders",
            help="Write labels.json in place of the empty folders that keep a loader's labels right.",
        ),
    ] = False,
) -> None:
    """Write a dataset in the layout of its original release, for existing evaluation code."""
    from build_c.exports import export as exporting

    dataset = exporting.export(folder, out, empty_folders=not no_empty_folders)
    samples = dataset.manifest.source.samples
    log.info(f"Exported {samples:,} samples in {len(dataset.variants):,} variant(s) to {out}.")
