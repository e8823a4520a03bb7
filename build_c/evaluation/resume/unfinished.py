"""The predictions of variants that are not finished yet: whole shards, and single samples of shards under way."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from build_c.console import log
from build_c.errors import BuildCError
from build_c.scores.records.predictions import Stamp
from build_c.variants import Variant

_FILE_NAME = ".unfinished.sqlite"
_TABLES = """
    CREATE TABLE IF NOT EXISTS stamp (stamp BLOB PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS shards (row TEXT, block INTEGER, records BLOB, PRIMARY KEY (row, block));
    CREATE TABLE IF NOT EXISTS batches (block INTEGER, records BLOB);
    CREATE INDEX IF NOT EXISTS batches_by_block ON batches (block);
    DROP TABLE IF EXISTS samples;  -- where 0.2 kept those of shards under way, which now begin again
"""

MEMBERS = pa.field("members", pa.uint64())  # the hash of the bytes that a prediction was made from
Entry = tuple[Variant, int, int]  # a prediction's row and block, and the hash of the members that it was made from


class UnfinishedPredictions:
    """Nothing lasts before `commit`. Samples are only appended, many at a time, so that a checkpoint writes little."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._entries, self._keys, self._records = list[Entry](), list[str](), list[pa.Table]()

    def commit(self) -> None:
        self._flush()
        self._database.commit()

    def stamps(self) -> list[Stamp]:
        return [msgspec.json.decode(stamp, type=Stamp) for (stamp,) in self._database.execute("SELECT * FROM stamp")]

    def sign(self, stamp: Stamp) -> None:
        self._database.execute("INSERT OR IGNORE INTO stamp VALUES (?)", [msgspec.json.encode(stamp)])

    def is_empty(self) -> bool:
        return not self._database.execute("SELECT 1 FROM shards UNION ALL SELECT 1 FROM batches LIMIT 1").fetchone()

    def finished_blocks(self, row: Variant) -> set[int]:
        return {block for (block,) in self._database.execute("SELECT block FROM shards WHERE row = ?", [str(row)])}

    def begun_blocks(self) -> list[int]:
        return [block for (block,) in self._database.execute("SELECT DISTINCT block FROM batches ORDER BY block")]

    def add_samples(self, entries: Sequence[Entry], keys: Sequence[str], records: pa.Table) -> None:
        self._entries += entries
        self._keys += keys
        self._records.append(records)

    def samples(self, block: int) -> dict[Variant, pa.Table]:
        """Each row's records, oldest first, with the columns `key` and `members`."""
        found = self._database.execute("SELECT records FROM batches WHERE block = ? ORDER BY rowid", [block])
        if not (tables := [_decoded(records) for (records,) in found]):
            return {}
        table = pa.concat_tables(tables).sort_by([("corruption", "ascending"), ("severity", "ascending")])
        changes = [pc.not_equal(table[name][1:], table[name][:-1]) for name in Variant._fields]
        starts = [0, *(np.flatnonzero(pc.or_(*changes)) + 1).tolist(), len(table)]
        parts = (table[start:end] for start, end in pairwise(starts))
        return {Variant(*(part[name][0].as_py() for name in Variant._fields)): part for part in parts}

    def take_samples(self, block: int, rows: Collection[Variant]) -> dict[Variant, pa.Table]:
        """As `samples`; those of `rows` are no longer kept."""
        self._flush()
        samples = self.samples(block)
        self._database.execute("DELETE FROM batches WHERE block = ?", [block])
        if others := [table for row, table in samples.items() if row not in rows]:
            self._database.execute("INSERT INTO batches VALUES (?, ?)", [block, _encoded(pa.concat_tables(others))])
        return samples

    def shard(self, row: Variant, block: int) -> pa.Table:
        found = self._database.execute("SELECT records FROM shards WHERE row = ? AND block = ?", [str(row), block])
        return _decoded(found.fetchone()[0])

    def add_shard(self, row: Variant, block: int, records: pa.Table) -> None:
        self._database.execute("INSERT OR REPLACE INTO shards VALUES (?, ?, ?)", [str(row), block, _encoded(records)])

    def forget(self, row: Variant) -> None:
        self._database.execute("DELETE FROM shards WHERE row = ?", [str(row)])

    def _flush(self) -> None:
        if not self._entries:
            return
        rows, blocks, members = zip(*self._entries, strict=True)
        table = pa.concat_tables(self._records).combine_chunks()
        table = table.append_column("corruption", pa.array([row.corruption for row in rows]))
        table = table.append_column("severity", pa.array([row.severity for row in rows], pa.int8()))
        table = table.append_column("key", pa.array(self._keys))
        table = table.append_column(MEMBERS, pa.array(members, MEMBERS.type))
        numbers = np.array(blocks)
        for block in set(blocks):
            self._database.execute(
                "INSERT INTO batches VALUES (?, ?)", [block, _encoded(table.filter(numbers == block))]
            )
        self._entries, self._keys, self._records = [], [], []


def _encoded(table: pa.Table) -> bytes:
    content, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(content, table.schema, options=options) as stream:
        stream.write_table(table.combine_chunks())
    return bytes(content.getvalue())


def _decoded(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


@contextmanager
def open_unfinished(folder: Path) -> Iterator[UnfinishedPredictions]:
    """What is not committed on leaving is dropped, and no file is left if nothing is unfinished."""
    path = folder / _FILE_NAME
    try:
        with closing(_connect(path)) as database:
            unfinished = UnfinishedPredictions(database)
            try:
                yield unfinished
            finally:
                database.rollback()
                if unfinished.is_empty():
                    database.close()
                    path.unlink()
    except sqlite3.Error as error:
        raise BuildCError(f"Cannot keep predictions in {path}: {error}.") from error


def _connect(path: Path) -> sqlite3.Connection:
    # The results file's lock covers this file too, and SQLite's own locks fail on some network file systems.
    database = sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1", uri=True)
    try:
        database.executescript(_TABLES)
        if database.execute("PRAGMA quick_check").fetchone() == ("ok",):
            return database
    except sqlite3.OperationalError:  # such as a full disk
        raise
    except sqlite3.DatabaseError:
        pass
    database.close()
    log.info(f"{path} is damaged, so the unfinished variants begin again.")
    path.unlink()
    return _connect(path)
