"""Scores and comparisons as text for a terminal."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from build_c.scores.figures.estimates import Estimate
from build_c.scores.figures.scoring import INDICATIVE, MEAN_ATTACK, Line, Score
from build_c.scores.figures.standards import dataset_title
from build_c.scores.metrics import ACCURACY, Metric
from build_c.scores.output.grids import Grid
from build_c.scores.output.paper_tables import fit_one_table, remark, score_grid


def scores_text(scores: Mapping[str, Score]) -> str:
    """Several models as one table where they make one, and else each in turn."""
    if len(scores) == 1 or not fit_one_table(scores):
        return "\n\n\n".join(map(score_text, scores.values()))
    grid, models = score_grid(scores), dict[str, list[str]]()
    for name, score in scores.items():
        for note in score.notes:
            models.setdefault(note, []).append(name)
    notes = [remark(note, names, len(scores)) for note, names in models.items()]
    notes = [note for note in notes if note not in grid.footnotes]
    return "\n".join([_grid_text(grid), *notes])


def score_text(score: Score) -> str:
    origin, samples, metric = score.results.origin, score.results.samples, score.results.metric
    title = origin.model + (f" on {dataset_title(origin)}" if origin.dataset else "")
    title += f", {samples:,} samples" if samples else ""
    title += f", against {score.reference}" if score.reference else ""
    labels = _summary_labels(metric)
    if origin.is_packed:  # the errors would only repeat the accuracy
        labels = {"accuracy": "accuracy", "pm_k_accuracy": f"pm-{score.results.pm_k} accuracy"}
    digits = 2 if metric.per_sample else 1  # as published
    summary = [
        _estimate_row(label, score.summary[key], digits) for key, label in labels.items() if key in score.summary
    ]
    blocks = [title, _corruption_table(score), _aligned(summary, left=(0, 2)), _attack_table(score)]
    if score.reasons:
        names = [metric.labels[each.mean_ratio] for each in metric.figures if each.ratio and not each.over_clean]
        claim = "Not the standard benchmark" + (f", so not {' or '.join(names)}" if score.reference else "")
        blocks.append("\n".join([f"{claim}:", *(f"  - {reason}" for reason in score.reasons)]))
    notes = [f"Assumed, not checked: {', '.join(score.assumed)}."] * bool(score.assumed) + score.notes
    if not origin.digest:
        notes.append("Nothing says whether the images were the released files or a rebuild.")
    return "\n\n".join(filter(None, [*blocks, "\n".join(notes)]))


def _summary_labels(metric: Metric) -> dict[str, str]:
    keys = [key for each in (ACCURACY.shown, *metric.figures) for key in (each.clean, each.mean, each.kept) if key]
    ratios = [each for each in metric.figures if each.ratio]
    labels = {key: (ACCURACY.labels | metric.labels)[key] for key in (*keys, *(each.mean_ratio for each in ratios))}
    return labels | {INDICATIVE + each.mean_ratio: metric.indicative_label(each) for each in ratios}


def _estimate_row(label: str, found: Estimate, digits: int = 2) -> list[str]:
    return [label, _value(found, digits), _interval(found.interval, "95% CI ", 2)]


def _attack_table(score: Score) -> str:
    found = score.attacks | ({"mean": score.summary[MEAN_ATTACK]} if MEAN_ATTACK in score.summary else {})
    rows = [_estimate_row(f"  {name}", each) for name, each in found.items()]
    return f"accuracy under attack\n{_aligned(rows, left=(0, 2))}" if rows else ""


def _corruption_table(score: Score) -> str:
    if not score.corruptions:
        return ""
    lines, metric = score.corruptions.values(), score.results.metric
    shown, labels = metric.shown.name, ACCURACY.labels | metric.labels
    levels = sorted({level for line in lines for level in line.severities})
    levels = levels if len(levels) > 1 else []
    columns = list(dict.fromkeys(name for line in lines for name in line.figures))
    digits = {name: 2 if name in score.summary else 1 for name in (shown, *columns)}
    has_intervals = any(shown in line.figures and line.figures[shown].interval for line in lines)
    rows = [["", *map(str, levels), *(labels[name] for name in columns)]]
    rows[0] += [f"95% CI of {labels[shown]}"] if has_intervals else []

    def add(name: str, line: Line) -> None:
        cells = [_value(line.severities.get(level, {}).get(shown), digits[shown]) for level in levels]
        cells += [_value(line.figures.get(column), digits[column]) for column in columns]
        rows.append([name, *cells, _interval(line.figures[shown].interval if shown in line.figures else None)])

    counted = {variant.corruption for variant in score.counted}
    sections: dict[str, list[str]] = {}
    for name, line in score.corruptions.items():
        sections.setdefault((line.family or "") if name in counted else "not counted", []).append(name)
    for section, names in sorted(sections.items(), key=lambda item: item[0] == "not counted"):
        if section:
            add(section, score.families.get(section, Line()))
        for name in names:
            add(f"  {name}" if section else name, score.corruptions[name])
    return _aligned(rows)


def _grid_text(grid: Grid) -> str:
    """With a column per model, since a terminal is narrower than a row of corruptions."""
    rows = [["", *(f"{model} {marks}".rstrip() for model, marks in zip(grid.models, grid.marks, strict=True))]]
    section = ""
    for column in grid.columns:
        rows += [[column.section]] if column.section != section else []
        section = column.section
        rows.append(["  " * bool(section) + column.heading, *map(column.cell, range(len(grid.models)))])
    return "\n\n".join([_aligned(rows), "\n".join([grid.caption, *grid.footnotes])])


def comparison_text(report: dict[str, Any]) -> str:
    """`report` is what `--json` prints."""
    blocks = []
    for shift in report["shifts"].values():
        spread = f" ({_interval(shift['slope_interval'], '95% CI ', 4)})" if shift["slope_interval"] else ""
        blocks.append(
            f"{shift['clean']} -> {shift['shifted']}\nslope {shift['slope']:.4f}{spread}, intercept "
            f"{shift['intercept']:.4f}, from {shift['baseline_models']} baseline models (*)"
        )
        rows = [["model", "clean", "shifted", "effective", "95% CI" if spread else ""]]
        rows[0] += ["relative"] if report["against"] else []
        ranked = sorted(shift["models"].items(), key=lambda item: -(item[1]["effective_robustness"] or 0))
        for name, model in ranked:
            rows.append([name + " *" * model["baseline"], f"{model['clean']:.2f}", f"{model['shifted']:.2f}"])
            rows[-1] += [_signed(model["effective_robustness"]), _interval(model["interval"], digits=2)]
            rows[-1] += [_signed(model["relative_robustness"])] if report["against"] else []
        blocks += [_aligned(rows), "\n".join(shift["notes"])]
    if report["correlations"]:
        rows = [["shift", "shift", "r", "models"]]
        rows += [[*pair["shifts"], _signed(pair["r"]), str(pair["models"])] for pair in report["correlations"]]
        blocks.append(f"Correlation of effective robustness, outside the baseline\n{_aligned(rows, (0, 1))}")
    return "\n\n".join(filter(None, [*blocks, "\n".join(report["table_notes"])]))


def _value(found: Estimate | None, digits: int) -> str:
    return f"{found.value:.{digits}f}" if found else ""


def _signed(value: float | None) -> str:
    return "none" if value is None else f"{value:+z.2f}"


def _interval(interval: Sequence[float] | None, prefix: str = "", digits: int = 1) -> str:
    return f"{prefix}{interval[0]:z.{digits}f} to {interval[1]:z.{digits}f}" if interval else ""


def _aligned(rows: list[list[str]], left: tuple[int, ...] = (0,)) -> str:
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    lines = (
        (cell.ljust(widths[i]) if i in left else cell.rjust(widths[i]) for i, cell in enumerate(row) if widths[i])
        for row in rows
    )
    return "\n".join("  ".join(line).rstrip() for line in lines)
