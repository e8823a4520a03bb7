"""Scores and comparisons as text for a terminal."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from build_c.errors import some_of
from build_c.scores.figures.estimates import Estimate
from build_c.scores.figures.score import MEAN_ATTACK, Line, Score
from build_c.scores.figures.standards import dataset_title
from build_c.scores.output import wording
from build_c.scores.output.sequences import sequences
from build_c.scores.output.tables.columns import step_columns
from build_c.scores.output.tables.grid import Grid
from build_c.scores.output.tables.of_scores import Style, are_of_one_kind, score_grid
from build_c.scores.output.verdicts import Verdict, unpaired, verdicts
from build_c.scores.output.wording import Scores, interval_text, value_text


def scores_text(scores: Scores, style: Style) -> str:
    """Several models as one table where they make one, and else each in turn."""
    if len(scores) == 1 or not are_of_one_kind(scores):
        return "\n\n\n".join(map(score_text, scores.values()))
    grid = score_grid(scores, replace(style, every_total=True))
    return _blocks(
        *map(_grid_text, grid.parts()),
        grid.caption,
        _calibration_table(scores),
        _lines([*map(_verdict_text, verdicts(scores).values()), *unpaired(scores)]),
        _lines([*wording.other_notes(scores), *grid.footnotes]),
    )


def score_text(score: Score) -> str:
    """Doubts come last, where they stay in view."""
    origin, samples = score.results.origin, score.results.samples
    title = f"{origin.model} on {dataset_title(origin)}" if origin.dataset else origin.model
    if samples:
        title += f", {wording.counted(samples, 'sample')}"
    if score.reference:
        title += f", against {score.reference}"
    digits = 2 if score.results.metric.per_sample else 1  # as published
    notes = [*wording.assumptions(score), *score.notes]
    if not origin.digest:
        notes.append("Nothing says whether the images were the released files or a rebuild.")
    return _blocks(
        title,
        _step_table(score) if origin.protocol else _corruption_table(score),
        _estimates_text([(total.label, total.estimate) for total in score.totals], digits),
        _attack_table(score),
        _calibration_table({"": score}),
        _reasons_text(score),
        _lines(notes),
        _lines(wording.doubts(score)),
    )


def _corruption_table(score: Score) -> str:
    if not score.corruptions:
        return ""
    lines, shown = score.corruptions.values(), score.results.metric.shown.name
    levels = sorted({level for line in lines for level in line.severities})
    if len(levels) == 1:
        levels = []
    keys = list(dict.fromkeys(key for line in lines for key in line.figures))
    digits = {key: 2 if key in score.summary else 1 for key in (shown, *keys)}
    rows = [["", *map(str, levels), *(score.labels[key] for key in keys)]]
    if any(interval_text(line.figures.get(shown)) for line in lines):
        rows[0].append(f"95% CI of {score.labels[shown]}")

    def row(name: str, line: Line) -> list[str]:
        by_level = (value_text(line.severities.get(level, {}).get(shown), digits[shown]) for level in levels)
        figures = (value_text(line.figures.get(key), digits[key]) for key in keys)
        return [name, *by_level, *figures, interval_text(line.figures.get(shown))]

    for section, names in wording.corruption_sections([score]).items():
        if section:
            rows.append(row(section, score.families.get(section, Line())))
        rows += [row(f"  {name}" if section else name, score.corruptions[name]) for name in names]
    return _aligned(rows)


def _step_table(score: Score) -> str:
    (sequence,) = sequences({"": score})
    rows = [("  " + f"{each.group} {each.heading}".lstrip(), each.values[0]) for each in step_columns(sequence)]
    label = score.labels[score.results.metric.shown.name]
    return f"{label} along the sequence ({sequence.title})\n{_estimates_text(rows, 1)}"


def _attack_table(score: Score) -> str:
    rows = [(f"  {name}", found) for name, found in score.attacks.items()]
    if MEAN_ATTACK in score.summary:
        rows.append(("  mean", score.summary[MEAN_ATTACK]))
    return f"accuracy under attack\n{_estimates_text(rows, 2)}" if rows else ""


def _calibration_table(scores: Scores) -> str:
    rows = [
        [f"  {images}", name, *cells]
        for name, score in scores.items()
        for images, cells in wording.calibration_cells(score).items()
    ]
    headings = [heading for heading, _ in wording.CALIBRATION.values()]
    return (
        _aligned([["calibration", "", *headings], *sorted(rows, key=lambda row: row[0])], left=(0, 1)) if rows else ""
    )


def _reasons_text(score: Score) -> str:
    if not score.reasons:
        return ""
    claim = "Not the standard benchmark"
    if score.reference:
        figures = (figure for figure in score.results.metric.figures if figure.ratio and not figure.over_clean)
        claim += f", so not {' or '.join(score.labels[figure.mean_ratio] for figure in figures)}"
    return _lines([f"{claim}:", *(f"  - {reason}" for reason in score.reasons)])


def _verdict_text(verdict: Verdict) -> str:
    differences = {name: held.get(verdict.pairing.figure) for name, held in verdict.pairing.corruptions.items()}
    unsure = [name for name, found in differences.items() if found and found.interval and found.could_be_zero]
    lines = [verdict.claim, verdict.figures]
    if unsure:
        lines.append(f"It could be chance for {len(unsure)} of {len(differences)} corruptions: {some_of(unsure)}.")
    return "\n  ".join(lines)


def _grid_text(grid: Grid) -> str:
    """With a column per model, since a terminal is narrower than a row of corruptions."""
    held = grid.filled_rows()
    rows = [["", *(f"{grid.models[row]} {grid.marks[row]}".rstrip() for row in held)]]
    for section, columns in grid.sections():
        if section:
            rows.append([section])
        for column in columns:
            cells = grid.cells(column)
            rows.append([f"  {column.heading}" if section else column.heading, *(cells[row].text() for row in held)])
    return _lines([grid.title, _aligned(rows)])


def comparison_text(report: dict[str, Any]) -> str:
    """`report` is what `--json` prints."""
    blocks = [_shift_text(shift, report["against"], report["doubts"]) for shift in report["shifts"].values()]
    if report["correlations"]:
        rows = [[*pair["shifts"], _signed(pair["r"]), str(pair["models"])] for pair in report["correlations"]]
        table = _aligned([["shift", "shift", "r", "models"], *rows], left=(0, 1))
        blocks.append(f"Correlation of effective robustness, outside the baseline\n{table}")
    return _blocks(*blocks, _lines(report["table_notes"]))


def _shift_text(shift: dict[str, Any], against: str | None, doubts: dict[str, list[str]]) -> str:
    spread = interval_text(Estimate(shift["slope"], shift["slope_interval"]), 4)
    slope = f"{shift['slope']:.4f} (95% CI {spread})" if spread else f"{shift['slope']:.4f}"
    fit = f"slope {slope}, intercept {shift['intercept']:.4f}, from {shift['baseline_models']} baseline models (*)"
    rows = [["model", "clean", "shifted", "effective", "95% CI" if spread else "", "relative" if against else ""]]
    for name, model in sorted(shift["models"].items(), key=lambda item: -(item[1]["effective_robustness"] or 0)):
        marked = f"{name} {wording.comparison_marks(name, model, doubts)}"
        row = [marked.rstrip(), f"{model['clean']:.2f}", f"{model['shifted']:.2f}"]
        row.append(_signed(model["effective_robustness"]))
        row.append(interval_text(Estimate(model["effective_robustness"], model["interval"]), 2))
        row.append(_signed(model["relative_robustness"]) if against else "")
        rows.append(row)
    return _blocks(f"{shift['clean']} -> {shift['shifted']}\n{fit}", _aligned(rows), _lines(shift["notes"]))


def _signed(value: float | None) -> str:
    return "none" if value is None else f"{value:+z.2f}"


def _estimates_text(estimates: Iterable[tuple[str, Estimate | None]], digits: int) -> str:
    rows = []
    for label, found in estimates:
        interval = interval_text(found, digits)
        rows.append([label, value_text(found, digits), f"95% CI {interval}" if interval else ""])
    return _aligned(rows, left=(0, 2))


def _aligned(rows: list[list[str]], left: tuple[int, ...] = (0,)) -> str:
    """Columns that are empty throughout take no room."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    lines = (
        (cell.ljust(widths[i]) if i in left else cell.rjust(widths[i]) for i, cell in enumerate(row) if widths[i])
        for row in rows
    )
    return "\n".join("  ".join(line).rstrip() for line in lines)


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(filter(None, lines))


def _blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))
