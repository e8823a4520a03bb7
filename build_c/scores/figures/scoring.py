"""From a model's figures to its scores: their means, and their ratios to a reference model's or to the clean one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from build_c.errors import UsageError, some_of
from build_c.recipes.recipe import BENCHMARK
from build_c.recipes.variant_choice import in_order
from build_c.scores.figures import standards
from build_c.scores.figures.estimates import Estimate, estimate, mean_of
from build_c.scores.metrics import ACCURACY, ATTACKS, Figure, all_measures
from build_c.scores.records.results import Results, Values
from build_c.variants import CLEAN, Variant, by_corruption

INDICATIVE = "indicative_"
MEAN_ATTACK = "mean_pgd_accuracy"
_CHECKABLE = ("dataset", "recipe", "storage", "source", "classes")


@dataclass
class Line:
    """A corruption's figures over its severities, or a family's over its corruptions."""

    group: str = ""
    family: str | None = None
    figures: dict[str, Estimate] = field(default_factory=dict)
    severities: dict[int, dict[str, Estimate]] = field(default_factory=dict)


@dataclass
class Score:
    """`reasons` say why this is not the benchmark's score; with any, the ratios' means are `indicative_…`."""

    results: Results
    reference: str | None = None
    summary: dict[str, Estimate] = field(default_factory=dict)
    corruptions: dict[str, Line] = field(default_factory=dict)
    families: dict[str, Line] = field(default_factory=dict)
    attacks: dict[str, Estimate] = field(default_factory=dict)
    counted: list[Variant] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        results, origin = self.results, self.results.origin
        keys = [key for figure in (*ACCURACY.figures, *results.metric.figures) for key in summary_keys(figure)]
        settings = {"difficulty": results.difficulty} if results.recipe.frames else {}
        settings |= {"pm_k": results.pm_k} if "pm_k_accuracy" in self.summary else {}
        attacks = {name: _json({"accuracy": found}) for name, found in self.attacks.items()}
        return {
            "model": origin.model,
            "dataset": origin.dataset or None,
            "digest": None if origin.is_unfinished else origin.digest.removeprefix("sha256:") or None,
            "images": standards.images_of(origin),
            "edition": origin.edition or None,
            "recipe": origin.recipe,
            "metric": results.metric.name,
            "samples": results.samples,
            "per_class": origin.per_class or None,
            "precision": origin.precision or None,
            "reference": self.reference,
            **settings,
            **dict.fromkeys(keys + [MEAN_ATTACK] * bool(attacks)),
            **_json(self.summary),
            "standard": not self.reasons,
            "assumed": self.assumed,
            "checked": [name for name in _CHECKABLE if name not in self.assumed],
            "reasons": self.reasons,
            "notes": self.notes,
            "counted": list(map(str, self.counted)),
            **({"attacks": attacks} if attacks else {}),
            "families": {name: _json(line.figures) for name, line in self.families.items()},
            "corruptions": {
                name: {
                    "group": line.group,
                    "family": line.family,
                    **_json(line.figures),
                    "severities": {str(level): _json(held) for level, held in line.severities.items()},
                }
                for name, line in self.corruptions.items()
            },
        }


def summary_keys(figure: Figure) -> list[str]:
    ratios = [figure.mean_ratio, INDICATIVE + figure.mean_ratio] if figure.mean_ratio else []
    return [key for key in (figure.clean, figure.mean, figure.kept, *ratios) if key]


def score(results: Results, reference: Results | None) -> Score:
    origin, suite = results.origin, results.origin.known_suite
    if reference and (origin.is_packed or not results.metric.shown.ratio):
        kind = "A packed set" if origin.is_packed else results.metric.labels[results.metric.shown.name]
        raise UsageError(f"{kind} has no score against a reference; give `score` both files for a table of the two.")
    scored = Score(results, notes=list(results.notes), assumed=list(results.assumed))
    if origin.is_packed:
        _add_test_set(scored)
    else:
        _add_corruptions(scored, reference)
    _add_attacks(scored)
    if origin.precision:
        scored.notes.append(f"The model ran in {origin.precision}.")
    if origin.released:
        scored.notes.append("The files were checked for the release's layout, counts and labels, not by its hashes.")
    if suite and suite.score_note:
        scored.notes.append(suite.score_note)
    return scored


def _add_test_set(scored: Score) -> None:
    totals = dict(scored.results.measures.get(CLEAN, {}))
    if "accuracy" in totals:
        totals |= dict.fromkeys((ACCURACY.shown.mean, ACCURACY.shown.clean), 1 - totals["accuracy"])
    scored.summary = {name: estimate(values, 100, is_share=True) for name, values in totals.items()}
    scored.counted, scored.reasons = [CLEAN], standards.other_conditions(scored.results)


def _add_attacks(scored: Score) -> None:
    accuracy = scored.results.of("accuracy")
    held = [attack for attack in ATTACKS if attack in accuracy]
    scored.attacks = {attack.corruption: estimate(accuracy[attack], 100, is_share=True) for attack in held}
    if len(held) == len(ATTACKS):
        scored.summary[MEAN_ATTACK] = estimate(mean_of(accuracy[attack] for attack in held), 100, is_share=True)
    elif held:
        missing = [attack.corruption for attack in ATTACKS if attack not in held]
        scored.notes.append(f"There is no mean PGD accuracy: the results lack {some_of(missing)}.")


class _Arithmetic:
    """One figure of a model, and of the reference, on any variants."""

    def __init__(self, figure: Figure, results: Results, reference: Results | None) -> None:
        self.figure, self.results, self.reference = figure, results, reference
        self.own, self.theirs = self._values(results), self._values(reference) if reference else {}
        self.is_share = all_measures()[figure.measure].is_share

    def _values(self, results: Results) -> dict[Variant, Values]:
        found = results.of(self.figure.measure)
        if self.figure.complement:
            found = {variant: 1 - values for variant, values in found.items()}
        if self.figure.over_clean:
            found = {variant: values - found[CLEAN] for variant, values in found.items() if CLEAN in found}
        return found

    def mean(self, variants: list[Variant]) -> Estimate | None:
        values = None if self.figure.over_clean else _mean(self.own, variants)
        return None if values is None else estimate(values, 100 if self.is_share else 1, is_share=self.is_share)

    def ratio(self, variants: list[Variant]) -> Estimate | None:
        """The mean, over the corruptions, of each one's figure over the reference's, where that is above 0."""
        parts = []
        for severities in by_corruption(variants).values():
            values, divisor = _mean(self.own, severities), _mean(self.theirs, severities)
            if values is None or divisor is None or divisor.mean() < 1e-12:
                return None
            parts.append(values / np.mean(divisor))
        return estimate(mean_of(parts), 100, is_share=False) if parts else None

    def why_no_ratio(self, counted: list[Variant]) -> str:
        needed = [CLEAN, *counted] if self.figure.over_clean else counted
        for whose, results in (("the results lack", self.results), ("the reference lacks", self.reference)):
            held = results.of(self.figure.measure) if results else {}
            if missing := [str(variant) for variant in needed if variant not in held]:
                return f"{whose} {some_of(missing)}"
        at_zero = [name for name, variants in by_corruption(counted).items() if self.ratio(variants) is None]
        return f"the reference's {self.figure.name.replace('_', ' ')} is not above 0 for {some_of(at_zero)}"


def _mean(figure: dict[Variant, Values], variants: list[Variant]) -> Values | None:
    return mean_of(figure[v] for v in variants) if variants and figure.keys() >= set(variants) else None


def _add_corruptions(scored: Score, reference: Results | None) -> None:
    results, metric, recipe = scored.results, scored.results.metric, scored.results.recipe
    figures = [_Arithmetic(figure, results, reference) for figure in metric.figures]
    held = list(in_order(recipe, {v for each in figures for v in each.own if v in results.corrupted}))
    if metric.per_sample and metric is not ACCURACY:  # labelled samples have an error too
        figures.insert(0, _Arithmetic(ACCURACY.shown, results, None))
    counted = scored.counted = standards.counted_variants(results, held)

    def shown(variants: list[Variant]) -> list[Variant]:
        """The severities that a corruption's line runs over."""
        if recipe.frames:
            return [variant for variant in variants if variant.severity == results.difficulty] or variants
        return [variant for variant in variants if variant in counted] or variants

    def together(variants: list[Variant]) -> dict[str, Estimate]:
        found = {each.figure.name: each.mean(variants) for each in figures}
        found |= {each.figure.ratio: each.ratio(variants) for each in figures if each.reference}
        return {name: value for name, value in found.items() if value}

    for name, variants in by_corruption(held).items():
        severities = {variant.severity: together([variant]) for variant in variants}
        group, family = standards.group_of(recipe, name), standards.family_of(recipe, name)
        scored.corruptions[name] = Line(group, family, together(shown(variants)), severities)
    for family in recipe.families:
        if members := [each for each in counted if standards.family_of(recipe, each.corruption) == family]:
            scored.families[family] = Line(figures=together(members))

    scored.reasons = standards.departures(results, held)
    if reference:
        scored.reference = reference.origin.model
        scored.reasons += standards.reference_departures(results, reference, counted)
        scored.assumed += ["reference"] * bool(reference.assumed)
    elif held and metric.shown.ratio:
        scored.notes.append("These results have no standard reference; to score against a model, give --reference.")
    if CLEAN not in results.measures and results.origin.released:
        scored.notes.append("The release has no clean images, so there is no clean figure; --clean adds them.")
    for each in figures:
        _add_totals(scored, each)
    clean, mean = scored.summary.get(metric.shown.clean), scored.summary.get(metric.shown.mean)
    if (
        clean
        and mean
        and not results.origin.digest
        and (clean.value - mean.value) * (0.5 - metric.higher_is_better) > 0
    ):
        names, side = metric.labels, "below" if metric.higher_is_better else "above"
        scored.notes.append(
            f"The {names[metric.shown.clean]} is {side} the {names[metric.shown.mean]}; "
            "check the column's name and its unit."
        )


def _add_totals(scored: Score, sums: _Arithmetic) -> None:
    figure, counted = sums.figure, scored.counted
    clean, mean = sums.mean([CLEAN]), sums.mean(counted)
    scored.summary |= {key: value for key, value in ((figure.clean, clean), (figure.mean, mean)) if key and value}
    if figure.kept and mean:
        if clean and clean.value:
            scored.summary[figure.kept] = Estimate(100 * mean.value / clean.value, None)
        else:
            why = "the clean figure is 0" if clean else f"the results lack {CLEAN}"
            scored.notes.append(f"There is no {figure.kept}: {why}.")
    if sums.reference and any(scored.corruptions[variant.corruption].group == BENCHMARK for variant in counted):
        if ratio := sums.ratio(counted):
            scored.summary[INDICATIVE * bool(scored.reasons) + figure.mean_ratio] = ratio
        else:
            scored.notes.append(f"There is no {figure.mean_ratio}: {sums.why_no_ratio(counted)}.")


def _json(figures: dict[str, Estimate]) -> dict[str, Any]:
    intervals = {name: list(found.interval) for name, found in figures.items() if found.interval}
    return {name: found.value for name, found in figures.items()} | {"intervals": intervals}
