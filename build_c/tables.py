"""Reading users' text tables and lists, however an editor or a spreadsheet saved them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from build_c.errors import UsageError

MAX_TABLE_BYTES = 100_000_000
_SEPARATORS = "\t;|,"  # the comma comes last and loses a tie, since it may be a decimal mark
_NO_SEPARATOR = "\x1f"
_LINES_SAMPLED = 200


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_rows(path: Path) -> list[Row]:
    """The rows that hold anything, with their cells stripped and the empty cells at their end dropped.

    A space separates nothing, so a list of names with spaces has one column.
    """
    return list(stream_rows(path))


def stream_rows(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> Iterator[Row]:
    """`read_rows`, one row at a time."""
    text = _open_text(path, max_bytes)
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


def _open_text(path: Path, max_bytes: int) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(read_text(path, max_bytes).encode()), encoding="utf-8", newline="")


def read_text(path: Path, max_bytes: int) -> str:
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
