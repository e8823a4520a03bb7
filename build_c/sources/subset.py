"""`--subset`: a list of image names, as people write them."""

import re
from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path

from build_c.errors import UsageError, some_of
from build_c.sources.containers.tree import base_name, is_image
from build_c.sources.datasets import robustbench_subset
from build_c.sources.keys import normalised, original_name, without_extension
from build_c.sources.labels.columns import CLASS_TITLES, NAME_TITLES, counts_rows, title_of, whole_number
from build_c.sources.labels.wordnet_labels import without_wordnet_suffix
from build_c.sources.listing import Sample
from build_c.sources.notices import passing_over
from build_c.tables import Row, read_rows

_ROWS_SAMPLED = 1000
_MOST_TITLES = 20
_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_PRINTED_NUMBERS = re.compile(r"\[[0-9\s,]+\]")  # NumPy wraps a long list
_THOUSANDS = re.compile(r"[0-9]{1,3},[0-9]{3}")


class _Known:
    """The samples, by the ways in which a list may name them."""

    def __init__(self, samples: list[Sample]) -> None:
        self.labels = {sample.key: sample.label for sample in samples}
        self.spellings: dict[str, set[str]] = defaultdict(set)
        for sample in samples:
            name = original_name(sample.key)
            for spelling in {name, base_name(name)}:
                self.spellings[_loose(spelling)].add(sample.key)

    def keys(self, name: str) -> set[str]:
        number = whole_number(name)
        bare = without_wordnet_suffix(name) if number is None else str(number)
        return _keys(name, self.spellings) or _keys(bare, self.spellings)


def read_subset(path: Path, samples: list[Sample]) -> set[str]:
    """The keys that the list names. Titles and a header may come before the first name."""
    if str(path).lower() == robustbench_subset.NAME and not path.is_file():
        return set(robustbench_subset.keys_in_order(sample.key for sample in samples))
    known = _Known(samples)
    rows = [row for row in read_rows(path) if row.cells[0][:1] != "#" or _is_data(row, known)]
    if _PRINTED_NUMBERS.fullmatch(text := " ".join(cell for row in rows for cell in row.cells)):
        rows = [Row(rows[0].line, [number]) for number in re.findall("[0-9]+", text)]
    rows = [row for row in (_split(row, known) for row in rows) if any(row.cells)]
    first = next((number for number, row in enumerate(rows) if any(map(known.keys, row.cells))), 0)
    above, body = rows[:first], rows[first:]
    if len(body) > 1 and body[0].cells in (["0"], ["", "0"]) and len(body[1].cells) > 1:  # pandas' header
        above, body = [*above, body[0]], body[1:]
    header = above[-1].cells if above else []
    if len(body) == 1 and _is_header(body[0]) and not any(map(known.keys, body[0].cells)):
        raise UsageError(f"{path} names no image.")
    if _is_one_line(header, body, known):
        column, body = 0, [Row(body[0].line, [cell]) for cell in body[0].cells if cell]
    else:
        column = _name_column(path, header, body, known)

    def name_in(row: Row) -> str:
        return row.cells[column] if column < len(row.cells) else ",".join(row.cells)

    usual = [name_in(row) for row in body[:_ROWS_SAMPLED] if known.keys(name_in(row))]
    titles = [row for row in above[:_MOST_TITLES] if _is_title(row, name_in(row), usual, known)]
    passing_over([repr(name_in(row)) for row in titles if not _is_header(row)], f"title line(s) of {path}")
    chosen: set[str] = set()
    missing = []
    for row in rows[:first] + body:
        if row in titles or (titles and row.cells == header):
            continue
        keys = known.keys(name := name_in(row))
        if len(keys) > 1:
            options = some_of(sorted(map(original_name, keys)), 3)
            raise UsageError(f"{path}, line {row.line}: {name!r} could be any of {options}; write it in full.")
        chosen |= keys
        missing += [name] * (not keys)
    if missing:
        hint = " If that is a title, begin it with #." * (len(titles) < len(above))
        raise UsageError(f"The source lacks {len(missing):,} of the images in {path}: {some_of(missing)}.{hint}")
    if not chosen:
        raise UsageError(f"{path} names no image.")
    return chosen


def _is_data(row: Row, known: _Known) -> bool:
    """`#` may begin a name, a spreadsheet's error or a header, as well as a comment."""
    first = row.cells[0]
    return bool(known.keys(first) or _CELL_ERROR.fullmatch(first)) or (len(row.cells) > 1 and _is_header(row))


def _split(row: Row, known: _Known) -> Row:
    """A name may hold a comma or a space; otherwise those separate, as the brackets of a printed list do."""
    for whole in (mark.join(row.cells) for mark in (",", ", ") if len(row.cells) > 1):
        if any("," in original_name(key) for key in known.keys(whole)):
            return Row(row.line, [whole])
    cells = [cell if known.keys(cell) else cell.strip("[]()'\", ") for cell in row.cells]
    if len(cells) == 1 and not known.keys(cells[0]):
        words = re.split(r"[\s,;]+", cells[0])
        if any(map(known.keys, words)) and all(known.keys(w) or is_image(w) or w[-1:].isdigit() for w in words):
            cells = words
    return Row(row.line, cells)


