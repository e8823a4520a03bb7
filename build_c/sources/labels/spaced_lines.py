"""A table of labels with only spaces between its cells, as Caffe's lists: `my cat.jpg tabby cat`."""

import re

from build_c.errors import UsageError
from build_c.sources.containers.splits import names_a_split
from build_c.sources.containers.tree import is_image
from build_c.sources.labels.columns import CLASS_HEADINGS, NAME_HEADINGS
from build_c.sources.labels.image_names import ImageNames
from build_c.tables import is_heading

_NUMBER = re.compile(r"-?[0-9][0-9.,]*(e[-+]?[0-9]+)?")


def cut_at_spaces(lines: list[str], names: ImageNames, table: str) -> list[list[str]]:
    """All that follows an image's name is its class, unless a header or the words show that it is several columns."""
    rows = list(map(_after_the_name, lines))
    pairs = [row for row in rows if len(row) == 2]
    words = [rest.split() for name, rest in pairs if names.knows(name)]
    widths = set(map(len, words))
    is_headed = any(_heads_several(name, rest) for name, rest in pairs)
    if widths <= {1} or not (is_headed or _are_columns(words)):
        return rows
    if len(widths) > 1:
        raise UsageError(f"In {table}, spaces seem to part both columns and words; put commas between the columns.")
    return [[name, *" ".join(rest).split()] for name, *rest in rows]


def _after_the_name(line: str) -> list[str]:
    for space in re.finditer(r"\s+", line):
        if is_image(line[: space.start()]):
            return [line[: space.start()], line[space.end() :]]
    return line.split(maxsplit=1)


def _heads_several(name: str, rest: str) -> bool:
    """`file label source` does, and `file class name` does not."""
    if not is_heading(name, NAME_HEADINGS) or is_heading(rest, CLASS_HEADINGS):
        return False
    return any(is_heading(word, CLASS_HEADINGS) for word in rest.split())


def _are_columns(words: list[list[str]]) -> bool:
    """Whether every row begins or ends with a split or a number. `Boeing 737` is a name all the same."""
    firsts, lasts = {row[0] for row in words}, {row[-1] for row in words}
    if all(map(names_a_split, firsts)) or all(map(names_a_split, lasts)) or all(map(_NUMBER.fullmatch, firsts)):
        return True
    return len(firsts) > 1 and all(map(_NUMBER.fullmatch, lasts)) and not all(map(str.isdecimal, lasts))
