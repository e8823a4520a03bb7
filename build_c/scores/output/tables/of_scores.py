"""The table of `score`: a row per model, with a column per corruption or per step of a protocol."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace

from build_c.scores.figures.score import Score
from build_c.scores.figures.standards import images_of
from build_c.scores.output import wording
from build_c.scores.output.sequences import sequences
from build_c.scores.output.tables.columns import (
    MOST_STEPS,
    attack_columns,
    corruption_columns,
    step_columns,
    total_columns,
)
from build_c.scores.output.tables.grid import Column, Grid
from build_c.scores.output.wording import Scores

WITHOUT_PROTOCOL = "without a protocol"


@dataclass(frozen=True)
class Style:
    """A `raw` table has the figures themselves in place of their ratios to the reference's.

    A paper's table has fewer than `every_total`. `fold` lets the steps of a long sequence share columns.
    """

    raw: bool = False
    intervals: bool = False
    every_total: bool = False
    fold: bool = True


def are_of_one_kind(scores: Scores) -> bool:
    kinds = {(score.results.metric.name, score.results.origin.kind.has_corruptions) for score in scores.values()}
    return len(kinds) == 1


def score_grid(scores: Scores, style: Style) -> Grid:
    """Each sequence is a part of its own, so that no two share a column."""
    rows, runs = list(scores.values()), sequences(scores)
    metric = rows[0].results.metric
    as_ratios = all(score.reference for score in rows) and not (style.raw or runs)
    figure = metric.shown.ratio if as_ratios else metric.shown.name
    holds = metric.labels[metric.shown.name]
    if as_ratios:
        holds = f"{metric.labels[figure]} against {rows[0].reference} ({holds} over the reference's)"

    totals = [] if as_ratios else [metric.shown.mean]
    if style.every_total:
        totals = list(rows[0].labels)

    columns = []
    for run in runs:
        own = step_columns(run, fold=style.fold) + total_columns(list(run.scores.values()), totals)
        columns += _as_part(run.title, own, run.scores, scores)
    if rest := {name: score for name, score in scores.items() if not score.steps}:
        held = list(rest.values())
        own = total_columns(held, totals) + corruption_columns(held, figure) + attack_columns(held)
        columns += _as_part(WITHOUT_PROTOCOL if runs else "", own, rest, scores)

    has_corruptions = any(score.corruptions for score in rows)
    caption = f"For each corruption: {holds}, in percent." if has_corruptions else "In percent."
    if runs:
        caption = f"For each step, in the order run: {holds}, in percent."
    if any(len(run.steps) > MOST_STEPS for run in runs):
        caption += " Neighbouring steps are shown as their mean; a .csv table has every step."
    with_intervals = style.intervals and any(found.interval for each in columns for found in each.values if found)
    if with_intervals:
        caption += " Intervals are 95%."
    return Grid(
        list(scores),
        columns,
        caption,
        marks=[wording.marks(score) for score in rows],
        contests=_contests(rows),
        footnotes=wording.footnotes(scores),
        facts=[_facts(score, holds if has_corruptions else "") for score in rows],
        with_intervals=with_intervals,
    )


def _as_part(title: str, columns: list[Column], held: Scores, scores: Scores) -> list[Column]:
    """Columns of the models `held`, with an empty cell for each other of `scores`."""
    widened = []
    for column in columns:
        if any(column.values):
            values = dict(zip(held, column.values, strict=True))
            widened.append(replace(column, values=[values.get(name) for name in scores], part=title))
    return widened


def _contests(rows: list[Score]) -> list[list[int]]:
    """The rows that may be ranked against each other: those of a standard benchmark, or else those measured alike."""
    groups = defaultdict[Hashable, list[int]](list)
    any_standard = any(not score.reasons and not score.steps for score in rows)
    for row, score in enumerate(rows):
        origin, suite = score.results.origin, score.results.origin.known_suite
        classes = (origin.classes, origin.per_class, origin.mask_values)
        if score.steps:  # a dataset's digest covers variants that a sequence does not show
            groups[origin.suite, origin.recipe, origin.storage, score.results.samples, classes].append(row)
        elif not any_standard:
            is_paired = score.against_first and score.against_first.totals
            pixels = rows[0].results.origin.digest if is_paired else origin.digest
            groups[pixels, classes, tuple(score.counted)].append(row)
        elif not score.reasons:  # a release and its rebuild are one benchmark, and share a title
            groups[suite and suite.about.title, origin.recipe, origin.edition].append(row)
    return [group for group in groups.values() if len(group) > 1]


def _facts(score: Score, holds: str) -> dict[str, str | int]:
    origin = score.results.origin
    return {
        "figures": holds,
        "dataset": origin.dataset,
        "edition": origin.edition,
        "images": images_of(origin) or "",
        "precision": origin.precision,
        "protocol": origin.protocol or ("none" if score.steps else ""),
        "batch_size": origin.batch_size or "",
        "sequence_digest": origin.sequence_digest,
        "standard": "no" if score.reasons else "yes",
        "assumed": " ".join(score.assumed),
        "remarks": " ".join(wording.not_standard(score)),
        "doubts": " ".join(score.doubts),
    }
