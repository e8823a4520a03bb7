"""Label images from a table: the user's `--labels`, or the metadata files that the `datasets` library reads."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from build_c import migrations
from build_c.console import log
from build_c.errors import UsageError, some_of, unknown_name
from build_c.sources.filenames import USE_CORRUPT, folder_of, is_image, is_metadata, is_parquet, log_skipped, normalised
from build_c.sources.locations import SourceFile, SourceImage, as_path
from build_c.sources.names import NameIndex, parse_name
from build_c.sources.reader import OpenedSource
from build_c.sources.samples import SourceOptions
from build_c.sources.splits import split_named
from build_c.tables import Column, Row, Table, is_heading, parse_integer, read_table, read_text

_INDEX_HEADINGS = ("index", "idx")
NAME_HEADINGS = (
    "filename", "file", "filepath", "path", "name", "image", "img", "imageid", "imagename", "imagepath",
    "imagefile", "imagefilename", "key", "id", "indice", "imageindex", "sample", "sampleid", *_INDEX_HEADINGS,
)  # fmt: skip
CLASS_HEADINGS = (
    "label", "labelid", "labelname", "labelindex", "labelidx", "class", "classe", "cls", "classid", "classname",
    "classindex", "classidx", "category", "categoryid", "categoryname", "target", "finelabel", "truelabel", "y",
)  # fmt: skip
_ROW_NUMBER_HEADINGS = ("", "unnamed0", *_INDEX_HEADINGS)  # the first two are what pandas writes
HEADINGS = (*NAME_HEADINGS, *CLASS_HEADINGS, "unnamed0")
_METADATA_HEADINGS = ("filename", "imagefilename")  # as `datasets` requires
_CAPTION_HEADINGS = ("text", "caption", "prompt", "description")
_NO_VALUE = ("", "nan", "n/a", "#n/a", "null", "<na>", "-1")
_NUMBER = re.compile(r"-?[0-9][0-9.,]*(e[-+]?[0-9]+)?")


class TableLabels(NamedTuple):
    """What a table says about a source.

    Attributes:
        images: The images that have a row, with their labels.
        classes: All labels in the table, including those of rows without an image.
        class_names: The name of each numbered label, if the table has both.
        lacks_images: Whether some rows have no image.
    """

    images: list[SourceImage]
    classes: set[int | str]
    class_names: dict[int, str]
    lacks_images: bool


class _LabelRow(NamedTuple):
    """`place` is the file and line, for messages."""

    place: str
    name: str
    label: str
    class_name: str = ""


def read_labels(path: Path, images: list[SourceImage], options: SourceOptions) -> TableLabels:
    """Label the images from `--labels`."""
    index = NameIndex.of_images(images)
    rows = _read_rows(path, str(path), index, options, required=True)
    return _apply(rows, [], images, index, str(path))


def read_metadata(source: OpenedSource, images: list[SourceImage]) -> TableLabels | None:
    """Label the images from the source's metadata files. Return None if there are none, or they hold no classes."""
    files = {name: file for name, file in source.tree.side_files.items() if is_metadata(name)}
    inside = {name: file for name, file in files.items() if not name.startswith("../")}
    files = inside or files
    if not files or source.in_rows:
        return None
    index, shown = NameIndex.of_images(images), some_of(list(files), 3)

    def read(file: SourceFile) -> list[_LabelRow]:
        return _read_rows(as_path(file, source.scratch), file.describe(), index, source.options, required=False)

    rows = [
        row._replace(name=f"{folder_of(name)}/{row.name}".lstrip("/"))
        for name, file in files.items()
        for row in read(file)
    ]
    if not inside and not any(index.match(row.name).positions for row in rows):
        return None  # the file beside the split's folder is only about the other splits
    if not rows:
        log.info(f"{shown} gives no labels. If a column holds the classes, call it `label`.")
        return None
    other_splits = [row for file in source.tree.other_metadata for row in read(file)]
    labels = _apply(rows, other_splits, images, index, shown)
    log.info(f"Taking the labels from {shown}.")
    return labels


def other_splits_have_metadata_labels(source: OpenedSource) -> bool:
    index = NameIndex.of_images(source.images)
    paths = (as_path(file, source.scratch) for file in source.tree.other_metadata)
    return any(_read_rows(path, str(path), index, source.options, required=False) for path in paths)


def is_row_numbers(table: Table, column: Column) -> bool:
    """Return whether a column counts the rows, and has a heading that says so."""
    return bool(table.header) and column.is_headed(_ROW_NUMBER_HEADINGS) and column.counts_rows()


