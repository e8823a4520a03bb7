"""The commands that turn results into figures: score and compare."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from build_c.commands.options import Json
from build_c.commands.printing import example, print_json

app = typer.Typer()

_PANEL = "Score models"
_TABLE = "What the table shows"
_SCORING = "How it is scored"
_OWN_RESULTS = "Results of your own code"
_WRITING = "Tables and plots"
_READING = "Reading the tables"


def _option(purpose: str | None, metavar: str, help: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=purpose, **limits)


@app.command(
    rich_help_panel=_PANEL,
    epilog=example(
        "build-c score resnet.csv siglip.csv --report report.html",
        "build-c score frozen.csv tent.csv --table continual.tex --plot continual.pdf",
    ),
)
def score(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="F.csv…", help="From eval, or anyone's figures or predictions."),
    ],
    report: Annotated[Path | None, _option(None, "F.html", "Write one page with everything, to read or mail.")] = None,
    table: Annotated[Path | None, _option(None, "F", "Write a paper's table: .tex, .md or .csv.")] = None,
    plot: Annotated[Path | None, _option(None, "F", "Draw a paper's figure: .png, .pdf or .svg.")] = None,
    as_json: Json = False,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Each figure's 95% interval.", rich_help_panel=_TABLE)
    ] = False,
    raw: Annotated[bool, typer.Option("--raw", help="The errors, in place of CE.", rich_help_panel=_TABLE)] = False,
    reference: Annotated[
        Path | None, _option(_SCORING, "F.csv", "Another model's results, in place of AlexNet's.")
    ] = None,
    difficulty: Annotated[int, _option(_SCORING, "N", "ImageNet-P's difficulty.", min=1, max=3)] = 1,
    pm_k: Annotated[int, _option(_SCORING, "K", "The k of a video set's pm-k accuracy.", min=0)] = 10,
    dataset: Annotated[
        Path | None, _option(_OWN_RESULTS, "DIR", "The dataset measured on; predictions need its labels.")
    ] = None,
    recipe: Annotated[
        str | None, _option(_OWN_RESULTS, "NAME", "For a file that names no dataset: imagenet, tiny, cifar, …")
    ] = None,
    predictions: Annotated[
        Literal["names", "indices"] | None,
        _option(_OWN_RESULTS, "names|indices", "What predictions are, where the classes' names are numbers."),
    ] = None,
) -> None:
    """Print a model's scores, such as mCE or mPC; or compare several models with the first."""
    from build_c.manifests.dataset import open_dataset
    from build_c.scores.loading import Reading
    from build_c.scores.output.showing import Outputs, show_scores
    from build_c.scores.output.tables.of_scores import Style

    reading = Reading(open_dataset(dataset) if dataset else None, recipe, reference, predictions, difficulty, pm_k)
    _print(*show_scores(files, reading, Outputs(table, plot, report), Style(raw, intervals)), as_json)


@app.command(
    rich_help_panel=_PANEL,
    epilog=example("build-c compare models.csv --clean val --shifted imagenet-r --baseline kind=standard --plot r.pdf"),
)
def compare(
    files: Annotated[
        list[Path], typer.Argument(metavar="TABLE.csv…", help="Tables with a row per model, or eval's results.")
    ],
    clean: Annotated[list[str] | None, _option(None, "COL", "Clean accuracy: once, or once per --shifted.")] = None,
    shifted: Annotated[list[str] | None, _option(None, "COL", "Shifted accuracy; repeatable.")] = None,
    baseline: Annotated[
        list[str] | None, _option(None, "COL=VALUE", "The models the line is fitted to; repeatable. Default: all.")
    ] = None,
    against: Annotated[str | None, _option(None, "MODEL", "Also give relative robustness against this model.")] = None,
    seed: Annotated[int, _option(None, "N", "The bootstrap's seed.", min=0)] = 0,
    as_json: Json = False,
    table: Annotated[Path | None, _option(_WRITING, "F", "Write a paper's table: .tex, .md or .csv.")] = None,
    plot: Annotated[Path | None, _option(_WRITING, "F", "Draw a paper's figure: .png, .pdf or .svg.")] = None,
    xlabel: Annotated[
        list[str] | None, _option(_WRITING, "TEXT", "The plot's clean axis: once, or once per --shifted.")
    ] = None,
    ylabel: Annotated[list[str] | None, _option(_WRITING, "TEXT", "Its shifted axis, likewise.")] = None,
    out: Annotated[
        Path | None, _option(_WRITING, "F.csv", "Save the joined table to a new file; .tex or .md is --table.")
    ] = None,
    errors: Annotated[list[str] | None, _option(_READING, "COL", "This column holds errors; repeatable.")] = None,
    accuracies: Annotated[
        list[str] | None, _option(_READING, "COL", "This column holds accuracies, whatever it looks like.")
    ] = None,
    keep: Annotated[
        list[str] | None, _option(_READING, "MODEL", "This row is a model, though it looks like an average.")
    ] = None,
) -> None:
    """Give each model's effective robustness: its shifted accuracy above the baseline's trend."""
    from build_c.scores.inputs.model_table import Answers
    from build_c.scores.output.showing import Outputs, Question, show_comparison

    asked = Question(clean or [], shifted or [], baseline or [], against, seed, xlabel or [], ylabel or [], out)
    answers = Answers(errors or [], accuracies or [], keep or [])
    _print(*show_comparison(files, asked, answers, Outputs(table, plot), as_json), as_json)


def _print(text: str, figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(figures)
    elif text:
        typer.echo(text)
