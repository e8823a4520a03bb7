"""Each image's class from a table: the user's `--labels`, or the metadata files that `datasets` reads."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.containers.locations import Found, Stored, as_path
from build_c.sources.containers.splits import split_named
from build_c.sources.containers.surroundings import is_metadata
from build_c.sources.containers.tree import is_image
from build_c.sources.formats.json_files import json_lines
from build_c.sources.labels.columns import HEADINGS, class_columns, name_column
from build_c.sources.labels.image_names import ImageNames, parts_of
from build_c.sources.labels.spaced_lines import cut_at_spaces
from build_c.sources.notices import passing_over
from build_c.sources.rules import OpenedSource
from build_c.tables import Row, Table, read_table, whole_number


class Entry(NamedTuple):
    """`title` is the class's name, where the table has one beside its number."""

    place: str
    name: str
    label: str
    title: str = ""


class Labelled(NamedTuple):
    """The images that have a row. `classes` are all the table's; `titles` name its numbers."""

    images: list[Found]
    classes: set[int | str]
    titles: dict[int, str]
    lacks_images: bool


def from_labels(path: Path, images: list[Found], asked: str | None) -> Labelled:
    """`asked` is the column that the user says holds the classes."""
    names = ImageNames(images)
    return _applied(_entries(path, str(path), names, asked, is_given=True), [], names, str(path))


def from_metadata(opened: OpenedSource, images: list[Found]) -> Labelled | None:
    """None if there is no metadata with classes."""
    surroundings, asked = opened.surroundings, opened.request.reading.get("label_column")
    files = {name: file for name, file in surroundings.side_files.items() if is_metadata(name)}
    files = {name: file for name, file in files.items() if not name.startswith("../")} or files
    if not files or opened.in_rows:
        return None
    names, shown = ImageNames(images), some_of(list(files), 3)

    def read(file: Stored) -> list[Entry]:
        return _entries(as_path(file, opened.scratch), file.describe(), names, asked, is_given=False)

    entries = [
        entry._replace(name=f"{name.rpartition('/')[0]}/{entry.name}".lstrip("/"))
        for name, file in files.items()
        for entry in read(file)
    ]
    if all(name.startswith("../") for name in files) and not any(names.find(entry.name) for entry in entries):
        return None  # it is about the other splits
    if not entries:
        log.info(f"{shown} gives no labels; if a column holds the classes, head it `label`.")
        return None
    others = [entry for file in surroundings.other_tables for entry in read(file)]
    labelled = _applied(entries, others, names, shown)
    log.info(f"Taking the labels from {shown}.")
    return labelled


def _matched(entries: list[Entry], names: ImageNames) -> tuple[dict[int, Entry], list[Entry]]:
    """The row that fits each image best, by the image's index, and the rows that are left without an image."""
    images, unmatched = names.images, []
    rows: dict[int, tuple[tuple[int, int], Entry]] = {}
    for entry in entries:
        found = names.find(entry.name)
        if len(found) > 1:
            options = some_of([images[index].name for index in found], 3)
            raise UsageError(f"{entry.place}: {entry.name!r} could be any of {options}; write it in full.")
        for index, fit in found.items():
            known_fit, known = rows.setdefault(index, (fit, entry))
            if fit == known_fit and known.label != entry.label:
                raise UsageError(
                    f"{entry.place}, gives {entry.name} a second class: {entry.label} after {known.label}."
                )
            if fit != known_fit:
                unmatched.append(known if fit > known_fit else entry)
                rows[index] = max((fit, entry), (known_fit, known))
        if not found:
            unmatched.append(entry)
    return {index: entry for index, (_, entry) in sorted(rows.items()) if entry.label}, unmatched


