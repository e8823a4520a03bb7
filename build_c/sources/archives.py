"""List the files in a zip or a tar. Only what cannot be read in place is copied to the spool."""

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
from build_c.sources.filenames import is_hidden, is_image, relative
from build_c.sources.locations import ByteRange, SourceFile, Spool, ZipMember, check_size

_MAX_TAR_HEADER_BYTES = 1_000_000
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)

Entries = Iterator[tuple[str, SourceFile | None]]


@contextmanager
def reporting_damage(name: object) -> Iterator[None]:
    """Turn the errors of the decompression libraries into one that names the file."""
    try:
        yield
    except (*_DAMAGE, NotImplementedError, UnicodeError) as error:
        cause = str(error).partition("\n")[0].rstrip(":") or "it ends early"
        raise BuildCError(f"{name} is cut or damaged ({cause}).") from error


def archive_entries(path: str, spool: Spool, *, hard_links: bool = True) -> Entries:
    """Yield the name and location of every entry. Folders, whose names end in a slash, and links have no location.

    Without `hard_links`, which are then refused, memory does not grow with the archive.
    """
    with reporting_damage(path):
        entries = _zip_entries(path) if path.lower().endswith(".zip") else _tar_entries(path, spool, hard_links)
        for stored_name, location in entries:
            if name := relative(stored_name):
                yield f"{name}/" if stored_name.endswith("/") else name, location


def archive_files(path: str, spool: Spool, *, hard_links: bool = True) -> Iterator[tuple[str, SourceFile]]:
    """Yield the name and location of every file that is not hidden."""
    for name, location in archive_entries(path, spool, hard_links=hard_links):
        if location and not is_hidden(name):
            yield name, location


def _zip_entries(path: str) -> Entries:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = _zip_name(member)
            if name.endswith("/"):
                yield name, None
                continue
            check_size(name, max(member.file_size, member.compress_size), path)
            if member.flag_bits & 1:
                raise UsageError(f"{path} has a password. Unzip it and pass the folder.")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UsageError(f"{path} uses a rare compression method. Unzip it and pass the folder.")
            sizes = member.compress_size, member.file_size
            deflated = member.compress_type == zipfile.ZIP_DEFLATED
            yield name, ZipMember(path, member.header_offset, *sizes, deflated, member.CRC, name, _is_garbled(member))


def _is_garbled(member: zipfile.ZipInfo) -> bool:
    """Windows writes names in its local code page, which `zipfile` always takes for cp437."""
    if member.flag_bits & 0x800 or member.orig_filename.isascii():
        return False
    as_utf8 = member.orig_filename.encode("cp437").decode(errors="replace")
    # Many Chinese characters in GBK are also valid UTF-8, for a letter below U+0800.
    return "\ufffd" in as_utf8 or (member.create_system == 0 and max(as_utf8) < "\u0800")


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 names without setting the flag that says so."""
    from_windows = member.create_system == 0
    name = member.filename.replace("\\", "/") if from_windows else member.filename
    try:
        return name if member.flag_bits & 0x800 else name.encode("cp437").decode()
    except UnicodeError:
        return name


class _BoundedTarInfo(tarfile.TarInfo):
    """Refuses a huge long-name or PAX header, which `tarfile` would read into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in b"LKxgX" and self.size > _MAX_TAR_HEADER_BYTES:
            raise BuildCError(f"{archive.name!s} has a header that is over 1 MB.")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def _tar_entries(path: str, spool: Spool, hard_links: bool) -> Entries:
    link_targets: dict[str, SourceFile] = {}
    with (
        Path(path).open("rb") as file,
        tarfile.open(path, fileobj=file, encoding="utf-8", tarinfo=_BoundedTarInfo) as archive,
        progress_bar(f"Reading {Path(path).name}", Path(path).stat().st_size, "B", delay=2) as bar,
    ):
        stream: IO[bytes] = archive.fileobj  # type: ignore[assignment]
        is_compressed = stream is not file
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            bar.update(max(0, file.tell() - bar.n))
            name = member.name
            check_size(name, member.size, path)
            location: SourceFile | None = None
            if member.islnk() and member.linkname in link_targets:
                location = link_targets[member.linkname]
            elif (member.issym() and is_image(name)) or (member.islnk() and not hard_links):
                raise UsageError(f"{name} in {path} is only a link. Make the archive with `tar -h --hard-dereference`.")
            elif member.isfile() and not is_compressed and not member.issparse():
                location = ByteRange(path, member.offset_data, member.size, name, path)
            elif member.isfile() and (content := archive.extractfile(member)):
                location = spool.add(content.read(), name, path)
            if hard_links and location:
                link_targets[name] = location
            yield f"{name}/" if member.isdir() else name, location

        # `tarfile` takes a cut or damaged header for the end of the archive, and would silently lose the rest.
        if not is_compressed:
            file.seek(archive.offset)
        if stream.read(512) != bytes(512):
            raise tarfile.ReadError("it has no end mark")
        while is_compressed and stream.read(1 << 20):  # the checksum comes last
            pass
