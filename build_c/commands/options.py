"""Options that several commands share, and the printing of `--json`."""

import json
from typing import Annotated

import typer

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
