"""Merging the edits in a folder with those at a remote address.

The folder remembers each file's edits from the last time that both sides agreed. That shows which side has changed.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from build_c.cards.edits import Edit, Edits
from build_c.files import write_atomic

SYNC_NAME = ".synced-edits.json"

_Synced = dict[str, dict[str, str]]  # the fingerprints of edits, by address and file name


def merge_edits(source: Edits, target: Edits, synced: Mapping[str, str]) -> tuple[dict[str, Edit], list[str]]:
    """Return the edits that `target` should have, and the files that were edited differently on both sides."""
    merged, conflicts = dict(target), []
    for name, edit in source.items():
        base, present = synced.get(name, ""), target.get(name)
        if present is None:
            merged[name] = replace(edit, gated=False, backup=b"")
        elif present.fingerprint == base != edit.fingerprint:
            merged[name] = replace(edit, gated=present.gated, backup=present.backup)
        elif edit.fingerprint not in (base, present.fingerprint):
            conflicts.append(name)
    return merged, conflicts


def last_synced(root: Path, address: str) -> dict[str, str]:
    return _read(root).get(address, {})


def remember(root: Path, address: str, remote: Edits) -> None:
    """Record that the folder has taken these remote edits into account."""
    synced = _read(root)
    fingerprints = {name: edit.fingerprint for name, edit in remote.items()}
    _write(root, synced | {address: synced.get(address, {}) | fingerprints})


def forget(root: Path, name: str) -> None:
    """Drop a file from the record, so that a new one in its place does not count as removing the edits."""
    _write(root, {address: fingerprints | {name: ""} for address, fingerprints in _read(root).items()})


def _read(root: Path) -> _Synced:
    try:
        return msgspec.json.decode((root / SYNC_NAME).read_bytes(), type=_Synced)
    except (OSError, msgspec.DecodeError):  # without it, edits on both sides count as a conflict
        return {}


def _write(root: Path, synced: _Synced) -> None:
    """A folder that never had edits needs no record, and one that is read-only cannot have one."""
    edited = {address: {name: each for name, each in files.items() if each} for address, files in synced.items()}
    edited = {address: files for address, files in edited.items() if files}
    if edited != _read(root):
        with suppress(OSError):
            write_atomic(root / SYNC_NAME, json.dumps(edited).encode())
