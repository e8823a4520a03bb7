"""Top-1 error, and the corruption error of Hendrycks and Dietterich (2019)."""

import numpy as np
import pyarrow as pa

from build_c.errors import UsageError
from build_c.scores.metrics.details import Calibration, Details
from build_c.scores.metrics.metric import Figure, Measure, Measures, Metric, Values
from build_c.scores.metrics.rankings import CALIBRATION, CLASSIFIER, SCHEMA, are_right
from build_c.scores.records.origin import Origin
from build_c.variants import Variant

DEFAULT_PM_K = 10
# The testbed's attacks (Taori et al. 2020), as rows of the results. They hold accuracies.
ATTACKS = tuple(Variant(f"pgd.{name}", 1) for name in ("l2.eps0.1", "l2.eps0.5", "linf.eps0.5", "linf.eps2"))


def _measure(variant: Variant, table: pa.Table, origin: Origin, pm_k: int = DEFAULT_PM_K) -> Measures:
    """Per sample, or per anchor frame in a video set."""
    right = are_right(table, np.asarray(table["prediction"])[:, None])
    if right is None:
        return {}
    if len(table["anchors"].combine_chunks().flatten()):
        return _on_anchors(table["anchors"].to_pylist(), right[:, 0].astype(float), pm_k)
    return {"accuracy": right[:, 0].astype(float)}


def _on_anchors(anchors: list[list[dict[str, str | int]]], right: Values, pm_k: int) -> Measures:
    """Accuracy on the anchor frames, and on each with all frames within k of it (Shankar et al. 2019)."""
    alone, with_neighbours = {}, dict[str | int, float]()
    for clips, is_right in zip(anchors, right, strict=True):
        for clip in clips:
            if clip["offset"] == 0:
                alone[clip["key"]] = is_right
            if abs(int(clip["offset"])) <= pm_k:
                with_neighbours[clip["key"]] = min(is_right, with_neighbours.get(clip["key"], 1))
    if not alone:
        raise UsageError("None of these video frames is an anchor frame, so there is nothing to score.")
    return {
        "accuracy": np.array(list(alone.values())),
        "pm_k_accuracy": np.array([with_neighbours[key] for key in alone]),
    }


def _details(table: pa.Table) -> Details | None:
    """Of the samples that have a label. One with several counts for its first."""
    answers = np.asarray(table["prediction"])
    frames = are_right(table, answers[:, None])
    if frames is None:
        return None
    labels = table["labels"].combine_chunks()
    starts = np.asarray(labels.offsets)
    labelled = np.diff(starts) > 0
    right, classes = frames[labelled, 0], np.asarray(labels.values)[starts[:-1][labelled]]
    confidence, nll, brier = (np.asarray(table[name])[labelled] for name in CALIBRATION)
    calibration = None
    if not np.isnan(confidence).any():  # as nulls come
        calibration = Calibration.of(confidence, right, float(nll.mean(dtype=float)), float(brier.mean(dtype=float)))
    wrong = np.flatnonzero(~right)
    return Details(calibration, np.bincount(classes), classes[wrong], answers[labelled][wrong])


def _top_1(*names: str) -> tuple[str, ...]:
    return (*names, *(f"{top}_{name}" for name in names for top in ("top1", "top_1")))


ACCURACY = Metric(
    "accuracy",
    CLASSIFIER,
    SCHEMA,
    _measure,
    measures=(
        Measure("accuracy", (*_top_1("accuracy", "acc"), "top1", "top_1"), _top_1("error", "err", "error_rate")),
        Measure("pm_k_accuracy"),
    ),
    figures=(
        Figure("error", "accuracy", "mean_error", "clean_error", "ce", "mce", complement=True),
        Figure("added_error", "accuracy", "", "", "relative_ce", "relative_mce", complement=True, over_clean=True),
    ),
    labels={
        "accuracy": "accuracy",
        "pm_k_accuracy": "pm-{pm_k} accuracy",
        "error": "error",
        "ce": "CE",
        "relative_ce": "rel. CE",
        "clean_error": "clean error",
        "mean_error": "mean error",
        "mce": "mCE",
        "relative_mce": "relative mCE",
    },
    axis="top-1 error (%)",
    details=_details,
    unscored=("corruption", "top5"),
    options={"pm_k": "pm_k_accuracy"},
)
