"""From a model's figures to its scores: mean error, mCE, mFR, mT5D (Hendrycks and Dietterich 2019)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from build_c.errors import UsageError, some_of
from build_c.scores.estimates import Estimate, estimate, mean_of
from build_c.scores.recipes import FAMILIES, SEQUENCE_RECIPE, in_order
from build_c.scores.results import PACKED, Results, Values
from build_c.scores.standards import counted_variants, departures, family_of, group_of, reference_departures
from build_c.variants import CLEAN, Variant, by_corruption

# Each ratio to the reference: the figure that is divided, and the name of its mean over the benchmark.
RATIOS = {
    "ce": ("error", "mce"),
    "relative_ce": ("added_error", "relative_mce"),
    "fr": ("flip_probability", "mfr"),
    "t5d": ("top5_distance", "mt5d"),
}
_SHARES = ("error", "flip_probability", "accuracy", "pm_k_accuracy")
_ALWAYS_IN_JSON = (
    "mce",
    "relative_mce",
    "indicative_mce",
    "indicative_relative_mce",
    "mean_error",
    "clean_error",
)

Figures = dict[str, dict[Variant, Values]]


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
    reference: str | None
    summary: dict[str, Estimate]
    corruptions: dict[str, Line]
    families: dict[str, Line]
    counted: list[Variant]
    reasons: list[str]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        origin, keys = self.results.origin, list(_ALWAYS_IN_JSON)
        if origin.recipe == SEQUENCE_RECIPE:
            keys += ["mfr", "mt5d", "indicative_mfr", "indicative_mt5d"]
        settings = {"difficulty": self.results.difficulty} if origin.recipe == SEQUENCE_RECIPE else {}
        settings |= {"pm_k": self.results.pm_k} if "pm_k_accuracy" in self.summary else {}
        return {
            "model": origin.model,
            "dataset": origin.dataset or None,
            "digest": origin.digest.removeprefix("sha256:") or None,
            "recipe": origin.recipe,
            "samples": self.results.samples,
            "reference": self.reference,
            **settings,
            **dict.fromkeys(keys),
            **_json(self.summary),
            "standard": not self.reasons,
            "reasons": self.reasons,
            "notes": self.notes,
            "counted": list(map(str, self.counted)),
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


def score(results: Results, reference: Results | None) -> Score:
    recipe = results.origin.recipe
    if recipe == PACKED:
        return _packed_score(results, reference)
    own, theirs = _figures(results), _figures(reference) if reference else {}
    measured = ("flip_probability", "top5_distance") if recipe == SEQUENCE_RECIPE else ("error",)
    ratios = [ratio for ratio, (figure, _) in RATIOS.items() if figure.removeprefix("added_") in measured]
    held = [v for v in in_order(recipe, {v for name in measured for v in own[name]}) if v != CLEAN]
    counted = counted_variants(results, held)

    def shown(variants: list[Variant]) -> list[Variant]:
        """The severities that a corruption's line runs over."""
        if recipe == SEQUENCE_RECIPE:
            return [variant for variant in variants if variant.severity == results.difficulty] or variants
        return [variant for variant in variants if variant in counted] or variants

    def together(variants: list[Variant]) -> dict[str, Values]:
        """Plain means over the variants, and each ratio's mean over their corruptions."""
        found = {name: _mean(own[name], variants) for name in ("error", "flip_probability", "top5_distance")}
        for ratio in ratios if reference else ():
            parts = [_ratio(RATIOS[ratio][0], own, theirs, each) for each in by_corruption(variants).values()]
            defined = [part for part in parts if part is not None]
            found[ratio] = mean_of(defined) if parts and len(defined) == len(parts) else None
        return {name: values for name, values in found.items() if values is not None}

    corruptions = {
        name: Line(
            group_of(recipe, name),
            family_of(recipe, name),
            _estimates(together(shown(variants))),
            {variant.severity: _estimates(together([variant])) for variant in variants},
        )
        for name, variants in by_corruption(held).items()
    }
    families = {
        family: Line(figures=_estimates(together(members)))
        for family in FAMILIES
        if (members := [variant for variant in counted if family_of(recipe, variant.corruption) == family])
    }

    reasons, notes = departures(results, held), list(results.notes)
    if reference:
        reasons += reference_departures(results, reference, counted)
    elif held:
        notes.append("Only ImageNet-C at 224 has a standard reference; to score against one, give --reference.")
    if recipe == SEQUENCE_RECIPE and results.origin.digest:
        notes.append("ImageNet-P was released as H.264 video, so published figures differ a little from these.")
    overall = together(counted)
    totals = {name: values for name, values in overall.items() if name not in RATIOS and name != "error"}
    totals |= {"mean_error": overall["error"]} if "error" in overall else {}
    totals |= {"clean_error": own["error"][CLEAN]} if CLEAN in own["error"] else {}
    if reference and any(group_of(recipe, variant.corruption) == "benchmark" for variant in counted):
        for ratio in ratios:
            figure, name = RATIOS[ratio]
            if ratio in overall:
                totals[f"indicative_{name}" if reasons else name] = overall[ratio]
            else:
                notes.append(f"There is no {name}: {_why_undefined(figure, own, theirs, counted)}.")
    summary = _estimates(totals)
    clean, mean = summary.get("clean_error"), summary.get("mean_error")
    if clean and mean and clean.value > mean.value and not results.origin.digest:
        notes.append("The clean error is above the mean error; check the column's name and its unit.")
    return Score(
        results,
        reference.origin.model if reference else None,
        summary,
        corruptions,
        families,
        counted,
        reasons,
        notes,
    )


