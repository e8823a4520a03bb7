"""The evaluator behind each metric, and which of them a dataset asks for."""

from build_c.errors import UsageError, unknown_name
from build_c.evaluation.evaluators.classification import ClassificationEvaluator
from build_c.evaluation.evaluators.detection import DetectionEvaluator
from build_c.evaluation.evaluators.evaluator import Evaluator
from build_c.evaluation.evaluators.segmentation import SegmentationEvaluator
from build_c.readers.feed import DatasetFacts
from build_c.suites.catalogue import SUITES

# By `Metric.name`. Unless the suite or the user says otherwise, the first that a dataset allows is taken.
EVALUATORS: dict[str, type[Evaluator]] = {
    "miou": SegmentationEvaluator,
    "ap": DetectionEvaluator,
    "accuracy": ClassificationEvaluator,
    "stability": ClassificationEvaluator,
}


def evaluator_for(facts: DatasetFacts, metric: str | None) -> type[Evaluator]:
    if metric and metric.lower() not in EVALUATORS:
        raise unknown_name("metric", metric, EVALUATORS)
    suite = SUITES.get(facts.settings.suite)
    declared = EVALUATORS.get(suite.metric if suite else "", ClassificationEvaluator)
    if metric:
        candidates = [EVALUATORS[metric.lower()]]
    else:
        candidates = [declared] * bool(suite and suite.is_benchmark) + [*EVALUATORS.values(), declared]
    for evaluator in candidates:
        if not evaluator.lack(facts):
            return evaluator
    raise UsageError(f"{facts.name} has no {candidates[-1].lack(facts)}.")
