"""The figures in a table of scores: reading them as numbers and shares, and writing them for a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

from build_c.errors import UsageError
from build_c.files import write_whole
from build_c.tables import MAX_TABLE_BYTES, Row, Table, stream_table

_NO_VALUE = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"'?\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.IGNORECASE)
_PERCENT_UNIT = re.compile(r"[\s_]*[(\[]?(?:in )?(?:%|(?<![a-z])percent|(?<![a-z])pct)[)\]]?$", re.IGNORECASE)
# What a spreadsheet would run as a formula, or turn into a number or a date.
_FORMULA = re.compile(r"\s*[=+\-@]")
_NOT_KEPT_AS_TEXT = re.compile(r"\s*[=+\-@']|\d[\d.,:/eE%-]*$")


def without_unit(heading: str) -> str:
    return _PERCENT_UNIT.sub("", heading)


def plain(heading: str) -> str:
    """A heading without its case, punctuation and unit: `Top-1 Error (%)` is `top_1_error`."""
    return re.sub(r"[\W_]+", "_", normalize("NFKC", without_unit(heading)).casefold()).strip("_")


def number(cell: str) -> float | None:
    """A number that is not negative, with a decimal point or comma; a percent sign is passed over."""
    match = _NUMBER.fullmatch(cell)
    return float(match[1].replace(",", ".")) if match else None


class Sheet(Table):
    """A table of figures, whose columns are known by their headings."""

    def column(self, *names: str) -> int | None:
        """The column whose plain heading is the first of `names` that the table has."""
        for name in names:
            found = [index for index, heading in enumerate(self.header) if plain(heading) == name]
            if len(found) > 1:
                raise UsageError(f"{self.path} has {len(found)} columns named {name!r}; keep one.")
            if found:
                return found[0]
        return None

    def figure(self, row: Row, column: int) -> float | None:
        """The number in a cell, or None if the cell holds no value."""
        cell = row.cells[column]
        value = number(cell)
        if value is None and cell.casefold() not in _NO_VALUE:
            raise self.error(row, f"{self.header[column]} is {cell!r}, which is not a number from 0 up.")
        return value

    def _in_percent(self, rows: Sequence[Row], column: int) -> bool:
        return self.header[column] != without_unit(self.header[column]) or any(
            row.cells[column].endswith("%") or (self.figure(row, column) or 0) > 1 for row in rows
        )

    def check_unit(self, rows: Sequence[Row], columns: Sequence[int]) -> None:
        """Refuse columns of shares that seem to mix fractions and percent."""
        in_percent = [column for column in columns if self._in_percent(rows, column)]
        for column in columns if in_percent else ():
            if column not in in_percent and any(self.shares(rows, column)):
                raise UsageError(
                    f"In {self.path}, {self.header[in_percent[0]]} is in percent but {self.header[column]} "
                    "is never over 1; add (%) to its heading if it is in percent too, or multiply it by 100."
                )
        unmarked = [column for column in columns if self.header[column] == without_unit(self.header[column])]
        cells = [(row, c) for row in rows for c in unmarked if self.figure(row, c) and "%" not in row.cells[c]]
        over = [(row, column) for row, column in cells if (self.figure(row, column) or 0) > 1]
        if over and 3 * len(over) <= len(cells):
            row, column = over[0]
            raise self.error(
                row,
                f"{row.cells[column]} is over 1 but most figures are not; correct it, or add (%) to the "
                f"heading {self.header[column]} if all are in percent.",
            )

    def shares(self, rows: Sequence[Row], column: int) -> list[float | None]:
        """A column as fractions. It is in percent if its heading or a cell says so, or a value is over 1."""
        heading = self.header[column]
        scale = 100 if self._in_percent(rows, column) else 1
        signs_decide = heading == without_unit(heading) and any(r.cells[column].endswith("%") for r in rows)
        found = []
        for row in rows:
            value, cell = self.figure(row, column), row.cells[column]
            if value and value > 100:
                raise self.error(row, f"{heading} is {cell}, which is over 100%.")
            if value and value <= 1 and signs_decide and not cell.endswith("%"):
                raise self.error(row, f"{cell} could be a fraction or percent; give it a % sign like the rest.")
            found.append(None if value is None else value / scale)
        return found


def open_sheet(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str, max_bytes: int = MAX_TABLE_BYTES
) -> Sheet:
    """The table under the first row that `is_header` accepts. `wanted` describes that row."""
    table = stream_table(path, is_header, wanted, max_bytes)
    guarded = _NOT_KEPT_AS_TEXT if _is_ours(table.header) else _FORMULA
    rows = (Row(line, _unguarded(cells, guarded)) for line, cells in table.rows)
    return Sheet(path, _unguarded(table.header, guarded), rows, table.title)


def _is_ours(header: list[str]) -> bool:
    """Whether this is headed as a results file or as the table of `compare --out` is."""
    is_joined = header[0] == "model" and any(heading.endswith(" (%)") for heading in header)
    return is_joined or "results_version" in map(plain, header)


def _unguarded(cells: list[str], guarded: re.Pattern[str]) -> list[str]:
    """Drop an apostrophe only where it was put to keep a spreadsheet from reading the rest. Any other is text."""
    return [cell[1:] if cell.startswith("'") and guarded.match(cell, 1) else cell for cell in cells]


def sheet_text(rows: Iterable[Sequence[str | float | None]]) -> str:
    """Text that a spreadsheet would not keep as text gets a leading apostrophe, which `open_sheet` drops."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_written(cell) for cell in row] for row in rows)
    return text.getvalue()


def write_sheet(path: Path, rows: Iterable[Sequence[str | float | None]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, sheet_text(rows).encode(errors="replace"))


def _written(cell: str | float | None) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if _NOT_KEPT_AS_TEXT.match(cell) else cell
    return "" if cell is None else f"{cell:.10g}"
