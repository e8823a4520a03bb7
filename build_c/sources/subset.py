"""`--subset`: a list of image names, as people write them."""

import re
from collections import defaultdict
from pathlib import Path

from build_c.errors import UsageError, some_of
from build_c.sources.keys import normalised, original_name, without_extension
from build_c.sources.listing import Sample
from build_c.sources.tree import base_name, is_image
from build_c.tables import read_rows

_LOOKS_LIKE_A_NAME = re.compile(r"[^ ]*[0-9/][^ ]*")


def read_subset(path: Path, samples: list[Sample]) -> set[str]:
    """The keys that the list names. Titles and a header may come before the first name."""
    known: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        name = original_name(sample.key)
        for spelling in {name, base_name(name)}:
            known[_loose(spelling)].add(sample.key)
    rows = [row for row in read_rows(path) if not row.cells[0].startswith("#") or _keys(row.cells[0], known)]
    # The column of names is the one in which most are found; beside it may stand labels or row numbers.
    columns = range(max((len(row.cells) for row in rows[:100]), default=1))
    hits = [sum(bool(_keys(cell, known)) for row in rows[:100] for cell in row.cells[c : c + 1]) for c in columns]
    column = hits.index(max(hits))

    chosen: set[str] = set()
    missing = []
    for row in rows:
        name = row.cells[min(column, len(row.cells) - 1)]
        keys = _keys(",".join(row.cells), known) or _keys(name, known)  # a name may hold a comma
        if len(keys) > 1:
            options = some_of(sorted(map(original_name, keys)), 3)
            raise UsageError(f"{path}, line {row.line}: {name!r} could be any of {options}; write it in full.")
        chosen |= keys
        if not keys and (chosen or is_image(name) or _LOOKS_LIKE_A_NAME.fullmatch(name) or not hits[column]):
            missing.append(name)
    if missing:
        raise UsageError(f"The source lacks {len(missing):,} of the images in {path}: {some_of(missing)}.")
    if not chosen:
        raise UsageError(f"{path} names no image.")
    return chosen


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
