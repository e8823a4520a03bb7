"""Keys: a source image's name, spelled so that every reader and file system takes it as it is."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote, unquote

from build_c.errors import UsageError

# Spelled out, because `str.isprintable` changes with Python's Unicode tables and keys must not.
_UNSAFE = re.compile(
    r"""[.%\\:*?"<>|\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\udc80-\udcff]
    | (?<![^/]) _(?=_)  # `datasets` and `webdataset` take such names for metadata
    | (?<![^/]) [ ] | [ ] (?![^/])
    | (?<![^/]) (?=(?ai:con|prn|aux|nul|com[0-9]|lpt[0-9])(?![^/])) .  # Windows' devices
    """,
    re.VERBOSE,
)
_EXTENSION = re.compile(r"(?<=[^/])\.[^./]*\Z")
_SUFFIX = re.compile(r"(?<=[0-9])_n[0-9]{8}(?=(\.[a-z0-9]+)?\Z)", re.IGNORECASE)
_VALIDATION_SUFFIX = re.compile(r"(?<=ILSVRC2012_val_[0-9]{8})_n[0-9]{8}(?=(\.[a-z0-9]+)?\Z)", re.IGNORECASE)


def normalised(name: str) -> str:
    """One spelling for accents, which macOS stores decomposed."""
    return unicodedata.normalize("NFC", name)


def without_extension(name: str) -> str:
    return _EXTENSION.sub("", name)


def without_wordnet_suffix(name: str, *, validation_only: bool = False) -> str:
    """The Hub's copy of ImageNet appends each image's class to its name."""
    return (_VALIDATION_SUFFIX if validation_only else _SUFFIX).sub("", name)


def escape(name: str) -> str:
    def percent(match: re.Match[str]) -> str:
        quoted = quote(match[0], errors="surrogateescape")
        return f"%{ord(quoted):02X}" if quoted == match[0] else quoted

    return _UNSAFE.sub(percent, normalised(name))


def original_name(key: str) -> str:
    """The name that a key stands for. It has its extension only if that told two files apart."""
    return unquote(key, errors="surrogateescape")


def keys_for(names: Sequence[str]) -> list[str]:
    """A key for each relative file name."""
    whole = [normalised(name) for name in names]
    chosen = [without_extension(name) for name in whole]
    while len(set(chosen)) < len(chosen):
        holders = defaultdict(list)
        for index, name in enumerate(chosen):
            holders[name].append(index)
        for indices in (indices for indices in holders.values() if len(indices) > 1):
            if len({whole[index] for index in indices}) < len(indices):
                raise UsageError(f"The source holds two images named {whole[indices[-1]]!r}; rename one.")
            for index in indices:
                chosen[index] = whole[index]
    return [escape(name) for name in chosen]
