"""Each image's class from a table: the user's `--labels`, or the metadata files that `datasets` reads."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from build_c.console import say
from build_c.errors import UsageError, some_of, unknown_name
from build_c.sources.containers.locations import Found, Stored
from build_c.sources.containers.splits import names_a_split, split_named
from build_c.sources.containers.surroundings import is_metadata
from build_c.sources.containers.tree import is_image
from build_c.sources.keys import normalised
from build_c.sources.labels.columns import CLASS_TITLES, NAME_TITLES, counts_rows, title_of, whole_number
from build_c.sources.labels.pairing import Places, parts_of, stem_of
from build_c.sources.labels.wordnet_labels import as_path
from build_c.sources.notices import ReadsOtherwise, passing_over
from build_c.sources.rules import OpenedSource
from build_c.tables import MAX_TABLE_BYTES, Row, read_rows, read_text

_NO_VALUE = ("", "nan", "n/a", "#n/a", "null", "<na>", "-1")
_CAPTION_TITLES = ("text", "caption", "prompt", "description")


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


def from_labels(opened: OpenedSource, images: list[Found]) -> Labelled:
    path = opened.request.labels
    assert path
    entries = _entries(path, str(path), _Names(images), opened.request.reading.get("label_column"), strict=True)
    return _applied(entries, [], images, str(path))


def from_metadata(opened: OpenedSource, images: list[Found]) -> Labelled | None:
    """None if there is no metadata with classes."""
    surroundings, asked = opened.contents.surroundings, opened.request.reading.get("label_column")
    files = {name: file for name, file in surroundings.side_files.items() if is_metadata(name)}
    files = {name: file for name, file in files.items() if not name.startswith("../")} or files
    if not files or opened.contents.in_rows:
        return None
    names = _Names(images)

    def read(file: Stored) -> list[Entry]:
        return _entries(as_path(file, opened.scratch), file.describe(), names, asked, strict=False)

    try:
        entries = [
            entry._replace(name=f"{name.rpartition('/')[0]}/{entry.name}".lstrip("/"))
            for name, file in files.items()
            for entry in read(file)
        ]
        if all(name.startswith("../") for name in files) and not any(names.find(entry.name) for entry in entries):
            return None  # it is about the other splits
        if not entries:
            say(f"{some_of(list(files))} gives no labels; if a column holds the classes, name it with --label-column.")
            return None
        others = [entry for file in surroundings.other_tables for entry in read(file)]
        labelled = _applied(entries, others, images, some_of(list(files), 3))
    except UsageError as error:
        raise ReadsOtherwise(str(error), f"it did not read {some_of(list(files), 3)}") from None
    say(f"Taking the labels from {some_of(list(files), 3)}.")
    surroundings.corrections.append(f"it did not read the labels in {some_of(list(files), 3)}")
    return labelled


class _Names:
    """Finds images by a name with or without folders, extension, capitals or the zeros that a spreadsheet drops."""

    def __init__(self, images: Sequence[Found]) -> None:
        self._files = [parts_of(image.name)[1] for image in images]
        self._places = Places(images)
        self._by_stem: dict[tuple[str, str], list[int]] = defaultdict(list)
        for index, file in enumerate(self._files):
            for clue in self._places.clues_to(index):
                self._by_stem[self._loose(file), clue].append(index)

    @staticmethod
    def _loose(file: str) -> str:
        number = whole_number(stem := stem_of(file))
        return stem if number is None else str(number)

    def knows(self, typed: str) -> bool:
        return (self._loose(parts_of(typed)[1]), "") in self._by_stem

    def find(self, typed: str) -> dict[int, tuple[int, int]]:
        """The images that fit best, and how well."""
        folders, file = parts_of(typed)
        fits = {
            index: (fit, (self._files[index] == file) + (stem_of(self._files[index]) == stem_of(file)))
            for index in self._by_stem.get((self._loose(file), self._places.clue(folders)), ())
            if (fit := self._places.fit(index, folders)) is not None
        }
        best = max(fits.values(), default=None)
        return {index: fit for index, fit in fits.items() if fit == best}


def _applied(entries: list[Entry], others: list[Entry], images: list[Found], table: str) -> Labelled:
    names, unmatched = _Names(images), []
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
    matched = {index: entry for index, (_, entry) in sorted(rows.items()) if entry.label}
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


def _entries(path: Path, table: str, names: _Names, asked: str | None, *, strict: bool) -> list[Entry]:
    """Unless `strict`, only a column that is called so, or asked for, holds classes."""
    rows = _rows(path, table)
    column = _name_column(rows, names)
    if column is None:
        if strict:
            raise UsageError(f"No column of {table} names an image of the source.")
        return []
    header, rows = _header_and_body(rows, column, names)
    width = max((len(row.cells) for row in rows), default=0)
    cells = {c: [row.cells[c] if c < len(row.cells) else "" for row in rows] for c in range(max(width, column + 1))}
    files = cells.pop(column)
    cells = {c: _with_gaps_empty(cells[c]) for c in cells}
    titles = {c: header[c] if c < len(header) else "" for c in cells}
    labels, class_names = _class_columns(cells, titles, asked, table, strict)
    return [
        Entry(f"{table}, line {row.line}", *values)
        for row, *values in zip(rows, files, labels, class_names or [""] * len(rows), strict=False)
        if values[0]
    ]


def _with_gaps_empty(cells: list[str]) -> list[str]:
    """R's `NA` is a gap among numbers; among words it may be a class."""
    cells = ["" if cell.lower() in _NO_VALUE else normalised(cell) for cell in cells]
    words = {cell for cell in cells if cell and whole_number(cell) is None}
    return [cell * (cell != "NA") for cell in cells] if words == {"NA"} and any(map(whole_number, cells)) else cells


