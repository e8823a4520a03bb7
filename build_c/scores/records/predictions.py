"""The folder that keeps per-sample predictions."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from build_c.files import write_whole
from build_c.manifests.manifest import Manifest
from build_c.scores.metrics.metric import ROW_NAMES
from build_c.scores.records.results import Row, Step, variant_of

BATCH = pa.field("batch", pa.int32())  # a step's last column: the number, in the whole run, of a sample's batch
_DIGESTS, _DESCRIPTION = ".digests", ".dataset.json"  # hidden, so that the folder reads as one table
_DAMAGE = (OSError, ValueError, LookupError, TypeError, pa.ArrowException, msgspec.DecodeError)


def in_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A column that came after the table was written is filled with nulls."""
    held = table.column_names
    columns = [table[each.name] if each.name in held else pa.nulls(len(table), each.type) for each in schema]
    return pa.table(columns, schema=schema)


@dataclass(frozen=True)
class Stamp:
    """What a predictions file belongs to, and its `figures`. Only the first release wrote files with `shards_left`.

    `digest` is what was known of the dataset at the start. `evaluator` is empty for a classifier's predictions.
    Under a protocol, `sequence` names what was asked for, and `shown` the batches between two resets.
    `pixels` is a digest of the samples' own bytes, whichever shards and dataset they came in.
    """

    model: str
    weights: str
    digest: str
    classes: str
    shards_left: int = 0
    precision: str = ""
    per_class: int = 0
    evaluator: str = ""
    figures: dict[str, float] = field(default_factory=dict)
    sequence: str = ""
    shown: str = ""
    outputs: str = ""
    pixels: str = ""


class _Description(msgspec.Struct):
    digest: str
    classes: tuple[str, ...]


@dataclass(frozen=True)
class PredictionStore:
    """The folder beside a results file, with a Parquet file per variant or step."""

    folder: Path

    @classmethod
    def beside(cls, results: Path) -> "PredictionStore":
        return cls(results.with_name(f"{results.name.removesuffix('.csv')}.predictions"))

    @property
    def work(self) -> Path:
        """Where a run that computes its images keeps their hashes."""
        return self.folder / ".computed"

    def note_digest(self, stamped: str, final: str) -> None:
        """A computed dataset's digest is known only at the end, and changes as variants are added."""
        if not self.belongs_to(stamped, final):
            write_whole(self.folder / _DIGESTS, "\n".join([*self._digests(), f"{stamped} {final}"]).encode())

    def belongs_to(self, stamped: str, final: str) -> bool:
        """Whether predictions with this stamp are behind results with that digest."""
        return stamped == final or f"{stamped} {final}" in self._digests()

    def _digests(self) -> list[str]:
        path = self.folder / _DIGESTS
        return path.read_text("ascii", "replace").splitlines() if path.exists() else []

    def describe(self, manifest: Manifest) -> None:
        """Keep what `score` needs to know of the dataset, which may be gone by then, or was never stored."""
        described = _Description(f"sha256:{manifest.digest}", manifest.classes)
        write_whole(self.folder / _DESCRIPTION, msgspec.json.encode(described))

    def class_names(self, digest: str) -> tuple[str, ...]:
        """Of that dataset. Earlier releases did not keep them."""
        with suppress(*_DAMAGE):
            found = msgspec.json.decode((self.folder / _DESCRIPTION).read_bytes(), type=_Description)
            if found.digest == digest:
                return found.classes
        return ()

    def path(self, row: Row) -> Path:
        variant, place = variant_of(row), f"{row.index + 1:04d}." if isinstance(row, Step) else ""
        return self.folder / f"{place}{variant.corruption}.{variant.severity}.parquet"

    def write(self, row: Row, table: pa.Table, stamp: Stamp) -> None:
        content = pa.BufferOutputStream()
        pq.write_table(
            table.replace_schema_metadata({"build_c": msgspec.json.encode(stamp)}),
            content,
            compression="zstd",
            use_dictionary=["corruption"],  # a dictionary of floats is larger than the floats
            write_page_checksum=True,
        )
        self.folder.mkdir(exist_ok=True)
        write_whole(self.path(row), content.getvalue().to_pybytes())

    def stamp(self, row: Row) -> Stamp | None:
        """None if the file is missing or damaged, as in `read`."""
        try:
            return msgspec.json.decode(pq.read_schema(self.path(row)).metadata[b"build_c"], type=Stamp)
        except _DAMAGE:
            return None

    def read(self, row: Row, schema: pa.Schema) -> tuple[pa.Table, Stamp] | None:
        stamp = self.stamp(row)
        if isinstance(row, Step) and BATCH.name not in schema.names:
            schema = schema.append(BATCH)
        try:
            with pq.ParquetFile(self.path(row), page_checksum_verification=True) as file:
                table = file.read(schema.names)  # passes over those that it lacks
            is_of_this_metric = set(table.column_names) & set(schema.names) - {*ROW_NAMES, BATCH.name}
            return (in_schema(table, schema), stamp) if stamp and is_of_this_metric else None
        except _DAMAGE:
            return None
