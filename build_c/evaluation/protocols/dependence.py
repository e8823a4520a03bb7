"""Noticing a model that is not frozen. It is tried after the run, when that can no longer change a figure."""

import pyarrow as pa

from build_c.evaluation.job import Batch, Job

_COMPANIONS = 4


class DependenceProbe:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._batch: Batch | None = None
        self._answered: tuple[Batch, pa.Table] | None = None

    def before(self, batch: Batch) -> None:
        """Keep the earliest of the largest batches, before a model can write into it."""
        if not batch.attack and (not self._batch or len(batch.keys) > len(self._batch.keys)):
            self._batch = Batch(batch.images.copy(), batch.keys, batch.truths)

    def after(self, batch: Batch, records: pa.Table) -> None:
        if self._batch and batch.keys is self._batch.keys and not batch.attack:
            self._answered = self._batch, records

    def doubts(self) -> list[str]:
        if not (cause := self._cause()):
            return []
        return [
            f"The answers of {self._job.spec.name} depend on {cause}, and this run fixed neither order nor batches. "
            "For a model that adapts, give --protocol."
        ]

    def _cause(self) -> str | None:
        if not self._answered:
            return None
        places = list(range(len(self._answered[1])))
        if self._job.evaluator.model.has_learnt() or not self._repeats(self._answered, places):
            return "what it saw before, or on chance"
        few = min(_COMPANIONS, (len(places) + 1) // 2)
        if not self._repeats(self._answered, [place % few for place in places]):  # some take only one batch size
            return "the other images of its batch"
        return None

    def _repeats(self, first: tuple[Batch, pa.Table], places: list[int]) -> bool:
        batch, records = first
        again = Batch(batch.images[places], [batch.keys[at] for at in places], [batch.truths[at] for at in places])
        return self._job.evaluator.repeats(records.take(places), again.truths, self._job.ask(again))
