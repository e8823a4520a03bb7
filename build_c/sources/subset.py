"""Read `--subset`: a list of image names or indices, in a column or on one line."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from build_c.errors import UsageError, some_of
from build_c.sources import robustbench
from build_c.sources.filenames import is_image, log_skipped
from build_c.sources.label_tables import CLASS_HEADINGS, HEADINGS, NAME_HEADINGS, is_row_numbers
from build_c.sources.names import NameIndex, parse_name
from build_c.sources.samples import Sample
from build_c.tables import Column, Row, Table, is_heading, parse_integer, read_rows, table_from_rows

Find = Callable[[str], list[int]]


def read_subset(path: Path, samples: list[Sample]) -> set[str]:
    """Return the keys that the list names. Unless a file has that name, `robustbench` means that benchmark's list."""
    keys = [sample.key for sample in samples]
    if str(path).lower() == robustbench.NAME and not path.is_file():
        return set(robustbench.keys_in_order(keys))
    index = NameIndex.of_keys(keys)
    find = cache(index.find)
    chosen, missing = set(), []
    for name in _read_names(path, index, find, samples):
        positions = find(name)
        if len(positions) > 1:
            options = some_of(sorted(index.names[position] for position in positions), 3)
            raise UsageError(f"In {path}, {name!r} could be any of {options}. Write it in full.")
        if positions:
            chosen.add(keys[positions[0]])
        else:
            missing.append(name or "an empty cell")
    if missing:
        raise UsageError(
            f"The source lacks {len(missing):,} of the images in {path}: {some_of(missing)}. "
            "To skip a line, such as a title, start it with #."
        )
    if not chosen:
        raise UsageError(f"{path} names no image.")
    return chosen


def _read_names(path: Path, index: NameIndex, find: Find, samples: list[Sample]) -> list[str]:
    rows = [Row(row.line, _split_row(row.cells, index, find)) for row in read_rows(path)]
    table = table_from_rows(path, rows, HEADINGS, find)
    body = [row.cells for row in table.rows]
    if not body:
        return []
    if len(body) == 1 and len(table.header) < 2 and not _may_be_name_and_label(body[0], find, samples):
        names, above = [cell for cell in body[0] if cell], [*table.title, *table.header]
    else:
        column = _select_name_column(table, find)
        names, above = column.cells, [*table.title, column.heading]

    # A misspelt name at the top of the list looks like a title, and must not be skipped as one.
    above = [text for text in above if text and text != "0" and not is_heading(text, HEADINGS)]
    misspelt = [text for text in above if is_image(text) or _resembles_a_name(text, index)]
    log_skipped([repr(text) for text in above if text not in misspelt], f"title line(s) of {path}")
    return misspelt + names


def _split_row(cells: list[str], index: NameIndex, find: Find) -> list[str]:
    """Commas and spaces separate cells, unless they are part of an image's name."""
    if len(cells) > 1:
        for joined in (",".join(cells), ", ".join(cells)):
            if any("," in index.names[position] for position in find(joined)):
                return [joined]
    elif not find(cells[0]):
        words = re.split(r"[\s,;]+", cells[0])
        if any(map(find, words)) and all(find(word) or is_image(word) or word[-1:].isdigit() for word in words):
            return words
    return cells


def _may_be_name_and_label(cells: list[str], find: Find, samples: list[Sample]) -> bool:
    """Return whether the only line is an image and its label, such as `a.jpg 3`, and not two images."""
    if len(cells) != 2:
        return False
    if not cells[0].isdecimal():
        return cells[1].isdecimal() and not find(cells[1])
    return any(str(samples[position].label) == other for name, other in (cells, cells[::-1]) for position in find(name))


def _select_name_column(table: Table, find: Find) -> Column:
    """Where images are numbered, row numbers and labels name images too. Then only a heading can decide."""
    return table.select_column(
        [column for column in table.columns() if any(column.cells) and not column.is_headed(CLASS_HEADINGS)],
        lambda column: any(parse_integer(cell) is None and find(cell) for cell in column.cells),
        lambda column: not is_row_numbers(table, column) or column.is_headed(NAME_HEADINGS),
        lambda column: column.is_headed(NAME_HEADINGS),
        lambda column: not is_row_numbers(table, column),
        lambda column: any(is_image(cell) or find(cell) or cell.isdecimal() for cell in column.cells),
        what="image names",
        advice="give --subset one name on each line, or add a header row and call the image column `name`",
        meaning=find,
    )


def _resembles_a_name(text: str, index: NameIndex) -> bool:
    stems = {parse_name(name).stem for name in index.names}
    stems |= {stem.lstrip("0") for stem in stems}
    return bool(get_close_matches(parse_name(text).stem, stems, n=1, cutoff=0.75))
