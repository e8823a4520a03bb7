"""The images in a parquet file. A cell holds none, one, or a list of them."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import xxhash

from build_c.errors import UsageError
from build_c.sources.copies.files import CopiedFile, InMemory, new_file
from build_c.sources.images import pixel_count
from build_c.sources.locations import DiskFile, SourceFile
from build_c.sources.parquet import open_table

_BATCH_ROWS = 32


@dataclass(frozen=True, slots=True)
class ParquetFile(CopiedFile):
    columns: tuple[str, ...] = ()  # those that are corrupted
    first_names: str = ""  # the paths in their first row
    repeated: frozenset[int] = frozenset()  # the `image_hash` of each image that it has more than once
    shared: frozenset[int] = frozenset()  # and of each that another file has too


def image_hash(content: bytes) -> int:
    return xxhash.xxh3_64_intdigest(content)


def map_images(cell: Any, function: Callable[[Any], Any], kind: type = bytes) -> Any:
    """Return a cell in which each image, which is of this `kind`, is replaced."""
    if isinstance(cell, kind):
        return function(cell) if cell else cell
    if isinstance(cell, list):
        return [map_images(each, function, kind) for each in cell]
    if isinstance(cell, dict):
        return {name: map_images(each, function, kind) for name, each in cell.items()}
    return cell


def _images_in(cell: Any, where: str) -> Iterator[bytes]:
    if isinstance(cell, dict) and cell.keys() == {"bytes", "path"} and cell["path"] and not cell["bytes"]:
        raise UsageError(
            f"{where} holds only the path of its image ({cell['path']!r}). Store the images in the parquet file, "
            "or put both in one folder and give --images a pattern for the image files."
        )
    if isinstance(cell, bytes) and cell:
        yield cell
    elif isinstance(cell, list | dict):
        for each in cell.values() if isinstance(cell, dict) else cell:
            yield from _images_in(each, where)


def table_images(name: str, location: SourceFile, columns: Sequence[str]) -> Iterator[InMemory]:
    """Yield the image files of some columns, row by row."""
    with open_table(location) as table:
        batches = table.iter_batches(_BATCH_ROWS, columns=list(columns), use_threads=False)
        for row, cells in enumerate(cells for batch in batches for cells in batch.to_pylist()):
            for column, cell in cells.items():
                where = cell_name(name, column, row)
                yield from (InMemory(content, where) for content in _images_in(cell, where))


def table_texts(location: SourceFile) -> Iterator[str]:
    """Yield the text in a file's cells as JSON, a few rows at a time."""
    with open_table(location) as table:
        columns = [column.path for column in table.schema if column.logical_type.type in ("STRING", "JSON")]
        for batch in table.iter_batches(32 * _BATCH_ROWS, columns=columns, use_threads=False) if columns else ():
            yield json.dumps(batch.to_pylist(), ensure_ascii=False, default=str)


def cell_name(file_name: str, column: str, row: int) -> str:
    return f"{column} of row {row} in {file_name}"


def file_columns(location: SourceFile) -> list[str]:
    """Return the columns whose cells can hold files."""
    with open_table(location) as table:
        return [field.name for field in table.schema_arrow if "binary" in str(field.type)]


def image_columns(name: str, location: SourceFile) -> list[str]:
    """Return the columns that `datasets` declared as images, or whose first file is an image."""
    features = {}
    with open_table(location) as table, suppress(TypeError, KeyError, ValueError):  # `datasets` did not write it
        features = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"]

    def starts_with_an_image(column: str) -> bool:
        first = next(table_images(name, location, [column]), None)
        return bool(first and pixel_count(first))

    return [
        column
        for column in file_columns(location)
        if '"_type": "Image"' in json.dumps(features.get(column)) or starts_with_an_image(column)
    ]


def row_count(location: SourceFile) -> int:
    with open_table(location) as table:
        return int(table.metadata.num_rows)


def keep_rows(location: SourceFile, rows: Sequence[int], scratch: Path) -> DiskFile:
    """Write a file that has only these rows."""
    file, start, kept = new_file(scratch), 0, np.array(rows, int)
    with open_table(location) as table, pq.ParquetWriter(file.path, table.schema_arrow) as writer:
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False) if rows else ():
            if len(chosen := kept[(start <= kept) & (kept < start + len(batch))]):
                writer.write_batch(batch.take(chosen - start))
            start += len(batch)
    return file


def read_tables(tables: Sequence[ParquetFile], survey: Callable[[InMemory], int]) -> list[ParquetFile]:
    """Count the images, and find those that occur again. `survey` sees each one, and returns its number of pixels."""
    counted, hashes = [], []
    for table in tables:
        images = table_images(table.name, table.location, table.columns)
        facts = np.fromiter(((image_hash(image.content), survey(image)) for image in images), np.dtype((np.uint64, 2)))
        own, pixels, names = facts[:, 0], int(facts[:, 1].sum()), _first_names(table)
        counted.append(replace(table, images=len(own), pixels=pixels, first_names=names, repeated=_repeated(own)))
        hashes.append(np.unique(own))
    shared = _repeated(np.concatenate(hashes))
    return [replace(table, shared=shared & set(own.tolist())) for table, own in zip(counted, hashes, strict=True)]


def _first_names(file: ParquetFile) -> str:
    with open_table(file.location) as table:
        batch = next(table.iter_batches(1, columns=list(file.columns), use_threads=False), None)
    return str(map_images(batch.to_pylist(), lambda _: None)) if batch else ""


def _repeated(hashes: Any) -> frozenset[int]:
    values, counts = np.unique(hashes, return_counts=True)
    return frozenset(values[counts > 1].tolist())
