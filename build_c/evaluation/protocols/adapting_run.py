"""Running a sequence. A run that stops begins again at its last reset.

The model sees nothing but the sequence, so it is checked as it goes. Before earlier steps are kept, it must repeat its
answers to the first few batches after that reset; and before a finished run is, to all of them.
"""

import hashlib
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from build_c.console import log, progress_bar
from build_c.errors import UsageError
from build_c.evaluation.evaluators.evaluator import Asked
from build_c.evaluation.job import Batch, Job
from build_c.evaluation.protocols.protocol import Run
from build_c.evaluation.protocols.sequence import BatchSequence, Planned
from build_c.evaluation.resume.rechecking import answers_otherwise
from build_c.evaluation.resume.recorder import Recorder
from build_c.evaluation.resume.unfinished import MEMBERS, open_unfinished
from build_c.readers.decoding import members_hash
from build_c.readers.feed import Reader
from build_c.scores.records.origin import Origin
from build_c.scores.records.predictions import BATCH, PredictionStore
from build_c.scores.records.results import Step
from build_c.variants import CLEAN

_OPENING_BATCHES = 4


@dataclass(frozen=True, kw_only=True)
class _Batch(Batch):
    """`before` is the digest of all earlier batches."""

    planned: Planned
    before: str
    hashes: list[int]


