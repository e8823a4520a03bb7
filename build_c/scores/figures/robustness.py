"""Effective and relative robustness, and transfer between shifts (Taori et al. 2020)."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.errors import UsageError, some_of
from build_c.scores.metrics.metric import Values

RESAMPLES = 1000
Mask = NDArray[np.bool_]


def logit(share: Values) -> Values:
    return np.log(share / (1 - share))


def logistic(x: Values) -> Values:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


@dataclass(frozen=True)
class Trend:
    """The baseline's line on logit axes. `resampled` has a slope and intercept per bootstrap sample."""

    slope: float
    intercept: float
    resampled: Values

    def predict(self, clean: Values) -> Values:
        return logistic(self.slope * logit(clean) + self.intercept)

    def band(self, clean: Values) -> Values | None:
        """The 95% band's low and high edge at each clean accuracy; None if the baseline is too small."""
        if not len(self.resampled):
            return None
        slopes, intercepts = self.resampled.T
        edges = [np.percentile(logistic(slopes * x + intercepts), (2.5, 97.5)) for x in logit(clean)]
        return np.array(edges).T


@dataclass(frozen=True)
class Comparison:
    """The models on one shift. Accuracies are fractions, and NaN stands for a missing value."""

    clean_name: str
    shifted_name: str
    models: list[str]
    clean: Values
    shifted: Values
    baseline: Mask
    fitted: Mask
    trend: Trend
    effective: Values
    relative: Values | None
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        scored = np.flatnonzero(np.isfinite(self.effective))
        band = self.trend.band(self.clean[scored])
        intervals = {} if band is None else dict(zip(scored, (self.shifted[scored] - band[::-1]).T, strict=True))
        models = {}
        for index in np.flatnonzero(np.isfinite(self.clean + self.shifted)):
            models[self.models[index]] = {
                "clean": _points(self.clean[index]),
                "shifted": _points(self.shifted[index]),
                "baseline": bool(self.baseline[index]),
                "effective_robustness": _points(self.effective[index]),
                "interval": list(map(_points, intervals[index])) if index in intervals else None,
            } | ({} if self.relative is None else {"relative_robustness": _points(self.relative[index])})
        resampled = self.trend.resampled
        spread = np.percentile(resampled, (2.5, 97.5), axis=0).T.tolist() if len(resampled) else (None, None)
        return {
            "clean": self.clean_name,
            "shifted": self.shifted_name,
            "slope": self.trend.slope,
            "intercept": self.trend.intercept,
            "slope_interval": spread[0],
            "intercept_interval": spread[1],
            "baseline_models": int(self.fitted.sum()),
            "notes": self.notes,
            "models": models,
        }


def compare(
    models: list[str],
    clean: tuple[str, Values],
    shifted: tuple[str, Values],
    baseline: Mask,
    against: int | None,
    seed: int,
) -> Comparison:
    """`clean` and `shifted` are a column's name and values; `against` is a model's position."""
    (clean_name, x), (shifted_name, y) = clean, shifted
    present = np.isfinite(x + y)
    scored = present & (x > 0) & (x < 1)
    fitted = baseline & scored & (y > 0) & (y < 1)
    notes = [
        f"{what}: {some_of([models[index] for index in np.flatnonzero(which)])}."
        for which, what in (
            (~present, f"Left out for an empty cell in {clean_name} or {shifted_name}"),
            (present & ~scored, "No effective robustness, as a clean accuracy of 0 or 100 has no logit"),
            (baseline & scored & ~fitted, "Left out of the fit, as an accuracy of 0 or 100 has no logit"),
        )
        if which.any()
    ]
    if len(set(x[fitted])) < 2:
        raise UsageError(
            f"A line from {clean_name} to {shifted_name} needs two baseline models that have both accuracies "
            f"strictly between 0 and 100 and differ in the first; there are {len(set(x[fitted]))}."
        )
    if fitted.sum() == 2:
        notes.append("The line passes through both baseline models, so theirs is 0 and there is no band.")
    trend = _fit(logit(x[fitted]), logit(y[fitted]), seed)
    effective = np.full(len(models), np.nan)
    effective[scored] = y[scored] - trend.predict(x[scored])
    if against is not None and np.isnan(y[against]):
        raise UsageError(f"{models[against]} has no value in {shifted_name} to compare against.")
    relative = None if against is None else y - y[against]
    return Comparison(clean_name, shifted_name, models, x, y, baseline, fitted, trend, effective, relative, notes)


def report(comparisons: list[Comparison], against: str | None, notes: list[str]) -> dict[str, Any]:
    """Every shift under `shifts`, and the first also at the top."""
    shifts = {comparison.shifted_name: comparison.as_json() for comparison in comparisons}
    return shifts[comparisons[0].shifted_name] | {
        "against": against,
        "table_notes": notes,
        "shifts": shifts,
        "correlations": [_transfer(*pair) for pair in combinations(comparisons, 2)],
    }


def _transfer(first: Comparison, second: Comparison) -> dict[str, Any]:
    """Pearson's r between two shifts' effective robustness, over the models outside the baseline."""
    used = ~first.baseline & np.isfinite(first.effective + second.effective)
    pair = np.array([first.effective[used], second.effective[used]])
    defined = used.sum() >= 3 and np.ptp(pair, axis=1).min() > 1e-12
    return {
        "shifts": [first.shifted_name, second.shifted_name],
        "r": float(np.corrcoef(pair)[0, 1]) if defined else None,
        "models": int(used.sum()),
    }


def _fit(x: Values, y: Values, seed: int) -> Trend:
    # The raw bits of a NumPy generator are fixed for ever; its distributions are not.
    bits, resampled = np.random.PCG64(seed), list[tuple[float, float]]()
    while len(x) > 2 and len(resampled) < RESAMPLES:
        drawn = bits.random_raw(len(x)) % len(x)
        if np.ptp(x[drawn]) > 0:  # copies of one model give no line
            resampled.append(_line(x[drawn], y[drawn]))
    return Trend(*_line(x, y), np.array(resampled))


def _line(x: Values, y: Values) -> tuple[float, float]:
    slope = float(((x - x.mean()) * (y - y.mean())).sum() / ((x - x.mean()) ** 2).sum())
    return slope, float(y.mean() - slope * x.mean())


def _points(share: float) -> float | None:
    return 100 * float(share) if np.isfinite(share) else None
