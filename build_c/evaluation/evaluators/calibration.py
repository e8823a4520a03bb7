"""The few numbers of each sample from which a classifier's calibration follows."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SUM_TOLERANCE = 0.01  # a softmax in bfloat16 misses 1 by up to 0.004


class Outputs(IntEnum):
    """What class scores are. Each kind can look like those before it, so a model's is the highest that it has shown."""

    ONE_HOT, PROBABILITIES, LOGITS = range(3)

    @classmethod
    def of(cls, scores: NDArray[Any]) -> "Outputs":
        if scores.min() < 0 or np.abs(scores.sum(axis=1) - 1).max() > _SUM_TOLERANCE:
            return cls.LOGITS
        return cls.ONE_HOT if np.count_nonzero(scores) == len(scores) else cls.PROBABILITIES


def calibration_columns(
    scores: NDArray[Any], outputs: Outputs, rows: NDArray[Any], columns: NDArray[Any]
) -> dict[str, NDArray[np.float32]]:
    """From the competing classes' scores, of which those at `rows` and `columns` are right. NaN stands for none.

    A sample's several right classes count as one, with their summed probability.
    """
    count = len(scores)
    if outputs is Outputs.ONE_HOT or not len(rows):
        return dict.fromkeys(("confidence", "nll", "brier"), np.full(count, np.nan, np.float32))
    with np.errstate(divide="ignore", over="ignore"):
        if outputs is Outputs.LOGITS:
            shifted = (scores - scores.max(axis=1, keepdims=True)).astype(np.float32, copy=False)
            right_logs = shifted[rows, columns].astype(np.float64)
            weights, highest = np.exp(shifted, out=shifted), np.ones(count)
        else:
            weights = np.where(scores.any(axis=1, keepdims=True), scores, 1)  # all may have gone to other classes
            right_logs, highest = np.log(weights[rows, columns], dtype=np.float64), weights.max(axis=1)
    total = weights.sum(axis=1).astype(np.float64)
    right_logs -= np.log(total)[rows]
    right_log = np.full(count, -np.inf)
    np.logaddexp.at(right_log, rows, right_logs)
    wrong_squares = np.vecdot(weights, weights) / total**2 - np.bincount(rows, np.exp(2 * right_logs), count)
    found = {"confidence": highest / total, "nll": -right_log, "brier": wrong_squares + np.expm1(right_log) ** 2}
    is_labelled = np.bincount(rows, minlength=count) > 0
    return {name: np.where(is_labelled, np.maximum(each, 0), np.nan).astype(np.float32) for name, each in found.items()}
