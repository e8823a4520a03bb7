"""The tables of a paper: several models' scores, and their effective robustness."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from build_c.errors import UsageError
from build_c.recipes.recipe import EXTRA
from build_c.recipes.variant_choice import in_order
from build_c.scores.figures.estimates import Estimate
from build_c.scores.figures.scoring import INDICATIVE, MEAN_ATTACK, Score
from build_c.scores.figures.standards import dataset_title, images_of
from build_c.scores.metrics import ATTACKS, Metric
from build_c.scores.output.grids import Column, Grid
from build_c.variants import Variant

_NOT_STANDARD, _ASSUMED = "†", "‡"


def fit_one_table(scores: Mapping[str, Score]) -> bool:
    return len({(each.results.metric.name, each.results.origin.is_packed) for each in scores.values()}) == 1


def score_grid(scores: Mapping[str, Score]) -> Grid:
    """A row per model: its totals, then each corruption under its family, then the attacks."""
    if not fit_one_table(scores):
        raise UsageError("These results are of different kinds, so they make no one table; `compare` joins datasets.")
    rows = list(scores.values())
    metric, packed = rows[0].results.metric, rows[0].results.origin.is_packed
    as_ratios = all(each.reference for each in rows)
    figure = metric.shown.ratio if as_ratios else metric.shown.name
    holds = metric.labels[figure] + (f" against {rows[0].reference}" if as_ratios else "")
    holds += f" ({metric.labels[metric.shown.name]} over the reference's)" * as_ratios
    columns = _test_set_columns(rows) if packed else _totals(rows, metric) + _corruptions(rows, metric, figure)
    columns = [column for column in columns + _attacks(rows) if any(value is not None for value in column.values)]
    has_lines = any(each.corruptions for each in rows)
    return Grid(
        list(scores),
        columns,
        caption=f"For each corruption: {holds}, in percent." if has_lines else "In percent.",
        marks=[_NOT_STANDARD * bool(each.reasons) + _ASSUMED * bool(each.assumed) for each in rows],
        contests=_contests(rows),
        footnotes=_footnotes(scores),
        facts={
            **({"figures": [holds] * len(rows)} if has_lines else {}),
            "dataset": [each.results.origin.dataset for each in rows],
            "edition": [each.results.origin.edition for each in rows],
            "images": [images_of(each.results.origin) or "" for each in rows],
            "precision": [each.results.origin.precision for each in rows],
            "standard": ["no" if each.reasons else "yes" for each in rows],
            "assumed": [" ".join(each.assumed) for each in rows],
            "remarks": [_not_standard(each) for each in rows],
        },
    )


def _column(
    rows: list[Score], heading: str, find: Callable[[Score], Estimate | None], higher: bool, **rest: Any
) -> Column:
    return Column(heading, [found.value if found else None for found in map(find, rows)], higher, **rest)


def _total(rows: list[Score], key: str, heading: str, higher: bool, **rest: Any) -> Column:
    return _column(rows, heading, lambda each: each.summary.get(key), higher, **rest)


def _test_set_columns(rows: list[Score]) -> list[Column]:
    headings = {"accuracy": "accuracy", "pm_k_accuracy": f"pm-{rows[0].results.pm_k} accuracy"}
    return [_total(rows, key, heading, True) for key, heading in headings.items()]


def _totals(rows: list[Score], metric: Metric) -> list[Column]:
    headings: dict[str, str] = {}
    for figure in (each for each in metric.figures if not each.over_clean):
        ratios = (figure.mean_ratio, INDICATIVE + figure.mean_ratio)
        needs_mean = not all(each.summary.keys() & ratios for each in rows)
        keys = (figure.clean, figure.mean * needs_mean, figure.kept, figure.mean_ratio)
        headings |= {key: metric.labels[key] for key in keys if key}
        headings |= {ratios[1]: metric.indicative_label(figure)} if figure.ratio else {}
    return [_total(rows, key, heading, metric.higher_is_better) for key, heading in headings.items()]


def _corruptions(rows: list[Score], metric: Metric, figure: str) -> list[Column]:
    """The extra corruptions are left out, as in the papers, unless nothing else was measured."""
    lines = {name: line for each in rows for name, line in each.corruptions.items()}
    counted = {variant.corruption for each in rows for variant in each.counted}
    families = rows[0].results.recipe.families
    sections = defaultdict[str, list[Column]](list, {family: [] for family in families})
    uncounted = []

    def column(name: str, key: str, **rest: Any) -> Column:
        def find(each: Score) -> Estimate | None:
            return each.corruptions[name].figures.get(key) if name in each.corruptions else None

        return _column(rows, name, find, metric.higher_is_better, **rest)

    for name, _ in in_order(rows[0].results.recipe, (Variant(name, 0) for name in lines)):
        line = lines[name]
        unit = {} if figure in line.figures else {"unit": metric.labels[metric.shown.name]}
        key = metric.shown.name if unit else figure
        if name in counted:
            group = line.family or (line.group if families and rows[0].results.recipe.in_families else "")
            sections[group].append(column(name, key, group=group, **unit))
        elif line.group != EXTRA:
            uncounted.append(column(name, key, group="not counted", **unit))
    return [each for section in sections.values() for each in section] + uncounted


def _attacks(rows: list[Score]) -> list[Column]:
    style: dict[str, Any] = {"group": "attacks", "unit": "accuracy", "apart": True}

    def column(name: str) -> Column:
        return _column(rows, name, lambda each: each.attacks.get(name), True, **style)

    return [*(column(attack.corruption) for attack in ATTACKS), _total(rows, MEAN_ATTACK, "mean PGD", True, **style)]


def _contests(rows: list[Score]) -> list[list[int]]:
    """The rows that may be ranked against each other: those of a standard benchmark, or else those measured alike."""
    groups = defaultdict[Hashable, list[int]](list)
    any_standard = not all(each.reasons for each in rows)
    for index, each in enumerate(rows):
        origin, suite = each.results.origin, each.results.origin.known_suite
        if not any_standard:
            groups[origin.digest, origin.classes, origin.per_class, tuple(each.counted)].append(index)
        elif not each.reasons:  # a release and its rebuild are one benchmark, and share a title
            groups[suite and suite.about.title, origin.recipe, origin.edition].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _not_standard(score: Score) -> str:
    return f"Not the standard benchmark: {'; '.join(score.reasons)}." if score.reasons else ""


def remark(text: str, models: list[str], among: int) -> str:
    """Names the models that it holds for, unless those are all."""
    return text if len(models) == among else f"{', '.join(models)}: {text}"


def _footnotes(scores: Mapping[str, Score]) -> list[str]:
    models = defaultdict[tuple[str, str], list[str]](list)
    for name, score in scores.items():
        origin, suite = score.results.origin, score.results.origin.known_suite
        assumed = f"Assumed, not checked: {', '.join(score.assumed)}."
        for mark, text, holds in (
            ("", f"Measured on {dataset_title(origin)}.", origin.dataset),
            ("", f"The model ran in {origin.precision}.", origin.precision),
            ("", suite.score_note if suite else "", suite and suite.score_note),
            (_NOT_STANDARD, _not_standard(score), score.reasons),
            (_ASSUMED, assumed, score.assumed),
        ):
            if holds:
                models[mark, text].append(name)
    return [
        f"{mark} {remark(text, names, len(scores))}".lstrip()
        for (mark, text), names in sorted(models.items(), key=lambda item: item[0][0])
    ]


def comparison_grid(report: dict[str, Any]) -> Grid:
    """`report` is what `compare --json` prints. The rows are ranked by the first shift's effective robustness."""
    held = {name: model for shift in reversed(report["shifts"].values()) for name, model in shift["models"].items()}
    names = sorted(held, key=lambda name: -(report["models"].get(name, {}).get("effective_robustness") or 0))
    keys = {"clean": "clean", "shifted": "shifted", "effective_robustness": "effective"}
    keys |= {"relative_robustness": "relative"} if report["against"] else {}
    columns, footnotes = [], ["* In the baseline."]
    for name, shift in report["shifts"].items():
        for key, heading in keys.items():
            values = [shift["models"].get(model, {}).get(key) for model in names]
            columns.append(Column(heading, values, True, name, digits=2, signed=heading != key, needs_group=True))
        footnotes.append(
            f"{shift['clean']} to {name}: slope {shift['slope']:.4f}, intercept {shift['intercept']:.4f}, "
            f"from {shift['baseline_models']} baseline models."
        )
        footnotes += shift["notes"]
    against = f" Relative robustness is against {report['against']}." if report["against"] else ""
    return Grid(
        names,
        columns,
        caption=f"Accuracy in percent, and effective robustness in points above the baseline's trend.{against}",
        marks=["*" * held[name]["baseline"] for name in names],
        contests=[list(range(len(names)))],
        footnotes=footnotes + report["table_notes"],
        facts={"baseline": ["yes" if held[name]["baseline"] else "no" for name in names]},
    )
