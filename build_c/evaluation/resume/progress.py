"""What an evaluation has done and has still to do, kept on disk so that a rerun is a resume.

A row of the results is a variant or an attack. A sample's prediction counts only once its shard has ended with the
right hash. When all of a row's shards have, the row gets its file and its figures.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from build_c.errors import UsageError
from build_c.evaluation.evaluators.evaluator import Evaluator, Record
from build_c.evaluation.resume.results_file import refuse_other
from build_c.evaluation.resume.unfinished import UnfinishedPredictions
from build_c.manifests.shards import StoredSample
from build_c.scores.metrics import ATTACKS
from build_c.scores.records.origin import Origin
from build_c.scores.records.predictions import PredictionStore, Stamp
from build_c.scores.records.results import Results, write_results
from build_c.variants import Variant

_CHECKPOINT_SECONDS = 2


def members_hash(sample: StoredSample) -> bytes:
    return xxhash.xxh3_128_digest(msgspec.msgpack.encode(sample.members, order="sorted"))


@dataclass
class _OpenShard:
    """`earlier` has the hashes of the samples that an earlier run predicted, and `keys` those that this run was fed."""

    earlier: dict[str, bytes]
    keys: list[str] = field(default_factory=list)


class Progress:
    """`to_do` has each row's blocks that are not finished."""

    def __init__(
        self,
        out: Path,
        unfinished: UnfinishedPredictions,
        evaluator: Evaluator,
        origin: Origin,
        stamp: Stamp,
        listed: Results | None,
    ) -> None:
        self._out, self._store, self._unfinished, self._evaluator = (
            out,
            PredictionStore.beside(out),
            unfinished,
            evaluator,
        )
        self._stamp, self._results, self._listed = stamp, Results(origin, {}), listed
        self._blocks = list(evaluator.facts.blocks)
        self._open: dict[tuple[Variant, int], _OpenShard] = {}
        self._saved_at, self._is_unsaved, self._has_new_rows = 0.0, False, False
        self.rows: tuple[Variant, ...] = ()
        self.to_do: dict[Variant, set[int]] = {}

    def resume(self, chosen: Sequence[Variant], held: Sequence[Variant]) -> None:
        """Take in what earlier runs left of the rows `held`, and plan the rest of those `chosen`."""
        self.rows = (*held, *ATTACKS)
        for stamp in self._unfinished.stamps():
            refuse_other(self._out, stamp, self._stamp)
        self._unfinished.sign(self._stamp)
        for row in self.rows:
            if found := self._store.stamp(row):
                refuse_other(self._out, found, self._stamp)
            if stored := self._store.read(row, self._evaluator.schema):
                self._take_in(row, *stored)
        for row in chosen:
            if row not in self._results.measures:
                self.to_do[row] = set(self._blocks) - self._unfinished.finished_blocks(row)
        listed = self._listed.measures.keys() if self._listed else set()
        if lost := listed - self._results.measures.keys() - self.to_do.keys():
            raise UsageError(f"{self._store.folder} lacks {min(lost)}, which {self._out} lists; choose another --out.")

    def has_finished_shards(self) -> bool:
        return bool(self._results.measures) or any(map(self._unfinished.finished_blocks, self.rows))

    def first_block(self, row: Variant) -> int | None:
        """The first block of which there are predictions."""
        if row in self._results.measures:
            return self._blocks[0]
        return min(self._unfinished.finished_blocks(row) | self._unfinished.begun_blocks(row), default=None)

    def earlier(self, row: Variant, block: int) -> dict[str, tuple[bytes | None, Record]]:
        """The records of a row's `first_block`, with the hash of their members where the shard's is still unchecked."""
        if stored := row in self._results.measures and self._store.read(row, self._evaluator.schema):
            table = stored[0]
        elif block in self._unfinished.finished_blocks(row):
            table = self._unfinished.shard(row, block)
        else:
            return {**self._unfinished.samples(row, block)}
        return {each["key"]: (None, each) for each in table.slice(0, self._evaluator.facts.blocks[block]).to_pylist()}

    def needs(self, row: Variant, block: int, sample: StoredSample) -> bool:
        """Enter a sample, and say whether the model has to see it."""
        if (row, block) not in self._open:
            earlier = self._unfinished.samples(row, block)
            self._open[row, block] = _OpenShard({key: members for key, (members, _) in earlier.items()})
        shard = self._open[row, block]
        shard.keys.append(sys.intern(sample.key))  # thousands of shards may be open, with the same keys
        return sample.key not in shard.earlier or shard.earlier.pop(sample.key) != members_hash(sample)

    def add(self, row: Variant, block: int, sample: StoredSample, record: Record) -> None:
        self._unfinished.add_sample(row, block, sample.key, members_hash(sample), record)
        self._is_unsaved = True

    def end_shard(self, row: Variant, block: int) -> None:
        keys, samples = self._open.pop((row, block), _OpenShard({})).keys, self._unfinished.samples(row, block)
        names = row._asdict()
        rows = [names | {"key": key} | samples[key][1] for key in keys]
        self._unfinished.add_shard(row, block, pa.Table.from_pylist(rows, self._evaluator.schema))
        self.to_do[row].remove(block)
        if not self.to_do[row]:
            self._end_row(row)

    def checkpoint(self, *, only_if_due: bool = False) -> None:
        if self._is_unsaved and not (only_if_due and time.monotonic() - self._saved_at < _CHECKPOINT_SECONDS):
            self._commit()

    def finish(self, origin: Origin) -> None:
        for row in [row for row in self.to_do if row not in self._results.measures]:  # killed at its very end
            self._end_row(row)
        self._store.note_digest(self._stamp.digest, origin.digest)
        self._results.origin = origin
        listed, rows = self._listed, self._results.measures.keys()
        if self.to_do or not listed or listed.origin.digest != origin.digest or listed.measures.keys() != rows:
            self._save_results()
        self._unfinished.commit()

    def _take_in(self, row: Variant, table: pa.Table, stamp: Stamp) -> None:
        if not stamp.shards_left:
            self._enter_figures(row, table, stamp.figures)
            self._unfinished.forget(row)
        elif not self._unfinished.finished_blocks(row):  # the first release kept a row's first shards in its file
            for index, block in enumerate(self._blocks[: -stamp.shards_left]):
                self._unfinished.add_shard(row, block, table if index == 0 else table.slice(0, 0))

    def _end_row(self, row: Variant) -> None:
        table = pa.concat_tables(self._unfinished.shard(row, block) for block in self._blocks)
        if not len(table):
            raise UsageError(f"{self._evaluator.facts.name} has no sample of the classes that --classes gives.")
        self.checkpoint(only_if_due=self._out.exists())
        figures = self._enter_figures(row, table, {})
        self._store.write(row, table, self._stamp.with_figures(figures))
        self._unfinished.forget(row)
        self._is_unsaved = self._has_new_rows = True

    def _enter_figures(self, row: Variant, table: pa.Table, known: dict[str, float]) -> dict[str, float]:
        figures = known or {name: float(values.mean()) for name, values in self._evaluator.measure(row, table).items()}
        measures = self._results.measures | {row: {name: np.array([value]) for name, value in figures.items()}}
        self._results.measures = {each: measures[each] for each in self.rows if each in measures}
        self._results.samples = len(table)
        return figures

    def _commit(self) -> None:
        if self._has_new_rows or not self._out.exists():  # predictions without a results file count as abandoned
            self._save_results()
        self._unfinished.commit()
        self._saved_at, self._is_unsaved, self._has_new_rows = time.monotonic(), False, False

    def _save_results(self) -> None:
        if not self._listed or self._listed.measures.keys() <= self._results.measures.keys():  # else a row is lost
            write_results(self._out, self._results)
