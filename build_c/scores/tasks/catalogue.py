"""The task behind each metric, and which of them a dataset asks for."""

from build_c.errors import UsageError, unknown_name
from build_c.readers.feed import Outline
from build_c.scores.tasks.classifying import Classifying
from build_c.scores.tasks.detecting import Detecting
from build_c.scores.tasks.segmenting import Segmenting
from build_c.scores.tasks.task import Task
from build_c.suites.catalogue import SUITES

# By `Metric.name`. Unless the suite or the user says otherwise, the first that a dataset allows is taken.
TASKS: dict[str, type[Task]] = {"miou": Segmenting, "ap": Detecting, "accuracy": Classifying, "stability": Classifying}


def task_for(outline: Outline, metric: str | None) -> type[Task]:
    if metric and metric.lower() not in TASKS:
        raise unknown_name("metric", metric, TASKS)
    suite = SUITES.get(outline.settings.suite)
    declared = TASKS.get(suite.metric if suite else "", Classifying)
    if metric:
        candidates = [TASKS[metric.lower()]]
    else:
        candidates = [declared] * bool(suite and suite.is_benchmark) + [*TASKS.values(), declared]
    for task in candidates:
        if not task.lack(outline):
            return task
    raise UsageError(f"{outline.name} has no {candidates[-1].lack(outline)}.")
