"""Which metric a dataset is evaluated by, and that metric's evaluator."""

import pkgutil

from build_c.errors import UsageError, unknown_name
from build_c.evaluation.evaluators.evaluator import Evaluator
from build_c.readers.feed import DatasetFacts
from build_c.scores.metrics import DEFAULT_METRIC, METRICS, Metric
from build_c.suites.catalogue import SUITES


def evaluator_of(metric: Metric) -> type[Evaluator]:
    named = metric.evaluator
    evaluator: type[Evaluator] = pkgutil.resolve_name(named) if isinstance(named, str) else named
    return evaluator


def metric_for(facts: DatasetFacts, name: str | None) -> Metric:
    """The one that is named, or else a benchmark's own, or else the first by precedence that the dataset allows."""
    by_name, suite = {metric.name: metric for metric in METRICS}, SUITES.get(facts.settings.suite)
    if name and name.lower() not in by_name:
        raise unknown_name("metric", name, by_name)
    declared = by_name.get(suite.metric, DEFAULT_METRIC) if suite else DEFAULT_METRIC
    if name:
        named = by_name[name.lower()]
        candidates = [declared if declared.side is named else named]
    else:
        candidates = sorted([declared, *METRICS], key=lambda metric: -evaluator_of(metric).precedence)
        if suite and suite.is_benchmark:
            candidates.insert(0, declared)
    for metric in candidates:
        if not evaluator_of(metric).lack(facts):
            return metric
    raise UsageError(f"{facts.name} has no {evaluator_of(candidates[0] if name else declared).lack(facts)}.")