def _read_rows(path: Path, shown: str, index: NameIndex, options: SourceOptions, *, required: bool) -> list[_LabelRow]:
    """Unless classes are `required`, a table may have none, and they are known only by their heading."""
    table = replace(_read_table(path, shown, index, options), path=Path(shown))
    names = _select_name_column(table, index, options)
    if names is None:
        if required:
            raise UsageError(f"No column of {shown} names an image of the source.")
        return []
    labels, class_names = _select_class_columns(table, names, options, required)
    columns = zip(table.rows, names.cells, labels, class_names or [""] * len(labels), strict=False)
    return [_LabelRow(f"{shown}, line {row.line}", name, *rest) for row, name, *rest in columns if name]


def _read_table(path: Path, shown: str, index: NameIndex, options: SourceOptions) -> Table:
    if is_parquet(path.name):
        from build_c.sources.parquet import read_records  # pyarrow is slow to load

        records = dict(enumerate(read_records(path), 1))
    elif path.suffix.lower() == ".jsonl":
        records = _read_json_lines(path, shown)
    else:
        return read_table(path, HEADINGS, index.has_file, lambda lines: _split_at_spaces(lines, index, shown, options))
    header = list(dict.fromkeys(field for record in records.values() for field in record))
    rows = []
    for line, record in records.items():
        rows.append(Row(line, ["" if value is None else str(value).strip() for value in map(record.get, header)]))
    return Table(path, header, rows)


def _read_json_lines(path: Path, shown: str) -> dict[int, dict[str, object]]:
    records = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        try:
            if line.strip():
                records[number] = dict(json.loads(line).items())
        except (ValueError, AttributeError, RecursionError):
            raise UsageError(f"{shown}, line {number}, is not a JSON object.") from None
    return records


def _split_at_spaces(lines: list[str], index: NameIndex, shown: str, options: SourceOptions) -> list[list[str]]:
    """Split lines such as `my cat.jpg tabby cat`, in which all that follows the file name is the class.

    If the header or the words show further columns, every word is a cell.
    """
    rows = [_split_after_name(line) for line in lines]
    pairs = [row for row in rows if len(row) == 2]
    words = [rest.split() for name, rest in pairs if index.has_file(name)]
    widths = set(map(len, words))
    if widths <= {1}:
        return rows
    has_wide_header = any(_is_wide_header(*pair) for pair in pairs)
    has_narrow_header = any(is_heading(rest, CLASS_HEADINGS) for name, rest in pairs if not index.has_file(name))
    names_end_in_integers = has_narrow_header or migrations.made_guesses(options.made_by)
    if not (has_wide_header or _look_like_columns(words, names_end_in_integers)):
        return rows
    if len(widths) > 1:
        raise UsageError(
            f"In {shown}, spaces seem to separate both columns and words. Put commas between columns. {USE_CORRUPT}"
        )
    return [[name, *" ".join(rest).split()] for name, *rest in rows]


def _split_after_name(line: str) -> list[str]:
    for space in re.finditer(r"\s+", line):
        if is_image(line[: space.start()]):
            return [line[: space.start()], line[space.end() :]]
    return line.split(maxsplit=1)


def _is_wide_header(first: str, rest: str) -> bool:
    """`file label source` heads three columns, but `file class name` heads two."""
    if not is_heading(first, NAME_HEADINGS) or is_heading(rest, CLASS_HEADINGS):
        return False
    return any(is_heading(word, CLASS_HEADINGS) for word in rest.split())


def _look_like_columns(words: list[list[str]], names_end_in_integers: bool) -> bool:
    """Return whether all rows start or end with a split or a number. `grade 1` and `grade 2` are still names."""
    firsts, lasts = {row[0] for row in words}, {row[-1] for row in words}
    if all(map(split_named, firsts)) or all(map(split_named, lasts)) or all(map(_NUMBER.fullmatch, firsts)):
        return True
    if all(map(str.isdecimal, lasts)):
        return not names_end_in_integers and (len(firsts) > 1 or len(lasts) == 1)
    return len(firsts) > 1 and all(map(_NUMBER.fullmatch, lasts))


def _is_label_column(column: Column, options: SourceOptions) -> bool:
    chosen = options.reading.get("label_column")
    return chosen is not None and chosen.lower() in (column.heading.lower(), str(column.number))


