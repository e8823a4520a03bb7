"""The one reader of users' tables and lists, however an editor or a spreadsheet saved them.

A column is known by its heading or by what it holds. Where neither tells, `Table.one_of` stops and asks.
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
_MOST_TITLE_ROWS = 50
_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}([.,]0{1,2}|\.0{4,})?|[0-9](\.[0-9]{1,20})?e\+[01]?[0-9]", re.IGNORECASE)
_EXTENSION = re.compile(r"\.[a-z]\w{2,3}\Z", re.IGNORECASE)
_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")

IsItem = Callable[[str], object]


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


class Column(NamedTuple):
    """`number` counts from 1."""

    number: int
    heading: str
    cells: list[str]

    @property
    def name(self) -> str:
        return self.heading or str(self.number)

    def is_headed(self, headings: Collection[str]) -> bool:
        return is_heading(self.heading, headings)

    def counts_rows(self) -> bool:
        numbers = list(map(whole_number, self.cells))
        return any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))


@dataclass(frozen=True)
class Table:
    """`title` holds the lines above the header. A table may lack either."""

    path: Path
    header: list[str]
    rows: Iterable[Row]
    title: tuple[str, ...] = ()

    def columns(self) -> list[Column]:
        lines = [self.header, *(row.cells for row in self.rows)]
        columns = zip_longest(*lines, fillvalue="")
        return [Column(number, heading, cells) for number, (heading, *cells) in enumerate(columns, 1)]

    def one_of(
        self,
        columns: Sequence[Column],
        *signs: Callable[[Column], object],
        holds: str,
        ask: str,
        meaning: Callable[[str], object] = str,
    ) -> Column:
        """The one column that the signs point to, the surest first. A sign that none of them has is passed over.

        `holds` says what the column is wanted for, and `ask` how the user can decide.
        There is nothing to decide between columns whose cells have the same `meaning`.
        """
        if not columns:
            raise UsageError(f"{self.path} has no column of {holds}.")
        for sign in signs:
            if len(columns) > 1:
                columns = list(filter(sign, columns)) or columns
        if any(list(map(meaning, other.cells)) != list(map(meaning, columns[0].cells)) for other in columns[1:]):
            options = some_of([column.name for column in columns], 12)
            raise UsageError(f"{self.path} has several columns that could hold the {holds} ({options}); {ask}.")
        return columns[0]

    def select_column(
        self, columns: Sequence[Column], *filters: Callable[[Column], object], what: str, advice: str
    ) -> Column:
        return self.one_of(columns, *filters, holds=what, ask=advice)

    def error(self, row: Row, problem: object) -> UsageError:
        return UsageError(f"{self.path}, line {row.line}: {problem}")


def is_heading(cell: str, headings: Collection[str]) -> bool:
    """`headings` are in the singular, without capitals, spaces or marks: `File Names` is `filename`."""
    word = re.sub(r"[\W_]", "", cell.lower())
    return word in headings or re.sub(r"(?<=ss)es\Z|s\Z", "", word) in headings


def whole_number(cell: str) -> int | None:
    """Also as pandas and `numpy.savetxt` write one. `1.000` may be a thousand, and so is none."""
    if not _WHOLE_NUMBER.fullmatch(cell):
        return None
    number = Decimal(cell.replace(",", "."))
    return int(number) if number == int(number) else None


parse_integer = whole_number


def read_table(
    path: Path, headings: Collection[str], is_item: IsItem, cut: Callable[[list[str]], list[list[str]]] | None = None
) -> Table:
    """A table with a row for each of some items, such as images or classes, which may have a title and a header.

    `is_item` says whether a cell names one, and `headings` are those that the caller knows.
    If most lines have no separator, `cut` divides them; without it, the first space does, unless it is in an item.
    """

    def at_first_space(lines: list[str]) -> list[list[str]]:
        return [[line] if is_item(line) else line.split(maxsplit=1) for line in lines]

    rows = read_rows(path)
    if 2 * sum(len(row.cells) == 1 for row in rows) > len(rows):
        lines = {row.line: ",".join(row.cells) for row in rows if not row.cells[0].startswith("# ")}
        rows = list(map(Row, lines, (cut or at_first_space)(list(lines.values()))))
    return as_table(path, rows, headings, is_item)


def stream_table(path: Path, is_header: Callable[[list[str]], bool], wanted: str, max_bytes: int) -> Table:
    """A table that must have a header, which `wanted` describes. Its rows are as wide as that, and come once."""
    rows, title = stream_rows(path, max_bytes), list[str]()
    for _, header in islice(rows, _MOST_TITLE_ROWS):
        if is_header(header):
            return Table(path, header, _as_wide_as(header, rows, path), tuple(title))
        title.append(" ".join(header))
    raise UsageError(f"{path} has no header row with {wanted}.")


def _as_wide_as(header: list[str], rows: Iterator[Row], path: Path) -> Iterator[Row]:
    for line, cells in rows:
        if cells == header or (len(cells) == 1 and cells[0].startswith("#")):  # joined files; a comment
            continue
        if len(cells) > len(header):
            raise UsageError(
                f"{path}, line {line}: there are {len(cells)} cells under {len(header)} headings; "
                "a cell that holds the separator, such as a decimal comma, needs quotes."
            )
        yield Row(line, cells + [""] * (len(header) - len(cells)))


def as_table(path: Path, rows: list[Row], headings: Collection[str], is_item: IsItem) -> Table:
    """`read_table`, for rows that are read already."""
    uncommented = [row for row in rows if not _is_comment(row, headings, is_item)]
    if any(is_item(cell) for row in uncommented for cell in row.cells):
        rows = uncommented
    if not rows:
        return Table(path, [], [])
    header, start = _header(rows, headings, is_item)
    title = (" ".join(row.cells) for row in rows if row.line < start and row.cells != header)
    body = [row for row in rows if row.line >= start and row.cells != header]  # joined files repeat the header
    return Table(path, header, body, tuple(title))


def _is_comment(row: Row, headings: Collection[str], is_item: IsItem) -> bool:
    """`#` may also begin a name, a spreadsheet's error or a header."""
    first, *rest = row.cells
    if not first.startswith("#") or is_item(first) or _CELL_ERROR.fullmatch(first):
        return False
    return not any(first == "#" or is_heading(cell, headings) for cell in rest)