class AdaptingRun(Run):
    def __init__(self, job: Job, protocol: str, sequence: BatchSequence, keys: list[str], reader: Reader) -> None:
        """`keys` are in the dataset's order."""
        self._job, self._sequence, self._keys, self._reader = job, sequence, pa.array(keys), reader
        asked = Origin(protocol=protocol, rounds=sequence.rounds, batch_size=sequence.batch_size)
        steps = hashlib.sha256(" ".join(map(str, sequence.variants)).encode()).hexdigest()
        self._recorder = Recorder(job, sequence.steps, asked, f"and steps #{steps[:12]}")
        self._stored_step = lru_cache(len(sequence.variants))(self._recorder.stored)
        self._openings = PredictionStore(job.store.folder / ".opening")
        self._records, self._counts = list[pa.Table](), Counter[Step]()  # of the steps under way
        self._opening, self._opened_after = list[pa.Table](), ""
        self._unchecked: list[tuple[_Batch, pa.Table]] = []
        self._first, self._digest, self._to_repeat, self._is_finished = 0, "", list[pa.Table](), False
        with open_unfinished(job.store.folder) as unfinished:
            for stamp in unfinished.stamps():
                self._recorder.refuse_other(stamp)
        self._resume()
        if not job.evaluator.model.reset:
            job.doubt([f"{job.spec.name} is a function without reset(), so it was left as it is at each reset."])

    def batches(self) -> Generator[Batch, None, None]:
        sequence, truth = self._sequence, self._job.evaluator.truth
        total = sum(len(planned.steps) for planned in islice(sequence.planned(), self._first, None))
        with (
            closing(sequence.shown(self._reader, self._first, self._digest)) as batches,
            progress_bar("Evaluating", total, " images") as bar,
        ):
            for planned, picked, digest in batches:
                if len({frames.shape for _, frames in picked}) > 1:
                    raise UsageError(
                        "A protocol's batches are fixed, and these images differ in size; give --batch-size 1."
                    )
                images, keys = np.stack([frames for _, frames in picked]), [sample.key for sample, _ in picked]
                truths = [truth(sample) for sample, _ in picked]
                hashes = [members_hash(sample) for sample, _ in picked]
                yield _Batch(
                    images, keys, truths, reset=planned.reset, planned=planned, before=self._digest, hashes=hashes
                )
                self._digest = digest
                bar.update(len(picked))

    def take(self, batch: Batch, asked: Sequence[Asked]) -> None:
        assert isinstance(batch, _Batch)
        evaluator = self._job.evaluator
        if self._is_finished or self._to_repeat:
            earlier = self._as_stored(batch) if self._is_finished else self._to_repeat.pop(0)
            if not evaluator.repeats(earlier, batch.truths, asked):
                raise answers_otherwise(self._job, f"in {batch.planned.steps[0]}. It has changed, or is random")
        if not self._is_finished:
            self._unchecked.append((batch, evaluator.records(batch.truths, asked)))
        while self._unchecked and not self._to_repeat:
            self._keep(*self._unchecked.pop(0))

    def finish(self) -> None:
        self._recorder.finish(self._digest)

    def _as_stored(self, batch: _Batch) -> pa.Table:
        places = pc.index_in(pa.array(batch.keys), self._keys).to_pylist()
        rows = zip(map(self._stored_step, batch.planned.steps), places, strict=True)
        return pa.concat_tables(stored[0].slice(place, 1) for stored, place in rows if stored)

    def _resume(self) -> None:
        job, recorder, steps = self._job, self._recorder, self._sequence.steps
        if job.listed and list(job.listed.steps) != steps[: len(job.listed.steps)]:
            raise UsageError(f"{job.spec.out} was begun with other steps; choose another --out.")
        whole = [step for step in steps if recorder.stored(step)]
        if not (found := self._openings.read(CLEAN, job.metric.schema.append(BATCH))):
            return
        opening, stamp = found
        recorder.refuse_other(stamp)
        numbers = pc.unique(opening[BATCH.name]).to_pylist()
        is_finished = bool(job.listed and job.listed.origin.sequence_digest) and whole == steps
        before = {step for each in self._sequence.planned() if each.number < numbers[0] for step in each.steps}
        kept = steps if is_finished else [step for step in steps if step in before]
        if not kept or not set(kept) <= set(whole) or not job.images.remembers_source:
            return
        for step in kept:
            table, own = recorder.stored(step) or found
            recorder.enter(step, table, own.figures)
        self._first, self._digest, self._is_finished = numbers[0], stamp.shown, is_finished
        if is_finished:
            log.info(
                f"{job.spec.out} is finished; checking that the model still gives its answers since the last reset."
            )
        else:
            self._to_repeat = [opening.filter(pc.field(BATCH.name) == number) for number in numbers]
            log.info(f"Resuming: {len(kept)} of {len(steps)} steps are done.")

    def _keep(self, batch: _Batch, records: pa.Table) -> None:
        planned, recorder = batch.planned, self._recorder
        records = records.append_column("key", pa.array(batch.keys))
        records = records.append_column(BATCH, pa.array([planned.number] * len(records), BATCH.type))
        if planned.reset and (self._job.evaluator.model.reset or not planned.number):
            self._opening, self._opened_after = [], batch.before
        if len(self._opening) < _OPENING_BATCHES:
            recorder.save()
            self._opening.append(records)
            self._openings.write(
                CLEAN, pa.concat_tables(self._opening), replace(recorder.stamp, shown=self._opened_after)
            )
        records = records.append_column(MEMBERS, pa.array(batch.hashes, MEMBERS.type))
        self._records.append(records.append_column("step", pa.array([step.index for step in planned.steps])))
        self._counts.update(planned.steps)
        if all(count == len(self._sequence.samples) for count in self._counts.values()):
            self._end_steps()

    def _end_steps(self) -> None:
        """All that were begun are whole. Their predictions go back into the dataset's order."""
        samples = len(self._sequence.samples)
        records = pa.concat_tables(self._records).sort_by("step")
        for number, step in enumerate(sorted(self._counts, key=lambda step: step.index)):
            own = records.slice(number * samples, samples)
            own = own.take(pc.index_in(self._keys, own["key"]))
            table = self._recorder.table(step, own).append_column(BATCH, own[BATCH.name])
            self._recorder.write(step, table, own[MEMBERS.name])
        self._records, self._counts = [], Counter()
        self._recorder.save()