def _packed_score(results: Results, reference: Results | None) -> Score:
    if reference:
        raise UsageError("A packed set has no score against a reference; use `compare` for two models.")
    totals = dict(results.measures[CLEAN])
    totals |= dict.fromkeys(("mean_error", "clean_error"), 1 - totals["accuracy"]) if "accuracy" in totals else {}
    return Score(results, None, _estimates(totals), {}, {}, [CLEAN], departures(results, []), results.notes)


def _figures(results: Results) -> Figures:
    errors = {variant: 1 - accuracy for variant, accuracy in results.of("accuracy").items()}
    figures = {name: results.of(name) for name in ("flip_probability", "top5_distance")} | {"error": errors}
    figures["added_error"] = {v: error - errors[CLEAN] for v, error in errors.items() if CLEAN in errors}
    return figures


def _mean(figure: dict[Variant, Values], variants: list[Variant]) -> Values | None:
    return mean_of(figure[v] for v in variants) if variants and figure.keys() >= set(variants) else None


def _ratio(figure: str, own: Figures, theirs: Figures, variants: list[Variant]) -> Values | None:
    """A corruption's figure over the reference's at the same severities, where that is above 0."""
    values, divisor = _mean(own[figure], variants), _mean(theirs[figure], variants)
    return None if values is None or divisor is None or divisor.mean() < 1e-12 else values / np.mean(divisor)


def _why_undefined(figure: str, own: Figures, theirs: Figures, counted: list[Variant]) -> str:
    needed = [CLEAN, *counted] if figure == "added_error" else counted
    for whose, figures in (("the results lack", own), ("the reference lacks", theirs)):
        if missing := [str(v) for v in needed if v not in figures[figure.removeprefix("added_")]]:
            return f"{whose} {some_of(missing)}"
    groups = by_corruption(counted).items()
    at_zero = [name for name, variants in groups if _ratio(figure, own, theirs, variants) is None]
    return f"the reference's {figure.replace('_', ' ')} is not above 0 for {some_of(at_zero)}"


def _estimates(figures: dict[str, Values]) -> dict[str, Estimate]:
    return {
        name: estimate(values, 1 if name == "top5_distance" else 100, is_share=name.endswith(_SHARES))
        for name, values in figures.items()
    }


def _json(figures: dict[str, Estimate]) -> dict[str, Any]:
    intervals = {name: list(found.interval) for name, found in figures.items() if found.interval}
    return {name: found.value for name, found in figures.items()} | {"intervals": intervals}
