"""The metrics that results may be in, each declared in a file of its own."""

from collections.abc import Collection

from build_c.scores.metrics.accuracy import ACCURACY, ATTACKS
from build_c.scores.metrics.ap import AP
from build_c.scores.metrics.metric import Figure, Measure, Metric
from build_c.scores.metrics.miou import MIOU
from build_c.scores.metrics.stability import STABILITY
from build_c.scores.new_metrics import compute_metrics, task_of_metric  # noqa: F401  # SHIM

__all__ = ["ACCURACY", "AP", "ATTACKS", "DEFAULT_METRIC", "METRICS", "MIOU", "STABILITY", "Figure", "Measure", "Metric"]

METRICS = [ACCURACY, STABILITY, AP, MIOU]
DEFAULT_METRIC = ACCURACY


def all_measures() -> dict[str, Measure]:
    return {measure.name: measure for metric in METRICS for measure in metric.measures}


def metrics_of(held: Collection[str]) -> list[Metric]:
    """Those that results with these measures are in. The default one counts only where there is no other."""
    found = [metric for metric in METRICS if any(measure.name in held for measure in metric.measures)]
    return [metric for metric in found if metric is not DEFAULT_METRIC] or [DEFAULT_METRIC]
