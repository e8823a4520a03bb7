"""`classnames.txt`: the names of a source's classes, in the order of their numbers."""

import re
from pathlib import Path

from build_c.errors import UsageError
from build_c.sources.containers.surroundings import is_class_list
from build_c.sources.labels.columns import CLASS_TITLES, title_of
from build_c.sources.labels.wordnet_labels import as_path
from build_c.sources.notices import passing_over
from build_c.sources.rules import OpenedSource
from build_c.tables import MAX_TABLE_BYTES, read_rows, read_text

_NUMBERED = re.compile(r"([0-9]{1,9})\s*[\s,;:|]\s*(\S.*)")
_TITLE = re.compile(r":\Z|\b(classes|class names|labels|categories)\b", re.IGNORECASE)
_TITLES = {*CLASS_TITLES, "name"}


def declared_classes(opened: OpenedSource, *, numbered: bool) -> tuple[str, ...]:
    """The names that a source gives its classes, if any. A list that only lies beside it serves `numbered` labels."""
    surroundings = opened.contents.surroundings
    names = sorted(filter(is_class_list, surroundings.side_files), key=len)
    file = surroundings.side_files[names[0]] if names else surroundings.outer_list if numbered else None
    if opened.contents.classes or file is None:
        return opened.contents.classes
    return read_class_list(as_path(file, opened.scratch), file.describe())


def read_class_list(path: Path, origin: str) -> tuple[str, ...]:
    """A name is a whole line, since ImageNet's have commas. A lone line is a row of names."""
    lines = [line.strip().strip(",;|\t") for line in re.split(r"[\r\n]+", read_text(path, MAX_TABLE_BYTES))]
    lines = [line for line in lines if line and not re.match(r"#\s|sep=", line)]
    if len(lines) == 1:
        return tuple(cell for row in read_rows(path)[-1:] for cell in row.cells if cell)
    headers = [n for n, line in enumerate(lines[:5]) if title_of(re.split("[,;|\t]", line)[-1]) in _TITLES]
    if headers and (headers[0] == 0 or all(" " in line for line in lines[: headers[0]])):
        lines = lines[headers[0] + 1 :]
    elif lines and _TITLE.search(lines[0]):
        passing_over([repr(lines.pop(0))], f"title line of {origin}")
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(matches) == len(lines):
        numbers = [int(match[1]) for match in matches]
        if sorted(numbers) == list(range(len(lines))):
            lines = [match[2] for match in sorted(matches, key=lambda match: int(match[1]))]
        elif numbers == list(range(1, len(lines) + 1)):
            raise UsageError(f"{origin} counts from 1, but labels count from 0; keep only the names, class 0 first.")
    if not lines:
        raise UsageError(f"{origin} names no class.")
    return tuple(line[1:-1].replace('""', '"') if re.fullmatch('".+"', line) else line for line in lines)
