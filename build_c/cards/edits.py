"""A user's edits: what the card, `croissant.json` or `LICENSE` holds that build-c did not write.

The card and `croissant.json` carry a record of what build-c wrote into them: a short hash of each key and paragraph.
So a file alone shows what was edited, whichever release wrote it.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Edit:
    """The user's part of one file. All fields are empty if the file is untouched."""

    fields: dict[str, Any] = field(default_factory=dict)  # the keys that they set, or None for one that they removed
    yaml: str = ""  # those keys as they typed them, with their comments
    above: str = ""  # their text above our block
    below: str = ""
    content: bytes = b""  # the whole file, if it is all theirs
    # These two belong to the place that holds the file, and are never copied to another.
    gated: bool = False  # it has our terms for a gate
    backup: bytes = b""  # the whole file, if it has changes that cannot be kept

    @property
    def fingerprint(self) -> str:
        """A hash that is the same for the same edits, however the keys are ordered or spelled. Empty without edits."""
        comments = re.findall(r"(?m)(?:^|\s)(#.*)", self.yaml)
        parts = [self.fields, comments, self.above, self.below, self.content.split()]
        return _hash(parts) if any(parts) else ""


Edits = Mapping[str, Edit]  # by file name. A file that does not exist has no entry.


def short_hash(value: object) -> str:
    return _hash(value)[:7]


def own_record(defaults: Mapping[str, Any], others: Iterable[object]) -> str:
    """Return the record of what build-c wrote: the names of the keys that a user may remove, and the hashes."""
    names = [name for name, value in defaults.items() if value is not None]
    return " ".join([*names, *dict.fromkeys(map(short_hash, [*defaults.items(), *others]))])


def edited_fields(found: Mapping[str, Any], record: Collection[str]) -> dict[str, Any]:
    """Return the keys that differ from those in the record. A removed key has the value None."""
    removed = [name for name in record if name not in found and not re.fullmatch("[0-9a-f]{7}", name)]
    changed = {name: value for name, value in found.items() if short_hash((name, value)) not in record}
    return dict.fromkeys(removed) | changed


def _hash(value: object) -> str:
    plain = json.loads(json.dumps(value, default=str))  # now all keys are text, and can be sorted
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()
