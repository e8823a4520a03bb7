"""The files of a download, one after another, whether it is archives, folders or both."""

import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from build_c.errors import UsageError
from build_c.sources.containers.folders import is_our_output, source_path
from build_c.sources.containers.locations import File
from build_c.sources.containers.tree import is_archive, is_hidden
from build_c.sources.listing import SourceRequest
from build_c.sources.released.archives import checked_archives as checked_archives

_PEEKED_NAMES, _PEEKED_BYTES = 12, 20_000_000


def download_path(request: SourceRequest) -> Path:
    if request.source is None:
        raise UsageError(f"{request.title} needs --source: your download, as archives or unpacked.")
    return source_path(request.source, "the download")


def files_under(path: Path, enters: Callable[[str], bool] = lambda _: True) -> Iterator[File]:
    """In a fixed order, never holding more than one folder's names. Links are followed, except in circles."""
    if not path.is_dir():
        yield File(str(path))
        return
    pending: list[tuple[str, tuple[str, ...]]] = [(str(path), ())]
    while pending:
        folder, ancestors = pending.pop()
        if (real := os.path.realpath(folder)) in ancestors:
            continue
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
        if is_our_output(entries.keys()):
            continue
        shown = [entries[name] for name in sorted(entries) if not is_hidden(name)]
        yield from (File(entry.path) for entry in shown if not entry.is_dir())
        inner = (entry.path for entry in reversed(shown) if entry.is_dir() and enters(as_posix(entry.path)))
        pending += ((each, (*ancestors, real)) for each in inner)


def as_posix(path: str) -> str:
    return path.replace(os.sep, "/")


def squashed(name: str) -> str:
    """`CIFAR-10-C` and `cifar10_c` alike."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def first_names(path: Path) -> Iterator[str]:
    """A few paths from each part of a source, archives' members included, at a cost that its size has no say in."""
    parts = [path]
    if path.is_dir():
        with os.scandir(path) as scan:
            parts = [Path(entry.path) for entry in islice(scan, 2 * _PEEKED_NAMES) if not is_hidden(entry.name)]
    for part in parts:
        for name in _some_paths(part, depth=7):
            yield as_posix(name)
            if is_archive(name):
                yield from (f"{as_posix(name)}/{member}" for member in _first_members(name))


def _some_paths(path: Path, depth: int) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
    elif depth:
        with suppress(OSError), os.scandir(path) as scan:
            entries = [entry for entry in islice(scan, _PEEKED_NAMES) if not is_hidden(entry.name)]
            folders = [entry.path for entry in entries if entry.is_dir()]
            yield from [entry.path for entry in entries if not entry.is_dir()][:3]
            for folder in folders[:2]:  # one may be the clean images'
                yield from _some_paths(Path(folder), depth - 1)


def _first_members(archive: str) -> list[str]:
    names: list[str] = []
    with suppress(Exception):  # whatever is wrong with an archive is named when it is read
        if archive.lower().endswith(".zip"):
            with zipfile.ZipFile(archive) as zipped:
                return [name for name in zipped.namelist() if not name.endswith("/")][:_PEEKED_NAMES]
        with tarfile.open(archive) as members:
            while len(names) < _PEEKED_NAMES and members.offset < _PEEKED_BYTES and (member := members.next()):
                if member.isfile():
                    names.append(member.name)
    return names
