"""What a classifier's scores are, and the numbers for its calibration that follow from them."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.scores.tasks import CALIBRATION_COLUMNS

_SUM_TOLERANCE = 0.01  # a softmax in bfloat16 misses 1 by up to 0.004
_COARSEST_ROUNDING = 1 / 64


class ScoreType(IntEnum):
    """What a model's scores are. Each type can look like those before it, so the highest one seen so far counts."""

    ONE_HOT = 0
    PROBABILITIES = 1
    OTHER = 2  # such as sigmoids, cosines or votes
    LOGITS = 3

    @classmethod
    def of(cls, scores: NDArray[Any]) -> "ScoreType":
        lowest, highest, sums = scores.min(), scores.max(), scores.sum(axis=1)
        are_integers = (scores == np.rint(scores)).all()
        if lowest < 0:
            return cls.OTHER if max(-lowest, highest) <= 1 else cls.LOGITS
        if highest > 1 + _SUM_TOLERANCE:
            are_scaled = any(np.allclose(sums, total, rtol=_SUM_TOLERANCE) for total in (100, 255))
            return cls.OTHER if are_integers or are_scaled else cls.LOGITS
        if are_integers and (sums == 1).all():
            return cls.ONE_HOT
        # If a softmax is rounded, as in a quantised model, each class may lose a step, or gain half of one.
        step = np.diff(np.unique(scores)).min(initial=_COARSEST_ROUNDING)
        least, most = 1 - step * scores.shape[1], 1 + step / 2 * np.count_nonzero(scores, axis=1)
        sums_fit = (least - _SUM_TOLERANCE <= sums) & (sums <= most + _SUM_TOLERANCE)
        return cls.PROBABILITIES if sums_fit.all() else cls.OTHER


def calibration(
    scores: NDArray[Any], score_type: ScoreType, rows: NDArray[Any], columns: NDArray[Any], *, is_subset: bool
) -> dict[str, NDArray[np.float32]]:
    """Return each sample's confidence, negative log-likelihood and Brier score, or NaN where it has none.

    The right classes are at `rows` and `columns`. Several right classes of a sample count as one, with the sum of
    their probabilities. Other scores are read as logits, since a later batch may show that they are.
    """
    count = len(scores)
    if score_type is ScoreType.ONE_HOT or not len(rows):
        return dict.fromkeys(CALIBRATION_COLUMNS, np.full(count, np.nan, np.float32))
    with np.errstate(divide="ignore", over="ignore"):
        if score_type is ScoreType.PROBABILITIES:
            weights = np.where(scores.any(axis=1, keepdims=True), scores, 1)  # all may lie outside the class subset
            label_logs, highest = np.log(weights[rows, columns], dtype=np.float64), weights.max(axis=1)
        else:
            shifted = (scores - scores.max(axis=1, keepdims=True)).astype(np.float32, copy=False)
            label_logs = shifted[rows, columns].astype(np.float64)
            weights, highest = np.exp(shifted, out=shifted), np.ones(count)
    total = weights.sum(axis=1).astype(np.float64)
    if not is_subset:
        total = total.clip(min=1)  # what rounding took from unlikely classes does not belong to the likely ones
    label_logs -= np.log(total)[rows]
    log_right = np.full(count, -np.inf)
    np.logaddexp.at(log_right, rows, label_logs)
    wrong_squares = np.vecdot(weights, weights) / total**2 - np.bincount(rows, np.exp(2 * label_logs), count)
    values = {"confidence": highest / total, "nll": -log_right, "brier": wrong_squares + np.expm1(log_right) ** 2}
    has_label = np.bincount(rows, minlength=count) > 0
    return {name: np.where(has_label, np.maximum(each, 0), np.nan).astype(np.float32) for name, each in values.items()}
