"""The run of a frozen model. Order does not matter to it, so it sees whichever batch is ready first."""

import time
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from build_c.console import log, progress_bar
from build_c.errors import BuildCError, UsageError
from build_c.evaluation.checkpoints import PredictionCheckpoints, latest_rows, load_tables, save_table
from build_c.evaluation.data import EvalBatch, EvalData
from build_c.evaluation.model_checks import DependenceCheck, NumberingCheck
from build_c.evaluation.references import with_raw_outputs
from build_c.evaluation.results import ResultsWriter
from build_c.evaluation.tasks.task import Pending, Task
from build_c.readers.reader import BlockEnd, SampleBatch, SampleName, samples_per_batch
from build_c.scores.tasks import ATTACKS
from build_c.variants import CLEAN, Variant

CHECKPOINT_SECONDS = 30
_CLEAN_SAMPLES_FIRST = 2000  # enough to show another numbering of 1,000 classes
_MAX_REFERENCE_BATCHES = 8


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
        self._numbering, self._dependence = NumberingCheck(task), DependenceCheck(task)
        self._earlier_rows: dict[Variant, pa.Table] = {}  # the first few of each variant
        self._blocks_to_do = self._resume()
        if not self._earlier_rows:
            results.output.references.clear()
        self._references = load_tables(results.output.references)
        self._referenced = {name for rows in self._references for name in rows["row_key"].to_pylist()}

    def earlier_batches(self) -> Generator[tuple[EvalBatch, pa.Table], None, None]:
        """Yield the reference batches with their rows. Results without any have their first rows repeated instead."""
        variants = {str(variant): variant for variant in self._data.info.variants}

        def usable(tables: Iterable[pa.Table]) -> list[pa.Table]:
            return [rows for rows in tables if variants.keys() >= set(rows["row_key"].to_pylist())]

        def names(rows: pa.Table) -> list[SampleName]:
            return [(variants[row["row_key"]], row["key"]) for row in rows.select(["row_key", "key"]).to_pylist()]

        earlier = usable(self._references) or usable(self._earlier_rows.values())[:_MAX_REFERENCE_BATCHES]
        if not earlier:
            return
        with closing(self._data.reader.fetch(map(names, earlier))) as fetched:
            for rows, samples in zip(earlier, fetched, strict=True):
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

        try:
            with progress_bar("Evaluating", total, " samples") as self._bar:
                for shards, attack in self._passes():
                    yield from self._scan(shards, keys, attack)
                self._bar.total = self._bar.n  # unreadable images may have been skipped
        finally:
            self._read_outputs()
            self._save_checkpoint()

    def record(self, batch: EvalBatch, outputs: Pending) -> None:
        """Take a batch's outputs. They are read when the next batch has started, so that a GPU does not wait."""
        self._read_outputs()
        self._dependence.see_outputs(batch, outputs)
        self._unread = batch, outputs

    def finish(self) -> None:
        self._dependence.run()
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
                if variant == CLEAN:
                    self._task.check_numbering(stored.table)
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
            rows = rows.take(list(range(min(len(rows), self._task.batch_size))))  # a slice would keep all in memory
            if "row_key" not in rows.column_names:
                rows = rows.append_column("row_key", pa.repeat(str(variant), len(rows)))
            self._earlier_rows[variant] = rows

    def _passes(self) -> list[tuple[dict[Variant, set[int]], Variant | None]]:
        """Return the shards and the attack of each pass.

        Some clean images come first, so that the checks can stop the run early. Each attack is a pass of its own over
        the clean images, so that its batches are full.
        """
        to_do, first, samples = self._blocks_to_do, set[int](), 0
        for block in sorted(to_do.get(CLEAN, ())):
            if samples < _CLEAN_SAMPLES_FIRST:
                first.add(block)
                samples += self._data.info.blocks[block]
        rest = {variant: set(blocks) for variant, blocks in to_do.items() if variant not in ATTACKS}
        rest[CLEAN] = rest.get(CLEAN, set()) - first
        attacks = [({CLEAN: set(blocks)}, variant) for variant, blocks in to_do.items() if variant in ATTACKS]
        passes = [({CLEAN: first}, None), (rest, None), *attacks]
        return [(shards, attack) for shards, attack in passes if any(shards.values())]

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
        (batch, wait), self._unread = self._unread, None
        outputs = wait()
        rows = batch.add_columns(self._task.rows(batch.samples.samples, outputs))
        if not batch.attack:
            self._keep_as_reference(rows, outputs)
            if set(batch.row_keys) == {CLEAN} or CLEAN not in self._data.variants:
                self._numbering.see_rows(rows)
        assert batch.samples.block is not None
        self._checkpoints.add_rows(batch.samples.block, rows)
        if time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS:
            self._save_checkpoint()

    def _keep_as_reference(self, rows: pa.Table, outputs: Any) -> None:
        """Keep the first few batches that have a new variant."""
        if len(self._references) < _MAX_REFERENCE_BATCHES:
            variants = set(rows["row_key"].to_pylist())
            if not variants <= self._referenced:
                self._referenced |= variants
                self._references.append(with_raw_outputs(self._task, rows, outputs))
                save_table(self._results.output.references, str(len(self._references)), self._references[-1])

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


def _split_into_batches(samples: SampleBatch, indices: list[int], batch_size: int) -> Iterator[list[int]]:
    """Split some of the samples into batches whose images have one size."""
    frames = samples.frames
    for _, group in groupby(indices, lambda index: frames[index].shape):
        same_size = list(group)
        count = samples_per_batch(batch_size, frames[same_size[0]])
        for start in range(0, len(same_size), count):
            yield same_size[start : start + count]
