"""Parquet files as the Hub's image datasets have them: a column of encoded images and one of labels."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from build_c.console import progress_bar
from build_c.errors import BuildCError, UsageError, some_of
from build_c.sources.locations import File, Found, Spool, Stored
from build_c.sources.tree import base_name, check_size, is_image

_IMAGE_COLUMNS = ("image", "img", "jpg", "png")
_LABEL_COLUMNS = ("label", "fine_label", "labels", "cls", "class")


def parquet_images(files: list[Stored], spool: Spool) -> tuple[list[Found], tuple[str, ...]]:
    """The rows in order, and the class names that the files declare. A row without a name has its number."""
    found: list[Found] = []
    classes: tuple[str, ...] = ()
    with progress_bar("Reading parquet", len(files), "file", delay=2) as bar:
        for file in files:
            origin = file.describe()
            source = file.path if isinstance(file, File) else pa.BufferReader(file.read())
            try:
                with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as table:
                    columns = _columns(table.schema_arrow, origin)
                    classes = _class_names(table.schema_arrow, columns[-1]) or classes
                    for content, name, label in _rows(table, columns, origin):
                        name = name or f"{len(found):05}"
                        name = name if is_image(name) else f"{name}.jpg"
                        check_size(name, len(content), origin)
                        found.append(Found(name, spool.add(content, name, origin), label))
            except pa.ArrowException as error:
                raise BuildCError(f"{origin} is cut, damaged or not a parquet file.") from error
            bar.update()
    return found, classes


def _columns(schema: Any, origin: str) -> list[str]:
    images = [name for name in _IMAGE_COLUMNS if name in schema.names]
    images += [field.name for field in schema if str(field.type).startswith("struct<bytes:")]
    if not images:
        raise UsageError(f"{origin} has no column of images, only {some_of(schema.names)}.")
    return images[:1] + [name for name in _LABEL_COLUMNS if name in schema.names][:1]


def _class_names(schema: Any, column: str) -> tuple[str, ...]:
    try:
        return tuple(map(str, json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]["names"]))
    except (TypeError, KeyError, ValueError):  # not written by `datasets`
        return ()


def _rows(table: Any, columns: list[str], origin: str) -> Iterator[tuple[bytes, str, int | str | None]]:
    for batch in table.iter_batches(64, columns=columns, use_threads=False):
        for row in batch.to_pylist():
            image, label = row[columns[0]], row[columns[1]] if columns[1:] else None
            content, path = (image.get("bytes"), image.get("path")) if isinstance(image, dict) else (image, "")
            if not isinstance(content, bytes):
                raise UsageError(f"{origin} does not hold the image files themselves in {columns[0]!r}.")
            if not isinstance(label, int | str | None):
                raise UsageError(f"{origin} must have one class for each image in {columns[1]!r}.")
            # ILSVRC/imagenet-1k appends the WordNet id to each name.
            name = re.sub(r"(?<=[0-9])_n[0-9]{8}(?=\.)", "", base_name(path or ""))
            yield content, name, None if label == -1 else label