def _rows(path: Path, table: str) -> list[Row]:
    if path.suffix.lower() in (".jsonl", ".parquet"):
        records = _records(path, table)
        fields = list(dict.fromkeys(field for _, record in records for field in record))
        cells = ((line, [record.get(field) for field in fields]) for line, record in records)
        return [Row(0, fields), *(Row(n, ["" if v is None else str(v).strip() for v in row]) for n, row in cells)]
    rows = [row for row in read_rows(path) if row.cells[0][:2] not in ("#", "# ") or len(row.cells) > 1]
    if 2 * sum(len(row.cells) == 1 for row in rows) <= len(rows):
        return rows
    return [Row(row.line, _at_spaces(",".join(row.cells))) for row in rows]


def _at_spaces(line: str) -> list[str]:
    """`my cat.jpg tabby cat`, as in Caffe's lists."""
    ends = (space for space in re.finditer(r"\s+", line) if is_image(line[: space.start()]))
    space = next(ends, None)
    return [line[: space.start()], line[space.end() :]] if space else line.split(maxsplit=1)


def _records(path: Path, table: str) -> list[tuple[int, dict[str, object]]]:
    if path.suffix.lower() == ".parquet":
        from build_c.sources.formats.parquet import parquet_records

        return list(enumerate(parquet_records(path), 1))
    records = []
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path, MAX_TABLE_BYTES)), 1):
        try:
            if line.strip():
                records.append((number, dict(json.loads(line).items())))
        except (ValueError, AttributeError, RecursionError):
            raise UsageError(f"{table}, line {number}, is not a JSON object.") from None
    return records


