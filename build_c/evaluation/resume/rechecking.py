"""Before earlier predictions are kept, the model must repeat some of each variant's: its code has no hash."""

from collections.abc import Iterator
from contextlib import closing
from itertools import groupby

import numpy as np
import pyarrow as pa

from build_c.errors import UsageError
from build_c.evaluation.job import Batch, Job
from build_c.evaluation.resume.progress import Progress
from build_c.readers.decoding import members_hash
from build_c.readers.feed import Picked, Reader, samples_per_batch
from build_c.variants import Variant

_VARIANTS_A_SHARE = 8  # `Evaluator.rechecked` images are shared among at most this many variants


def recheck(job: Job, progress: Progress, reader: Reader) -> bool:
    """Whether there are earlier predictions. Another model's are refused."""
    evaluator, facts, begun = job.evaluator, job.images.feed.facts, progress.earlier()
    share = evaluator.rechecked // min(len(begun) or 1, _VARIANTS_A_SHARE)
    begun = {row: table[: max(1, share // len(facts.settings.image_members(row)))] for row, table in begun.items()}
    if not begun:
        return False
    picks = ([(row, key) for key in table["key"].to_pylist()] for row, table in begun.items())
    with closing(reader.picked(picks)) as found:
        for (row, table), picked in zip(begun.items(), found, strict=True):
            for places in _batches(table, picked, job.batch_size):
                _require_repeat(job, row, table.take(places), [picked[at] for at in places])
    return True


def _batches(earlier: pa.Table, picked: list[Picked], batch_size: int) -> Iterator[list[int]]:
    """The places of the samples that are still as they were. Those of an unfinished shard may have changed."""
    places = list(range(len(picked)))
    if "members" in earlier.column_names:
        places = [at for at in places if earlier["members"][at].as_py() == members_hash(picked[at].sample)]
    for _, group in groupby(places, lambda at: picked[at].frames.shape):
        alike = list(group)
        full = samples_per_batch(batch_size, picked[alike[0]].frames)
        yield from (alike[start : start + full] for start in range(0, len(alike), full))


def _require_repeat(job: Job, row: Variant, earlier: pa.Table, picked: list[Picked]) -> None:
    truths = [job.evaluator.truth(each.sample) for each in picked]
    batch = Batch(np.stack([each.frames for each in picked]), earlier["key"].to_pylist(), truths)
    if not job.evaluator.repeats(earlier, truths, job.ask(batch)):
        raise answers_otherwise(job, f"in {row}. It has changed, is random, or adapts and needs --protocol")


def answers_otherwise(job: Job, where_and_why: str) -> UsageError:
    return UsageError(
        f"{job.spec.out} was begun with another model: {job.evaluator.model.name} now answers otherwise "
        f"{where_and_why}; choose another --out."
    )
