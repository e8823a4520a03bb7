"""The checkpoints of a frozen run: the rows of variants that are not finished yet.

There are two kinds. `shard.VARIANT.BLOCK` has the rows of a whole shard whose hash was right. `rows.BLOCK.NUMBER` has
rows of a block that is under way; a rerun keeps such a row only if its sample still has the same hash.
"""

from collections import defaultdict
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from build_c.checkpoint import Checkpoints
from build_c.scores.results import RowKey
from build_c.variants import Variant


class PredictionCheckpoints:
    """Saves and loads rows that have the task's columns and those of `EvalBatch.add_columns`."""

    def __init__(self, files: Checkpoints) -> None:
        self._files = files
        self._unsaved: dict[int, list[pa.Table]] = defaultdict(list)  # by block

    @property
    def has_unsaved_rows(self) -> bool:
        return bool(self._unsaved)

    def add_rows(self, block: int, rows: pa.Table) -> None:
        """Add rows in memory. They last once `save_rows` is called."""
        self._unsaved[block].append(rows)

    def save_rows(self) -> None:
        for block in list(self._unsaved):
            names = self._row_files(block)
            number = int(names[-1].rpartition(".")[2]) + 1 if names else 0
            save_table(self._files, f"rows.{block}.{number:09}", pa.concat_tables(self._unsaved.pop(block)))

    def started_blocks(self) -> list[int]:
        """Return the blocks that have saved rows."""
        return sorted({int(name.split(".")[1]) for name in self._files.names("rows.*")})

    def load_rows(self, block: int) -> pa.Table | None:
        """Return all the rows of a block that is under way, oldest first."""
        tables = load_tables(self._files, f"rows.{block}.*") + self._unsaved.get(block, [])
        return pa.concat_tables(tables).combine_chunks() if tables else None

    def delete_rows(self, block: int, rows: pa.Table, variants: Collection[Variant]) -> None:
        """Delete the rows of these variants. `rows` is the result of `load_rows`."""
        old_files = self._row_files(block)
        others = rows.filter(pc.invert(pc.is_in(rows["row_key"], pa.array(map(str, variants), pa.string()))))
        self._unsaved.pop(block, None)
        if len(others):
            self.add_rows(block, others)
            if old_files:
                self.save_rows()
        for name in old_files:
            self._files.delete(name)

    def save_shard(self, variant: Variant, block: int, rows: pa.Table) -> None:
        save_table(self._files, _shard_name(variant, block), rows)

    def load_shard(self, variant: Variant, block: int) -> pa.Table | None:
        """Return a shard's rows in the dataset's order, or None if the file is missing or damaged."""
        return load_table(self._files, _shard_name(variant, block))

    def delete_shards(self, variant: Variant, blocks: Collection[int]) -> None:
        for block in blocks:
            self._files.delete(_shard_name(variant, block))

    def is_empty(self) -> bool:
        return not self._files.names()

    def _row_files(self, block: int) -> list[str]:
        return self._files.names(f"rows.{block}.*")


def save_table(files: Checkpoints, name: str, table: pa.Table) -> None:
    content = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(content, table.schema, options=options) as stream:
        stream.write_table(table.combine_chunks())
    files.save(name, content.getvalue().to_pybytes())


def load_table(files: Checkpoints, name: str) -> pa.Table | None:
    content = files.load(name)
    if content is None:
        return None
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def load_tables(files: Checkpoints, pattern: str = "*") -> list[pa.Table]:
    """Load the checkpoints that match a glob pattern and are not damaged."""
    tables = (load_table(files, name) for name in files.names(pattern))
    return [table for table in tables if table is not None]


def latest_rows(rows: pa.Table, row_key: RowKey, keys: pa.Array) -> pa.Table:
    """Return the newest row of a variant or step for each sample, in the order of `keys`."""
    newest_first = pc.indices_nonzero(pc.equal(rows["row_key"], str(row_key)))[::-1]
    return rows.take(newest_first.take(pc.index_in(keys, rows["key"].take(newest_first))))


def _shard_name(variant: Variant, block: int) -> str:
    return f"shard.{variant.corruption}.{variant.severity}.{block}"