def _header(rows: list[Row], headings: Collection[str], is_item: IsItem) -> tuple[list[str], int]:
    """The header, if there is one, and the line where the rows begin.

    It stands above the first item, where there may also be a title, and rows of items that `is_item` does not know.
    """
    numbered = next((row for row in rows[:_MOST_TITLE_ROWS] if row.cells[:2] == ["", "0"]), None)
    if numbered and all(len(row.cells) == 1 for row in rows[: rows.index(numbered)]):
        return numbered.cells, numbered.line + 1  # as pandas heads columns that have no names
    columns = [set(cells) for cells in zip_longest(*(row.cells for row in rows), fillvalue="")]
    items_by_column = [set(filter(is_item, cells)) for cells in columns]
    items = max(items_by_column, key=len)
    index = items_by_column.index(items)
    item_rows = [row for row in rows if row.cell(index) in items] or rows[-1:]
    first = item_rows[0]
    values = {cell for row in item_rows for cell in row.cells}  # such as a class that is called `y`
    is_list = len(first.cells) == 1
    is_unspaced_list = is_list and not any(" " in item for item in items)

    def is_words(row: Row) -> bool:
        cell = row.cell(index)
        is_mark = row.cells == ["0"] or row.cells[0] == "#"  # pandas' header for one column; one for row numbers
        is_phrase = is_unspaced_list and " " in cell
        return is_mark or is_phrase or is_heading(cell, headings) or _is_unlike(cell, first.cell(index))

    def known_headings(row: Row) -> int:
        if _pattern(row.cell(index)) == _pattern(first.cell(index)):
            return 0
        return sum(is_heading(cell, headings) for cell in row.cells if cell not in values)

    above = [row for row in rows if row.line < first.line and (is_list or len(row.cells) > 1)]
    candidates = [row for row in above if is_words(row) or known_headings(row)]
    if not candidates:
        return [], [*above, first][0].line
    header = max(reversed(candidates), key=lambda row: (known_headings(row), is_words(row)))
    remarks = [row for row in candidates if is_list or not row.cell(index)]  # such as a row of units
    return header.cells, 1 + max(row.line for row in (header, *remarks))


def _pattern(name: str) -> str:
    """What the names of one set have in common: their extension, or else all but their numbers."""
    extension = _EXTENSION.search(name)
    return extension[0].lower() if extension else re.sub("[0-9]+", "0", name)


def _is_unlike(cell: str, item: str) -> bool:
    """Whether a cell lacks what marks an item as a file or gives it a number, and so is no item itself."""
    if _EXTENSION.search(cell):
        return False
    lacks_digit = any(map(str.isdigit, item)) and not any(map(str.isdigit, cell))
    return bool(_EXTENSION.search(item)) or lacks_digit or cell.endswith(":")


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything, with their cells stripped and the empty cells at their end dropped.

    A space separates nothing, so a list of names with spaces has one column.
    """
    return list(stream_rows(path))


def stream_rows(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> Iterator[Row]:
    """`read_rows`, one row at a time."""
    # Not a StringIO, which would take four bytes for each letter.
    text = io.TextIOWrapper(io.BytesIO(read_text(path, max_bytes).encode()), encoding="utf-8", newline="")
    separator = _separator(list(islice(filter(str.strip, text), _LINES_SAMPLED)))
    text.seek(0)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (line == 1 and re.fullmatch("sep=.?", cells[0])):  # Excel's hint
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}, is not part of a table: {error}.") from error


def read_lines(path: Path) -> list[str]:
    """A list whose entries may hold commas, without empty lines, comments and the empty cells of a spreadsheet."""
    lines = (line.strip().strip(",;|\t") for line in re.split(r"[\r\n]+", read_text(path)))
    return [unquoted(line) for line in lines if line and not re.match(r"#\s|sep=", line)]


def unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if re.fullmatch('"([^"]|"")+"', text) else text


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    from bs4 import UnicodeDammit  # slow to load, and most builds read no table

    if not path.exists() or path.is_dir():
        raise UsageError(f"There is no file {path}.")
    with path.open("rb") as file:
        content = file.read(max_bytes + 1) if path.stat().st_size <= max_bytes else None
    if content is None or len(content) > max_bytes:  # a pipe has no size
        raise UsageError(f"{path} is over the limit of {max_bytes // 10**6:,} MB for a table.")
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise UsageError(f"{path} is not a text file; if it is a workbook, save it as CSV.")
    return text


def _separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into one number of cells, if it cuts at least half of them."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    counts = {mark: [line.count(mark) for line in unquoted if mark in line] for mark in _SEPARATORS}
    common = [mark for mark in _SEPARATORS if lines and 2 * len(counts[mark]) >= len(lines)]
    return max(common, key=lambda mark: max(Counter(counts[mark]).values()), default=_NO_SEPARATOR)
