"""CSV tables of scores: reading their numbers and units, and writing them so that a spreadsheet keeps them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from build_c.errors import UsageError
from build_c.files import write_atomic
from build_c.tables import MAX_TABLE_BYTES, Row, Table, stream_table

_NO_VALUE = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_SUMMARIES = {"mean", "average", "avg", "median", "total", "overall", "all", "sum", "std", "stdev", "mean_std"}
_NUMBER = re.compile(r"'?\+?((?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.IGNORECASE)
_PERCENT_UNIT = re.compile(r"[\s_]*[(\[]?(?:in )?(?:%|(?<![a-z])percent|(?<![a-z])pct)[)\]]?$", re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@]")
_CHANGED_BY_SPREADSHEETS = re.compile(r"\s*[=+\-@']|\d[\d.,:/eE%-]*$")  # it would become a formula, number or date


def without_unit(heading: str) -> str:
    return _PERCENT_UNIT.sub("", heading)


@lru_cache(4096)
def simplify(heading: str) -> str:
    """Remove a heading's case, punctuation and unit: `Top-1 Error (%)` becomes `top_1_error`."""
    return re.sub(r"[\W_]+", "_", normalize("NFKC", without_unit(heading)).casefold()).strip("_")


def parse_number(cell: str) -> float | None:
    """Read a number that is not negative. It may have a decimal comma, and a percent sign is skipped."""
    match = _NUMBER.fullmatch(cell)
    return float(match[1].replace(",", ".")) if match else None


def is_summary(name: str) -> bool:
    """Return whether a row is called just `mean`, `total` or the like. `Max` and `SD` may well be models."""
    return simplify(name) in _SUMMARIES


class Sheet(Table):
    """A table of numbers whose columns are found by their headings."""

    def column(self, *names: str) -> int | None:
        """Return the index of the first of `names` that is a heading, after `simplify`."""
        headings = list(map(simplify, self.header))
        for name in names:
            if headings.count(name) > 1:
                raise UsageError(f"{self.path} has {headings.count(name)} columns named {name!r}; keep one.")
            if name in headings:
                return headings.index(name)
        return None

    def numbers(self, rows: Sequence[Row], column: int) -> list[float | None]:
        """Read a column. A cell without a value gives None."""
        numbers = []
        for row in rows:
            cell = row.cells[column].replace("−", "-")
            number = parse_number(cell.removeprefix("-"))
            if number is None and cell.casefold() not in _NO_VALUE:
                raise self.error(row, f"{self.header[column]} is {cell!r}, which is not a number.")
            numbers.append(-number if number and cell.startswith("-") else number)
        return numbers

    def in_percent(self, rows: Sequence[Row], column: int) -> bool:
        """A column is in percent if its heading or a cell says so, or a value is over 1."""
        if self.header[column] != without_unit(self.header[column]):
            return True
        cells = (row.cells[column] for row in rows)
        return any(cell.endswith("%") or (parse_number(cell) or 0) > 1 for cell in cells)

    def fractions(self, rows: Sequence[Row], column: int) -> list[float | None]:
        """Read a column of fractions or percentages as fractions."""
        heading, numbers = self.header[column], self.numbers(rows, column)
        cells_have_units = heading == without_unit(heading) and any(row.cells[column].endswith("%") for row in rows)
        for row, number in zip(rows, numbers, strict=True):
            cell = row.cells[column]
            if number and not 0 <= number <= 100:
                raise self.error(row, f"{heading} is {cell!r}, which is not between 0 and 100%.")
            if number and number <= 1 and cells_have_units and not cell.endswith("%"):
                raise self.error(row, f"{cell} could be a fraction or a percentage; give it a % sign like the rest.")
        scale = 100 if self.in_percent(rows, column) else 1
        return [None if number is None else number / scale for number in numbers]

    def check_units(self, rows: Sequence[Row], columns: Sequence[int]) -> None:
        """Stop if these columns seem to mix fractions and percentages."""
        in_percent = [column for column in columns if self.in_percent(rows, column)]
        without_units = []
        for column in columns:
            heading, numbers = self.header[column], self.numbers(rows, column)
            if in_percent and column not in in_percent and any(numbers):
                raise UsageError(
                    f"In {self.path}, {self.header[in_percent[0]]} is in percent but {heading} is never over 1; "
                    "add (%) to its heading if it is in percent too, or multiply it by 100."
                )
            for row, number in zip(rows, numbers, strict=True):
                if number and heading == without_unit(heading) and "%" not in row.cells[column]:
                    without_units.append((row, column, number))
        over_one = [(row, column) for row, column, number in without_units if number > 1]
        if over_one and 3 * len(over_one) <= len(without_units):
            row, column = over_one[0]
            raise self.error(
                row,
                f"{row.cells[column]} is over 1 but most values are not; correct it, or add (%) to the "
                f"heading {self.header[column]} if all are in percent.",
            )


def open_sheet(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str, max_bytes: int = MAX_TABLE_BYTES
) -> Sheet:
    """Open the table below the first row that `is_header` accepts. `wanted` describes that row, for an error."""
    table = stream_table(path, is_header, wanted, max_bytes)
    escaped = _CHANGED_BY_SPREADSHEETS if _is_written_by_us(table.header) else _FORMULA

    def unescape(cells: list[str]) -> list[str]:
        return [cell[1:] if cell.startswith("'") and escaped.match(cell, 1) else cell for cell in cells]

    return Sheet(path, unescape(table.header), (Row(line, unescape(cells)) for line, cells in table.rows), table.title)


def _is_written_by_us(header: list[str]) -> bool:
    """Recognise a results file, or the table of `compare --out`. In other files an apostrophe is usually text."""
    is_joined_table = header[0] == "model" and any(heading.endswith(" (%)") for heading in header)
    return is_joined_table or "results_version" in map(simplify, header)


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    """Format rows as CSV. Text that a spreadsheet would change gets a leading apostrophe, which `open_sheet` drops."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return text.getvalue()


def write_sheet(path: Path, rows: Iterable[Iterable[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, to_csv(rows).encode(errors="replace"))


def _format_cell(cell: object) -> str:
    if isinstance(cell, str):
        return f"'{cell}" if _CHANGED_BY_SPREADSHEETS.match(cell) else cell
    text = "" if cell is None else f"{cell:.10g}"
    return "" if text == "nan" else text
