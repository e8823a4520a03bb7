"""The commands that turn results into figures: score and compare."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from build_c.commands.options import Json, print_json
from build_c.console import say
from build_c.errors import UsageError, some_of

app = typer.Typer()

Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw a figure: .png, .pdf or .svg.")]
Table = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a paper's table: .tex, .md or .csv.")]
_PANEL = "Score models"


@app.command(rich_help_panel=_PANEL)
def score(
    files: Annotated[
        list[Path], typer.Argument(metavar="F.csv…", help="From eval, or anyone's figures or predictions.")
    ],
    dataset: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The dataset measured on; predictions need its labels.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="F.csv", help="Another model's results, in place of AlexNet's.")
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For a file that names no dataset: imagenet, inception, tiny, cifar, …"),
    ] = None,
    predictions: Annotated[
        Literal["names", "indices"] | None,
        typer.Option(help="What predictions are, where the classes' names are numbers."),
    ] = None,
    difficulty: Annotated[int, typer.Option(min=1, max=3, metavar="1-3", help="ImageNet-P's difficulty.")] = 1,
    pm_k: Annotated[int, typer.Option(min=0, metavar="K", help="The k of a video set's pm-k accuracy.")] = 10,
    table: Table = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Print a model's scores by corruption, such as mCE or mPC; or a table of several models'."""
    from build_c.manifests.dataset import open_dataset
    from build_c.scores import loading
    from build_c.scores.output import grids, paper_tables, terminal

    if table:
        grids.check_table_path(table, [*files, reference])
    opened = open_dataset(dataset) if dataset else None
    scores = loading.score_files(files, loading.Reading(opened, recipe, reference, predictions, difficulty, pm_k))
    first, *others = scores.values()
    if plot and others:
        raise UsageError("--plot draws one model; give it one model's results.")
    if plot:
        from build_c.scores.output.plots import plot_score

        plot_score(first, plot)
    if table:
        grids.write_grid(table, paper_tables.score_grid(scores))
        say(f"Wrote {table}.")
    if as_json:
        print_json({"models": {name: each.as_json() for name, each in scores.items()}} if others else first.as_json())
    else:
        typer.echo(terminal.scores_text(scores))


@app.command(rich_help_panel=_PANEL)
def compare(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="TABLE.csv…", help="Tables with a row per model, or eval's results."),
    ],
    clean: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Clean accuracy: once, or once per --shifted.")
    ] = None,
    shifted: Annotated[list[str] | None, typer.Option(metavar="COL", help="Shifted accuracy; repeatable.")] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(metavar="COL=VALUE", help="The models the line is fitted to; repeatable. Default: all."),
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Also give relative robustness against this model.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The bootstrap's seed.")] = 0,
    errors: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="This column holds errors; repeatable.")
    ] = None,
    accuracies: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="This column holds accuracies, whatever it looks like.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="This row is a model, though it looks like an average.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="F.csv", help="Save the joined table to a new file; .tex or .md is --table.")
    ] = None,
    table: Table = None,
    xlabel: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="The plot's clean axis: once, or once per --shifted.")
    ] = None,
    ylabel: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="Its shifted axis, likewise.")] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Give each model's effective robustness: its shifted accuracy above the baseline's trend."""
    from build_c.scores.figures import robustness
    from build_c.scores.inputs import model_table, user_tables
    from build_c.scores.output import grids, paper_tables, terminal

    clean, shifted, baseline = clean or [], shifted or [], baseline or []
    for flag, given in (("--clean", clean), ("--xlabel", xlabel), ("--ylabel", ylabel)):
        if shifted and given is not None and len(given) not in (1, len(shifted)):
            raise UsageError(f"Give {flag} once, or once for each --shifted.")
    if (xlabel or ylabel) and not plot:
        raise UsageError("--xlabel and --ylabel label the figure of --plot; give that too.")
    if out and not table and out.suffix.lower() in (".tex", ".md"):
        table, out = out, None
    if table:
        grids.check_table_path(table, files)
    answers = user_tables.Answers(errors or [], accuracies or [], keep or [])
    joined = model_table.read_models(files, clean + shifted, [each.partition("=")[0] for each in baseline], answers)
    if not shifted and (not out or clean or plot or table or as_json):
        raise UsageError(f"Give --clean and --shifted; the columns are {some_of(list(joined.cells)[1:], 12)}.")
    comparisons = joined.compare(clean, shifted, baseline, against, seed)
    if plot:
        from build_c.scores.output.plots import plot_comparisons

        plot_comparisons(comparisons, plot, xlabel or [], ylabel or [])
    if out:
        joined.write(out)
        say(f"Wrote {out}: {len(joined.models):,} models, {len(joined.cells) - 1:,} columns.")
    if not comparisons:
        for note in joined.notes:
            say(note)
        return
    report = robustness.report(comparisons, against, joined.notes)
    if table:
        grids.write_grid(table, paper_tables.comparison_grid(report))
        say(f"Wrote {table}.")
    if as_json:
        print_json(report)
    else:
        typer.echo(terminal.comparison_text(report))
