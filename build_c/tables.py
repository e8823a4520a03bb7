"""Read users' tables and lists, however an editor or a spreadsheet saved them.

Encoding, separator, letter case, empty rows, comments and a title do not matter. What a column means is never guessed:
`Table.select_column` stops if more than one column fits.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from build_c.errors import UsageError, some_of

MAX_TABLE_BYTES = 100_000_000
_SEPARATORS = "\t;|,"  # the comma comes last and loses a tie, since it may be a decimal mark
_NO_SEPARATOR = "\x1f"
_LINES_SAMPLED = 200
_MAX_TITLE_ROWS = 50
_INTEGER = re.compile(r"[0-9]{1,18}([.,]0{1,2}|\.0{4,})?|[0-9](\.[0-9]{1,20})?e\+[01]?[0-9]", re.IGNORECASE)
_EXTENSION = re.compile(r"\.[a-z]\w{2,3}\Z", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")

IsItem = Callable[[str], object]  # whether a cell names one of the things that the table lists, such as an image


class Row(NamedTuple):
    """The cells of one row, and its line number in the file."""

    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


class Column(NamedTuple):
    """The cells of one column. `number` counts from 1, and `heading` is empty if there is none."""

    number: int
    heading: str
    cells: list[str]

    @property
    def name(self) -> str:
        return self.heading or str(self.number)

    def is_headed(self, headings: Collection[str]) -> bool:
        return is_heading(self.heading, headings)

    def counts_rows(self) -> bool:
        """Return whether the cells are 0, 1, 2, … or 1, 2, 3, …"""
        numbers = [parse_integer(cell) for cell in self.cells]
        return any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))


@dataclass(frozen=True)
class Table:
    """The rows of a table. `title` holds the lines above the header. Both may be empty."""

    path: Path
    header: list[str]
    rows: Iterable[Row]
    title: tuple[str, ...] = ()

    def columns(self) -> list[Column]:
        columns = zip_longest(self.header, *(row.cells for row in self.rows), fillvalue="")
        return [Column(number, heading, cells) for number, (heading, *cells) in enumerate(columns, 1)]

    def select_column(
        self,
        columns: Sequence[Column],
        *filters: Callable[[Column], object],
        what: str,
        advice: str,
        meaning: Callable[[str], object] = str,
    ) -> Column:
        """Select one column by applying the filters in order. A filter that no column passes is skipped.

        If columns remain whose cells differ in `meaning`, the error says `what` is wanted and gives the `advice`.
        """
        if not columns:
            raise UsageError(f"{self.path} has no column of {what}.")
        for keep in filters:
            if len(columns) > 1:
                columns = [column for column in columns if keep(column)] or columns
        if any(list(map(meaning, other.cells)) != list(map(meaning, columns[0].cells)) for other in columns[1:]):
            names = some_of([column.name for column in columns], 12)
            raise UsageError(f"{self.path} has several columns that could hold the {what} ({names}); {advice}.")
        return columns[0]

    def error(self, row: Row, problem: object) -> UsageError:
        return UsageError(f"{self.path}, line {row.line}: {problem}")


def is_heading(cell: str, headings: Collection[str]) -> bool:
    """Return whether a cell is one of the `headings`, which are written like `filename` for `File Names`."""
    word = re.sub(r"[\W_]", "", cell.lower())
    singular = re.sub(r"(?<=ss)es\Z|s\Z", "", word)
    return word in headings or singular in headings


def parse_integer(cell: str) -> int | None:
    """Parse an integer from 0 up, also as `3.0` or `3.0e+00`. Return None for `1.000`, which may be a thousand."""
    if not _INTEGER.fullmatch(cell):
        return None
    number = Decimal(cell.replace(",", "."))
    return int(number) if number == int(number) else None


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    """Read a text file in any common encoding."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder, but a file is needed.")
    if not path.exists():
        raise UsageError(f"There is no file {path}.")
    with path.open("rb") as file:
        content = file.read(max_bytes + 1) if path.stat().st_size <= max_bytes else None
    if content is None or len(content) > max_bytes:  # a pipe has no size
        raise UsageError(f"{path} is over the limit of {max_bytes // 10**6:,} MB for a table.")
    text = decode_text(content)
    if text is None:
        raise UsageError(f"{path} is not a text file. If it is a workbook, save it as CSV.")
    return text