def _is_one_line(header: list[str], body: list[Row], known: _Known) -> bool:
    if len(body) != 1 or len(header) > 1:
        return False
    name, *rest = body[0].cells
    return name.isdecimal() or not all(cell.isdecimal() and not known.keys(cell) for cell in rest)  # or its label


def _name_column(path: Path, header: list[str], body: list[Row], known: _Known) -> int:
    """Beside the names may stand labels or row numbers, which name images too where those are numbered."""
    body = body[:_ROWS_SAMPLED]
    width = max((len(row.cells) for row in body), default=1)
    cells = [[row.cells[c] if c < len(row.cells) else "" for row in body] for c in range(width)]
    keys = [[known.keys(cell) for cell in column] for column in cells]
    hits = [sum(map(bool, column)) for column in keys]
    titles = [title_of(header[c]) if c < len(header) else "" for c in range(width)]
    columns = [c for c in range(width) if hits[c] and titles[c] not in CLASS_TITLES]
    if any(hits) and not columns:
        raise UsageError(f"{path} has a column of labels, but none that names an image of the source.")
    columns = columns or [0]
    numbers = [list(map(whole_number, column)) for column in cells]
    classes = max((label for label in known.labels.values() if label is not None), default=0) + 1

    def labels_another(column: int) -> bool:
        labels = ([next((known.labels[key] for key in some), -1) for some in keys[c]] for c in columns if c != column)
        return numbers[column] in labels

    def worded(column: int) -> bool:
        return any(some and number is None for some, number in zip(keys[column], numbers[column], strict=True))

    def like_labels(column: int) -> bool:
        return all(number is not None and number < classes for number in numbers[column])

    lines = [",".join(row.cells) for row in body if len(row.cells) > 1]
    cut_numbers = len(header) < 2 and all(map(_THOUSANDS.fullmatch, lines)) and not counts_rows(cells[0])
    tests = (
        worded,
        lambda c: not labels_another(c),
        lambda c: not (counts_rows(cells[c]) and titles[c] in ("", "index", "idx", "id", "unnamed0", "row", "no", "n")),
        lambda c: titles[c] in NAME_TITLES,
        lambda c: not like_labels(c),
    )
    for test in () if cut_numbers and len(columns) > 1 and not any(map(labels_another, columns)) else tests:
        columns = list(filter(test, columns)) or columns
    if any(keys[c] != keys[columns[0]] for c in columns):
        first, second = (cells[c][0] or cells[c][-1] for c in columns[:2])
        raise UsageError(
            f"{path} has several columns that could name the images, such as those of {first} and {second}. "
            "Write one name to a line, with no comma in a number, or title their column `name`."
        )
    # A column that names no image here may still be the list, and its row numbers are then no stand-in for it.
    rivals = (c for c in range(width) if not hits[c] and (titles[c] in NAME_TITLES or any(map(is_image, cells[c]))))
    stand_in = not worded(columns[0]) and titles[columns[0]] not in NAME_TITLES
    beyond = (c for c in range(width) if not hits[c] and None not in numbers[c] and titles[c] not in CLASS_TITLES)
    return next(rivals, next(beyond, columns[0])) if stand_in else columns[0]


def _is_header(row: Row) -> bool:
    return any(title_of(cell) in (*NAME_TITLES, *CLASS_TITLES) for cell in row.cells) or row.cells == ["", "0"]


def _is_title(row: Row, name: str, usual: list[str], known: _Known) -> bool:
    """A line above the first name is a title only if it cannot be a misspelt name."""
    if is_image(name):
        return False
    if _is_header(row) or row.cells == ["0"]:
        return True
    spaced = " " in name and not any(" " in each for each in usual) and any(map(str.isalpha, name))
    no_digit = bool(usual) and not any(map(str.isdigit, name)) and all(any(map(str.isdigit, each)) for each in usual)
    typed = _loose(without_extension(base_name(name)))
    return (spaced or no_digit or name.endswith(":")) and not get_close_matches(typed, known.spellings, 1, 0.75)


def _loose(name: str) -> str:
    """Without letter case, or the zeros that a spreadsheet drops."""
    return name.lstrip("0") or "0" if name.isdecimal() else name.lower()


def _keys(name: str, known: dict[str, set[str]]) -> set[str]:
    """The samples that the longest end of a path names."""
    parts = normalised(name).replace("\\", "/").split("/")
    for start in range(len(parts)):
        end = "/".join(parts[start:])
        bare = without_extension(end) if is_image(end) else end
        for spelling in (end, bare, original_name(bare)):
            if keys := known.get(_loose(spelling), set()):
                exact = {key for key in keys if f"/{original_name(key)}".endswith(f"/{spelling}")}
                exact = {key for key in exact if original_name(key) == spelling} or exact
                # `dog/1.jpg` is not `cat/1.jpg`: a shortened path must be a whole key.
                whole = {key for key in keys if _loose(original_name(key)) == _loose(spelling)}
                if found := (exact & whole or whole) if start else (exact or keys):
                    return found
    return set()
