"""Means and differences with their 95% confidence intervals.

An image's errors under all corruptions are correlated, so each source image gives one value.
"""

import math
from typing import NamedTuple

import numpy as np

from build_c.scores.metrics import Values

_Z = 1.959963984540054  # the 97.5% quantile of the normal distribution


class Estimate(NamedTuple):
    """A value and its interval. The ends are NaN if there is no interval."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def interval(self) -> list[float] | None:
        return None if math.isnan(self.low) else [self.low, self.high]

    @property
    def could_be_chance(self) -> bool | None:
        """For a difference: whether its interval contains 0, or None without an interval."""
        return self.low <= 0 <= self.high if self.interval else None


def estimate_mean(values: Values, scale: float, lowest: float, highest: float) -> Estimate:
    """Return the mean of values that lie between `lowest` and `highest`, times `scale`.

    The interval is the normal one. For values that are all 0 or 1 it is Wilson's, which also holds at 0%.
    """
    count, mean = len(values), float(values.mean())
    if count < 2:
        return Estimate(scale * mean)
    if values.min() < lowest:  # a metric that can be negative
        lowest = -math.inf
    if (lowest, highest) == (0, 1) and ((values == 0) | (values == 1)).all():
        weight = _Z**2 / count
        centre = (mean + weight / 2) / (1 + weight)
        half = _Z * math.sqrt((mean * (1 - mean) + weight / 4) / count) / (1 + weight)
    else:
        centre, half = mean, _Z * float(values.std(ddof=1)) / math.sqrt(count)
    low, high = min(max(centre - half, lowest), mean), max(min(centre + half, highest), mean)
    return Estimate(scale * mean, scale * low, scale * high)


def estimate_difference(own: Values, other: Values, scale: float, largest: float = math.inf) -> Estimate:
    """Return the mean of `own` minus that of `other`, with Student's paired interval if both are per image.

    If two models differ on only a few images, their variance is too small. So the largest difference counts twice
    in it. That makes no visible change if they differ on many.
    """
    count, mean = len(own), float(own.mean() - other.mean())
    if count < 2 or len(other) != count:
        return Estimate(scale * mean)
    from scipy.special import stdtrit  # slow to import

    differences = own - other
    variance = float(differences.var(ddof=1) + np.abs(differences).max() ** 2 / (count - 1))
    half = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance / count)
    return Estimate(scale * mean, scale * max(mean - half, -largest), scale * min(mean + half, largest))
