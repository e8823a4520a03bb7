"""The run of a model on a stream, such as CCC: one long pass, of which only a small part is ever in memory."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import chain, islice, repeat

import pyarrow as pa
import pyarrow.compute as pc

from build_c.console import log, progress_bar
from build_c.errors import BuildCError
from build_c.evaluation.checkpoints import load_table, save_table
from build_c.evaluation.data import EvalBatch, EvalData
from build_c.evaluation.model_checks import NumberingCheck
from build_c.evaluation.references import with_raw_outputs
from build_c.evaluation.results import ResultsWriter
from build_c.evaluation.schedule import next_digest
from build_c.evaluation.tasks.task import Pending, Task
from build_c.scores.results import Step
from build_c.scores.stream_parts import stream_parts
from build_c.scores.tasks import BATCH
from build_c.variants import WHOLE_STREAM

_FIRST_BATCH = "batch.0"  # among the references


class StreamSchedule:
    """Cuts a stream into batches. The model is reset only before the first.

    Attributes:
        images: The number of images that a model sees.
        parts: The positions of the images of each row of the results.
    """

    def __init__(self, data: EvalData, batch_size: int) -> None:
        self._data, self._batch_size, self._rules = data, batch_size, data.metadata.stream_rules
        last_batch_end = batch_size * math.ceil(self._rules.images / batch_size)  # the last shard may go further
        self.images = min(sum(data.info.blocks.values()), last_batch_end)
        self.parts = {
            Step(WHOLE_STREAM, 1, index): part for index, part in enumerate(stream_parts(self.images, batch_size))
        }

    def __len__(self) -> int:
        return math.ceil(self.images / self._batch_size)

    def read(self, start: int = 0, stop: int | None = None, digest: str = "") -> Generator[EvalBatch, None, None]:
        """Read the images at the positions from `start` to `stop`. `digest` is that of the batch before `start`."""
        size = self._batch_size
        row_keys = chain.from_iterable(repeat(key, math.ceil(len(part) / size)) for key, part in self.parts.items())
        numbered = islice(enumerate(row_keys), start // size, None)
        with closing(self._data.reader.in_order(size, start, stop or self.images)) as batches:
            for samples, (number, row_key) in zip(batches, numbered, strict=False):
                digest = next_digest(digest, number == 0, samples)
                yield EvalBatch(samples, [row_key] * len(samples), reset=number == 0, number=number, digest=digest)

    def corruptions(self) -> Iterator[tuple[str, tuple[float, float]]]:
        """Yield each image's two corruptions, as `first+second`, and their severities."""
        difficulty, speed, seed = self._data.metadata.stream_choice
        for first, second, _ in self._rules.steps(difficulty, seed):
            yield from repeat((f"{first.corruption}+{second.corruption}", (first.severity, second.severity)), speed)


class StreamRun:
    """Shows the model a stream, and stores each part when it has passed.

    If a run stops, a stateless model goes on after the last part that was stored. Any other begins again.
    """

    def __init__(self, data: EvalData, task: Task, results: ResultsWriter) -> None:
        self._data, self._task, self._results = data, task, results
        self._schedule = StreamSchedule(data, task.batch_size)
        self._rows: list[pa.Table] = []  # of the part under way
        self._numbering = NumberingCheck(task)
        self._done, self._digest = 0, ""  # the number of images that have rows, and their digest
        results.samples = self._schedule.images
        self._resume()
        if task.model.from_caller and not task.model.can_reset:  # it may have seen another stream
            results.warn([f"{task.model.name} has no reset(), so it began the stream as it was."])

    def earlier_batches(self) -> Generator[tuple[EvalBatch, pa.Table], None, None]:
        """Yield batches of the parts that are kept, with their rows: of a stateless model, the first and the last."""
        if not self._done:
            return
        size, spans = self._task.batch_size, [(0, self._done)]
        if not self._task.model.is_stateless:
            log.info(f"{self._results.output.path} is finished. Checking that the model still gives these results.")
        elif self._done > size:
            spans = [(0, size), ((self._done - 1) // size * size, self._done)]
        load = lru_cache(1)(self._results.load)
        for start, stop in spans:
            for batch in self._read("Checking the model", start, stop):
                stored = load(batch.row_keys[0])
                assert stored
                reference = load_table(self._results.output.references, _FIRST_BATCH) if batch.reset else None
                yield batch, reference or stored.table.filter(pc.field(BATCH.name) == batch.number)

    def batches(self) -> Generator[EvalBatch, None, None]:
        """Yield the batches after the parts that are kept. Pass each to `record` before taking the next."""
        images, results = self._schedule.images, self._results
        if self._done == images:
            return
        if self._done:
            log.info(f"Resuming: {self._done:,} of {images:,} images are done.")
        elif results.output.earlier:
            log.info(f"The stream begins again, because {self._task.model.name} may adapt.")
        for key in self._schedule.parts.keys() - results.values.keys():  # the next run must not find parts of two runs
            results.output.predictions.path(key).unlink(missing_ok=True)
        yield from self._read("Evaluating", self._done, images)

    def record(self, batch: EvalBatch, wait: Pending) -> None:
        outputs = wait()
        rows = batch.add_columns(self._task.rows(batch.samples.samples, outputs))
        self._numbering.see_rows(rows)
        if batch.reset:
            save_table(self._results.output.references, _FIRST_BATCH, with_raw_outputs(self._task, rows, outputs))
        self._rows.append(rows.append_column(BATCH, pa.array([batch.number] * len(rows), BATCH.type)))
        self._done, self._digest, key = self._done + len(rows), batch.digest, batch.row_keys[0]
        assert isinstance(key, Step)
        if self._done == self._schedule.parts[key].stop:
            self._results.write(key, pa.concat_tables(self._rows).combine_chunks(), self._digest)
            self._results.save()
            self._rows = []

    def finish(self) -> None:
        if self._done != self._schedule.images:
            raise BuildCError(f"{self._data.info.name} ended after {self._done:,} of its images.")
        self._results.finish(self._digest)

    def _resume(self) -> None:
        """Keep the stored parts up to the first that is missing. Of a model with a state, keep all or none."""
        results = self._results
        for key, part in self._schedule.parts.items():
            stored = results.load(key)
            if not stored or not self._data.reader.remembers_source:
                break
            results.keep(key, stored)
            self._done, self._digest = part.stop, stored.summary.sequence_digest
        if self._done < self._schedule.images and not self._task.model.is_stateless:
            results.values.clear()
            self._done, self._digest = 0, ""

    def _read(self, description: str, start: int, stop: int) -> Iterator[EvalBatch]:
        with (
            closing(self._schedule.read(start, stop, self._digest)) as batches,
            progress_bar(description, stop - start, " images") as bar,
        ):
            for batch in batches:
                yield batch
                bar.update(len(batch.samples))
