"""The commands that turn results into figures: score and compare."""

from pathlib import Path
from typing import Annotated

import typer

from build_c.commands.options import Json, print_json
from build_c.console import say
from build_c.errors import UsageError, some_of

app = typer.Typer()

Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw a figure: .png, .pdf or .svg.")]
_PANEL = "Score models"


@app.command(rich_help_panel=_PANEL)
def score(
    file: Annotated[Path, typer.Argument(metavar="F.csv", help="From eval, or anyone's figures or predictions.")],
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
    difficulty: Annotated[int, typer.Option(min=1, max=3, metavar="1-3", help="ImageNet-P's difficulty.")] = 1,
    pm_k: Annotated[int, typer.Option(min=0, metavar="K", help="The k of a video set's pm-k accuracy.")] = 10,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Print the error by corruption and family, with mCE; or ImageNet-P's or a packed set's scores."""
    from build_c.manifests.dataset import open_dataset
    from build_c.scores import loading, reports, scoring

    opened = open_dataset(dataset) if dataset else None
    results = loading.load_results(file, opened, recipe=recipe, difficulty=difficulty, pm_k=pm_k)
    scored = scoring.score(results, loading.load_reference(reference, results, opened))
    if plot:
        from build_c.scores.plots import plot_score

        plot_score(scored, plot)
    if as_json:
        print_json(scored.as_json())
    else:
        typer.echo(reports.score_text(scored))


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
    out: Annotated[Path | None, typer.Option(metavar="F.csv", help="Save the joined table to a new file.")] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Give each model's effective robustness: its shifted accuracy above the baseline's trend."""
    from build_c.scores import model_table, reports, robustness

    clean, shifted, baseline = clean or [], shifted or [], baseline or []
    if shifted and len(clean) not in (1, len(shifted)):
        raise UsageError("Give --clean once, or once for each --shifted.")
    table = model_table.read_models(files, clean + shifted, [each.partition("=")[0] for each in baseline])
    if not shifted and (not out or clean or plot or as_json):
        raise UsageError(f"Give --clean and --shifted; the columns are {some_of(list(table.cells)[1:], 12)}.")
    comparisons = table.compare(clean, shifted, baseline, against, seed)
    if plot:
        from build_c.scores.plots import plot_comparisons

        plot_comparisons(comparisons, plot)
    if out:
        table.write(out)
        say(f"Wrote {out}: {len(table.models):,} models, {len(table.cells) - 1:,} columns.")
    if comparisons:
        report = robustness.report(comparisons, against, table.notes)
        if as_json:
            print_json(report)
        else:
            typer.echo(reports.comparison_text(report))
