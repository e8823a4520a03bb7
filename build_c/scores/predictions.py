"""The predictions folder beside a results file. It has a Parquet file for each variant or step."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from build_c import migrations
from build_c.files import write_atomic
from build_c.manifests.manifest import Manifest
from build_c.scores.results import RowKey, Step, variant_of
from build_c.scores.tasks import BATCH, SAMPLE_COLUMNS, SCHEMAS

_DIGESTS, _DATASET = ".digests", ".dataset.json"  # hidden, so that pandas reads the folder as one table
_READ_ERRORS = (OSError, ValueError, LookupError, TypeError, pa.ArrowException, msgspec.DecodeError)


class Fingerprint(msgspec.Struct, frozen=True):
    """Identifies a run. Predictions with different fingerprints must never be mixed."""

    model: str
    weights: str
    digest: str  # what was known of the dataset when the run began
    classes: str
    precision: str = ""
    per_class: int = 0
    task_settings: str = msgspec.field(default="", name="evaluator")  # empty for a plain classifier
    sequence: str = ""  # under a protocol: its name, rounds, batch size and steps


class FileSummary(msgspec.Struct, frozen=True):
    """What a predictions file records about its own rows."""

    values: dict[str, float] = msgspec.field(default_factory=dict, name="figures")  # by the metric's name
    outputs: str = ""  # logits or probabilities
    pixels: str = ""  # a digest of the samples' bytes, which does not depend on their shards
    sequence_digest: str = msgspec.field(default="", name="shown")  # of the batches so far


class StoredPredictions(NamedTuple):
    table: pa.Table
    fingerprint: Fingerprint
    summary: FileSummary


class UnusablePredictions(Exception):
    """A predictions file is missing or damaged, or does not belong to these results."""


def _header(metadata: pq.FileMetaData) -> tuple[Fingerprint, FileSummary]:
    stored = msgspec.json.decode(metadata.metadata[b"build_c"])
    migrations.check_predictions_are_whole(stored)
    return msgspec.convert(stored, Fingerprint), msgspec.convert(stored, FileSummary)


class PredictionFile:
    """An open predictions file. Each column is read when it is first used."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.schema = schema
        self._columns: dict[str, pa.ChunkedArray] = {}
        try:
            self._file = pq.ParquetFile(pa.py_buffer(path.read_bytes()), page_checksum_verification=True)
            self.fingerprint, self.summary = _header(self._file.metadata)
            self.stored_names = self._file.schema_arrow.names
        except _READ_ERRORS as error:
            raise UnusablePredictions from error

    def __len__(self) -> int:
        return int(self._file.metadata.num_rows)

    def column(self, name: str) -> pa.ChunkedArray:
        """Return a column. If the file is older than the column, it holds nulls."""
        if name not in self._columns:
            kind = self.schema.field(name).type
            try:
                stored = name in self.stored_names
                column = self._file.read([name])[0] if stored else pa.chunked_array([pa.nulls(len(self), kind)])
                self._columns[name] = column if column.type == kind else column.cast(kind)
            except _READ_ERRORS as error:
                raise UnusablePredictions from error
        return self._columns[name]


class _DatasetNote(msgspec.Struct):
    digest: str
    classes: tuple[str, ...]


@dataclass(frozen=True)
class PredictionStore:
    """Reads and writes the folder `NAME.predictions`."""

    folder: Path

    @classmethod
    def beside(cls, results: Path) -> Self:
        return cls(results.with_name(f"{results.name.removesuffix('.csv')}.predictions"))

    def path(self, key: RowKey) -> Path:
        variant = variant_of(key)
        prefix = f"{key.index + 1:04d}." if isinstance(key, Step) else ""
        return self.folder / f"{prefix}{variant.corruption}.{variant.severity}.parquet"

    def write(self, key: RowKey, table: pa.Table, fingerprint: Fingerprint, summary: FileSummary) -> None:
        """Write the rows of a variant or step. The file appears whole or not at all."""
        stored = msgspec.to_builtins(fingerprint) | msgspec.to_builtins(summary)
        content = pa.BufferOutputStream()
        pq.write_table(
            table.replace_schema_metadata({"build_c": msgspec.json.encode(stored)}),
            content,
            compression="zstd",
            use_dictionary=["corruption"],  # a dictionary of floats is larger than the floats
            write_page_checksum=True,
        )
        self.folder.mkdir(exist_ok=True)
        write_atomic(self.path(key), content.getvalue().to_pybytes())

    def open(self, key: RowKey, task: str) -> PredictionFile:
        """Open the file of a variant or step, or raise `UnusablePredictions`."""
        schema = SCHEMAS[task]
        file = PredictionFile(self.path(key), schema.append(BATCH) if isinstance(key, Step) else schema)
        if not set(file.stored_names) & set(schema.names) - set(SAMPLE_COLUMNS):  # another task's rows
            raise UnusablePredictions
        return file

    def read(self, key: RowKey, task: str) -> StoredPredictions | None:
        """Read a whole file. Return None if it is missing or damaged, or holds another task's rows."""
        try:
            file = self.open(key, task)
            table = pa.table([file.column(name) for name in file.schema.names], schema=file.schema)
        except UnusablePredictions:
            return None
        return StoredPredictions(table, file.fingerprint, file.summary)

    def header(self, key: RowKey) -> tuple[Fingerprint, FileSummary]:
        """Read what a file of any task records about itself, or raise `UnusablePredictions`."""
        try:
            with self.path(key).open("rb") as file:
                return _header(pq.read_metadata(file))
        except _READ_ERRORS as error:
            raise UnusablePredictions from error

    def fingerprint(self, key: RowKey) -> Fingerprint | None:
        """Return the fingerprint of a file of any task, or None if it is missing or damaged."""
        try:
            return self.header(key)[0]
        except UnusablePredictions:
            return None

    def note_digest(self, initial: str, final: str) -> None:
        """Record a computed dataset's digest. It is known only at the end, and changes when variants are added."""
        if not self.belongs_to(initial, final):
            write_atomic(self.folder / _DIGESTS, "\n".join([*self._digests(), f"{initial} {final}"]).encode())

    def belongs_to(self, initial: str, final: str) -> bool:
        """Return whether predictions whose fingerprint has the `initial` digest belong to results with the `final`."""
        return initial == final or f"{initial} {final}" in self._digests()

    def _digests(self) -> list[str]:
        path = self.folder / _DIGESTS
        return path.read_text("ascii", "replace").splitlines() if path.exists() else []

    def describe(self, manifest: Manifest) -> None:
        """Store the dataset's class names, since `score` may not have the dataset."""
        note = _DatasetNote(f"sha256:{manifest.digest}", manifest.classes)
        write_atomic(self.folder / _DATASET, msgspec.json.encode(note))

    def class_names(self, digest: str) -> tuple[str, ...]:
        """Return the class names of the dataset with this digest, if they are stored."""
        with suppress(*_READ_ERRORS):
            note = msgspec.json.decode((self.folder / _DATASET).read_bytes(), type=_DatasetNote)
            if note.digest == digest:
                return note.classes
        return ()
