"""`--subset`: a list of image names, as people write them."""

import re
from pathlib import Path

from build_c.errors import UsageError, some_of
from build_c.sources.containers.tree import is_image
from build_c.sources.datasets import robustbench_subset
from build_c.sources.keys import original_name
from build_c.sources.labels.columns import CLASS_HEADINGS, HEADINGS, INDEX_HEADINGS, NAME_HEADINGS
from build_c.sources.listing import Sample
from build_c.sources.notices import passing_over
from build_c.sources.sample_names import SampleNames
from build_c.tables import Column, Row, Table, as_table, is_heading, read_rows, whole_number

_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")


def read_subset(path: Path, samples: list[Sample]) -> set[str]:
    """The keys that the list names. Where there is no such file, `robustbench` stands for that benchmark's list."""
    if str(path).lower() == robustbench_subset.NAME and not path.is_file():
        return set(robustbench_subset.keys_in_order(sample.key for sample in samples))
    known, chosen, missing = SampleNames(sample.key for sample in samples), set[str](), []
    for name in _listed(path, known, {sample.key: sample.label for sample in samples}):
        keys = known.keys(name)
        if len(keys) > 1:
            options = some_of(sorted(map(original_name, keys)), 3)
            raise UsageError(f"In {path}, {name!r} could be any of {options}; write it in full.")
        if not keys:
            missing.append(name or "an empty cell")
        chosen |= keys
    if missing:
        raise UsageError(
            f"The source lacks {len(missing):,} of the images in {path}: {some_of(missing)}. "
            "To pass over a line, such as a title, begin it with #."
        )
    if not chosen:
        raise UsageError(f"{path} names no image.")
    return chosen


def _listed(path: Path, known: SampleNames, labels: dict[str, int | None]) -> list[str]:
    """The names, which stand in a column, on one line, or in a list as Python prints it."""
    rows = read_rows(path)
    text = " ".join(cell for row in rows for cell in row.cells)
    is_printed = text.count("[") == 1 and text.endswith("]")
    rows = [Row(row.line, cells) for row in rows if any(cells := _cells(row, known))]
    table = as_table(path, rows, HEADINGS, known.keys)
    body = [row.cells for row in table.rows]
    if not body or (len(table.header) < 2 and (is_printed or _is_one_line(body, known))):
        above, names = [*table.title, *table.header], [cell for cells in body for cell in cells if cell]
        if not is_printed and _may_be_labelled(names, known, labels):
            raise UsageError(
                f"In {path}, {' and '.join(names)} could be two images, or one and its label; write one name to a line."
            )
    else:
        column = _name_column(table, known, labels)
        above, names = [*table.title, column.heading], column.cells
    above = [text for text in above if text and not is_heading(text, HEADINGS) and text != "0"]
    misspelt = list(filter(known.is_near, above))
    passing_over([repr(text) for text in above if text not in misspelt], f"title line(s) of {path}")
    return misspelt + names


def _cells(row: Row, known: SampleNames) -> list[str]:
    """A name may hold a comma or a space; otherwise those separate, as the brackets of a printed list do."""
    for whole in (",".join(row.cells), ", ".join(row.cells)):
        if any("," in key for key in known.keys(whole)):
            return [whole]
    cells = [cell if known.keys(cell) else cell.strip("[]()'\", ") for cell in row.cells]
    if len(cells) == 1 and not known.keys(cells[0]):
        words = re.split(r"[\s,;]+", cells[0])
        if any(map(known.keys, words)) and all(known.keys(w) or is_image(w) or w[-1:].isdigit() for w in words):
            return words
    return cells


def _is_one_line(rows: list[list[str]], known: SampleNames) -> bool:
    """Not if it is one name with its label."""
    name, *rest = rows[0]
    return len(rows) == 1 and (name.isdecimal() or any(known.keys(cell) or not cell.isdecimal() for cell in rest))


def _may_be_labelled(names: list[str], known: SampleNames, labels: dict[str, int | None]) -> bool:
    """Whether these are two images, of which one has the other's number as its label."""
    if len(names) != 2 or not all(map(known.keys, names)) or known.keys(names[0]) == known.keys(names[1]):
        return False
    pairs = (names, names[::-1])
    return any(str(labels[key]) == other for name, other in pairs for key in known.keys(name))


def _name_column(table: Table, known: SampleNames, labels: dict[str, int | None]) -> Column:
    """Beside the names may stand labels or row numbers, which name images too where those are numbered."""
    columns = [column for column in table.columns() if any(column.cells) and not column.is_headed(CLASS_HEADINGS)]
    if len(columns) == 1:
        return columns[0]
    keys = {column.number: list(map(known.keys, column.cells)) for column in columns}
    numbers = {column.number: list(map(whole_number, column.cells)) for column in columns}
    their_labels = {number: [labels[min(some)] if some else -1 for some in keys[number]] for number in keys}
    highest_label = max(filter(None, labels.values()), default=0)
    is_any_headed = any(column.is_headed(NAME_HEADINGS) for column in columns)

    def may_name_images(column: Column) -> bool:
        looks_like_names = None not in numbers[column.number] or any(map(is_image, column.cells))
        return any(keys[column.number]) or (looks_like_names and not is_any_headed) or column.is_headed(NAME_HEADINGS)

    def names_in_words(column: Column) -> bool:
        return any(some and n is None for some, n in zip(keys[column.number], numbers[column.number], strict=True))

    def is_no_others_label(column: Column) -> bool:
        return all(numbers[column.number] != their_labels[other] for other in keys if other != column.number)

    def is_no_row_number(column: Column) -> bool:
        is_headed = column.is_headed(NAME_HEADINGS) and not column.is_headed((*INDEX_HEADINGS, "id"))
        return is_headed or not column.counts_rows()

    lines = (",".join(row.cells) for row in table.rows if len(row.cells) > 1)
    may_be_thousands = len(table.header) < 2 and all(map(_THOUSANDS.fullmatch, lines))
    return table.one_of(
        list(filter(may_name_images, columns)),
        names_in_words,
        is_no_others_label,
        is_no_row_number,
        lambda column: column.is_headed(NAME_HEADINGS),
        lambda column: not may_be_thousands and any(n is None or n > highest_label for n in numbers[column.number]),
        lambda column: any(keys[column.number]),
        holds="images' names",
        ask="write one name to a line, with no comma in a number, or head every column, and theirs `name`",
        meaning=known.keys,
    )
