"""The run of a frozen model. Order does not matter to it, so it sees whichever batch is ready first."""

import time
from collections import defaultdict
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from build_c.console import log, progress_bar
from build_c.errors import BuildCError, UsageError
from build_c.evaluation.checkpoints import PredictionCheckpoints, latest_rows
from build_c.evaluation.data import EvalBatch, EvalData
from build_c.evaluation.results import ResultsWriter
from build_c.evaluation.tasks.task import Pending, Task
from build_c.readers.reader import BlockEnd, SampleBatch, samples_per_batch
from build_c.scores.tasks import ATTACKS
from build_c.variants import CLEAN, Variant

CHECKPOINT_SECONDS = 30
_FULLY_CHECKED_VARIANTS = 8  # with more variants than this, each gets this share of `Task.check_size`
_IMAGES_IN_OTHER_BATCH = 4


class FrozenRun:
    """Evaluates the variants and attacks that earlier runs have not finished.

    A row counts once its shard has ended with the right hash. When all of a variant's shards have ended, the variant
    gets its predictions file and its row in the results.
    """

    def __init__(self, data: EvalData, task: Task, results: ResultsWriter) -> None:
        self._data, self._task, self._results = data, task, results
        self._checkpoints = PredictionCheckpoints(results.output.checkpoints)
        self._saved_at = time.monotonic()
        self._block_keys: dict[int, dict[str, None]] = defaultdict(dict)  # the keys of each block, in order
        self._saved_hashes: dict[int, dict[tuple[str, str], int]] = {}  # by block, then by variant and key
        self._unread: tuple[EvalBatch, Pending] | None = None
        self._dependence = DependenceCheck(task)
        self._earlier_rows: dict[Variant, pa.Table] = {}  # a few of each variant, to check the model with
        self._blocks_to_do = self._resume()

    def earlier_batches(self) -> Generator[tuple[EvalBatch, pa.Table], None, None]:
        """Yield the first samples of each variant that has earlier predictions, with their rows."""
        earlier = {variant: rows for variant, rows in self._earlier_rows.items() if variant in self._data.info.variants}
        for variant, rows in earlier.items():
            images = self._task.check_size // min(len(earlier), _FULLY_CHECKED_VARIANTS)
            earlier[variant] = rows[: max(1, images // len(self._data.info.settings.image_members(variant)))]
        if not earlier:
            return
        requests = ([(variant, key) for key in rows["key"].to_pylist()] for variant, rows in earlier.items())
        with closing(self._data.reader.fetch(requests)) as fetched:
            for rows, samples in zip(earlier.values(), fetched, strict=True):
                # The samples of an unfinished shard may have changed since. Those will be predicted again.
                hashes = rows["hash"].to_pylist() if "hash" in rows.column_names else samples.hashes
                unchanged = [index for index, old in enumerate(hashes) if old == samples.hashes[index]]
                for indices in _split_into_batches(samples, unchanged, self._task.batch_size):
                    batch = samples.select(indices)
                    yield EvalBatch(batch, batch.variants), rows.take(indices)

    def batches(self) -> Generator[EvalBatch, None, None]:
        """Yield the batches that have no predictions yet. Pass each to `record` before taking the next."""
        info, to_do = self._data.info, self._blocks_to_do
        asked = len(self._data.variants) + len(self._task.settings.attacks)
        if self._earlier_rows:
            log.info(f"Resuming: {asked - len(to_do)} of {asked} variants are done.")
        if not to_do:
            return
        keys, total = None, sum(info.blocks[block] for blocks in to_do.values() for block in blocks)
        if info.class_subset or self._data.metadata.per_class:
            keys = {sample.key for sample in self._data.choose_samples()}
            total = total * len(keys) // sum(info.blocks.values())

        # Each attack is a pass of its own over the clean images, so that its batches are full.
        passes: dict[Variant | None, dict[Variant, set[int]]] = defaultdict(dict)
        for variant, blocks in to_do.items():
            if variant in ATTACKS:
                passes[variant][CLEAN] = set(blocks)
            else:
                passes[None][variant] = set(blocks)
        try:
            with progress_bar("Evaluating", total, " samples") as self._bar:
                for attack, shards in passes.items():
                    yield from self._scan(shards, keys, attack)
                self._bar.total = self._bar.n  # unreadable images may have been skipped
        finally:
            self._read_outputs()
            self._save_checkpoint()

    def record(self, batch: EvalBatch, outputs: Pending) -> None:
        """Take a batch's outputs. They are read when the next batch has started, so that a GPU does not wait."""
        self._read_outputs()
        self._unread = batch, outputs

    def finish(self) -> None:
        self._results.warn([self._dependence.warning()])
        self._results.finish()

    def _resume(self) -> dict[Variant, set[int]]:
        """Take over what earlier runs saved, and return the blocks that each variant and attack still needs."""
        data, results, checkpoints = self._data, self._results, self._checkpoints
        has_checkpoints, blocks = not checkpoints.is_empty(), data.info.blocks
        to_do = {variant: set(blocks) for variant in (*data.variants, *self._task.settings.attacks)}
        for variant in (*data.all_variants, *ATTACKS):
            if stored := results.load(variant):
                results.keep(variant, stored)
                to_do.pop(variant, None)
                self._keep_first_rows(variant, stored.table)
            elif has_checkpoints:
                for block in blocks:
                    if (shard := checkpoints.load_shard(variant, block)) is not None:
                        to_do.get(variant, set()).discard(block)
                        self._keep_first_rows(variant, shard)

        output = results.output
        if self._earlier_rows and not data.reader.remembers_source:
            raise UsageError(f"{output.work}, the record of the source images, is gone; choose another --out.")
        if output.earlier and (lost := output.earlier.values.keys() - results.values.keys() - to_do.keys()):
            folder = output.predictions.folder
            raise UsageError(f"{folder} lacks {min(lost)}, which {output.path} lists; choose another --out.")

        for block in checkpoints.started_blocks():
            if (rows := checkpoints.load_rows(block)) is not None:
                variants, keys, hashes = (rows[name].to_pylist() for name in ("row_key", "key", "hash"))
                self._saved_hashes[block] = dict(zip(zip(variants, keys, strict=True), hashes, strict=True))
                for variant in data.all_variants:
                    self._keep_first_rows(variant, rows.filter(pc.field("row_key") == str(variant)))
        return to_do

    def _keep_first_rows(self, variant: Variant, rows: pa.Table) -> None:
        if len(rows) and variant not in self._earlier_rows:
            count = min(len(rows), self._task.check_size)
            self._earlier_rows[variant] = rows.take(list(range(count)))  # a slice would keep all the rows in memory

    def _scan(
        self, shards: dict[Variant, set[int]], keys: Collection[str] | None, attack: Variant | None
    ) -> Iterator[EvalBatch]:
        with closing(self._data.reader.scan(shards, self._task.batch_size, keys)) as events:
            for event in events:
                if isinstance(event, BlockEnd):
                    self._end_block(event.block, [attack] if attack else event.variants)
                    continue
                self._bar.update(len(event))
                batch = self._without_saved_rows(event, attack)
                if len(batch.samples):
                    self._dependence.see_batch(batch)
                    yield batch

    def _without_saved_rows(self, samples: SampleBatch, attack: Variant | None) -> EvalBatch:
        assert samples.block is not None
        self._block_keys[samples.block].update(dict.fromkeys(samples.keys))
        variants = [attack] * len(samples) if attack else samples.variants
        saved = self._saved_hashes.get(samples.block)
        if not saved:
            return EvalBatch(samples, variants, attack)
        names = zip(map(str, variants), samples.keys, strict=True)
        new = [index for index, name in enumerate(names) if saved.pop(name, None) != samples.hashes[index]]
        return EvalBatch(samples.select(new), [variants[index] for index in new], attack)

    def _read_outputs(self) -> None:
        if self._unread is None:
            return
        (batch, outputs), self._unread = self._unread, None
        rows = batch.add_columns(self._task.rows(batch.samples.samples, outputs()))
        self._dependence.see_rows(batch, rows)
        assert batch.samples.block is not None
        self._checkpoints.add_rows(batch.samples.block, rows)
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            self._save_checkpoint()

    def _save_checkpoint(self) -> None:
        if self._checkpoints.has_unsaved_rows:
            self._results.create_file()
            self._checkpoints.save_rows()
        self._saved_at = time.monotonic()

    def _end_block(self, block: int, variants: Collection[Variant]) -> None:
        """Put the rows of these shards in order. Save each as a checkpoint, or finish its variant."""
        self._read_outputs()
        checkpoints, results = self._checkpoints, self._results
        variants = [variant for variant in variants if block in self._blocks_to_do.get(variant, ())]
        rows, keys = checkpoints.load_rows(block), pa.array(self._block_keys[block], pa.string())
        finished = len(results.values)
        for variant in variants:
            shard = latest_rows(rows, variant, keys) if len(keys) else pa.table({})  # no sample may have been chosen
            self._blocks_to_do[variant].remove(block)
            if self._blocks_to_do[variant]:
                results.create_file()
                checkpoints.save_shard(variant, block, shard)
            else:
                self._end_variant(variant, block, shard)
        if rows is not None:
            checkpoints.delete_rows(block, rows, variants)
        if len(results.values) > finished:
            results.save()

    def _end_variant(self, variant: Variant, last_block: int, last_shard: pa.Table) -> None:
        blocks = self._data.info.blocks
        shards = [
            last_shard if block == last_block else self._checkpoints.load_shard(variant, block) for block in blocks
        ]
        if any(shard is None for shard in shards):
            raise BuildCError(f"A checkpoint of {variant} was lost during the run. Run the same command again.")
        self._results.write(variant, pa.concat_tables(shard for shard in shards if shard))
        self._checkpoints.delete_shards(variant, blocks)


class DependenceCheck:
    """Notices a model that is not frozen. It repeats one batch after the run, when that can change no result."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._batch: EvalBatch | None = None
        self._rows: pa.Table | None = None

    def see_batch(self, batch: EvalBatch) -> None:
        """Copy the first of the largest batches, before the model can write into it."""
        if not batch.attack and (self._batch is None or len(batch.samples) > len(self._batch.samples)):
            self._batch, self._images = batch, batch.samples.images.copy()

    def see_rows(self, batch: EvalBatch, rows: pa.Table) -> None:
        if batch is self._batch:
            self._rows = rows

    def warning(self) -> str | None:
        if self._rows is None:
            return None
        indices = list(range(len(self._rows)))
        few = min(_IMAGES_IN_OTHER_BATCH, (len(indices) + 1) // 2)
        if self._task.model.weights_changed() or not self._repeats(indices):
            cause = "what it saw before, or on chance"
        elif not self._repeats([index % few for index in indices]):  # as many, since some models take only one size
            cause = "the other images in its batch"
        else:
            return None
        return (
            f"The predictions of {self._task.model.name} depend on {cause}, and this run fixed neither the order nor "
            "the batches. For a model that adapts, give --protocol."
        )

    def _repeats(self, indices: list[int]) -> bool:
        assert self._batch is not None
        assert self._rows is not None
        samples = [self._batch.samples.samples[index] for index in indices]
        outputs = self._task.predict(self._images[indices])()
        return self._task.matches(self._rows.take(indices), samples, outputs)


def _split_into_batches(samples: SampleBatch, indices: list[int], batch_size: int) -> Iterator[list[int]]:
    """Split some of the samples into batches whose images have one size."""
    frames = samples.frames
    for _, group in groupby(indices, lambda index: frames[index].shape):
        same_size = list(group)
        count = samples_per_batch(batch_size, frames[same_size[0]])
        for start in range(0, len(same_size), count):
            yield same_size[start : start + count]
