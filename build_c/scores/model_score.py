"""One model's score: its summary table, and what must be said beside it."""

import copy
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import pandas as pd

from build_c.errors import UsageError, some_of
from build_c.recipes.recipe import BENCHMARK
from build_c.recipes.selection import sort_variants
from build_c.scores import standards
from build_c.scores.diagnostics import Calibration
from build_c.scores.intervals import Estimate
from build_c.scores.metrics import LABELS, MetricOptions, Ratio, metrics_of
from build_c.scores.own_metric import OWN
from build_c.scores.per_sample import PerSample
from build_c.scores.results import Results, variant_of
from build_c.scores.summary import PLACE, Estimates, by_place, long_table, summarize
from build_c.scores.tasks import ATTACKS
from build_c.variants import CLEAN, Variant, by_corruption

INDICATIVE = "indicative_"  # marks a mean ratio, such as mCE, that is not the benchmark's
MEAN_ATTACK = "mean_pgd_accuracy"


class Total(NamedTuple):
    """A value for the whole benchmark. A paper's table shows only those that are `in_papers`."""

    label: str
    estimate: Estimate
    higher_is_better: bool
    in_papers: bool


@dataclass
class Pairing:
    """A model's values minus those of the `first` model, as a summary table. `reason` says what is missing, and why."""

    first: str
    differences: pd.DataFrame
    reason: str = ""

    @cached_property
    def estimates(self) -> Estimates:
        return by_place(self.differences)

    @property
    def totals(self) -> dict[str, Estimate]:
        return self.estimates.get(("total", "", 0), {})

    @property
    def corruptions(self) -> dict[str, dict[str, Estimate]]:
        return {name: values for (scope, name, _), values in self.estimates.items() if scope == "corruption"}


