"""The text that `score` prints."""

import math
from collections.abc import Iterable, Mapping
from itertools import repeat

import pandas as pd

from build_c.errors import some_of
from build_c.scores import footnotes
from build_c.scores.formats import PaperTable, text_cell, with_section_rows
from build_c.scores.intervals import Estimate
from build_c.scores.model_score import MEAN_ATTACK, ModelScore, Scores
from build_c.scores.pairing import verdict, why_no_verdict
from build_c.scores.paper_tables import comparable, corruption_sections, score_table, select_cells, step_entries
from build_c.scores.sequences import shared_sequences
from build_c.scores.stream_tables import stream_table
from build_c.scores.streams import StreamScores
from build_c.scores.tasks import ATTACKS
from build_c.scores.text import aligned, interval_text, join_blocks, join_lines


def scores_text(scores: Scores | StreamScores, *, raw: bool = False, intervals: bool = False) -> str:
    """Show several models as one table if they make one, and otherwise one after another."""
    if isinstance(scores, StreamScores):
        table = stream_table(scores)
        return join_blocks(_table_text(table), join_lines(*table.footnotes))
    shown = comparable(scores)
    if len(scores) == 1 or shown is None:
        return "\n\n\n".join(map(_model_text, scores.values()))
    table = score_table(shown, raw=raw, intervals=intervals, every_total=True)
    return join_blocks(
        _table_text(table),
        _calibration_text(shown),
        join_lines(*map(_verdict_text, shown, shown.values()), *footnotes.collect(shown, why_no_verdict)),
        join_lines(*footnotes.other_notes(shown), *table.footnotes),
    )


def _table_text(table: PaperTable) -> str:
    parts = (
        join_lines(title, _frame_text(with_section_rows(wide.rename(index=table.name), "{}", "  ")))
        for title, wide in table.parts(text_cell)
    )
    return join_blocks(*parts, table.caption)


def _model_text(score: ModelScore) -> str:
    metadata = score.metadata
    title = " on ".join(filter(None, [metadata.model, footnotes.subject(score)]))
    if score.reference:
        title += f", against {score.reference.metadata.model}"
    notes = [*footnotes.assumptions(score), *score.notes]
    more = int(score.metric.per_sample)  # decimals, as published
    return join_blocks(
        title,
        _steps_text(score) if metadata.protocol else _corruptions_text(score),
        _estimates_text((total.label, total.estimate, score.digits(key) + more) for key, total in score.totals.items()),
        _attacks_text(score),
        _calibration_text({"": score}),
        _reasons_text(score),
        join_lines(*notes),
        join_lines(*footnotes.warnings(score)),  # last, where they stay in view
    )


def _corruptions_text(score: ModelScore) -> str:
    """A row for each family and corruption: its value at each severity, and its means."""
    if not score.corruptions:
        return ""
    main, totals = score.metric.keys.value, score.totals
    severities = sorted({severity for name in score.corruptions for severity in score.numbered("variant", name)})

    def number(values: Mapping[str, Estimate], key: str) -> str:
        return f"{values[key].value:z.{2 if key in totals else score.digits(key)}f}" if key in values else ""

    def row(means: Mapping[str, Estimate], scope: str, name: str) -> dict[str, str]:
        cells = {str(each): number(score.at(scope, name, each), main) for each in severities if len(severities) > 1}
        cells |= {score.label(key): number(means, key) for key in keys}
        return cells | {f"95% CI of {score.label(main)}": interval_text(means[main].interval) if main in means else ""}

    keys = list(dict.fromkeys(key for name in score.corruptions for key in score.at("corruption", name)))
    if score.metric is not score.results.main_metric:
        keys.remove(score.results.main_metric.keys.value)
    rows = {}
    for section, names in corruption_sections([score]).items():
        if section:
            rows[section] = row(score.at("family", section), "family", section)
        rows |= {f"  {name}" if section else name: row(score.at("corruption", name), "variant", name) for name in names}
    table = pd.DataFrame.from_dict(rows, orient="index", dtype=object)
    return _frame_text(table.loc[:, (table != "").any()])


def _steps_text(score: ModelScore) -> str:
    (sequence,) = shared_sequences({"": score})
    cells = select_cells(step_entries(sequence), {"": score.summary})
    names = "  " + (cells["section"] + " " + cells["heading"]).str.strip()
    rows = zip(names, map(Estimate, cells["value"], cells["low"], cells["high"]), repeat(score.metric.digits))
    return f"{score.label(score.metric.keys.value)} along the sequence ({sequence.title})\n{_estimates_text(rows)}"


def _attacks_text(score: ModelScore) -> str:
    found = {name: score.at("variant", name, severity).get("accuracy") for name, severity in ATTACKS}
    found["mean"] = score.at("total").get(MEAN_ATTACK)
    rows = [(f"  {name}", estimate, 2) for name, estimate in found.items() if estimate]
    return f"accuracy under attack\n{_estimates_text(rows)}" if rows else ""


def calibration_table(score: ModelScore) -> pd.DataFrame:
    """A row of texts for the clean images, and one for the corrupted images."""
    rows = {
        images: [f"{each.ece:.2f}", f"{each.nll:.3f}" if math.isfinite(each.nll) else "infinite", f"{each.brier:.3f}"]
        for images, each in score.calibrations.items()
    }
    return pd.DataFrame(rows.values(), index=list(rows), columns=["ECE (%)", "NLL", "Brier"], dtype=object)


def _calibration_text(scores: Scores) -> str:
    tables = {name: calibration_table(score) for name, score in scores.items() if score.calibrations}
    if not tables:
        return ""
    table = pd.concat(tables).sort_index(level=1, sort_remaining=False)
    table.index = pd.Index([f"  {images:9}  {name}".rstrip() for name, images in table.index])
    return _frame_text(table, "calibration")


def _reasons_text(score: ModelScore) -> str:
    if not score.reasons:
        return ""
    claim = "Incomplete" if score.is_own else "Not the standard benchmark"
    if score.reference:
        means = [ratio.mean for ratio in score.ratios if not ratio.minus_clean]
        claim += f", so not {' or '.join(map(score.label, means))}"
    return join_lines(f"{claim}:", *(f"  - {reason}" for reason in score.reasons))


def _verdict_text(name: str, score: ModelScore) -> str:
    found = verdict(name, score)
    if not (found and score.against_first):
        return ""
    lines, key, corruptions = list(found), score.metric.keys.value, score.against_first.corruptions
    if unsure := [name for name, each in corruptions.items() if key in each and each[key].could_be_chance]:
        lines.append(f"It could be chance for {len(unsure)} of {len(corruptions)} corruptions: {some_of(unsure)}.")
    return "\n  ".join(lines)


def _estimates_text(estimates: Iterable[tuple[str, Estimate, int]]) -> str:
    rows = []
    for name, (value, low, high), digits in estimates:
        interval = interval_text((low, high), digits)
        rows.append([name, f"{value:z.{digits}f}", "95% CI" if interval else "", interval])
    return aligned(rows)


def _frame_text(frame: pd.DataFrame, corner: str = "") -> str:
    return aligned(frame.itertuples(name=None), [corner, *frame.columns])
