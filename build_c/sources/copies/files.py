"""The files of a source that is copied, and the kinds that they fall into."""

import io
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from build_c.addresses import is_url, parse_url
from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.archives import archive_entries
from build_c.sources.filenames import base_name, folder_of, is_archive
from build_c.sources.folders import source_path, walk
from build_c.sources.locations import DiskFile, SourceFile, Spool, ZipMember

# Tools write these, and they differ from machine to machine.
_TOOLS_FILES = {".git", ".cache", "__pycache__", ".ds_store", "__macosx", "thumbs.db", "desktop.ini", "lost+found"}


@dataclass(frozen=True, slots=True)
class CopiedFile:
    """A file that every variant gets unchanged. Each subclass is a kind of file that holds images."""

    name: str  # its path in the source
    location: SourceFile
    images: int = 0  # how many are corrupted
    pixels: int = 0  # of all of them
    digest: str = ""  # its `content_digest`, if a library decides its bytes


@dataclass(frozen=True, slots=True)
class ImageFile(CopiedFile):
    images: int = 1


class InMemory(NamedTuple):
    """An image file from a cell of a table."""

    content: bytes
    where: str

    @property
    def path(self) -> str:
        return ""

    def describe(self) -> str:
        return self.where

    def read(self) -> bytes:
        return self.content


@dataclass
class SourceFiles:
    """All files of a source.

    Attributes:
        names: Their paths.
        fetch: Returns a file by its path, and downloads it if necessary.
        empty_folders: The folders with nothing in them.
        root: The source's folder, or where its archive would be unpacked.
    """

    names: list[str]
    fetch: Callable[[str], SourceFile]
    empty_folders: list[str] = field(default_factory=list)
    root: Path | None = None


def open_file(location: SourceFile) -> BinaryIO:
    """Open a file for reading. Only one on disk can be over the limit for reading it whole."""
    return Path(location.path).open("rb") if isinstance(location, DiskFile) else io.BytesIO(location.read())


def file_size(location: SourceFile) -> int:
    return Path(location.path).stat().st_size if isinstance(location, DiskFile) else location.size


def new_file(scratch: Path) -> DiskFile:
    """Return an empty file for a part of the source."""
    descriptor, path = tempfile.mkstemp(".part", "source-", scratch.absolute())
    os.close(descriptor)
    Path(path).chmod(scratch.stat().st_mode & 0o666)  # a cluster's workers may be other users
    return DiskFile(path)


def read_files(address: str, scratch: Path) -> SourceFiles:
    """List a folder, an archive, a single file or a repository."""
    if is_url(address):
        from build_c.sources.hub import hub_files  # the Hub's client is slow to load

        log.info(f"Taking the files from {address}.")
        source = SourceFiles(*hub_files(parse_url(address)))
    elif (path := source_path(address, "the original dataset")).is_dir():
        source = _from_entries(dict(_folder_entries(str(path))), path)
    else:
        source = _from_entries({path.name: DiskFile(str(path))}, None)
    if len(source.names) == 1 and is_archive(source.names[0]):
        archive = Path(source.fetch(source.names[0]).path)
        with Spool(scratch) as spool:
            entries = dict(archive_entries(str(archive), spool))
        source = _from_entries(entries, archive.with_name(archive.name.partition(".")[0] or archive.name))
    if left_out := [name for name in source.names if name.endswith(".cache")]:
        log.info(f"Leaving out {some_of(left_out)}: a harness makes its caches anew.")
    source.names = sorted(name for name in source.names if not _is_from_a_tool(name))
    for name in source.names:
        if "\\" in name or name != name.encode(errors="replace").decode():
            raise UsageError(f"The name {name!r} has a backslash or is not UTF-8, so not every system takes it.")
    return source


def without_top_folder(source: SourceFiles) -> SourceFiles | None:
    """Return the content of the one folder that holds all files, if there is one."""
    top = source.names[0].partition("/")[0] + "/" if source.names else ""
    if not top or not all(name.startswith(top) for name in source.names):
        return None
    return SourceFiles(
        [name.removeprefix(top) for name in source.names],
        lambda name: source.fetch(top + name),
        [name.removeprefix(top) for name in source.empty_folders if name.startswith(top)],
        source.root and source.root.with_name(top[:-1]),
    )


def _folder_entries(path: str, prefix: str = "") -> Iterator[tuple[str, SourceFile | None]]:
    """Yield every file and folder, as `archive_entries` does."""
    for folder in walk(path, prefix):
        if folder.prefix and not folder.is_output:
            yield folder.prefix, None
        yield from ((folder.prefix + name, DiskFile(file)) for name, file in folder.files.items())
        for name in folder.hidden:
            hidden = Path(path, folder.prefix.removeprefix(prefix), name)
            if hidden.is_file():
                yield folder.prefix + name, DiskFile(str(hidden))
            elif hidden.is_dir() and not hidden.is_symlink() and not _is_from_a_tool(name):
                yield from _folder_entries(str(hidden), f"{folder.prefix}{name}/")


def _from_entries(entries: dict[str, SourceFile | None], root: Path | None) -> SourceFiles:
    files = {name: location for name, location in entries.items() if location}
    if links := [name for name in entries if name not in files and not name.endswith("/")]:
        raise UsageError(f"{links[0]} is only a link. Make the archive with `tar -h --hard-dereference`.")
    if garbled := [name for name, file in files.items() if isinstance(file, ZipMember) and file.garbled]:
        raise UsageError(
            f"The archive's names are not UTF-8, such as {garbled[0]!a}. Unpack it first, in the encoding of the "
            "computer that made it (as with `unzip -O gbk`), and pass the folder."
        )
    kept = [name.rstrip("/") for name in entries if not _is_from_a_tool(name)]
    parents = set(map(folder_of, kept))
    empty = sorted(name for name in kept if name not in files and name not in parents)
    return SourceFiles(list(files), files.__getitem__, empty, root)


def _is_from_a_tool(name: str) -> bool:
    is_cache = name.endswith(".cache") or base_name(name).startswith("._")
    return is_cache or not _TOOLS_FILES.isdisjoint(name.lower().split("/"))
