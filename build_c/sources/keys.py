"""Keys: the names of source images, spelled so that every reader and file system accepts them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote, unquote

from build_c.errors import UsageError
from build_c.sources.filenames import normalised, without_extension

# The characters are listed, because `str.isprintable` changes with Python's Unicode tables and keys must not.
_UNSAFE = re.compile(
    r"""[.%\\:*?"<>|\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\udc80-\udcff]
    | (?<![^/]) _(?=_)  # `datasets` and `webdataset` take names that start with two underscores for metadata
    | (?<![^/]) [ ] | [ ] (?![^/])  # a space at the start or end of a part
    | (?<![^/]) (?=(?ai:con|prn|aux|nul|com[0-9]|lpt[0-9])(?![^/])) .  # Windows' device names
    """,
    re.VERBOSE,
)
_SUFFIX = re.compile(r"(?<=[0-9])_n[0-9]{8}(?=(\.[a-z0-9]+)?\Z)", re.IGNORECASE)
_VALIDATION_SUFFIX = re.compile(r"(?<=ILSVRC2012_val_[0-9]{8})_n[0-9]{8}(?=(\.[a-z0-9]+)?\Z)", re.IGNORECASE)


def make_keys(names: Sequence[str]) -> list[str]:
    """Return a key for each relative file name. It keeps its extension only if two files differ in nothing else."""
    names = [normalised(name) for name in names]
    keys = [without_extension(name) for name in names]
    while len(set(keys)) < len(keys):  # a restored extension can clash again: a.jpg, a.png and a.jpg.png
        positions_by_key = defaultdict(list)
        for position, key in enumerate(keys):
            positions_by_key[key].append(position)
        for positions in positions_by_key.values():
            if len(positions) == 1:
                continue
            if len({names[position] for position in positions}) < len(positions):
                raise UsageError(f"The source holds two images named {names[positions[-1]]!r}. Rename one.")
            for position in positions:
                keys[position] = names[position]
    return [escape(key) for key in keys]


def escape(name: str) -> str:
    """Percent-escape dots and unsafe characters."""
    return _UNSAFE.sub(_percent_escape, normalised(name))


def _percent_escape(match: re.Match[str]) -> str:
    quoted = quote(match[0], errors="surrogateescape")
    return f"%{ord(quoted):02X}" if quoted == match[0] else quoted


def original_name(key: str) -> str:
    """Undo `escape`."""
    return unquote(key, errors="surrogateescape")


def without_wordnet_suffix(name: str, *, validation_only: bool = False) -> str:
    """Remove the `_n01440764` that the Hub's copy of ImageNet adds to each file name."""
    return (_VALIDATION_SUFFIX if validation_only else _SUFFIX).sub("", name)