def decode_text(content: bytes) -> str | None:
    """Decode text in any common encoding. Return None if it is not text."""
    from bs4 import UnicodeDammit  # slow to load, and most builds read no text

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return None if text is None or "\0" in text else text


def read_lines(path: Path) -> list[str]:
    """Read a list whose entries may hold commas. Skip empty lines, comments and a spreadsheet's empty cells."""
    lines = (line.strip().strip(",;|\t") for line in re.split(r"[\r\n]+", read_text(path)))
    return [unquoted(line) for line in lines if line and not re.match(r"#\s|sep=", line)]


def unquoted(text: str) -> str:
    """Remove the quotes that a CSV writer puts around a cell."""
    return text[1:-1].replace('""', '"') if re.fullmatch('"([^"]|"")+"', text) else text


def read_rows(path: Path) -> list[Row]:
    """Read the rows that are not empty. Cells are stripped, and empty cells at the end of a row are dropped.

    A space is not a separator here, so a list of names with spaces has one column.
    """
    return list(_stream_rows(path, MAX_TABLE_BYTES))


def _stream_rows(path: Path, max_bytes: int) -> Iterator[Row]:
    # A StringIO would take four bytes for each letter.
    text = io.TextIOWrapper(io.BytesIO(read_text(path, max_bytes).encode()), encoding="utf-8", newline="")
    separator = _find_separator(list(islice(filter(str.strip, text), _LINES_SAMPLED)))
    text.seek(0)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (line == 1 and re.fullmatch("sep=.?", cells[0])):  # a hint for Excel
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}, is not part of a table: {error}.") from error


def _find_separator(lines: list[str]) -> str:
    """Return the separator that splits the most lines equally. It must occur in at least half of them."""
    lines = [re.sub(r'"[^"]*"', "", line) for line in lines]
    counts = {mark: [line.count(mark) for line in lines if mark in line] for mark in _SEPARATORS}
    common = [mark for mark in _SEPARATORS if lines and 2 * len(counts[mark]) >= len(lines)]
    return max(common, key=lambda mark: max(Counter(counts[mark]).values()), default=_NO_SEPARATOR)


def stream_table(path: Path, is_header: Callable[[list[str]], bool], wanted: str, max_bytes: int) -> Table:
    """Open a table that must have a header, which `wanted` describes in the error.

    Its rows are as wide as the header, and can be iterated only once.
    """
    rows = _stream_rows(path, max_bytes)
    title: list[str] = []
    for _, cells in islice(rows, _MAX_TITLE_ROWS):
        if is_header(cells):
            return Table(path, cells, _padded_rows(rows, cells, path), tuple(title))
        title.append(" ".join(cells))
    raise UsageError(f"{path} has no header row with {wanted}.")


def _padded_rows(rows: Iterator[Row], header: list[str], path: Path) -> Iterator[Row]:
    for line, cells in rows:
        is_comment = len(cells) == 1 and cells[0].startswith("#")
        if is_comment or cells == header:  # joined files repeat the header
            continue
        if len(cells) > len(header):
            raise UsageError(
                f"{path}, line {line}: there are {len(cells)} cells under {len(header)} headings. "
                "Put quotes around a cell that holds the separator, such as a decimal comma."
            )
        yield Row(line, cells + [""] * (len(header) - len(cells)))


def read_table(
    path: Path,
    headings: Collection[str],
    is_item: IsItem,
    split_lines: Callable[[list[str]], list[list[str]]] | None = None,
) -> Table:
    """Read a table with one row for each item, such as an image or a class. The header is optional.

    `headings` are those that the caller knows. If most lines have no separator, `split_lines` splits them into cells.
    By default, a line that is not an item as a whole is split at its first space.
    """
    rows = read_rows(path)
    if 2 * sum(len(row.cells) == 1 for row in rows) > len(rows):
        rows = [row for row in rows if not row.cells[0].startswith("# ")]
        lines = [",".join(row.cells) for row in rows]
        if split_lines:
            cells = split_lines(lines)
        else:
            cells = [[line] if is_item(line) else line.split(maxsplit=1) for line in lines]
        rows = [Row(row.line, own) for row, own in zip(rows, cells, strict=True)]
    return table_from_rows(path, rows, headings, is_item)


