"""The files in a zip or a tar. Only what cannot be read in place is copied to the spool."""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from build_c.console import progress_bar
from build_c.errors import BuildCError, UsageError
from build_c.manifests.shards import MAX_MEMBER_BYTES
from build_c.sources.containers.locations import TOO_LARGE, Span, Spool, Stored, Zipped
from build_c.sources.containers.surroundings import Surroundings
from build_c.sources.containers.tree import is_hidden, is_hidden_image, is_image, relative

_MAX_TAR_HEADER_BYTES = 1_000_000
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, NotImplementedError, UnicodeError) as error:
        cause = str(error).partition("\n")[0].rstrip(":") or "it ends early"
        raise BuildCError(f"{name} is cut or damaged ({cause}).") from error


def archive_members(
    path: str, spool: Spool, *, hard_links: bool = True, surroundings: Surroundings | None = None
) -> Iterator[tuple[str, Stored]]:
    """Each file as it is met. Without `hard_links`, which are then refused, no earlier one is remembered."""
    with reading(path):
        zipped = path.lower().endswith(".zip")
        for given, location in _zip_members(path) if zipped else _tar_members(path, spool, hard_links):
            name, is_folder = relative(given), given.endswith("/")
            if name and location and not is_hidden(name):
                yield name, location
            if surroundings and name:
                folder = name if is_folder else name.rpartition("/")[0]
                if folder and not is_hidden(folder):
                    surroundings.folders.add(folder)
                if is_hidden_image(name) or not (location or is_folder or is_hidden(name)):
                    surroundings.passed_over.append(name)


def check_size(name: str, size: int, archive: str) -> None:
    if size > MAX_MEMBER_BYTES:
        raise BuildCError(f"{name} in {archive} is {TOO_LARGE}.")


def _zip_members(path: str) -> Iterator[tuple[str, Stored | None]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = _zip_name(member)
            if name.endswith("/"):
                yield name, None
                continue
            check_size(name, max(member.file_size, member.compress_size), path)
            if member.flag_bits & 1:
                raise UsageError(f"{path} has a password; unzip it and pass the folder.")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UsageError(f"{path} uses a rare compression method; unzip it and pass the folder.")
            sizes = member.compress_size, member.file_size
            deflated = member.compress_type == zipfile.ZIP_DEFLATED
            yield name, Zipped(path, member.header_offset, *sizes, deflated, member.CRC, name)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 without setting the flag that says so."""
    name = member.filename.replace("\\", "/") if member.create_system == 0 else member.filename
    try:
        return name if member.flag_bits & 0x800 else name.encode("cp437").decode()
    except UnicodeError:
        return name


class _BoundedHeader(tarfile.TarInfo):
    """`tarfile` reads a long-name or PAX header whole, however large it claims to be."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in b"LKxgX" and self.size > _MAX_TAR_HEADER_BYTES:
            raise BuildCError(f"{archive.name!s} has a header that is over 1 MB.")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def _tar_members(path: str, spool: Spool, hard_links: bool) -> Iterator[tuple[str, Stored | None]]:
    held: dict[str, Stored] = {}
    with (
        Path(path).open("rb") as file,
        tarfile.open(path, fileobj=file, encoding="utf-8", tarinfo=_BoundedHeader) as archive,
        progress_bar(f"Reading {Path(path).name}", Path(path).stat().st_size, "B", delay=2) as bar,
    ):
        stream: IO[bytes] = archive.fileobj  # type: ignore[assignment]
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            bar.update(max(0, file.tell() - bar.n))
            name = member.name
            check_size(name, member.size, path)
            location: Stored | None = None
            if member.islnk() and member.linkname in held:
                location = held[member.linkname]
            elif (member.issym() and is_image(name)) or (member.islnk() and not hard_links):
                raise UsageError(f"{name} in {path} is only a link; make the archive with `tar -h --hard-dereference`.")
            elif member.isfile() and stream is file and not member.issparse():
                location = Span(path, member.offset_data, member.size, name, path)
            elif member.isfile() and (content := archive.extractfile(member)):
                location = spool.add(content.read(), name, path)
            if hard_links and location:
                held[name] = location
            yield f"{name}/" if member.isdir() else name, location
        # `tarfile` takes a cut or garbled header for the end, which would lose the rest without a word.
        if stream is file:
            file.seek(archive.offset)
        if stream.read(512) != bytes(512):
            raise tarfile.ReadError("it has no end mark")
        while stream is not file and stream.read(1 << 20):  # the checksum comes last
            pass
