"""Effective and relative robustness on one shift (Taori et al. 2020)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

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


@dataclass(frozen=True)
class Shift:
    """The models on one shift.

    `models` has a row for each model with both accuracies: `clean`, `shifted`, `baseline`, `effective_robustness`, its
    interval's `low` and `high`, and perhaps `relative_robustness`. The values are in percent.
    """

    clean: str
    shifted: str
    models: pd.DataFrame
    trend: Trend
    fitted_models: int
    notes: list[str]

    @classmethod
    def measure(
        cls,
        clean: "pd.Series[float]",
        shifted: "pd.Series[float]",
        baseline: "pd.Series[bool]",
        against: str | None,
        seed: int,
    ) -> Self:
        """Fit the trend to the `baseline` models. The series are indexed by model, and named after their columns."""
        present = clean.notna() & shifted.notna()
        scored = present & clean.between(0, 1, inclusive="neither")
        fitted = baseline & scored & shifted.between(0, 1, inclusive="neither")
        left_out = {
            f"Left out for an empty cell in {clean.name} or {shifted.name}": ~present,
            "No effective robustness, as a clean accuracy of 0 or 100 has no logit": present & ~scored,
            "Left out of the fit, as an accuracy of 0 or 100 has no logit": baseline & scored & ~fitted,
        }
        notes = [f"{why}: {some_of(list(clean.index[which]))}." for why, which in left_out.items() if which.any()]
        if clean[fitted].nunique() < 2:
            raise UsageError(
                f"A line from {clean.name} to {shifted.name} needs two --baseline models that have both accuracies "
                f"strictly between 0 and 100 and differ in the first; there are {clean[fitted].nunique()}."
            )
        if fitted.sum() == 2:
            notes.append("The line passes through both baseline models, so theirs is 0 and there is no band.")
        if against and pd.isna(shifted[against]):
            raise UsageError(f"{against} has no value in {shifted.name} for --against.")

        trend = Trend.fit(clean[fitted].to_numpy(), shifted[fitted].to_numpy(), seed)
        x, y = clean[scored].to_numpy(), shifted[scored]
        band_low, band_high = trend.band(x)
        columns = {"clean": clean, "shifted": shifted, "effective_robustness": y - trend.predict(x)}
        columns |= {"low": y - band_high, "high": y - band_low}
        if against:
            columns["relative_robustness"] = shifted - shifted[against]
        models = (100 * pd.DataFrame(columns, index=clean.index)).assign(baseline=baseline)
        return cls(str(clean.name), str(shifted.name), models[present], trend, int(fitted.sum()), notes)

    def as_json(self) -> dict[str, Any]:
        models = {}
        for name, row in self.models.astype(object).where(self.models.notna(), None).to_dict("index").items():
            low, high = row.pop("low"), row.pop("high")
            models[name] = row | {"interval": None if low is None else [low, high]}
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
            "models": models,
        }


def correlation(first: Shift, second: Shift) -> dict[str, Any]:
    """Return Pearson's r between two shifts' effective robustness, over the models outside the baseline."""
    columns = [shift.models["effective_robustness"][~shift.models["baseline"]] for shift in (first, second)]
    pairs = pd.concat(columns, axis=1).dropna().to_numpy().T
    is_defined = pairs.shape[1] >= 3 and np.ptp(pairs, axis=1).min() > 1e-10
    return {
        "shifts": [first.shifted, second.shifted],
        "r": float(np.corrcoef(pairs)[0, 1]) if is_defined else None,
        "models": pairs.shape[1],
    }