class ModelScore:
    """A model's results, summarized.

    Attributes:
        summary: A row for each place and key (see `summary.py`), with its `value`, `low` and `high` as printed.
        metric: The main metric, as it is shown. The JSON has `results.main_metric`.
        counted: The variants in the means, each as often as a protocol showed it.
        corruptions: For each corruption, the variants in its mean.
        is_own: Whether the dataset is the user's own, and not a published benchmark.
        reasons: Why this is not the published benchmark's score or, on a user's own dataset, is incomplete.
        warnings: Why the values may be wrong.
        against_first: The differences from the first model, if this is a later one.
        as_sequence: For a model that ran without a protocol, its score on the steps of another model's protocol.
        unlike: The name of a model with other variants, beside which some of this score's means are left out.
    """

    def __init__(
        self, results: Results, per_sample: PerSample | None, options: MetricOptions, reference: Results | None = None
    ) -> None:
        if reference and (obstacle := standards.why_no_reference(results)):
            raise UsageError(f"There is no score against a --reference: {obstacle}.")
        self.results, self.per_sample, self.options, self.reference = results, per_sample, options, reference
        self.metadata, self.recipe, self.metric = results.metadata, results.recipe, results.main_metric
        self.steps, self.is_own, self.unlike = results.steps, standards.is_own(results.metadata), ""
        self.against_first: Pairing | None = None
        self.as_sequence: ModelScore | None = None

        names = {name for values in (per_sample or results).values.values() for name in values}
        names |= {name for values in results.values.values() for name in values}
        self.metrics = [each for each in metrics_of(self.metric.task) if each.name in names or each is self.metric]
        self.metrics = self.metrics or [self.metric]
        self._hidden = None  # the error, where tables show accuracy and only the JSON has both
        suite = self.metadata.known_suite
        if suite and suite.shows_accuracy and self.metric.as_error and not (reference or self.steps):
            self._hidden = self.metric
            self.metric = replace(self.metric, as_error=False, axis_name="top-1 accuracy", published_keys=None)
            self.metrics.insert(0, self.metric)
        # The papers on sequences report their own metrics, and no accuracy.
        self._paper_metrics = [each for each in self.metrics if each.for_sequences == self.metric.for_sequences]

        measured = self._measured_variants()
        self.counted = standards.counted_variants(results, measured, options.difficulty)
        if not self.metadata.kind.has_corruptions:
            self.counted = [CLEAN]
        self.corruptions = {name: self._averaged(variants) for name, variants in by_corruption(measured).items()}
        self.top_severity = max((variant.severity for variant in self.counted), default=0)
        self.reasons = standards.deviations(results, measured, options.difficulty, per_sample and per_sample.keys)
        if reference:
            self.reasons += standards.reference_deviations(results, reference, self.counted, options.difficulty)
        self.is_standard = not (self.is_own or self.reasons)
        self.warnings = standards.warnings_of(results, reference)
        self.assumed = [*results.assumed, *(["reference"] if reference and reference.assumed else [])]

        divisors = {each.name: reference.by_variant(each.name) for each in self._paper_metrics} if reference else {}
        rows = long_table(results, per_sample, self.metrics, divisors)
        self.summary = self._with_retained(summarize(pd.concat(self._scopes(rows), ignore_index=True)))
        self._estimates = by_place(self.summary)
        self.notes = [*results.notes, *self._notes(rows), *standards.table_notes(self.metadata)]
        self.notes += standards.release_notes(results)

    def at(self, scope: str, name: str = "", number: int = 0) -> dict[str, Estimate]:
        """Return the summary's values at one place, by key."""
        return self._estimates.get((scope, name, number), {})

    def numbered(self, scope: str, name: str = "") -> dict[int, dict[str, Estimate]]:
        """Return the values of a corruption or a family by severity, or those of the rounds."""
        found = {place[2]: values for place, values in self._estimates.items() if place[:2] == (scope, name)}
        return {number: found[number] for number in sorted(found) if number}

    def family(self, corruption: str) -> str | None:
        return standards.family_of(self.recipe, corruption)

    @property
    def families(self) -> list[str]:
        counted = {self.family(variant.corruption) for variant in self.counted}
        return [family for family in self.recipe.families if family in counted]

    def label(self, key: str) -> str:
        """Return a key's name in print."""
        metric, keys = self.metric, self.metric.keys
        if key == self._top_key(keys.mean):
            return f"{self.label(keys.mean)} at severity {self.top_severity}"
        for ratio in self.ratios:
            if key == INDICATIVE + ratio.mean:
                return f"{'indicative ' if self.reasons else ''}mean {self.label(ratio.key)}"
        labels = {name: label.format(**self.options._asdict()) for name, label in LABELS.items()}
        if metric.task == OWN:
            name = f"{metric.name} ({metric.unit})" if metric.unit else metric.name
            labels |= {keys.clean: f"clean {name}", keys.mean: f"mean {name}", keys.retained: "mean / clean (%)"}
            labels[keys.value] = name
        return labels.get(key) or key.replace("_", " ")

    def digits(self, key: str) -> int:
        """Return the number of decimals that a table shows of a key."""
        return self.metric.digits if key in self.metric.keys[:3] else 1

    def in_percent(self, key: str) -> bool:
        return self.metric.is_fraction or self.metric.unit == "%" or key not in self.metric.keys[:3]

    def without(self, rows: "pd.Series[bool]", unlike: str) -> Self:
        """Return a copy without these rows of the summary."""
        result = copy.copy(self)
        result.summary, result.unlike = self.summary[~rows], unlike
        result._estimates = by_place(result.summary)
        return result

    @property
    def axis_label(self) -> str:
        name = self.metric.axis_name or self.label(self.metric.keys.value)
        return f"{name} (%)" if self.metric.is_fraction else name

    @property
    def totals(self) -> dict[str, Total]:
        """The values for the whole benchmark by key, in the order of print."""
        found, means, ratios = self.at("total"), {}, {}
        for metric in self.metrics:
            if metric is self._hidden:
                continue
            if not self.metadata.kind.has_corruptions:
                means[metric.name] = metric.higher_is_better, True
                continue
            keys, higher, in_papers = metric.keys, metric.shown_higher_is_better, metric in self._paper_metrics
            for key in (keys.clean, keys.mean, self._top_key(keys.mean), keys.retained):
                means[key] = higher, in_papers
            for ratio in keys.ratios:
                ratios[self._mean_key(ratio)] = False, not ratio.minus_clean
                if self._mean_key(ratio) in found and not ratio.minus_clean:  # papers give mCE in place of the mean
                    means[keys.mean] = higher, False
        return {key: Total(self.label(key), found[key], *how) for key, how in (means | ratios).items() if key in found}

    @property
    def headline(self) -> str | None:
        """The key of the one total that a paper quotes."""
        keys = self.metric.keys
        choices = [*map(self._mean_key, keys.ratios[:1]), keys.mean, keys.clean, *self.totals]
        return next((key for key in choices if key in self.totals), None)

    @property
    def calibrations(self) -> dict[str, Calibration]:
        """The calibration on the `clean` images and on the counted `corrupted` ones, where it is known."""
        variants = {"clean": {CLEAN}, "corrupted": set() if self.unlike else set(self.counted) - {CLEAN}}
        return {name: found for name in variants if (found := self.calibration(variants[name]))}

    def calibration(self, variants: Collection[Variant]) -> Calibration | None:
        rows = self.per_sample.calibration if self.per_sample else {}
        return Calibration.mean([each for key, each in rows.items() if variant_of(key) in variants])

    @property
    def has_calibration(self) -> bool:
        rows = self.per_sample.calibration if self.per_sample else {}
        return any(each for key, each in rows.items() if variant_of(key) not in ATTACKS)

    @property
    def ratios(self) -> list[Ratio]:
        return [ratio for metric in self._paper_metrics for ratio in metric.keys.ratios]

    def _mean_key(self, ratio: Ratio) -> str:
        is_final = self.is_standard or (self.metric.task == OWN and not self.reasons)
        return ratio.mean if is_final else INDICATIVE + ratio.mean

    def _has_mean_ratio(self) -> bool:
        return self.is_own or any(standards.group_of(self.recipe, name) == BENCHMARK for name, _ in self.counted)

    def _top_key(self, mean: str) -> str:
        return f"{mean}_at_{self.top_severity}"

    def _measured_variants(self) -> list[Variant]:
        names = {metric.name for metric in self._paper_metrics}
        with_values = {variant_of(key) for key, values in self.results.values.items() if names & values.keys()}
        return list(sort_variants(self.recipe, with_values.intersection(self.results.corrupted)))

    def _averaged(self, variants: list[Variant]) -> list[Variant]:
        """Choose those of a corruption's variants that its mean is over."""
        if self.recipe.frames:
            return [variant for variant in variants if variant.severity == self.options.difficulty] or variants
        return [variant for variant in self.counted if variant in variants] or variants

    def _scopes(self, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Yield the rows of the long table that each scope averages, with the columns that name their place."""
        variants = pd.Series(map(Variant, rows["corruption"], rows["severity"]), dtype=object)
        is_counted, is_main = variants.isin(self.counted), rows["key"] == self.metric.keys.value
        rows = rows.assign(name="", number=0)

        def totals(chosen: "pd.Series[bool]", new_keys: dict[str, str]) -> pd.DataFrame:
            renamed = rows["key"].map({old: new for old, new in new_keys.items() if new})
            return rows.assign(scope="total", key=renamed)[chosen & renamed.notna()]

        means = {metric.keys.value: metric.keys.mean for metric in self.metrics}
        if self._has_mean_ratio():
            means |= {ratio.key: self._mean_key(ratio) for ratio in self.ratios}
        yield totals(variants.isin([CLEAN]), {metric.keys.value: metric.keys.clean for metric in self.metrics})
        yield totals(is_counted, means)
        if not self.metadata.kind.has_corruptions:
            yield totals(is_counted, {metric.name: metric.name for metric in self.metrics})
        if set(ATTACKS) <= set(self.results.variants):
            yield totals(variants.isin(ATTACKS), {"accuracy": MEAN_ATTACK})

        yield rows.assign(scope="variant", name=rows["corruption"], number=rows["severity"])
        averaged = [variant for each in self.corruptions.values() for variant in each]
        yield rows.assign(scope="corruption", name=rows["corruption"])[variants.isin(averaged)]
        families = rows.assign(scope="family", name=rows["corruption"].map(self.family))
        in_family = is_counted & families["name"].notna()
        yield families[in_family]
        yield families.assign(number=rows["severity"])[in_family & is_main]

        if self.steps:
            yield rows.assign(scope="step", number=rows["step"])
            if rows["round"][is_counted].nunique() > 1:
                yield rows.assign(scope="round", number=rows["round"])[is_counted & is_main]
            at_top = is_counted & (rows["severity"] == self.top_severity)
            reaches_top = set(rows["corruption"][at_top]) == set(rows["corruption"][is_counted])
            if reaches_top and at_top.sum() < is_counted.sum():
                yield totals(at_top, {self.metric.keys.value: self._top_key(self.metric.keys.mean)})

    def _with_retained(self, summary: pd.DataFrame) -> pd.DataFrame:
        """Add each mean divided by its clean value, such as rPC."""
        for keys in (metric.keys for metric in self.metrics if metric.keys.retained):
            totals = summary[summary["scope"] == "total"].set_index("key", drop=False)
            if keys.mean in totals.index and (clean := totals["value"].get(keys.clean, 0)) > 0:
                row = totals.loc[[keys.mean], [*PLACE, "value", "over"]].assign(key=keys.retained)
                summary = pd.concat([summary, row.assign(value=100 * row["value"] / clean)], ignore_index=True)
        return summary

    def _notes(self, rows: pd.DataFrame) -> Iterator[str]:
        totals, keys = self.at("total"), self.metric.keys
        lacks_reference = self.corruptions and not self.reference and not standards.why_no_reference(self.results)
        if lacks_reference and self.results.guessed and self.metric.task != OWN:
            yield "There is no CE until --recipe, --dataset or --reference names the benchmark."
        if keys.retained and keys.mean in totals and keys.retained not in totals:
            why = "the clean value is not above 0" if keys.clean in totals else f"the results lack {CLEAN}"
            yield f"There is no {keys.retained}: {why}."
        if self.reference and self._has_mean_ratio():
            for ratio in self.ratios:
                if self._mean_key(ratio) not in totals:
                    yield f"There is no {ratio.mean}: {self._why_no_ratio(ratio, rows)}."
        if self.metadata.protocol:
            yield from self._protocol_notes()
        missing = [attack.corruption for attack in ATTACKS if attack not in self.results.values]
        if 0 < len(missing) < len(ATTACKS):
            yield f"There is no mean over the attacks: the results lack {some_of(missing)}."
        yield from self._calibration_notes()

    def _why_no_ratio(self, ratio: Ratio, rows: pd.DataFrame) -> str:
        rows = rows[rows["key"] == ratio.key]
        rows = rows.set_axis(list(map("{}/{}".format, rows["corruption"], rows["severity"])))
        rows = rows.loc[list(map(str, self.counted))]
        for who, column, results in (
            ("the results lack", "samples", self.results),
            ("the reference lacks", "reference", self.reference),
        ):
            if results and ratio.minus_clean and CLEAN not in results.variants:
                return f"{who} {CLEAN}"
            if missing := list(rows.index[rows[column].isna()]):
                return f"{who} {some_of(missing)}"
        at_zero = [name for name in rows["corruption"].unique() if ratio.key not in self.at("corruption", name)]
        what = "rise over its clean value" if ratio.minus_clean else "value"
        return f"the reference's {what} is not above 0 for {some_of(at_zero)}"

    def _protocol_notes(self) -> Iterator[str]:
        names = list(by_corruption(self.results.corrupted))
        if names != list(self.corruptions):
            yield "The corruptions were named in another order than the papers'."
        if names and CLEAN in self.results.variants:
            yield "The clean steps give the clean value, and do not count in the mean."
        if self.per_sample:
            yield "The intervals hold for this order of batches; a model that adapts also varies with the order."

    def _calibration_notes(self) -> Iterator[str]:
        rows = self.per_sample.calibration if self.per_sample else {}
        rows = {key: each for key, each in rows.items() if variant_of(key) not in ATTACKS}
        if missing := [str(key) for key, each in rows.items() if not each]:
            where = f" for {some_of(missing)}" if self.has_calibration else ""
            yield (
                f"There is no calibration{where}: the model gave neither logits nor probabilities, or an early release "
                "did not store them."
            )
        if infinite := [str(key) for key, each in rows.items() if each and math.isinf(each.nll)]:
            yield f"The NLL is infinite, and so left out, where a true class got 0: {some_of(infinite)}."


Scores = dict[str, ModelScore]  # by the model's name