def _select_name_column(table: Table, index: NameIndex, options: SourceOptions) -> Column | None:
    """Select the column that names the images. If they are called like `0.jpg`, any column of numbers may fit."""
    columns = table.columns()
    known = {column.number: set(filter(index.has_file, set(column.cells))) for column in columns}
    columns = [column for column in columns if known[column.number] or column.is_headed(_METADATA_HEADINGS)]
    if not columns:
        return None
    filters: list[Callable[[Column], object]] = [
        lambda column: not _is_label_column(column, options),
        lambda column: any(map(is_image, known[column.number])),
        lambda column: column.is_headed(_METADATA_HEADINGS),
        lambda column: not column.is_headed(CLASS_HEADINGS),
        lambda column: column.is_headed(NAME_HEADINGS) and not column.is_headed(_INDEX_HEADINGS),
    ]
    if options.rebuilding:
        filters += migrations.name_column_guesses({number: len(names) for number, names in known.items()})
    return table.select_column(
        columns,
        *filters,
        what="image names",
        advice="add a header row and call the image column `file_name`, or name the other with --label-column",
        meaning=lambda cell: index.match(cell).positions,
    )


def _select_class_columns(
    table: Table, names: Column, options: SourceOptions, required: bool
) -> tuple[list[str], list[str]]:
    """Return each row's label, and each row's class name if the table has that beside a number."""
    columns = [_with_empty_gaps(column) for column in table.columns() if column.number != names.number]
    if (chosen := options.reading.get("label_column")) is not None:
        for column in columns:
            if _is_label_column(column, options):
                return column.cells, []
        raise unknown_name(f"column of {table.path}", chosen, [column.name for column in columns])

    y_is_a_coordinate = any(column.is_headed(["x"]) for column in columns)
    headings = [heading for heading in CLASS_HEADINGS if heading != "y" or not y_is_a_coordinate]
    columns = [column for column in columns if any(column.cells) and not column.is_headed(_CAPTION_HEADINGS)]
    filters: list[Callable[[Column], object]]
    if headed := [column for column in columns if column.is_headed(headings)]:
        if pair := _numbers_and_names(headed):
            return pair
        columns = headed
        filters = [] if required else [lambda column: column.heading == "label"]  # the one that `datasets` takes
    elif not required:
        return [], []
    elif marked := _one_hot(columns):
        return [str(number) for number in marked], [columns[number].heading for number in marked]
    else:
        filters = [lambda column: not is_row_numbers(table, column) and not column.is_headed(["split"])]
        if options.rebuilding:
            filters += migrations.class_column_guesses(split_named)

    advice = "choose one with --label-column" if required else "call only one of them `label`"
    if not table.header:
        advice += ", or if they are the words of one class, put a comma after the file name"
    elif all(parse_integer(cell or "0") in (0, 1) for column in columns for cell in set(column.cells)):
        advice += ", or for several classes an image, use `build-c corrupt`"
    return table.select_column(columns, *filters, what="classes", advice=advice).cells, []


def _with_empty_gaps(column: Column) -> Column:
    """Empty the cells that mean "no value". R's `NA` does so among numbers, but among names it may be a class."""
    cells = ["" if cell.lower() in _NO_VALUE else normalised(cell) for cell in column.cells]
    words = {cell for cell in set(cells) if cell and parse_integer(cell) is None}
    if words == {"NA"} and any(map(parse_integer, cells)):
        cells = ["" if cell == "NA" else cell for cell in cells]
    return column._replace(cells=cells)


def _numbers_and_names(columns: list[Column]) -> tuple[list[str], list[str]] | None:
    """Return the cells of two columns that say the same, one in numbers and one in names."""
    all_cells = [column.cells for column in columns]
    numeric = [cells for cells in all_cells if all(parse_integer(cell) is not None for cell in set(cells) if cell)]
    named = [cells for cells in all_cells if cells not in numeric]
    if len(numeric) != 1 or len(named) != 1:
        return None
    [numbers], [names] = numeric, named
    is_one_to_one = len(set(zip(numbers, names, strict=True))) == len(set(numbers)) == len(set(names))
    return (numbers, names) if is_one_to_one else None


def _one_hot(columns: list[Column]) -> list[int]:
    """Return the column that each row marks with 1, if every row has one 1 and otherwise 0."""
    if len(columns) < 2 or not all(column.heading for column in columns):
        return []
    marked = []
    for cells in zip(*(column.cells for column in columns), strict=True):
        numbers = [parse_integer(cell or "0") for cell in cells]
        if numbers.count(1) != 1 or numbers.count(0) != len(numbers) - 1:
            return []
        marked.append(numbers.index(1))
    return marked


