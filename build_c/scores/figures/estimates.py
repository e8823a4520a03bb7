"""Means with their 95% confidence intervals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from build_c.scores.records.results import Values

_Z = 1.959963984540054  # the normal distribution's 97.5% point


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None


def mean_of(arrays: Iterable[Values]) -> Values:
    """The mean of several variants, sample by sample."""
    return np.asarray(np.mean(list(arrays), axis=0), dtype=np.float64)


def estimate(values: Values, scale: float, *, is_share: bool) -> Estimate:
    """The mean over samples, times `scale`.

    An image's errors under all corruptions go together, so each image gives one value, and the interval is
    the normal one for their mean. It is Wilson's for a count of right and wrong, which also holds at 0%.
    """
    count, mean = len(values), float(values.mean())
    if count < 2:
        return Estimate(scale * mean, None)
    if is_share and np.isin(values, (0, 1)).all():
        pull = _Z**2 / count
        centre = (mean + pull / 2) / (1 + pull)
        half = _Z * float(np.sqrt((mean * (1 - mean) + pull / 4) / count)) / (1 + pull)
    else:
        centre, half = mean, _Z * float(values.std(ddof=1) / np.sqrt(count))
    low, high = centre - half, centre + half
    if is_share:
        low, high = min(max(low, 0), mean), max(min(high, 1), mean)
    return Estimate(scale * mean, (scale * low, scale * high))