def _applied(entries: list[Entry], others: list[Entry], names: ImageNames, table: str) -> Labelled:
    """`others` are the rows of other splits."""
    images = names.images
    matched, unmatched = _matched(entries, names)
    if not matched:
        raise UsageError(f"{table} gives a class to none of the images, such as {images[0].name}.")
    passing_over([entry.name for entry in unmatched], f"row(s) of {table} that have no image")
    passing_over([i.name for n, i in enumerate(images) if n not in matched], f"image(s) that have no class in {table}")
    # A row without its image keeps its class's place, but a total or a note under the table has no class.
    shapes = {_shape(entry.name) for entry in matched.values()}
    counted = [*matched.values(), *(e for e in (*unmatched, *others) if e.label and _shape(e.name) in shapes)]
    values = _values(counted)
    splits = {_split_of(entry) for entry in matched.values()} | {None}
    return Labelled(
        [images[index]._replace(label=values[entry.label]) for index, entry in matched.items()],
        set(values.values()),
        {number: e.title for e in counted if e.title and isinstance(number := values[e.label], int)},
        any(_shape(entry.name) in shapes and _split_of(entry) in splits for entry in unmatched),
    )


def _split_of(entry: Entry) -> str | None:
    """A class called `train` is no split."""
    folders = (folder for folder in parts_of(entry.name)[0] if folder != entry.label.lower())
    return next(filter(None, map(split_named, folders)), None)


def _shape(name: str) -> tuple[bool, bool]:
    return is_image(name), not is_image(name) and any(map(str.isdigit, name))


def _values(entries: Iterable[Entry]) -> dict[str, int | str]:
    """Numbers if all are numbers, else names."""
    first = {entry.label: entry for entry in reversed(list(entries))}
    numbers = {label: number for label in first if (number := whole_number(label)) is not None}
    if len(numbers) == len(first):
        return dict(numbers)
    spellings: dict[str, str] = {}
    for place, label in enumerate(sorted(first)):
        if numbers.get(label, place) != place:
            word = next(first[other] for other in first if other not in numbers)
            raise UsageError(f"{word.place}, has the class {word.label!r}, where other rows have class numbers.")
        if any(unicodedata.category(character) == "Cc" for character in label):
            raise UsageError(f"{first[label].place}, has a line break or control character in the class {label!r}.")
        if (other := spellings.setdefault(_plain(label), label)) != label and len(label) > 1:
            raise UsageError(f"{first[label].place}, has the class {label!r}, and another row {other!r}; keep one.")
    return {label: label for label in first}


def _plain(label: str) -> str:
    """Without the slips of typing and pasting that would make one class two."""
    words = re.sub(r"</?\w+>|&nbsp;", "", unicodedata.normalize("NFKC", label).casefold())
    return " ".join(words.replace("_", " ").strip(" .,;*`'\"").split()) or label


def _entries(path: Path, shown: str, names: ImageNames, asked: str | None, *, is_given: bool) -> list[Entry]:
    """Unless the user gave the table, it need not have classes."""
    table = replace(_table(path, shown, names), path=Path(shown))
    files = name_column(table, names)
    if files is None:
        if is_given:
            raise UsageError(f"No column of {shown} names an image of the source.")
        return []
    labels, titles = class_columns(table, files, asked, by_heading_only=not is_given)
    return [
        Entry(f"{shown}, line {row.line}", name, label, title)
        for row, name, label, title in zip(table.rows, files.cells, labels, titles or repeat(""), strict=False)
        if name
    ]


def _table(path: Path, shown: str, names: ImageNames) -> Table:
    if path.suffix.lower() == ".parquet":
        from build_c.sources.formats.parquet import parquet_records

        records = dict(enumerate(parquet_records(path), 1))
    elif path.suffix.lower() == ".jsonl":
        records = json_lines(path, shown)
    else:
        return read_table(path, HEADINGS, names.knows, partial(cut_at_spaces, names=names, table=shown))
    fields = list(dict.fromkeys(field for record in records.values() for field in record))
    values = {line: map(record.get, fields) for line, record in records.items()}
    rows = [Row(line, ["" if value is None else str(value).strip() for value in values[line]]) for line in values]
    return Table(path, fields, rows)
