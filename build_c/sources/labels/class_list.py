"""`classnames.txt`: the names of a source's classes, in the order of their numbers."""

import re
from pathlib import Path

from build_c.errors import UsageError
from build_c.sources.containers.locations import as_path
from build_c.sources.containers.surroundings import is_class_list
from build_c.sources.labels.columns import CLASS_HEADINGS
from build_c.sources.notices import passing_over
from build_c.sources.rules import OpenedSource
from build_c.tables import is_heading, read_lines, read_rows, unquoted

_NUMBERED = re.compile(r"([0-9]{1,9})\s*[\s,;:|]\s*(\S.*)")
_TITLE = re.compile(r":\Z|\b(classes|class names|labels|categories)\b", re.IGNORECASE)
_HEADINGS = (*CLASS_HEADINGS, "name")


def declared_classes(opened: OpenedSource, *, numbered: bool) -> tuple[str, ...]:
    """The names that a source gives its classes, if any. A list that only lies beside it serves `numbered` labels."""
    surroundings = opened.surroundings
    names = sorted(filter(is_class_list, surroundings.side_files), key=len)
    file = surroundings.side_files[names[0]] if names else surroundings.outer_list if numbered else None
    if opened.classes or file is None:
        return opened.classes
    return read_class_list(as_path(file, opened.scratch), file.describe())


def read_class_list(path: Path, origin: str) -> tuple[str, ...]:
    """A name is a whole line, since ImageNet's have commas. A lone line is a row of names."""
    lines = read_lines(path)
    if len(lines) == 1:
        return tuple(cell for row in read_rows(path)[-1:] for cell in row.cells if cell)
    headers = [n for n, line in enumerate(lines[:5]) if is_heading(re.split("[,;|\t]", line)[-1], _HEADINGS)]
    if headers and (headers[0] == 0 or all(" " in line for line in lines[: headers[0]])):
        lines = lines[headers[0] + 1 :]
    elif lines and _TITLE.search(lines[0]):
        passing_over([repr(lines.pop(0))], f"title line of {origin}")
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(matches) == len(lines):
        numbers = [int(match[1]) for match in matches]
        if sorted(numbers) == list(range(len(lines))):
            lines = [unquoted(match[2]) for match in sorted(matches, key=lambda match: int(match[1]))]
        elif numbers == list(range(1, len(lines) + 1)):
            raise UsageError(f"{origin} counts from 1, but labels count from 0; keep only the names, class 0 first.")
    if not lines:
        raise UsageError(f"{origin} names no class.")
    return tuple(lines)
