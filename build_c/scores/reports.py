"""Scores and comparisons as text for a terminal."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from build_c.scores.estimates import Estimate
from build_c.scores.recipes import SEQUENCE_RECIPE
from build_c.scores.scoring import Line, Score

_COLUMNS = {
    "error": "error",
    "ce": "CE",
    "relative_ce": "rel. CE",
    "flip_probability": "flips",
    "top5_distance": "top-5 dist.",
    "fr": "FR",
    "t5d": "T5D",
}
_SUMMARY = {
    "accuracy": "accuracy",
    "clean_error": "clean error",
    "mean_error": "mean error",
    "flip_probability": "flip probability",
    "top5_distance": "top-5 distance",
    "mce": "mCE",
    "relative_mce": "relative mCE",
    "mfr": "mFR",
    "mt5d": "mT5D",
    "indicative_mce": "indicative mean CE",
    "indicative_relative_mce": "indicative mean rel. CE",
    "indicative_mfr": "indicative mean FR",
    "indicative_mt5d": "indicative mean T5D",
}


def score_text(score: Score) -> str:
    origin, samples = score.results.origin, score.results.samples
    title = origin.model + (f" on {origin.dataset}" if origin.dataset else "")
    title += f", {samples:,} samples" if samples else ""
    title += f", against {score.reference}" if score.reference else ""
    labels = _SUMMARY
    if "accuracy" in score.summary:  # a packed set, where the errors would only repeat it
        labels = {"accuracy": "accuracy", "pm_k_accuracy": f"pm-{score.results.pm_k} accuracy"}
    summary = [
        [label, _value(found, name), _interval(found.interval, "95% CI ", 2)]
        for name, label in labels.items()
        if (found := score.summary.get(name))
    ]
    blocks = [title, _corruption_table(score), _aligned(summary, left=(0, 2))]
    if score.reasons:
        name = "mFR or mT5D" if origin.recipe == SEQUENCE_RECIPE else "mCE"
        claim = "Not the standard benchmark" + (f", so not {name}" if score.reference else "")
        blocks.append("\n".join([f"{claim}:", *(f"  - {reason}" for reason in score.reasons)]))
    return "\n\n".join(filter(None, [*blocks, "\n".join(score.notes)]))


def _corruption_table(score: Score) -> str:
    if not score.corruptions:
        return ""
    lines = score.corruptions.values()
    is_sequence = score.results.origin.recipe == SEQUENCE_RECIPE
    shown = "flip_probability" if is_sequence else "error"
    levels = sorted({level for line in lines for level in line.severities})
    levels = levels if len(levels) > 1 else []
    columns = [name for name in _COLUMNS if any(name in line.figures for line in lines)]
    has_intervals = any(shown in line.figures and line.figures[shown].interval for line in lines)
    rows = [["", *map(str, levels), *(_COLUMNS[name] for name in columns)]]
    rows[0] += [f"95% CI of {_COLUMNS[shown]}"] if has_intervals else []

    def add(name: str, line: Line) -> None:
        cells = [_value(line.severities.get(level, {}).get(shown), shown) for level in levels]
        cells += [_value(line.figures.get(column), column) for column in columns]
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


def _value(found: Estimate | None, name: str) -> str:
    digits = 1 if name in _COLUMNS and name not in _SUMMARY else 2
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
