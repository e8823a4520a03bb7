"""Parquet files as the Hub's image datasets have them: a column of encoded images and one of labels."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from build_c.console import progress_bar
from build_c.errors import BuildCError, UsageError, some_of, unknown_name
from build_c.sources.containers.archives import check_size
from build_c.sources.containers.locations import File, Found, Spool, Stored
from build_c.sources.containers.surroundings import Surroundings
from build_c.sources.containers.tree import base_name, is_image
from build_c.sources.keys import normalised
from build_c.sources.mask_names import says_mask
from build_c.sources.notices import passing_over

_IMAGE_COLUMNS = ("image", "img", "jpg", "png")
_LABEL_COLUMNS = ("label", "fine_label", "labels", "cls", "class")


class _Columns(NamedTuple):
    image: str
    label: str | None
    mask: str | None


def parquet_images(
    files: list[Stored], spool: Spool, surroundings: Surroundings, reading: Mapping[str, str]
) -> tuple[list[Found], tuple[str, ...], frozenset[int | str]]:
    """The rows in order, the class names that the files declare, and else the names in other splits' rows."""
    found: list[Found] = []
    classes: tuple[str, ...] = ()
    unused: dict[str, None] = {}
    with progress_bar("Reading parquet", len(files), "file", delay=2) as bar:
        for file in files:
            with _table(file) as table:
                columns = _columns(table.schema_arrow, file.describe(), reading)
                declared = _class_names(table.schema_arrow).get(columns.label or "", ())
                if classes and declared and declared != classes:
                    raise UsageError(
                        f"{file.describe()} names other classes than the files before it; pass one set's files."
                    )
                classes = declared or classes
                unused |= dict.fromkeys(name for name in table.schema_arrow.names if name not in columns)
                for batch in table.iter_batches(64, columns=list(filter(None, columns)), use_threads=False):
                    for row in batch.to_pylist():
                        found.append(_found(row, columns, len(found), file.describe(), spool))
            bar.update()
    passing_over(list(unused), "column(s)")
    others: set[int | str] = set()
    if not classes and any(isinstance(image.label, str) for image in found):
        others = {name for file in surroundings.other_rows for name in _names_in(file, columns.label)}
    return found, classes, frozenset(others)


def _names_in(file: Stored, column: str | None) -> list[str]:
    with _table(file) as table:
        names = table.read([column])[0].unique().to_pylist() if column in table.schema_arrow.names else []
    return [normalised(str(name)) for name in names if name]


def has_images(file: Stored) -> bool:
    with _table(file) as table:
        return any(_holds_files(field) for field in table.schema_arrow)


def parquet_records(path: Path) -> list[dict[str, object]]:
    with _table(File(str(path))) as table:
        return list(table.read().to_pylist())


@contextmanager
def _table(file: Stored) -> Iterator[Any]:
    source = file.path if isinstance(file, File) else pa.BufferReader(file.read())
    try:
        with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as table:
            yield table
    except pa.ArrowException as error:
        raise BuildCError(f"{file.describe()} is cut, damaged or not a parquet file.") from error


def _holds_files(field: Any) -> bool:
    kind = str(field.type)
    return kind.startswith("struct<bytes:") or (field.name in _IMAGE_COLUMNS and "binary" in kind)


def _columns(schema: Any, origin: str, reading: Mapping[str, str]) -> _Columns:
    for option in ("image_member", "label_column"):
        if option in reading and reading[option] not in schema.names:
            raise unknown_name(f"column of {origin}", reading[option], schema.names)
    pictures = [field.name for field in schema if _holds_files(field)]
    images = [name for name in _IMAGE_COLUMNS if name in schema.names] + sorted(pictures, key=says_mask)
    if not (image := reading.get("image_member") or next(iter(images), None)):
        raise UsageError(f"{origin} has no column of images, only {some_of(schema.names)}.")
    labels = [name for name in _LABEL_COLUMNS if name in schema.names and name not in pictures][:1]
    titled = [name for name in schema.names if name.lower() in _LABEL_COLUMNS and name not in pictures]
    labels = [reading["label_column"]] if "label_column" in reading else labels or list(_class_names(schema)) or titled
    if len(labels) > 1:
        raise UsageError(
            f"Several columns of {origin} hold classes ({some_of(labels)}); name one of them `label`, "
            "or for `build-c folder` choose with --label-column."
        )
    masks = (name for name in pictures if name != image and says_mask(name))
    return _Columns(image, next(iter(labels), None), next(masks, None))


def _class_names(schema: Any) -> dict[str, tuple[str, ...]]:
    """By column."""
    flags = (field.name for field in schema if field.name in _LABEL_COLUMNS and field.type == "bool")
    names: dict[str, tuple[str, ...]] = dict.fromkeys(flags, ("False", "True"))
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return names | {
            c: tuple(map(str, f["names"])) for c, f in features.items() if "names" in f and c in schema.names
        }
    except (TypeError, KeyError, ValueError, AttributeError):  # not written by `datasets`
        return names


def _found(row: dict[str, Any], columns: _Columns, number: int, origin: str, spool: Spool) -> Found:
    """A row without a name has its number."""
    content, path = _file_in(row, columns.image, origin)
    label = row.get(columns.label or "")
    label = int(label) if isinstance(label, bool) or (isinstance(label, float) and label.is_integer()) else label
    if not isinstance(label, int | str | None):
        raise UsageError(f"{origin} must have one class for each image in {columns.label!r}.")
    label = None if label in (-1, "") else normalised(label) if isinstance(label, str) else label
    # ILSVRC/imagenet-1k appends the WordNet id to each name.
    name = re.sub(r"(?<=[0-9])_n[0-9]{8}(?=\.)", "", base_name(path)) or f"{number:05}"
    name = name if is_image(name) else f"{name}.jpg"
    extras = []
    if columns.mask and row[columns.mask]:
        mask = _file_in(row, columns.mask, origin)[0]
        kind = "mask.png" if mask.startswith(b"\x89PNG") else "mask.jpg" if mask[:2] == b"\xff\xd8" else "mask.tif"
        extras.append((kind, spool.add(mask, f"the {columns.mask} of {name}", origin)))
    return Found(name, spool.add(content, name, origin), label, tuple(extras))


def _file_in(row: dict[str, Any], column: str, origin: str) -> tuple[bytes, str]:
    cell = row[column]
    content, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, "")
    if not isinstance(content, bytes):
        raise UsageError(f"{origin} does not hold the image files themselves in {column!r}.")
    check_size(path or column, len(content), origin)
    return content, path or ""
