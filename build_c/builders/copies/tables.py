"""Write a parquet file in each variant. The other columns pass through as Arrow arrays, a few rows at a time."""

from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from filelock import FileLock

from build_c.builders.copies.outputs import Output
from build_c.builders.copies.pictures import Picture
from build_c.sources.copies.files import CopiedFile, InMemory
from build_c.sources.copies.parquet import ParquetFile, cell_name, image_hash, map_images
from build_c.sources.parquet import open_table

if TYPE_CHECKING:
    from build_c.builders.copies.task import CopyRun

_GROUP_PIXELS, _MOST_GROUP_ROWS = 8_000_000, 256  # a row group's images stay decoded while each variant is made
_HASH_BYTES = 16


def write_tables(run: "CopyRun", file: CopiedFile) -> None:
    assert isinstance(file, ParquetFile)
    with open_table(file.location) as table, ExitStack() as stack:
        schema, first_row = table.schema_arrow, 0
        writers = [stack.enter_context(pq.ParquetWriter(output.next_file, schema)) for output in run.corrupted]
        rows = min(_MOST_GROUP_ROWS, 1 + _GROUP_PIXELS * table.metadata.num_rows // max(1, file.pixels))
        for batch in table.iter_batches(rows, use_threads=False):
            cells = {column: _cells(run, file, batch, column, first_row) for column in file.columns}
            for output, writer in zip(run.corrupted, writers, strict=True):
                columns = dict(zip(schema.names, batch.columns, strict=True))
                for column, own in cells.items():
                    changed = map_images(own, partial(_Image.render, output=output), _Image)
                    columns[column] = pa.array(changed, columns[column].type)
                writer.write_batch(pa.RecordBatch.from_arrays(list(columns.values()), schema=schema))
            first_row += len(batch)


def _cells(run: "CopyRun", file: ParquetFile, batch: Any, column: str, first_row: int) -> list[Any]:
    return [
        map_images(cell, partial(_Image, run, file, cell_name(file.name, column, row)))
        for row, cell in enumerate(batch[column].to_pylist(), first_row)
    ]


class _Image:
    """An image in a cell. If it occurs again, its corrupted copies are kept on disk, and it is computed only once."""

    def __init__(self, run: "CopyRun", file: ParquetFile, name: str, content: bytes) -> None:
        self._run, self._location = run, InMemory(content, name)
        short_hash = image_hash(content)
        # The tasks of a build share their parent folder.
        folder = run.folder.parent if short_hash in file.shared else run.folder if short_hash in file.repeated else None
        self._cache = folder and folder / "repeated"
        for output in run.clean:
            run.progress.add(1)
            if self._picture:
                output.show(self._picture.pixels)

    @cached_property
    def _picture(self) -> Picture | None:
        return self._run.picture(self._location)

    def render(self, output: Output) -> bytes:
        self._run.progress.add(1)
        if not (result := self._cached(self._cache, output) if self._cache else self._compute(output)):
            return self._location.content
        output.pixels.update(result[:_HASH_BYTES])
        content = result[_HASH_BYTES:]
        if output.needs_preview and (stored := self._run.picture(InMemory(content, self._location.where))):
            output.show(stored.pixels)
        return content

    def _compute(self, output: Output) -> bytes:
        """Return the hash of the corrupted pixels and then their file, or nothing if the image is skipped."""
        if not self._picture:
            return b""
        pixels = output.corrupt(self._picture)
        return xxhash.xxh3_128_digest(pixels.data) + self._picture.encode(pixels)

    def _cached(self, cache: Path, output: Output) -> bytes:
        folder = cache / "-".join(map(str, output.variant))
        for each in (cache, folder):  # but never the task's own, whose removal stops it
            each.mkdir(exist_ok=True)
        path = folder / xxhash.xxh3_128_hexdigest(self._location.content)
        with FileLock(f"{path}.lock"):
            if path.exists():
                return path.read_bytes()
            if result := self._compute(output):
                path.with_suffix(".part").write_bytes(result)
                path.with_suffix(".part").replace(path)
        return result
