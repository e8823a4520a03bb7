"""The `eval` command."""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from build_c.commands.options import Corruptions, Severities
from build_c.console import say

app = typer.Typer()


@app.command("eval", rich_help_panel="Score models")
def evaluate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A built or packed dataset.")],
    model: Annotated[
        str,
        typer.Option(
            metavar="M",
            help="A timm name, Hub id or folder; or module:function, from a uint8 batch (images, height, "
            "width, channels) to class scores.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="F.csv", help="The results; a rerun resumes.")] = Path("results.csv"),
    corruptions: Corruptions = None,
    severities: Severities = None,
    classes: Annotated[
        Path | None,
        typer.Option(metavar="DIR|F", help="Use only the classes of this packed set or list of class names."),
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, max=65_536, metavar="N", help="Images at a time.")] = 64,
) -> None:
    """Run a model over every variant, recording its accuracy and its predictions."""
    from build_c.scores import evaluation

    with redirect_stdout(sys.stderr):  # whatever the model prints
        evaluation.evaluate(
            folder,
            model,
            out,
            corruptions=corruptions,
            severities=severities,
            classes=classes,
            batch_size=batch_size,
        )
    say(f"Wrote {out}. Next: build-c score {shlex.quote(str(out))}")
