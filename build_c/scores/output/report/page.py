"""What the report says. `page.html` lays it out, and escapes every name."""

from dataclasses import replace
from importlib.metadata import version
from typing import NamedTuple

import jinja2

from build_c.scores.figures.classes import losing_classes
from build_c.scores.figures.estimates import Estimate
from build_c.scores.figures.score import Pairing, Score
from build_c.scores.figures.standards import benchmark_title, dataset_title
from build_c.scores.output import wording
from build_c.scores.output.charts import of_scores
from build_c.scores.output.report import opening
from build_c.scores.output.sequences import sequences
from build_c.scores.output.tables.of_scores import Style, score_grid
from build_c.scores.output.verdicts import unpaired, verdicts
from build_c.scores.output.wording import Scores

_MOST_CLASSES = 8


class Difference(NamedTuple):
    """A row of the table of differences, with a value for each later model."""

    label: str
    higher_is_better: bool
    values: dict[str, Estimate | None]


def report_page(scores: Scores, style: Style) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"value": wording.value_text, "interval": wording.interval_text}
    grid = score_grid(scores, replace(style, every_total=True, intervals=style.intervals or len(scores) == 1))
    along = of_scores.sequence_panels(scores)
    against = of_scores.severity_panels(scores) if of_scores.has_severities(scores) else []
    pairings = {name: score.against_first for name, score in scores.items() if score.against_first}
    paired = {name: pairing for name, pairing in pairings.items() if pairing.totals or pairing.corruptions}
    return templates.get_template("page.html").render(
        version=version("build-c"),
        scores=scores,
        wording=wording,
        looks=of_scores.looks_of(scores),
        metric=next(iter(scores.values())).results.metric,
        subject=opening.subject(scores),
        answer=opening.answer(scores, are_alike=grid.ranks_all),
        headline=opening.headline_bars(scores),
        doubts=wording.remarks(scores, lambda score: score.doubts),
        verdicts=verdicts(scores),
        unpaired=unpaired(scores),
        grid=grid,
        paired=list(paired),
        has_paired_intervals=any(found.interval for each in paired.values() for found in each.totals.values()),
        differences=_differences(scores, paired),
        sequence_panels=along,
        severity_panels=against,
        corruption_bars=[] if along or against else of_scores.corruption_bars(scores),
        reliability_panels=of_scores.reliability_panels(scores),
        classes={name: found for name, score in scores.items() if (found := losing_classes(score, _MOST_CLASSES))},
        measured=_measured(scores),
    )


def _differences(scores: Scores, paired: dict[str, Pairing]) -> dict[str, list[Difference]]:
    """The totals, and each counted corruption's mean."""
    first = next(iter(scores.values()))
    totals, corruptions = [], []
    for key, total in {total.key: total for name in paired for total in scores[name].totals}.items():
        values = {name: pairing.totals.get(key) for name, pairing in paired.items()}
        totals.append(Difference(total.label, total.higher_is_better, values))
    for corruption in dict.fromkeys(variant.corruption for variant in first.counted):
        values = {name: each.corruptions.get(corruption, {}).get(each.figure) for name, each in paired.items()}
        heading = wording.corruption_heading(first, corruption)
        corruptions.append(Difference(heading, first.results.metric.higher_is_better, values))
    sections = {"": totals, f"{first.labels[first.results.metric.shown.name]} by corruption": corruptions}
    return {title: [row for row in rows if any(row.values.values())] for title, rows in sections.items()}


def _measured(scores: Scores) -> list[tuple[list[str], dict[str, str]]]:
    """The facts of each measurement, with the models that share them."""
    models: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, score in scores.items():
        models.setdefault(tuple(_facts(score).items()), []).append(name)
    return [(names, dict(facts)) for facts, names in models.items()]


def _facts(score: Score) -> dict[str, str]:
    results, origin = score.results, score.results.origin
    runs = sequences({"": score})
    facts = {
        "dataset": dataset_title(origin) or "not recorded",
        "benchmark": "not the standard one" if score.reasons else benchmark_title(origin),
        "because": "; ".join(score.reasons),
        "digest": origin.digest if origin.has_digest else "",
        "suite": origin.suite,
        "recipe": origin.recipe if origin.kind.has_corruptions else "",
        "storage": origin.storage if origin.kind.computed else "",
        "samples": f"{results.samples:,}" if results.samples else "",
        "variants counted": f"{len(set(score.counted)):,}" if score.corruptions else "",
        "reference": score.reference or "",
        "protocol": runs[0].title if runs else "",
        "sequence digest": origin.sequence_digest,
        "assumed": ", ".join(score.assumed),
    }
    return {name: fact for name, fact in facts.items() if fact}