def _apply(
    rows: list[_LabelRow], other_splits: list[_LabelRow], images: list[SourceImage], index: NameIndex, shown: str
) -> TableLabels:
    matched, unmatched = _match_rows(rows, index)
    if not matched:
        raise UsageError(f"{shown} gives a class to none of the images, such as {images[0].name}.")
    log_skipped([row.name for row in unmatched], f"row(s) of {shown} that have no image")
    unlabelled = [image.name for position, image in enumerate(images) if position not in matched]
    log_skipped(unlabelled, f"image(s) that have no class in {shown}")

    # A row without its image still keeps the place of its class. A total or a note under the table does not.
    styles = {_name_style(row.name) for row in matched.values()}
    without_image = [row for row in unmatched if _name_style(row.name) in styles]
    other_splits = [row for row in other_splits if _name_style(row.name) in styles]
    counted = [row for row in (*matched.values(), *without_image, *other_splits) if row.label]
    labels = _parse_labels(counted)
    own_splits = {_split_of(row) for row in matched.values()} | {None}
    return TableLabels(
        images=[images[position]._replace(label=labels[row.label]) for position, row in matched.items()],
        classes=set(labels.values()),
        class_names={
            label: row.class_name for row in counted if row.class_name and isinstance(label := labels[row.label], int)
        },
        lacks_images=any(_split_of(row) in own_splits for row in without_image),
    )


def _match_rows(rows: list[_LabelRow], index: NameIndex) -> tuple[dict[int, _LabelRow], list[_LabelRow]]:
    """Return the labelled row that fits each image best, by the image's position, and the rows without an image."""
    best: dict[int, tuple[tuple[int, int], _LabelRow]] = {}
    unmatched = []
    for row in rows:
        positions, closeness = index.match(row.name)
        if not positions:
            unmatched.append(row)
            continue
        if len(positions) > 1:
            options = some_of([index.names[position] for position in positions], 3)
            raise UsageError(f"{row.place}: {row.name!r} could be any of {options}. Write it in full.")
        other_closeness, other = best.setdefault(positions[0], (closeness, row))
        if closeness > other_closeness:
            best[positions[0]] = closeness, row
            unmatched.append(other)
        elif closeness < other_closeness:
            unmatched.append(row)
        elif row.label != other.label:
            raise UsageError(
                f"{row.place}, gives {row.name} a second class: {row.label} after {other.label}. {USE_CORRUPT}"
            )
    return {position: row for position, (_, row) in sorted(best.items()) if row.label}, unmatched


def _name_style(name: str) -> str:
    if is_image(name):
        return "file name"
    return "id" if any(map(str.isdigit, name)) else "word"


def _split_of(row: _LabelRow) -> str | None:
    """Return the split in a row's path. The folder of a class that is called `train` is not one."""
    folders = (folder for folder in parse_name(row.name).folders if folder != row.label.lower())
    return next(filter(split_named, folders), None)


def _parse_labels(rows: Sequence[_LabelRow]) -> dict[str, int | str]:
    """Map each label's text to a number if all are numbers, and otherwise to itself."""
    first_row = {row.label: row for row in reversed(rows)}
    numbers = {label: number for label in first_row if (number := parse_integer(label)) is not None}
    if len(numbers) == len(first_row):
        return dict(numbers)
    spellings: dict[str, str] = {}
    for place, label in enumerate(sorted(first_row)):
        where = first_row[label].place
        if numbers.get(label, place) != place:  # as a name, this number would get another label
            word = next(row for row in first_row.values() if row.label not in numbers)
            raise UsageError(
                f"{word.place}, has the class {word.label!r}, where other rows have one class number. {USE_CORRUPT}"
            )
        if any(unicodedata.category(character) == "Cc" for character in label):
            raise UsageError(f"{where}, has a line break or control character in the class {label!r}.")
        other = spellings.setdefault(_without_typing_slips(label), label)
        if other != label and len(label) > 1:  # single letters, as in OCR, may differ only in case
            raise UsageError(f"{where}, has the class {label!r}, and another row has {other!r}. Keep one spelling.")
    return {label: label for label in first_row}


def _without_typing_slips(label: str) -> str:
    """Remove the letter case, markup and stray punctuation that would make two classes out of one."""
    words = re.sub(r"</?\w+>|&nbsp;", "", unicodedata.normalize("NFKC", label).casefold())
    return " ".join(words.replace("_", " ").strip(" .,;*`'\"").split()) or label
