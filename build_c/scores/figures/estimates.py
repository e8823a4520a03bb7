"""Means with their 95% confidence intervals.

An image's errors under all corruptions go together, so the unit is the source image: each gives one value.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from build_c.scores.metrics.metric import Values

_Z = 1.959963984540054  # the normal distribution's 97.5% point


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None

    @property
    def could_be_zero(self) -> bool:
        """Of a difference: whether it could be chance, or nothing says that it is not."""
        return self.interval is None or self.interval[0] <= 0 <= self.interval[1]


def mean_of(arrays: Iterable[Values]) -> Values:
    """The mean of several variants, sample by sample."""
    first, *others = arrays
    return np.asarray(np.mean([first, *others], axis=0)) if others else first


def estimate(values: Values, scale: float, lowest: float = 0, highest: float = 1) -> Estimate:
    """The mean of values that lie between `lowest` and `highest`, times `scale`.

    The interval is the normal one. It is Wilson's for a count of right and wrong, which also holds at 0%.
    """
    count, mean = len(values), float(values.mean())
    if count < 2:
        return Estimate(scale * mean, None)
    if (lowest, highest) == (0, 1) and ((values == 0) | (values == 1)).all():
        pull = _Z**2 / count
        centre = (mean + pull / 2) / (1 + pull)
        half = _Z * math.sqrt((mean * (1 - mean) + pull / 4) / count) / (1 + pull)
    else:
        centre, half = mean, _Z * float(values.std(ddof=1) / np.sqrt(count))
    low, high = min(max(centre - half, lowest), mean), max(min(centre + half, highest), mean)
    return Estimate(scale * mean, (scale * low, scale * high))


def difference(own: Values, other: Values, scale: float, largest: float = math.inf) -> Estimate:
    """The mean of `own` less that of `other`, with Student's paired interval if both have a value per image.

    Where two models differ on only a few images, their spread understates chance. So the largest difference counts
    twice in it, which changes nothing that shows where they differ on many.
    """
    count, mean = len(own), float(own.mean() - other.mean())
    if count < 2 or len(other) != count:
        return Estimate(scale * mean, None)
    from scipy.special import stdtrit

    each = own - other
    variance = float(each.var(ddof=1) + np.abs(each).max() ** 2 / (count - 1))
    half = float(stdtrit(count - 1, 0.975)) * math.sqrt(variance / count)
    return Estimate(scale * mean, (scale * max(mean - half, -largest), scale * min(mean + half, largest)))