def table_from_rows(path: Path, rows: list[Row], headings: Collection[str], is_item: IsItem) -> Table:
    """Separate the title, the header and the comments from the rows of items."""
    uncommented = [row for row in rows if not _is_comment(row, headings, is_item)]
    if any(is_item(cell) for row in uncommented for cell in row.cells):
        rows = uncommented
    if not rows:
        return Table(path, [], [])
    header, first_line = _find_header(rows, headings, is_item)
    rows = [row for row in rows if row.cells != header]  # joined files repeat the header
    title = tuple(" ".join(row.cells) for row in rows if row.line < first_line)
    return Table(path, header, [row for row in rows if row.line >= first_line], title)


def _is_comment(row: Row, headings: Collection[str], is_item: IsItem) -> bool:
    """A `#` may also start a name, a spreadsheet's error or a header."""
    first = row.cells[0]
    if not first.startswith("#") or is_item(first) or _SPREADSHEET_ERROR.fullmatch(first):
        return False
    return not any(first == "#" or is_heading(cell, headings) for cell in row.cells[1:])


def _find_header(rows: list[Row], headings: Collection[str], is_item: IsItem) -> tuple[list[str], int]:
    """Return the header, which is empty if there is none, and the line where the rows of items start.

    Above the first known item there may be a title, a header, and rows of unknown items, such as missing images.
    """
    widest = next((row for row in rows[:_MAX_TITLE_ROWS] if len(row.cells) > 1), None)
    if widest and widest.cells[:2] == ["", "0"]:  # how pandas heads columns that have no names
        return widest.cells, widest.line + 1

    columns = zip_longest(*(row.cells for row in rows), fillvalue="")
    items_by_column = [set(filter(is_item, set(cells))) for cells in columns]
    items = max(items_by_column, key=len)
    column = items_by_column.index(items)
    item_rows = [row for row in rows if row.cell(column) in items] or rows[-1:]
    first = item_rows[0]
    example = first.cell(column)
    is_list = len(first.cells) == 1
    values = {cell for row in item_rows for cell in row.cells}  # a class may be called `y` or `file`

    def count_headings(row: Row) -> int:
        if _name_pattern(row.cell(column)) == _name_pattern(example):
            return 0
        return sum(is_heading(cell, headings) for cell in row.cells if cell not in values)

    def is_not_an_item(row: Row) -> bool:
        cell = row.cell(column)
        if row.cells == ["0"] or row.cells[0] == "#":  # the headings of pandas' only column, and of row numbers
            return True
        if is_list and " " in cell and not any(" " in item for item in items):
            return True
        return is_heading(cell, headings) or _is_unlike(cell, example)

    above = [row for row in rows if row.line < first.line and (is_list or len(row.cells) > 1)]
    candidates = [row for row in above if is_not_an_item(row) or count_headings(row)]
    if not candidates:
        return [], (above[0] if above else first).line
    header = max(reversed(candidates), key=lambda row: (count_headings(row), is_not_an_item(row)))
    subtitles = [row for row in candidates if is_list or not row.cell(column)]  # such as a row of units
    return header.cells, 1 + max(row.line for row in (header, *subtitles))


def _name_pattern(name: str) -> str:
    """Return what the names of one dataset have in common: their extension, or else all but their numbers."""
    extension = _EXTENSION.search(name)
    return extension[0].lower() if extension else re.sub("[0-9]+", "0", name)


def _is_unlike(cell: str, item: str) -> bool:
    """Return whether a cell lacks the extension or the digits that an item has."""
    if _EXTENSION.search(cell):
        return False
    lacks_digit = any(map(str.isdigit, item)) and not any(map(str.isdigit, cell))
    return bool(_EXTENSION.search(item)) or lacks_digit or cell.endswith(":")
