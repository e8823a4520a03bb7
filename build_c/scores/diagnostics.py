"""What a classifier's predictions show beyond their mean: its calibration, and the classes that lose most."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from build_c.scores.metrics import Predictions, Values
from build_c.scores.tasks import CALIBRATION_COLUMNS
from build_c.sources.classes import english_name

_BINS = 15
_MAX_CONFUSIONS = 2


class Calibration(NamedTuple):
    """ECE in percent (Guo et al. 2017), NLL in nats, the Brier score, and the bins of a reliability diagram."""

    ece: float
    nll: float  # infinite if a true class got a probability of 0
    brier: float
    bin_sizes: Values
    bin_confidence: Values  # the sum over each bin's samples
    bin_correct: Values

    @classmethod
    def of(cls, rows: Predictions) -> Self | None:
        """Measure the labelled samples. Return None if the rows hold no probabilities."""
        labelled = rows.labels >= 0
        confidence, nll, brier = (rows[name][labelled] for name in CALIBRATION_COLUMNS)
        if np.isnan(confidence).any():
            return None
        bins = np.minimum((confidence * np.float64(_BINS)).astype(np.intp), _BINS - 1)
        sizes, stated, correct = (
            np.bincount(bins, weights, _BINS).astype(float) for weights in (None, confidence, rows.correct[labelled])
        )
        ece = 100 * float(np.abs(stated - correct).sum() / len(bins))
        return cls(ece, float(nll.mean(dtype=float)), float(brier.mean(dtype=float)), sizes, stated, correct)

    @classmethod
    def mean(cls, parts: Sequence[Self | None]) -> Self | None:
        """Average several variants. Return None if there are none, or one has no calibration."""
        if not parts or not all(parts):
            return None
        return cls._make(sum(values) / len(parts) for values in zip(*filter(None, parts), strict=True))

    def as_json(self) -> dict[str, float | None]:
        return {"ece": self.ece, "nll": self.nll if math.isfinite(self.nll) else None, "brier": self.brier}


class Mistakes(NamedTuple):
    """The wrong predictions on one variant. A sample with several labels counts for its first."""

    class_sizes: NDArray[np.int64]
    labels: NDArray[np.int32]
    predictions: NDArray[np.int32]

    @classmethod
    def of(cls, rows: Predictions) -> Self:
        labelled = rows.labels >= 0
        wrong = np.flatnonzero(labelled & ~rows.correct)
        return cls(np.bincount(rows.labels[labelled]), rows.labels[wrong], rows["prediction"][wrong])


def worst_classes(
    corrupted: Sequence[Mistakes], clean: Sequence[Mistakes], class_names: Sequence[str], count: int
) -> pd.DataFrame:
    """Find the classes whose error rises most above the clean one, or is highest if `clean` is empty.

    Each gets a row with its `name`, `images`, `clean` error and `error` in percent, and `taken_for`: the commonest
    wrong predictions, each with the percentage of the class's images that got it.
    """
    sizes = corrupted[0].class_sizes
    classes = pd.DataFrame({"images": sizes, "error": _class_errors(corrupted)})
    classes["clean"] = _class_errors(clean) if clean else np.nan
    loss = classes["error"] - classes["clean"].fillna(0)
    worst = loss[loss > 0].nlargest(count).index

    def name(index: int) -> str:
        return english_name(class_names[index]) if 0 <= index < len(class_names) else f"class {index}"

    def taken_for(index: int) -> list[tuple[str, float]]:
        wrong = pd.Series(np.concatenate([each.predictions[each.labels == index] for each in corrupted]))
        percent = 100 * wrong.value_counts().sort_index().nlargest(_MAX_CONFUSIONS) / (sizes[index] * len(corrupted))
        return list(zip(map(name, percent.index), percent, strict=True))

    return classes.loc[worst].assign(name=list(map(name, worst)), taken_for=worst.to_series().map(taken_for))


def _class_errors(variants: Sequence[Mistakes]) -> Values:
    sizes = variants[0].class_sizes
    mistakes = np.sum([np.bincount(each.labels, minlength=len(sizes)) for each in variants], axis=0)
    return np.asarray(100 * mistakes / np.maximum(sizes * len(variants), 1))
