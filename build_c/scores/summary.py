"""The long table of a model's score, and the `groupby` that fills it.

`long_table` has a row for each variant (or step) and each key, such as `error` or `ce`. `summarize` averages those
rows over each scope. A row keeps its value for every sample, so that any average has an interval.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from build_c.scores.intervals import Estimate, estimate_mean
from build_c.scores.metrics import Metric, Values
from build_c.scores.per_sample import PerSample
from build_c.scores.results import Results, RowKey, Step, variant_of
from build_c.scores.tasks import ATTACKS
from build_c.variants import CLEAN, Variant

# A summary's row is named by these columns and its `key`:
#
#   scope       name            number
#   variant     the corruption  the severity
#   corruption  its name        0
#   family      its name        a severity, or 0 for all
#   step                        the step's index
#   round                       the round
#   total                       0
PLACE = ["scope", "name", "number"]
Estimates = dict[tuple[str, str, int], dict[str, Estimate]]  # by place, then by key


def long_table(
    results: Results,
    per_sample: PerSample | None,
    metrics: Sequence[Metric],
    reference: Mapping[str, Mapping[Variant, float]],
) -> pd.DataFrame:
    """Make the table. `reference` has a reference model's values, by metric, for the metrics that are divided by it.

    `samples` is None where the results lack a value. A ratio's rows are not divided yet: they have the `reference`.
    """
    values: dict[RowKey, dict[str, Values]] = {}
    for key, means in results.values.items():
        values[key] = {name: np.array([mean]) for name, mean in means.items()}
        if per_sample:
            values[key] |= per_sample.values[key]
    is_packed = not results.metadata.kind.has_corruptions
    rows = [row for metric in metrics for row in _metric_rows(metric, values, reference.get(metric.name), is_packed)]
    return pd.DataFrame(rows)


def _metric_rows(
    metric: Metric, values: dict[RowKey, dict[str, Values]], reference: Mapping[Variant, float] | None, is_packed: bool
) -> Iterator[dict[str, Any]]:
    def shown(value: Any) -> Any:
        return 1 - value if metric.as_error and value is not None else value

    def error(value: Any) -> Any:
        return metric.best - value if metric.higher_is_better and value is not None else value

    clean = error(values.get(CLEAN, {}).get(metric.name))
    for key, by_metric in values.items():
        variant, own = variant_of(key), by_metric.get(metric.name)
        row = {
            **variant._asdict(),
            "step": key.index if isinstance(key, Step) else 0,
            "round": key.round if isinstance(key, Step) else 0,
            "key": metric.keys.value,
            "samples": shown(own),
            "is_ratio": False,
            "reference": math.nan,
            "scale": metric.scale,
            "lowest": 0,
            "highest": 1 if metric.is_fraction else math.inf,
        }
        if variant in ATTACKS or (is_packed and metric.name != metric.keys.value):  # these are reported as accuracy
            yield row | {"key": metric.name, "samples": own}
        if variant not in ATTACKS:
            yield row
        if reference is None or variant == CLEAN or variant in ATTACKS:
            continue
        row = row | {"samples": error(own), "is_ratio": True, "scale": 100, "lowest": 0, "highest": math.inf}
        divisor, clean_divisor = (error(reference.get(each, math.nan)) for each in (variant, CLEAN))
        for ratio in metric.keys.ratios:
            if ratio.minus_clean:
                rise = None if own is None or clean is None else row["samples"] - clean
                changes = {"samples": rise, "reference": divisor - clean_divisor, "lowest": -math.inf}
            else:
                changes = {"reference": divisor}
            yield row | changes | {"key": ratio.key}


def summarize(members: pd.DataFrame) -> pd.DataFrame:
    """Average the rows of the long table that have the same place and key, sample by sample.

    A ratio is the mean over corruptions of (sum over severities) / (the reference's sum over severities), which is a
    weighted mean of the rows. There is no summary if a row lacks its value, or the reference's sum is not above 0.
    The column `over` has the variants that a value is the mean of.
    """
    members = members.assign(group=members.groupby([*PLACE, "key"], sort=False).ngroup())
    groups = members.groupby("group", sort=False)
    divisors = members.groupby(["group", "corruption"])["reference"].transform("sum")
    weights = groups["key"].transform("size") / groups["corruption"].transform("nunique") / divisors
    weights = weights.where(members["reference"].notna() & (divisors > 1e-12)).where(members["is_ratio"], 1.0)

    summary = members.drop_duplicates("group").set_index("group")[[*PLACE, "key", "scale", "lowest", "highest"]]
    is_complete = (members["samples"].notna() & weights.notna()).groupby(members["group"]).all()
    summary = summary[is_complete]

    samples, factors, positions = members["samples"].to_numpy(), weights.to_numpy(), groups.indices
    variants = list(zip(members["corruption"], members["severity"], strict=True))
    estimates, means, over = [], [], []
    for group, scope, *_, scale, lowest, highest in summary.itertuples():
        mean = np.asarray(sum(factors[row] * samples[row] for row in positions[group])) / len(positions[group])
        estimates.append(estimate_mean(mean, scale, lowest, highest))
        means.append(mean if scope in ("total", "corruption") else None)  # pairing needs these; the rest take room
        over.append(frozenset(variants[row] for row in positions[group]))
    return with_estimates(summary, estimates).assign(
        samples=pd.Series(means, dtype=object), over=pd.Series(over, dtype=object)
    )


def with_estimates(table: pd.DataFrame, estimates: list[Estimate]) -> pd.DataFrame:
    """Add the columns `value`, `low` and `high`."""
    return table.reset_index(drop=True).join(pd.DataFrame(estimates, columns=Estimate._fields, dtype=float))


def by_place(summary: pd.DataFrame) -> Estimates:
    """Index a summary, to look up single values."""
    found: Estimates = {}
    for scope, name, number, key, *estimate in summary[[*PLACE, "key", *Estimate._fields]].itertuples(index=False):
        found.setdefault((scope, name, number), {})[key] = Estimate(*estimate)
    return found
