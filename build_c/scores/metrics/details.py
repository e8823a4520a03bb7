"""What a variant's predictions tell beyond their mean, in little room: hundreds of these are held at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BINS = 15


class Calibration(NamedTuple):
    """`nll` is in nats, and infinite if a true class was given no probability at all.

    The arrays have a value for each of the equal bins of the top class's probability: the bin's `samples`, and the
    sums of their `confidence` and of those that are `right`.
    """

    ece: float
    nll: float
    brier: float
    samples: NDArray[np.float64]
    confidence: NDArray[np.float64]
    right: NDArray[np.float64]

    @classmethod
    def of(cls, confidence: NDArray[np.float32], right: NDArray[np.bool_], nll: float, brier: float) -> "Calibration":
        """The expected calibration error of Guo et al. (2017), in percent."""
        bins = np.minimum((confidence * np.float64(BINS)).astype(np.intp), BINS - 1)
        samples, stated, met = (np.bincount(bins, weights, BINS).astype(float) for weights in (None, confidence, right))
        return cls(100 * float(np.abs(stated - met).sum() / len(bins)), nll, brier, samples, stated, met)

    @classmethod
    def mean(cls, parts: Sequence["Calibration"]) -> "Calibration":
        return cls._make(sum(values) / len(parts) for values in zip(*parts, strict=True))

    def figures(self) -> dict[str, float | None]:
        return {"ece": self.ece, "nll": self.nll if math.isfinite(self.nll) else None, "brier": self.brier}


class Details(NamedTuple):
    """`class_sizes` counts each class's samples. `mistaken` has each mistake's class, and `taken_for` its answer."""

    calibration: Calibration | None
    class_sizes: NDArray[np.int64]
    mistaken: NDArray[np.int32]
    taken_for: NDArray[np.int32]
