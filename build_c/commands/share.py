"""`push` and `pull`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from build_c.commands.options import Json, shared, with_options
from build_c.commands.printing import example, print_json
from build_c.console import format_size

app = typer.Typer()

Repo = Annotated[str, typer.Argument(metavar="REPO", help="A dataset repository on the Hub: ORG/NAME.")]


@app.command(rich_help_panel="Share", epilog=example("build-c push imagenet-c my-lab/imagenet-c --manifest-only"))
def push(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A built dataset.")],
    repo: Repo,
    public: Annotated[bool, typer.Option("--public", help="Let anyone read it.")] = False,
    accept_imagenet_terms: Annotated[
        bool,
        typer.Option(
            "--accept-imagenet-terms",
            help="With --public: you answer for keeping ImageNet's terms when you share its images.",
        ),
    ] = False,
    manifest_only: Annotated[
        bool, typer.Option("--manifest-only", help="Publish the card and manifest, and no image.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the files and send nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Publish a dataset to the Hugging Face Hub, privately unless told otherwise. Run it again to resume."""
    from build_c.hub.push import push as push_dataset

    pushed = push_dataset(
        folder,
        repo,
        public=public,
        accept_imagenet_terms=accept_imagenet_terms,
        manifest_only=manifest_only,
        dry_run=dry_run,
    )
    if as_json:
        print_json(asdict(pushed))
        return
    if dry_run:
        for path, size in pushed.files.items():
            typer.echo(f"{size:>15,}  {path}")
    typer.echo(
        f"{'Would push' if dry_run else 'Pushed'} {len(pushed.files):,} files ({format_size(pushed.bytes)}) "
        f"to {pushed.repo} ({'private' if pushed.private else 'public'}), tagged {pushed.tag}"
    )


@app.command(
    "pull", rich_help_panel="Share", epilog=example("build-c pull my-lab/imagenet-c --out imagenet-c --severities 5")
)
@with_options(shared("corruptions", "severities"))
def pull(
    repo: Repo,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier pull to add to.")],
    *,
    revision: Annotated[str | None, typer.Option(metavar="REV", help="A branch, tag or commit.")] = None,
    digest: Annotated[str | None, typer.Option(metavar="HEX", help="Stop unless the dataset has this digest.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Download all or part of a published dataset, checking every hash. Run it again to resume or repair."""
    from build_c.hub.pull import pull as pull_dataset

    pulled = pull_dataset(repo, out, revision=revision, digest=digest, **options)
    if as_json:
        print_json(asdict(pulled))
        return
    typer.echo(
        f"Fetched {pulled.shards:,} shards ({format_size(pulled.bytes)}) from {pulled.repo}; "
        f"{out} holds {len(pulled.variants):,} variants of {pulled.digest}"
    )
