"""What a frozen model's evaluation has done and has still to do, kept on disk so that a rerun is a resume.

A row of the results is a variant or an attack. A sample's prediction counts only once its shard has ended with the
right hash. When all of a row's shards have, the row gets its file and its figures.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from build_c.errors import UsageError
from build_c.evaluation.job import Job
from build_c.evaluation.resume.recorder import Recorder
from build_c.evaluation.resume.unfinished import MEMBERS, Entry, UnfinishedPredictions
from build_c.scores.metrics import ATTACKS
from build_c.scores.records.predictions import Stamp, in_schema
from build_c.variants import Variant

_CHECKPOINT_SECONDS = 2


class Progress:
    """`to_do` has the unfinished blocks of each row that is asked for."""

    def __init__(self, job: Job, unfinished: UnfinishedPredictions) -> None:
        self._job, self._unfinished = job, unfinished
        self._rows, self._blocks = (*job.images.listed, *ATTACKS), list(job.images.feed.facts.blocks)
        self._recorder = recorder = Recorder(job, self._rows)
        self._keys = defaultdict[int, dict[str, None]](dict)  # those that this run was fed, in order, by block
        self._earlier: dict[int, dict[tuple[Variant, str], int]] = {}  # the hashes behind an earlier run's predictions
        self._first_rows: dict[Variant, pa.Table] = {}
        self._saved_at, self._is_unsaved = 0.0, False

        for stamp in unfinished.stamps():
            recorder.refuse_other(stamp)
        unfinished.sign(recorder.stamp)
        for row in self._rows:
            if stored := recorder.stored(row):
                self._take_in(row, *stored)
        done = recorder.results.measures.keys()
        asked = (row for row in (*job.images.chosen, *job.spec.attacks) if row not in done)
        self.to_do = {row: set(self._blocks) - unfinished.finished_blocks(row) for row in asked}
        if job.listed and (lost := job.listed.measures.keys() - done - self.to_do.keys()):
            raise UsageError(f"{job.store.folder} lacks {min(lost)}, which {job.spec.out} lists; choose another --out.")
        if not job.images.remembers_source and (done or any(map(unfinished.finished_blocks, self._rows))):
            raise UsageError(f"{job.store.work}, the record of the source, is gone; choose another --out.")

    def earlier(self) -> dict[Variant, pa.Table]:
        """Each variant's first predictions. Those of an unfinished shard have the hash of their `members`."""
        found, unfinished, most = dict(self._first_rows), self._unfinished, self._job.evaluator.rechecked
        for row in self._rows:
            if row not in found and (blocks := unfinished.finished_blocks(row)):
                found[row] = _head(unfinished.shard(row, min(blocks)), most)
        for block in unfinished.begun_blocks():
            found = {row: _head(table, most) for row, table in unfinished.samples(block).items()} | found
        return {row: found[row] for row in self._job.images.feed.facts.variants if found.get(row)}

    def enter(self, block: int, keys: Iterable[str]) -> None:
        """These samples of a block are fed next."""
        if block not in self._earlier:
            self._earlier[block] = {
                (row, key): members
                for row, table in self._unfinished.samples(block).items()
                for key, members in zip(table["key"].to_pylist(), table["members"].to_pylist(), strict=True)
            }
        self._keys[block].update(dict.fromkeys(map(sys.intern, keys)))

    def needs(self, row: Variant, block: int, key: str, members: int) -> bool:
        """Whether the model has to see a sample that was entered."""
        return block in self.to_do.get(row, ()) and self._earlier[block].pop((row, key), None) != members

    def add(self, entries: Sequence[Entry], keys: Sequence[str], records: pa.Table) -> None:
        self._unfinished.add_samples(entries, keys, records)
        self._is_unsaved = True
        self._checkpoint_if_due()

    def end_shards(self, block: int, rows: Iterable[Variant]) -> None:
        rows = [row for row in rows if block in self.to_do.get(row, ())]
        keys, samples = pa.array(self._keys[block], pa.string()), self._unfinished.take_samples(block, rows)
        for row in rows:
            table = self._job.metric.schema.empty_table()
            if len(keys):
                latest_first = samples[row][::-1]
                own = latest_first.take(pc.index_in(keys, latest_first["key"]))
                table = self._recorder.table(row, own).append_column(MEMBERS, own[MEMBERS.name])
            self._unfinished.add_shard(row, block, table)
            self.to_do[row].remove(block)
        for row in rows:
            if not self.to_do[row]:
                self._end_row(row)
        self._checkpoint_if_due()

    def checkpoint(self) -> None:
        if self._is_unsaved:
            self._recorder.save()  # first, since predictions without a results file count as abandoned
            self._unfinished.commit()
            self._saved_at, self._is_unsaved = time.monotonic(), False

    def finish(self, doubts: Sequence[str]) -> None:
        for row in self.to_do.keys() - self._recorder.results.measures.keys():  # killed at its very end
            self._end_row(row)
        self._job.doubt(doubts)
        self._recorder.finish()
        self._unfinished.commit()

    def _checkpoint_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= _CHECKPOINT_SECONDS:
            self.checkpoint()

    def _take_in(self, row: Variant, table: pa.Table, stamp: Stamp) -> None:
        if not stamp.shards_left:
            self._recorder.enter(row, table, stamp.figures)
            self._first_rows[row] = _head(table, self._job.evaluator.rechecked)
            self._unfinished.forget(row)
        elif not self._unfinished.finished_blocks(row):  # 0.1 kept a row's first shards in its file
            for index, block in enumerate(self._blocks[: -stamp.shards_left]):
                self._unfinished.add_shard(row, block, table if index == 0 else table.slice(0, 0))

    def _end_row(self, row: Variant) -> None:
        shards = (self._unfinished.shard(row, block) for block in self._blocks)
        table = pa.concat_tables(in_schema(shard, self._job.metric.schema.append(MEMBERS)) for shard in shards)
        if not len(table):
            raise UsageError(f"{self._job.images.feed.facts.name} has no sample of the classes that --classes gives.")
        self._recorder.write(row, table.drop_columns(MEMBERS.name), table[MEMBERS.name])
        self._unfinished.forget(row)
        self._is_unsaved = True


def _head(table: pa.Table, count: int) -> pa.Table:
    """A copy, since a slice would keep the whole table in memory."""
    return table.take(pa.array(range(min(count, len(table))), pa.int64()))
