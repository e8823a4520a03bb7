"""Effective and relative robustness on one shift (Taori et al. 2020)."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from build_c.errors import UsageError, some_of
from build_c.scores.metrics import Values

RESAMPLES = 1000


def logit(fraction: ArrayLike) -> Values:
    return np.asarray(np.log(np.divide(fraction, np.subtract(1, fraction))))


def logistic(x: ArrayLike) -> Values:
    return np.asarray((1 + np.tanh(np.divide(x, 2))) / 2)


@dataclass(frozen=True)
class Trend:
    """A line from logit(clean) to logit(shifted). `resampled` has a slope and an intercept per bootstrap sample."""

    slope: float
    intercept: float
    resampled: Values

    @classmethod
    def fit(cls, clean: ArrayLike, shifted: ArrayLike, seed: int) -> Self:
        x, y = logit(clean), logit(shifted)
        bits = np.random.PCG64(seed)  # NumPy keeps the raw bits fixed, but its distributions may change
        resampled: list[tuple[float, float]] = []
        while len(x) > 2 and len(resampled) < RESAMPLES:
            drawn = bits.random_raw(len(x)) % len(x)
            if np.ptp(x[drawn]) > 0:  # copies of one model give no line
                resampled.append(_least_squares(x[drawn], y[drawn]))
        return cls(*_least_squares(x, y), np.array(resampled))

    def predict(self, clean: ArrayLike) -> Values:
        return logistic(self.slope * logit(clean) + self.intercept)

    def band(self, clean: ArrayLike) -> Values:
        """Return the low and the high edge of the 95% band at each clean accuracy. They are NaN without resamples."""
        if not len(self.resampled):
            return np.full((2, np.size(clean)), np.nan)
        slopes, intercepts = self.resampled.T
        return np.array([np.percentile(logistic(slopes * x + intercepts), (2.5, 97.5)) for x in logit(clean)]).T


def _least_squares(x: Values, y: Values) -> tuple[float, float]:
    slope = float(((x - x.mean()) * (y - y.mean())).sum() / ((x - x.mean()) ** 2).sum())
    return slope, float(y.mean() - slope * x.mean())


class Accuracies(NamedTuple):
    """A column's name, and each model's accuracy as a fraction. A missing one is NaN."""

    name: str
    values: Values


@dataclass(frozen=True)
class Shift:
    """The models on one shift. `models` has the JSON of each model with both accuracies, in percent."""

    clean: str
    shifted: str
    models: dict[str, dict[str, Any]]
    trend: Trend
    fitted_models: int
    notes: list[str]

    @classmethod
    def measure(
        cls,
        names: list[str],
        clean: Accuracies,
        shifted: Accuracies,
        baseline: NDArray[np.bool_],
        against: str | None,
        seed: int,
    ) -> Self:
        """Fit the trend to the `baseline` models."""
        x, y = clean.values, shifted.values
        present = ~np.isnan(x + y)
        scored = present & (x > 0) & (x < 1)
        fitted = baseline & scored & (y > 0) & (y < 1)
        left_out = {
            f"Left out for an empty cell in {clean.name} or {shifted.name}": ~present,
            "No effective robustness, as a clean accuracy of 0 or 100 has no logit": present & ~scored,
            "Left out of the fit, as an accuracy of 0 or 100 has no logit": baseline & scored & ~fitted,
        }
        notes = [f"{why}: {some_of(list(compress(names, which)))}." for why, which in left_out.items() if which.any()]
        if len(set(x[fitted])) < 2:
            raise UsageError(
                f"A line from {clean.name} to {shifted.name} needs two --baseline models that have both accuracies "
                f"strictly between 0 and 100 and differ in the first; there are {len(set(x[fitted]))}."
            )
        if fitted.sum() == 2:
            notes.append("The line passes through both baseline models, so theirs is 0 and there is no band.")
        if against and math.isnan(y[names.index(against)]):
            raise UsageError(f"{against} has no value in {shifted.name} for --against.")

        trend, expected = Trend.fit(x[fitted], y[fitted], seed), np.full((3, len(names)), np.nan)
        expected[:, scored] = trend.predict(x[scored]), *trend.band(x[scored])
        effective, high, low = (100 * (y - expected)).tolist()
        columns = {"clean": 100 * x, "shifted": 100 * y}
        if against:
            columns["relative_robustness"] = 100 * (y - y[names.index(against)])
        models = {
            names[index]: {
                **{key: float(column[index]) for key, column in columns.items()},
                "effective_robustness": effective[index] if scored[index] else None,
                "interval": None if math.isnan(low[index]) else [low[index], high[index]],
                "baseline": bool(baseline[index]),
            }
            for index in np.flatnonzero(present)
        }
        return cls(clean.name, shifted.name, models, trend, int(fitted.sum()), notes)

    def as_json(self) -> dict[str, Any]:
        resampled = self.trend.resampled
        intervals = np.percentile(resampled, (2.5, 97.5), axis=0).T.tolist() if len(resampled) else (None, None)
        return {
            "clean": self.clean,
            "shifted": self.shifted,
            "slope": self.trend.slope,
            "intercept": self.trend.intercept,
            "slope_interval": intervals[0],
            "intercept_interval": intervals[1],
            "baseline_models": self.fitted_models,
            "notes": self.notes,
            "models": self.models,
        }


def correlation(first: Shift, second: Shift) -> dict[str, Any]:
    """Return Pearson's r between two shifts' effective robustness, over the models outside the baseline."""
    rows = [(row, second.models[name]) for name, row in first.models.items() if name in second.models]
    values = [[each["effective_robustness"] for each in pair] for pair in rows if not pair[0]["baseline"]]
    pairs = np.array([pair for pair in values if None not in pair]).reshape(-1, 2).T
    is_defined = pairs.shape[1] >= 3 and np.ptp(pairs, axis=1).min() > 1e-10
    return {
        "shifts": [first.shifted, second.shifted],
        "r": float(np.corrcoef(pairs)[0, 1]) if is_defined else None,
        "models": pairs.shape[1],
    }
