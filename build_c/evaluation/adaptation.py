"""The run of a model under a protocol. A run that stopped begins again at its last reset."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from build_c.console import log, progress_bar
from build_c.errors import UsageError
from build_c.evaluation.checkpoints import latest_rows, load_table, save_table
from build_c.evaluation.data import EvalBatch, EvalData
from build_c.evaluation.model_checks import NumberingCheck
from build_c.evaluation.references import with_raw_outputs
from build_c.evaluation.results import ResultsWriter
from build_c.evaluation.schedule import Schedule
from build_c.evaluation.tasks.task import Pending, Task
from build_c.scores.results import RowKey, Step
from build_c.scores.tasks import BATCH

_CHECKED_BATCHES = 4


class _Stretch(NamedTuple):
    """The batches from `start` to `stop`, which begin with a reset and hold only whole steps."""

    start: int
    stop: int
    steps: list[Step]
    last_step: Step


class ProtocolRun:
    """Shows the model the protocol's batches, and stores each step when all its samples have been shown."""

    def __init__(self, data: EvalData, task: Task, results: ResultsWriter) -> None:
        settings = task.settings
        assert settings.protocol
        self._data, self._task, self._results = data, task, results
        self._schedule = Schedule(settings.protocol, data, settings.rounds, task.batch_size)
        self._keys = pa.array(self._schedule.keys)
        self._rows: list[pa.Table] = []  # of the steps under way
        self._counts = Counter[RowKey]()
        self._numbering = NumberingCheck(task)
        self._digest = ""
        self._last_kept = self._resume()
        if not task.model.can_reset:
            results.warn([f"{task.model.name} has no reset(), so it was left as it is at each reset."])
        data.reader.check(data.variants)

    def earlier_batches(self) -> Generator[tuple[EvalBatch, pa.Table], None, None]:
        """Yield the first batches after the last reset of the steps that are kept, with their rows.

        A finished run yields all batches after that reset. Its results are reported as this model's, and a change to
        a method, such as another learning rate, may show only after many batches.
        """
        if self._last_kept is None:
            return
        start, stop = self._last_kept.start, self._last_kept.stop
        if self._is_finished():
            log.info(f"{self._results.output.path} is finished. Checking that the model still gives these results.")
        else:
            stop = min(stop, start + _CHECKED_BATCHES)
        load = lru_cache(len(self._data.variants))(self._results.load)
        for batch in self._read("Checking the model", start, stop):
            positions = pc.index_in(pa.array(batch.samples.keys), self._keys).to_pylist()
            stored = zip(map(load, batch.row_keys), positions, strict=True)
            rows = pa.concat_tables(step.table.slice(position, 1) for step, position in stored if step)
            if set(rows[BATCH.name].to_pylist()) != {batch.number}:
                raise UsageError(f"{self._results.output.path} was begun with another order; choose another --out.")
            yield batch, load_table(self._results.output.references, f"batch.{batch.number}") or rows

    def batches(self) -> Generator[EvalBatch, None, None]:
        """Yield the batches after the steps that are kept. Pass each to `record` before taking the next."""
        if self._is_finished():
            return
        steps, kept = self._schedule.steps, self._results.values
        if kept:
            log.info(f"Resuming: {len(kept)} of {len(steps)} steps are done.")
        for step in steps:
            if step not in kept:  # if this run stops too, the next must not find steps of both
                self._results.output.predictions.path(step).unlink(missing_ok=True)
        yield from self._read("Evaluating", self._last_kept.stop if self._last_kept else 0, None)

    def record(self, batch: EvalBatch, wait: Pending) -> None:
        outputs = wait()
        rows = batch.add_columns(self._task.rows(batch.samples.samples, outputs))
        self._numbering.see_rows(rows)
        if batch.reset:
            reference = with_raw_outputs(self._task, rows, outputs)
            save_table(self._results.output.references, f"batch.{batch.number}", reference)
        self._rows.append(rows.append_column(BATCH, pa.array([batch.number] * len(rows), BATCH.type)))
        self._counts.update(batch.row_keys)
        self._digest = batch.digest
        if all(count == len(self._keys) for count in self._counts.values()):
            rows = pa.concat_tables(self._rows).combine_chunks()
            for step in self._counts:
                self._results.write(step, latest_rows(rows, step, self._keys), self._digest)
            self._results.save()
            self._rows, self._counts = [], Counter()

    def finish(self) -> None:
        self._results.finish(self._digest)

    def _is_finished(self) -> bool:
        return len(self._results.values) == len(self._schedule.steps)

    def _resume(self) -> _Stretch | None:
        """Keep the stored steps up to the last reset that they reach, and return the last stretch of those."""
        results, earlier = self._results, self._results.output.earlier
        if earlier and earlier.steps != self._schedule.steps[: len(earlier.steps)]:
            raise UsageError(f"{results.output.path} was begun with other steps; choose another --out.")
        stored = {step for step in self._schedule.steps if results.load(step)}
        if not stored or not self._data.reader.remembers_source:
            return None
        stretches = list(takewhile(lambda stretch: stored.issuperset(stretch.steps), self._stretches()))
        steps = [step for stretch in stretches for step in stretch.steps]
        for step in steps:
            predictions = results.load(step)
            assert predictions
            results.keep(step, predictions)
            if step == stretches[-1].last_step:
                self._digest = predictions.summary.sequence_digest
        if earlier and self._is_finished():  # before 0.4, only the results file had the digest
            self._digest = self._digest or earlier.metadata.sequence_digest
        if not self._digest:
            results.values.clear()
            return None
        return stretches[-1]

    def _stretches(self) -> Iterator[_Stretch]:
        """Cut the run wherever it can begin again: at a real reset, if no step is under way."""
        start, counts, previous = 0, Counter[Step](), None
        for batch in self._schedule.plan():
            is_reset = batch.reset and self._task.model.can_reset
            if previous and is_reset and all(count == len(self._keys) for count in counts.values()):
                yield _Stretch(start, batch.number, list(counts), previous.steps[-1])
                start, counts = batch.number, Counter()
            counts.update(batch.steps)
            previous = batch
        assert previous
        yield _Stretch(start, previous.number + 1, list(counts), previous.steps[-1])

    def _read(self, description: str, start: int, stop: int | None) -> Iterator[EvalBatch]:
        total = sum(len(batch.keys) for batch in islice(self._schedule.plan(), start, stop))
        with (
            closing(self._schedule.read(start, stop, self._digest)) as batches,
            progress_bar(description, total, " images") as bar,
        ):
            for batch in batches:
                if not batch.samples.is_uniform:
                    raise UsageError("These images differ in size, so a protocol needs --batch-size=1.")
                yield batch
                bar.update(len(batch.samples))
