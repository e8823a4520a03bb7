"""The tasks, and the choice of one for a dataset."""

from build_c import checks
from build_c.errors import UsageError
from build_c.evaluation.settings import EvalSettings
from build_c.evaluation.tasks.classification import Classification
from build_c.evaluation.tasks.detection import Detection
from build_c.evaluation.tasks.segmentation import Segmentation
from build_c.evaluation.tasks.task import Task
from build_c.readers.reader import DatasetInfo
from build_c.scores.metrics import task_of_metric
from build_c.suites import SUITES

# A user's own dataset gets the first of these for which it has targets.
TASKS: dict[str, type[Task]] = {task.name: task for task in (Segmentation, Detection, Classification)}


def choose_task(info: DatasetInfo, settings: EvalSettings) -> type[Task]:
    """Return the task of `--metric`, or else of the benchmark, or else the first one that fits the dataset."""
    suite = SUITES.get(info.settings.suite)
    task = TASKS[suite.task] if suite else Classification
    if settings.metric:
        task = TASKS[task_of_metric(settings.metric)]
    elif not (suite and suite.is_benchmark) or task.missing_targets(info):
        task = next((other for other in TASKS.values() if not other.missing_targets(info)), task)
    if missing := task.missing_targets(info):
        raise UsageError(f"{info.name} has no {missing}.")

    for other in TASKS.values():
        for option in other.options:
            if option not in task.options and getattr(settings, option) not in (None, ()):
                raise UsageError(f"{checks.flag(option)} is for {other.name}, and this run is for {task.name}.")
    return task
