"""The evaluation loop.

A run gives batches, the model predicts, the task turns each target and output into a row, and the run stores the rows.
A `FrozenRun` takes the batches in any order. A `ProtocolRun` fixes their order and the resets, for a model that adapts.
A `StreamRun` does the same for a stream, which is too long to list.
"""

import os
from contextlib import closing
from pathlib import Path

from build_c import checks
from build_c.errors import UsageError
from build_c.evaluation.adaptation import ProtocolRun
from build_c.evaluation.data import EvalBatch, EvalData, open_data
from build_c.evaluation.frozen import FrozenRun
from build_c.evaluation.models.model import ModelSpec
from build_c.evaluation.models.registry import open_model
from build_c.evaluation.references import repeats
from build_c.evaluation.results import ResultsWriter, lock_results
from build_c.evaluation.schedule import complete_settings
from build_c.evaluation.settings import EvalSettings, split_options
from build_c.evaluation.streams import StreamRun
from build_c.evaluation.tasks.registry import choose_task
from build_c.evaluation.tasks.task import Pending, Task
from build_c.options import Options

Run = FrozenRun | ProtocolRun | StreamRun


def evaluate(model: object, out: Path, options: Options) -> None:
    """Write a model's results to `out`, and its predictions beside them. If they exist, resume."""
    settings, image_options = split_options(options)
    with lock_results(out) as output, open_data(settings, image_options, output.work) as data:
        settings = complete_settings(settings, data.info)
        task_type = choose_task(data.info, settings)

        with open_model(model_spec(model, task_type.name, settings)) as loaded:
            task = task_type(loaded, data.info, settings)
            if not data.info.settings.stream:
                task.inspect_targets(data.reader.annotations())
            results = ResultsWriter(output, data, task)
            run = _start_run(data, task, results)

            _check_same_model(run, task, out)
            with results.stopping_at_failed_checks():
                with closing(run.batches()) as batches:
                    for batch in batches:
                        run.record(batch, _predict(task, batch))
                run.finish()


def _start_run(data: EvalData, task: Task, results: ResultsWriter) -> Run:
    if data.info.settings.stream:
        return StreamRun(data, task, results)
    return ProtocolRun(data, task, results) if task.settings.protocol else FrozenRun(data, task, results)


def _predict(task: Task, batch: EvalBatch) -> Pending:
    if batch.reset:
        task.model.reset()
    if batch.attack:
        return task.predict_attacked(batch.samples.images, batch.samples.keys, batch.attack)
    return task.predict(batch.samples.images)


def _check_same_model(run: Run, task: Task, out: Path) -> None:
    """Keep earlier predictions only if the model repeats some of them. Its code has no fingerprint."""
    with closing(run.earlier_batches()) as batches:
        for batch, earlier_rows in batches:
            outputs = _predict(task, batch)()
            if not repeats(task, earlier_rows, batch.samples.samples, outputs):
                adapts = "" if task.settings.protocol else ", or adapts and needs --protocol"
                raise UsageError(
                    f"{out} was begun with another model: {task.model.name} now predicts differently in "
                    f"{batch.row_keys[0]}. It has changed, or is random{adapts}. Choose another --out."
                )


def model_spec(model: object, task: str, settings: EvalSettings) -> ModelSpec:
    """Return the settings for loading what the user gave as the model."""
    is_name = isinstance(model, str | os.PathLike)
    if is_name:
        model = name = checks.path_text("--model", model)
    else:
        name = str(getattr(model, "name_or_path", "") or getattr(model, "__name__", type(model).__name__))
    if not name:
        raise UsageError("--model is empty.")
    options = {each: getattr(settings, each) for each in ("device", "precision", "normalize", "input_size", "mode")}
    return ModelSpec(model, name, task, adapts=settings.protocol is not None, from_caller=not is_name, **options)
