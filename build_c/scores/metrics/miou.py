"""The mean, over the classes that occur, of intersection over union."""

import numpy as np
import pyarrow as pa

from build_c.errors import UsageError
from build_c.scores.metrics.metric import PERFORMANCE_LABELS, ROW_NAMES, Measure, Measures, Metric, performance
from build_c.scores.records.origin import Origin
from build_c.variants import Variant

# For each of an image's `classes`, the two margins and the diagonal of its confusion matrix: all that IoU needs.
# `taken_for` has the class that most of its pixels were taken for, or -1.
COUNTS = ("true_pixels", "predicted_pixels", "right_pixels")


def _measure(variant: Variant, table: pa.Table, origin: Origin) -> Measures:
    classes, *counts = (np.asarray(table[name].combine_chunks().flatten()) for name in ("classes", *COUNTS))
    if not len(classes):
        raise UsageError(f"Every pixel of the masks of {origin.dataset} has the ignored value.")
    true, predicted, right = (np.bincount(classes, pixels) for pixels in counts)
    union = true + predicted - right
    return {"miou": np.array([np.mean(right[union > 0] / union[union > 0])])}


MIOU = Metric(
    "miou",
    "build_c.evaluation.evaluators.segmentation:SegmentationEvaluator",
    pa.schema(ROW_NAMES | dict.fromkeys(("classes", *COUNTS, "taken_for"), pa.list_(pa.int64()))),
    _measure,
    measures=(Measure("miou", ("mean_iou", "m_iou")),),
    figures=(performance("miou"),),
    labels={"miou": "mIoU", **PERFORMANCE_LABELS},
    axis="mIoU (%)",
    higher_is_better=True,
    per_sample=False,
    like="ap",
)
