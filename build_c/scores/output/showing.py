"""What `score` and `compare` do with their figures: write the files asked for, and give what is printed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.files import write_whole
from build_c.scores.figures import robustness
from build_c.scores.inputs.model_table import Answers, read_models
from build_c.scores.loading import Reading, score_files
from build_c.scores.output import terminal
from build_c.scores.output.tables.formats import TABLE_FORMATS
from build_c.scores.output.tables.grid import Grid
from build_c.scores.output.tables.of_robustness import robustness_grid
from build_c.scores.output.tables.of_scores import Style, are_of_one_kind, score_grid
from build_c.scores.output.wording import DOUBTED

_SUFFIXES = {"table": tuple(TABLE_FORMATS), "plot": (".png", ".pdf", ".svg"), "report": (".html", ".htm")}

Shown = tuple[str, dict[str, Any]]  # the text for a terminal, and the same for --json


@dataclass(frozen=True)
class Outputs:
    """The files to write, each named as its flag is."""

    table: Path | None = None
    plot: Path | None = None
    report: Path | None = None

    def check(self, inputs: Sequence[Path | None]) -> None:
        """Before any work is done, and so that no file of the user's is lost."""
        for flag, (*suffixes, last) in _SUFFIXES.items():
            path = getattr(self, flag)
            if not path:
                continue
            if path.suffix.lower() not in (*suffixes, last) or path.is_dir():
                raise UsageError(f"--{flag} takes a {', '.join(suffixes)} or {last} file, not {path.name}.")
            if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
                raise UsageError(f"{path} is one of the files to read; choose another for --{flag}.")
        if self.table and self.table.is_file() and self.table.suffix.lower() == ".csv":
            with self.table.open("rb") as file:
                if file.read(6) not in (b"model,", b""):
                    raise UsageError(f"{self.table} exists and is not a table of models; choose another for --table.")


def show_scores(files: Sequence[Path], reading: Reading, outputs: Outputs, style: Style) -> Shown:
    outputs.check([*files, reading.reference])
    scores = score_files(files, reading)
    models = {name: score.as_json() for name, score in scores.items()}
    if are_of_one_kind(scores):
        scores = {name: score.as_sequence or score for name, score in scores.items()}
    elif outputs != Outputs():
        raise UsageError("These results are of different kinds, so they make no one table; `compare` joins datasets.")
    if outputs.plot:
        from build_c.scores.output.charts.plots import score_picture  # matplotlib is slow to import

        _write(outputs.plot, score_picture(scores, outputs.plot.suffix.lower()))
    if outputs.table:
        _write_table(outputs.table, score_grid(scores, replace(style, fold=outputs.table.suffix.lower() != ".csv")))
    if outputs.report:
        from build_c.scores.output.report.page import report_page

        _write(outputs.report, report_page(scores, style).encode(errors="replace"))
    first, *others = models.values()
    return terminal.scores_text(scores, style), {"models": models} if others else first


@dataclass(frozen=True)
class Question:
    """The flags of `compare` that say what to fit and draw. `out` is where the joined table is saved."""

    clean: list[str] = field(default_factory=list)
    shifted: list[str] = field(default_factory=list)
    baseline: list[str] = field(default_factory=list)
    against: str | None = None
    seed: int = 0
    xlabel: list[str] = field(default_factory=list)
    ylabel: list[str] = field(default_factory=list)
    out: Path | None = None


def show_comparison(files: Sequence[Path], asked: Question, answers: Answers, outputs: Outputs, as_json: bool) -> Shown:
    """Without a shifted column, this only saves the joined table."""
    if asked.shifted:
        counts = {"--clean": len(asked.clean), "--xlabel": len(asked.xlabel) or 1, "--ylabel": len(asked.ylabel) or 1}
        for flag, count in counts.items():
            if count not in (1, len(asked.shifted)):
                raise UsageError(f"Give {flag} once, or once for each --shifted.")
    if (asked.xlabel or asked.ylabel) and not outputs.plot:
        raise UsageError("--xlabel and --ylabel label the figure of --plot; give that too.")
    if asked.out and not outputs.table and asked.out.suffix.lower() in (".tex", ".md"):
        asked, outputs = replace(asked, out=None), replace(outputs, table=asked.out)
    outputs.check(files)

    kinds = [condition.partition("=")[0] for condition in asked.baseline]
    joined = read_models(files, asked.clean + asked.shifted, kinds, answers)
    only_joins = asked.out and not (asked.clean or as_json) and outputs == Outputs()
    if not asked.shifted and not only_joins:
        raise UsageError(f"Give --clean and --shifted; the columns are {some_of(list(joined.cells)[1:], 12)}.")
    comparisons = joined.compare(asked.clean, asked.shifted, asked.baseline, asked.against, asked.seed)
    if asked.out:
        joined.write(asked.out)
        log.info(f"Wrote {asked.out}: {len(joined.models):,} models, {len(joined.cells) - 1:,} columns.")
    doubts = [f"{DOUBTED} {model}: In doubt: {each}" for model, held in joined.doubts.items() for each in held]
    notes = joined.notes + doubts
    if not comparisons:
        for note in notes:
            log.info(note)
        return "", {}
    report = robustness.report(comparisons, asked.against, notes) | {"doubts": joined.doubts}
    if outputs.plot:
        from build_c.scores.output.charts.scatter import comparison_picture

        picture = comparison_picture(comparisons, outputs.plot.suffix.lower(), asked.xlabel, asked.ylabel, doubts)
        _write(outputs.plot, picture)
    if outputs.table:
        _write_table(outputs.table, robustness_grid(report))
    return terminal.comparison_text(report), report


def _write_table(path: Path, grid: Grid) -> None:
    _write(path, TABLE_FORMATS[path.suffix.lower()](grid).encode(errors="replace"))


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)
    log.info(f"Wrote {path}.")