def _name_column(rows: list[Row], names: _Names) -> int | None:
    """Where images are called `0.jpg`, row numbers and class numbers name them too, and come last."""
    ranks = {}
    for column in range(max((len(row.cells) for row in rows), default=0)):
        cells = [row.cells[column] for row in rows if column < len(row.cells)]
        titles = {title_of(cell) for cell in cells[:10]}
        hits = [cell for cell in cells if names.knows(cell)]
        if hits or titles & {"filename", "imagefilename"}:
            ranks[column] = (
                any(map(is_image, hits)),
                "filename" in titles,
                not titles & set(CLASS_TITLES),
                bool(titles & set(NAME_TITLES) - {"index", "idx"}),
                len(set(hits)),
                not counts_rows(hits),
            )
    return max(ranks, key=ranks.__getitem__, default=None)


def _header_and_body(rows: list[Row], column: int, names: _Names) -> tuple[list[str], list[Row]]:
    """Titles may stand above the header, and rows without an image below it."""
    rows = [row for row in rows if column < len(row.cells)]
    first = next((n for n, row in enumerate(rows) if names.knows(row.cells[column])), len(rows))
    shape = _shape(rows[first].cells[column]) if first < len(rows) else (True, False)
    above = [n for n in range(first) if len(rows[n].cells) > 1]
    known = [n for n in above if {title_of(cell) for cell in rows[n].cells} & {*NAME_TITLES, *CLASS_TITLES}]
    unlike = [n for n in above if _shape(rows[n].cells[column]) != shape]
    if not (found := known[-1:] if known and known[-1] in unlike else unlike[-1:] or known[:1]):
        return [], rows[above[0] if above else first :]
    header = rows[found[0]].cells
    return header, [row for row in rows[found[0] + 1 :] if row.cells != header]


def _class_columns(
    cells: dict[int, list[str]], titles: dict[int, str], asked: str | None, table: str, strict: bool
) -> tuple[list[str], list[str]]:
    """Each row's label, and its class's name if another column has it."""
    if asked is not None:
        chosen = [c for c in cells if asked.lower() in (titles[c].lower(), str(c + 1))]
        if not chosen:
            raise unknown_name(f"column of {table}", asked, [titles[c] or str(c + 1) for c in cells])
        return cells[chosen[0]], []
    filled = [c for c in cells if any(cells[c])]
    coordinate = "y" if "x" in map(title_of, titles.values()) else None
    chosen = [c for c in filled if title_of(titles[c]) in CLASS_TITLES and title_of(titles[c]) != coordinate]
    if not chosen and not strict:
        return [], []
    if not chosen:
        chosen = [c for c in filled if title_of(titles[c]) not in _CAPTION_TITLES]
        if len(chosen) > 1 and (marked := _one_hot([cells[c] for c in chosen])) and all(titles[c] for c in chosen):
            return [str(n) for n in marked], [titles[chosen[n]] for n in marked]
        chosen = [c for c in chosen if not (counts_rows(cells[c]) or all(map(names_a_split, cells[c])))] or chosen
    if not chosen:
        raise UsageError(f"{table} has no column of classes beside the file names.")
    numeric = [c for c in chosen if all(whole_number(cell) is not None for cell in cells[c] if cell)]
    if len(chosen) == 2 and len(numeric) == 1 and all(title_of(titles[c]) in CLASS_TITLES for c in chosen):
        numbers, words = cells[numeric[0]], cells[chosen[chosen[0] == numeric[0]]]
        if len(set(zip(numbers, words, strict=True))) == len(set(numbers)) == len(set(words)):
            return numbers, words
    chosen = [c for c in chosen if not strict and titles[c] == "label"] or chosen
    if len(chosen) > 1:
        options = some_of([titles[c] or str(c + 1) for c in chosen], 12)
        raise UsageError(f"Several columns of {table} could hold the classes ({options}); choose with --label-column.")
    return cells[chosen[0]], []


def _one_hot(columns: list[list[str]]) -> list[int]:
    """The column that each row marks, if every row marks one."""
    rows = [[whole_number(cell or "0") for cell in row] for row in zip(*columns, strict=True)]
    return [row.index(1) for row in rows] if all(row.count(1) == 1 == len(row) - row.count(0) for row in rows) else []
