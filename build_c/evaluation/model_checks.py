"""Checks that stop a run early if its numbers would be wrong: the class numbering, and whether the model is frozen."""

from itertools import pairwise
from typing import Any

import pyarrow as pa

from build_c.evaluation.data import EvalBatch
from build_c.evaluation.tasks.rounding import distance
from build_c.evaluation.tasks.task import Pending, Task

_MAX_EARLY_ROWS = 4096
_IMAGES_IN_OTHER_BATCH = 4
_LARGE_DISTANCE = 0.1  # this much matters, even if the few images keep their predictions
_REPEATS = 8  # chance puts this many outputs in a given order once in 40,000 times
_MIN_GAP = 3  # times the distance between repeats


class NumberingCheck:
    """Tests the class numbering on the first rows of a run, each time that their number has doubled."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._rows: list[pa.Table] = []
        self._keys: set[str] = set()
        self._tested = 0

    def see_rows(self, rows: pa.Table) -> None:
        """Take only the first row of each sample. Its other variants would be no new evidence."""
        if self._tested >= _MAX_EARLY_ROWS:
            return
        new = {key: index for index, key in enumerate(rows["key"].to_pylist()) if key not in self._keys}
        if new:
            self._rows.append(rows.take(list(new.values())))
            self._keys.update(new)
            if len(self._keys) >= 2 * self._tested:
                self._tested = len(self._keys)
                self._task.check_numbering(pa.concat_tables(self._rows))


class DependenceCheck:
    """Tests that a model's outputs depend neither on the rest of the batch nor on earlier batches. Chance is allowed.

    It tests the first batch, any later one of twice the size, and the last of those again after the run.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._batch: EvalBatch | None = None

    def see_batch(self, batch: EvalBatch) -> None:
        """Copy the images, before the model can write into them."""
        if not batch.attack and (self._batch is None or len(batch.samples) >= 2 * len(self._batch.samples)):
            self._batch, self._images = batch, batch.samples.images.copy()

    def see_outputs(self, batch: EvalBatch, outputs: Pending) -> None:
        if batch is self._batch:
            self._samples, self._outputs = batch.samples.samples, outputs()
            self.run()

    def run(self) -> None:
        if self._batch is None:
            return
        task, name, count = self._task, self._task.model.name, len(self._samples)
        few = min(_IMAGES_IN_OTHER_BATCH, (count + 1) // 2)
        others = [index % few for index in range(count)]  # as many, since some models take only one batch size
        rows, samples = task.rows(self._samples, self._outputs).take(others), [self._samples[at] for at in others]
        outputs = task.predict(self._images[others])()
        rows_match = task.matches(rows, samples, outputs)
        raw = self._raw(outputs)
        change = distance(self._raw(self._outputs)[others], raw)
        matters = change > _LARGE_DISTANCE or not rows_match

        if task.model.weights_changed() or ((matters or change > task.tolerance(raw)) and self._drifts()):
            cause = "the batches that it saw before"
        elif matters and self._depends_on_batch(others, few):
            cause = "the other images in its batch"
        else:
            if matters:
                task.warnings["dependence"] = (
                    f"{name} gives other outputs for the same images, so a rerun may give another score. "
                    "If it adapts, and is not just random, give --protocol."
                )
            return
        task.fail_check(
            "dependence",
            f"The outputs of {name} depend on {cause}, and this run fixes neither the order nor the batches. "
            "For a model that adapts, give --protocol.",
        )

    def _drifts(self) -> bool:
        """Return whether each repeat of the batch takes the outputs further from the first."""
        first, previous = self._predict(), 0.0
        for _ in range(_REPEATS):
            moved = distance(first, self._predict())
            if moved <= previous:
                return False
            previous = moved
        return True

    def _depends_on_batch(self, others: list[int], few: int) -> bool:
        """Return whether other images in the batch change the first few outputs far more than a repeat does."""
        in_own, in_other = [], []
        for _ in range(_REPEATS):
            in_own.append(self._predict()[:few])
            in_other.append(self._predict(others)[:few])
            spread = max((distance(*pair) for each in (in_own, in_other) for pair in pairwise(each)), default=0)
            if min(map(distance, in_own, in_other)) <= _MIN_GAP * spread:
                return False
        return True

    def _predict(self, indices: list[int] | None = None) -> Any:
        images = self._images[indices] if indices else self._images.copy()
        return self._raw(self._task.predict(images)())

    def _raw(self, outputs: Any) -> Any:
        return self._task.raw_outputs(outputs).reshape(len(self._samples), -1)  # a sample may have several frames
