"""Read parquet files as the Hub's image datasets have them: a column of image files and a column of labels."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from build_c.console import log, progress_bar
from build_c.errors import BuildCError, UsageError, some_of, unknown_name
from build_c.sources.filenames import USE_CORRUPT, base_name, has_mask_word, is_image, normalised
from build_c.sources.folders import FileTree
from build_c.sources.locations import DiskFile, SourceFile, SourceImage, Spool, check_size

_IMAGE_COLUMNS = ("image", "img", "jpg", "png")
_LABEL_COLUMNS = ("label", "fine_label", "labels", "cls", "class")


class _UsedColumns(NamedTuple):
    image: str
    label: str | None
    mask: str | None


def read_parquet(
    tree: FileTree, reading: Mapping[str, str], spool: Spool, *, may_ask: bool
) -> tuple[list[SourceImage], tuple[str, ...], set[str]]:
    """Return the rows in order, the class names that the files declare, and the class names in other splits' rows.

    If it `may_ask` for `--image-member`, it does not choose among several columns of images.
    """
    images: list[SourceImage] = []
    classes: tuple[str, ...] = ()
    unused: set[str] = set()
    with progress_bar("Reading parquet", len(tree.files), "file", delay=2) as bar:
        for file in tree.files.values():
            origin = file.describe()
            with open_table(file) as table:
                schema = table.schema_arrow
                columns = _select_columns(schema, origin, reading, may_ask)
                declared = _class_names(schema).get(columns.label or "", ())
                if classes and declared and declared != classes:
                    raise UsageError(f"{origin} has other classes than the files before it. Pass only one dataset.")
                classes = declared or classes
                unused |= set(schema.names) - set(columns)
                for batch in table.iter_batches(64, columns=list(filter(None, columns)), use_threads=False):
                    for row in batch.to_pylist():
                        images.append(_read_row(row, len(images), columns, origin, spool))
            bar.update()
    if unused:
        log.info(f"Skipping {len(unused):,} column(s): {some_of(sorted(unused))}. {USE_CORRUPT * may_ask}".rstrip())

    other_labels: set[str] = set()
    if not classes and any(isinstance(image.label, str) for image in images):
        other_labels = {name for file in tree.other_parquet for name in _distinct_values(file, columns.label)}
    return images, classes, other_labels


def has_images(file: SourceFile) -> bool:
    with open_table(file) as table:
        return any(_holds_files(field) for field in table.schema_arrow)


def has_labels(file: SourceFile) -> bool:
    with open_table(file) as table:
        schema = table.schema_arrow
        return bool(_class_names(schema)) or any(name.lower() in _LABEL_COLUMNS for name in schema.names)


def read_records(path: Path) -> list[dict[str, object]]:
    with open_table(DiskFile(str(path))) as table:
        return list(table.read().to_pylist())


@contextmanager
def open_table(location: SourceFile) -> Iterator[Any]:
    """Open a parquet file so that it is read a page at a time."""
    source = location.path if isinstance(location, DiskFile) else pa.BufferReader(location.read())
    try:
        with pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False) as table:
            yield table
    except pa.ArrowException as error:
        raise BuildCError(f"{location.describe()} is cut, damaged or not a parquet file ({error}).") from error


def _distinct_values(file: SourceFile, column: str | None) -> list[str]:
    with open_table(file) as table:
        values = table.read([column])[0].unique().to_pylist() if column in table.schema_arrow.names else []
    return [normalised(str(value)) for value in values if value]


def _holds_files(field: Any) -> bool:
    kind = str(field.type)
    return kind.startswith("struct<bytes:") or (field.name in _IMAGE_COLUMNS and "binary" in kind)


def _select_columns(schema: Any, origin: str, reading: Mapping[str, str], may_ask: bool) -> _UsedColumns:
    for option in ("image_member", "label_column"):
        if option in reading and reading[option] not in schema.names:
            raise unknown_name(f"column of {origin}", reading[option], schema.names)
    file_columns = [field.name for field in schema if _holds_files(field)]
    masks = [name for name in file_columns if has_mask_word(name) and name != reading.get("image_member")]
    if may_ask and len(masks) > 1:
        raise UsageError(f"{origin} has several columns of masks ({some_of(masks)}). {USE_CORRUPT}")
    if may_ask and "image_member" not in reading and len(file_columns) - len(masks) > 1:
        raise UsageError(
            f"{origin} has several columns of images ({some_of(file_columns)}). Choose one with --image-member. "
            + USE_CORRUPT
        )

    candidates = [name for name in _IMAGE_COLUMNS if name in schema.names] + sorted(file_columns, key=has_mask_word)
    image = reading.get("image_member") or next(iter(candidates), None)
    if not image:
        raise UsageError(f"{origin} has no column of images, only {some_of(schema.names)}. {USE_CORRUPT}")
    label = reading.get("label_column") or _label_column(schema, file_columns, origin, may_ask)
    mask = next((name for name in masks if name != image), None)
    return _UsedColumns(image, label, mask)


def _label_column(schema: Any, file_columns: list[str], origin: str, may_ask: bool) -> str | None:
    names = [name for name in schema.names if name not in file_columns]
    usual = [name for name in _LABEL_COLUMNS if name in names]
    if usual and (usual[0] in ("label", "fine_label") or not may_ask):
        return usual[0]
    candidates = usual or list(_class_names(schema)) or [name for name in names if name.lower() in _LABEL_COLUMNS]
    if len(candidates) > 1:
        raise UsageError(
            f"Several columns of {origin} hold classes ({some_of(candidates)}). Name one of them `label`, "
            "or for `build-c folder` choose one with --label-column."
        )
    return candidates[0] if candidates else None


def _class_names(schema: Any) -> dict[str, tuple[str, ...]]:
    """Return the class names of each `ClassLabel` column, and of a label column of booleans."""
    names: dict[str, tuple[str, ...]] = {
        field.name: ("False", "True") for field in schema if field.name in _LABEL_COLUMNS and field.type == "bool"
    }
    with suppress(TypeError, KeyError, ValueError, AttributeError):  # the file was not written by `datasets`
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        for column, feature in features.items():
            if "names" in feature and column in schema.names:
                names[column] = tuple(map(str, feature["names"]))
    return names


def _read_row(row: dict[str, Any], number: int, columns: _UsedColumns, origin: str, spool: Spool) -> SourceImage:
    content, path = _read_cell(row, columns.image, origin)
    name = re.sub(r"(?<=[0-9])_n[0-9]{8}(?=\.)", "", base_name(path))  # ILSVRC/imagenet-1k adds the WordNet id
    name = name or f"{number:05}"
    if not is_image(name):
        name += ".jpg"
    extras = []
    if columns.mask and row[columns.mask]:
        mask, _ = _read_cell(row, columns.mask, origin)
        extras.append((f"mask.{_extension_of(mask)}", spool.add(mask, f"the {columns.mask} of {name}", origin)))
    label = _read_label(row, columns.label, origin) if columns.label else None
    return SourceImage(name, spool.add(content, name, origin), label, tuple(extras))


def _read_cell(row: dict[str, Any], column: str, origin: str) -> tuple[bytes, str]:
    """Return the bytes of an image file, and its path if the cell has one."""
    cell = row[column]
    if cell is None or isinstance(cell, list):
        raise UsageError(f"{origin} has rows without exactly one image in {column!r}. {USE_CORRUPT}")
    content, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, "")
    if not isinstance(content, bytes):
        raise UsageError(f"{origin} does not hold the image files themselves in {column!r}.")
    check_size(path or column, len(content), origin)
    return content, path or ""


def _read_label(row: dict[str, Any], column: str, origin: str) -> int | str | None:
    label = row[column]
    if label in (None, -1, "") or (isinstance(label, float) and math.isnan(label)):
        return None
    if isinstance(label, str):
        return normalised(label)
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return int(label)
    raise UsageError(f"{origin} must have one class for each image in {column!r}. {USE_CORRUPT}")


def _extension_of(content: bytes) -> str:
    if content.startswith(b"\x89PNG"):
        return "png"
    return "jpg" if content.startswith(b"\xff\xd8") else "tif"
