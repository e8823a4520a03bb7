"""Flip probability and top-5 distance along ImageNet-P's sequences (Hendrycks and Dietterich 2019)."""

import numpy as np
import pyarrow as pa

from build_c.scores.metrics.accuracy import ACCURACY
from build_c.scores.metrics.metric import Figure, Measure, Measures, Metric
from build_c.scores.metrics.rankings import CLASSIFIER, SCHEMA, TOP, are_right, rankings_of
from build_c.scores.records.origin import Origin
from build_c.variants import Variant


def _measure(variant: Variant, table: pa.Table, origin: Origin, difficulty: int = 1) -> Measures:
    rankings = rankings_of(table)
    right = are_right(table, rankings[:, :, 0])
    accuracy = {} if right is None else {ACCURACY.shown.measure: right.mean(axis=1)}
    if rankings.shape[1] == 1:
        return accuracy
    if origin.recipe_for([variant]).by_name[variant.corruption].fresh_noise:
        first, second = rankings[:, :1], rankings[:, 1:]
    else:
        first, second = rankings[:, :-difficulty], rankings[:, difficulty:]
    distance = np.zeros(second.shape[:2])
    for rank in range(rankings.shape[2]):
        found = second == first[:, :, rank, None]
        distance += np.abs(np.where(found.any(axis=2), found.argmax(axis=2), TOP) - rank)
    flips = first[:, :, 0] != second[:, :, 0]
    return {"flip_probability": flips.mean(axis=1), "top5_distance": distance.mean(axis=1)} | accuracy


STABILITY = Metric(
    "stability",
    CLASSIFIER,
    SCHEMA,
    _measure,
    measures=(Measure("flip_probability"), Measure("top5_distance", is_share=False)),
    figures=(
        Figure("flip_probability", "flip_probability", "flip_probability", ratio="fr", mean_ratio="mfr"),
        Figure("top5_distance", "top5_distance", "top5_distance", ratio="t5d", mean_ratio="mt5d"),
    ),
    labels={
        "flip_probability": "flip probability",
        "top5_distance": "top-5 distance",
        "fr": "FR",
        "t5d": "T5D",
        "mfr": "mFR",
        "mt5d": "mT5D",
    },
    axis="flip probability (%)",
    side=ACCURACY,
    options={"difficulty": "flip_probability"},
)
