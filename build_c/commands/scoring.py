"""The commands that evaluate, score and compare models."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from build_c import checks
from build_c.api import scoring as api
from build_c.commands.common import Json, command, print_json, running_users_code
from build_c.console import log
from build_c.options import declared_options, given

app = typer.Typer()

_HEADING = "Score models"


@command(
    app,
    "eval",
    api.evaluate,
    _HEADING,
    "build-c eval --suite imagenet --source val --model microsoft/resnet-50 --out a.csv",
    "build-c eval imagenet-c --model tent.py:model --protocol continual --out b.csv",
    help="Run a model on every variant of a dataset, stored or computed, and save its results and predictions.",
)
def evaluate(
    model: Annotated[str, typer.Option(metavar="M", help=declared_options(api.evaluate)["model"].help)],
    dataset: Annotated[
        str | None, typer.Argument(metavar="[DIR|MANIFEST]", help=declared_options(api.evaluate)["dataset"].help)
    ] = None,
    out: Annotated[Path, typer.Option(metavar="F.csv", help="The results file. A rerun resumes.")] = Path(
        "results.csv"
    ),
    **options: Any,
) -> None:
    from build_c.evaluation import loop

    with running_users_code():
        loop.evaluate(model, checks.path("--out", out), given({"dataset": dataset, **options}))
    log.info(f"Wrote {out}. Next: build-c score {shlex.quote(str(out))}")


@command(
    app,
    "score",
    api.score,
    _HEADING,
    "build-c score resnet.csv siglip.csv --report report.html",
    "build-c score frozen.csv tent.csv --table continual.tex --plot continual.pdf",
)
def score(
    files: Annotated[list[Path], typer.Argument(metavar="F.csv…", help="Results from eval, or your own tables.")],
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    from build_c.scores.score import Score
    from build_c.scores.scoring import score_files
    from build_c.scores.terminal import scores_text

    scores = score_files(files, options)
    if as_json:
        print_json(Score.from_models(scores))
    else:
        typer.echo(scores_text(scores, raw="raw" in options, intervals="intervals" in options))


@command(
    app,
    "compare",
    api.compare,
    _HEADING,
    "build-c compare models.csv --clean val --shifted imagenet-r --baseline kind=standard --plot r.pdf",
)
def compare(
    files: Annotated[
        list[Path], typer.Argument(metavar="TABLE.csv…", help="Tables with a row per model, or results from eval.")
    ],
    *,
    as_json: Json = False,
    **options: Any,
) -> None:
    from build_c.scores.comparison import compare_files, comparison_text

    result = compare_files(files, options)
    if as_json:
        print_json(result)
    elif result:
        typer.echo(comparison_text(result))
