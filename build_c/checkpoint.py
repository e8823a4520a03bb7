"""Checkpoints: how a build or an evaluation resumes.

A run saves each finished piece of its work as one atomic file. All the files of a folder belong to one fingerprint,
which says what the run depends on. A rerun with that fingerprint keeps them, and any other is refused.
"""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import xxhash

from build_c.errors import UsageError, some_of
from build_c.files import write_atomic

Fingerprint = Mapping[str, str]  # the keys and values appear in messages, as in {"seed": "0"}

_FINGERPRINT_NAME = ".fingerprint"
_CHECKSUM_BYTES = 8


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoints in one folder. A damaged one counts as missing, so its work is simply done again.

    A name that starts with a dot is a note about the run. It is not finished work, so `names` leaves it out.
    """

    folder: Path

    def begin(self, fingerprint: Fingerprint, out: object) -> None:
        """Start or resume a run. `out` names its output in the error.

        A key that only one of the two runs has is no conflict: a rerun may add a plugin, but not change it.
        """
        stored = self.load(_FINGERPRINT_NAME)
        if stored is None or not self.names():
            self.clear()
            stored = b"{}"
        earlier = json.loads(stored)
        check_fingerprint(earlier, fingerprint, out)
        if not fingerprint.keys() <= earlier.keys():
            self.save(_FINGERPRINT_NAME, json.dumps({**earlier, **fingerprint}).encode())

    def names(self, pattern: str = "*") -> list[str]:
        """Return the sorted names of the checkpoints that match a glob pattern."""
        return sorted(path.name for path in self.folder.glob(pattern) if not path.name.startswith("."))

    def save(self, name: str, content: bytes) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomic(self.folder / name, content + xxhash.xxh3_64_digest(content))

    def load(self, name: str) -> bytes | None:
        """Return a checkpoint's content, or None if it is missing or damaged."""
        try:
            stored = (self.folder / name).read_bytes()
        except FileNotFoundError:
            return None
        content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        return content if checksum == xxhash.xxh3_64_digest(content) else None

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def clear(self) -> None:
        """Delete the folder with all its checkpoints."""
        shutil.rmtree(self.folder, ignore_errors=True)


def check_fingerprint(earlier: Fingerprint, now: Fingerprint, out: object) -> None:
    """Refuse to continue `out` if a key that both fingerprints have differs."""
    changes = [f"{key} {value} instead of {now[key]}" for key, value in earlier.items() if now.get(key, value) != value]
    if changes:
        raise UsageError(f"{out} was begun with {some_of(changes, 3)}. Restore that, or choose another --out.")
