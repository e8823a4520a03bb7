"""The predictions of variants that are not finished yet: whole shards, and single samples of shards under way."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import pyarrow as pa

from build_c.console import say
from build_c.errors import BuildCError
from build_c.evaluation.evaluators.evaluator import Record
from build_c.scores.records.predictions import Stamp
from build_c.variants import Variant

_FILE_NAME = ".unfinished.sqlite"
_TABLES = """
    CREATE TABLE IF NOT EXISTS stamp (stamp BLOB PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS shards (row TEXT, block INTEGER, records BLOB, PRIMARY KEY (row, block));
    CREATE TABLE IF NOT EXISTS samples (row TEXT, block INTEGER, key TEXT, members BLOB, record BLOB);
    CREATE INDEX IF NOT EXISTS samples_by_shard ON samples (row, block);
"""


class UnfinishedPredictions:
    """Nothing lasts before `commit`. A sample's record is kept with a hash of the members that it was made from."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.commit = database.commit

    def stamps(self) -> list[Stamp]:
        return [msgspec.json.decode(stamp, type=Stamp) for (stamp,) in self._database.execute("SELECT * FROM stamp")]

    def sign(self, stamp: Stamp) -> None:
        self._database.execute("INSERT OR IGNORE INTO stamp VALUES (?)", [msgspec.json.encode(stamp)])

    def is_empty(self) -> bool:
        return not self._database.execute("SELECT 1 FROM shards UNION ALL SELECT 1 FROM samples LIMIT 1").fetchone()

    def finished_blocks(self, row: Variant) -> set[int]:
        return {block for (block,) in self._database.execute("SELECT block FROM shards WHERE row = ?", [str(row)])}

    def begun_blocks(self, row: Variant) -> set[int]:
        found = self._database.execute("SELECT DISTINCT block FROM samples WHERE row = ?", [str(row)])
        return {block for (block,) in found}

    def samples(self, row: Variant, block: int) -> dict[str, tuple[bytes, Record]]:
        """The latest of each key. Samples are only appended, so that a checkpoint writes little."""
        found = self._database.execute(
            "SELECT key, members, record FROM samples WHERE row = ? AND block = ? ORDER BY rowid", [str(row), block]
        )
        return {key: (members, msgspec.msgpack.decode(record)) for key, members, record in found}

    def add_sample(self, row: Variant, block: int, key: str, members: bytes, record: Record) -> None:
        values = str(row), block, key, members, msgspec.msgpack.encode(record)
        self._database.execute("INSERT INTO samples VALUES (?, ?, ?, ?, ?)", values)

    def shard(self, row: Variant, block: int) -> pa.Table:
        found = self._database.execute("SELECT records FROM shards WHERE row = ? AND block = ?", [str(row), block])
        return pa.ipc.open_stream(found.fetchone()[0]).read_all()

    def add_shard(self, row: Variant, block: int, records: pa.Table) -> None:
        content = pa.BufferOutputStream()
        with pa.ipc.new_stream(content, records.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
            stream.write_table(records)
        values = str(row), block, content.getvalue().to_pybytes()
        self._database.execute("INSERT OR REPLACE INTO shards VALUES (?, ?, ?)", values)
        self._database.execute("DELETE FROM samples WHERE row = ? AND block = ?", values[:2])

    def forget(self, row: Variant) -> None:
        for table in ("shards", "samples"):
            self._database.execute(f"DELETE FROM {table} WHERE row = ?", [str(row)])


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
    say(f"{path} is damaged, so the unfinished variants begin again.")
    path.unlink()
    return _connect(path)
