"""The places where a file can be: on disk, in a tar or in a zip. Each is read with one open and one seek."""

import json
import os
import struct
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from build_c.errors import BuildCError, UsageError
from build_c.manifests.layouts import MAX_MEMBER_BYTES

TOO_LARGE = f"over the limit of {MAX_MEMBER_BYTES // 10**9} GB for one file"
DAMAGED = "cut or damaged"


class UnreadableImage(BuildCError):
    """An image that cannot be used. Manifests record `reason`, so it is a fixed phrase."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"Cannot read {name}: {reason}.")
        self.name = name
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return UnreadableImage, (self.name, self.reason)


class DiskFile(NamedTuple):
    """A whole file."""

    path: str

    def describe(self) -> str:
        return self.path

    def read(self) -> bytes:
        with open(self.path, "rb") as file:  # noqa: PTH123 (making a Path costs as much as reading a small file)
            if os.fstat(file.fileno()).st_size > MAX_MEMBER_BYTES:
                raise UnreadableImage(self.path, TOO_LARGE)
            return file.read()


class ByteRange(NamedTuple):
    """A part of a tar, an array file or a spool. If it has a `shape`, it holds raw pixels and not an image file."""

    path: str
    offset: int
    size: int
    name: str
    archive: str
    shape: tuple[int, ...] | None = None
    dtype: str = "uint8"  # of the raw pixels

    def describe(self) -> str:
        return f"{self.name} in {self.archive}"

    def read(self) -> bytes:
        return _read_at(self.path, self.offset, self.size)


class ZipMember(NamedTuple):
    """A file in a zip. It keeps its directory entry, so that workers need not read the zip's directory."""

    path: str
    header_offset: int
    compressed_size: int
    size: int
    deflated: bool
    crc: int
    name: str
    garbled: bool = False  # the name is not UTF-8, and the zip does not say what it is

    @property
    def archive(self) -> str:
        return self.path

    def describe(self) -> str:
        return f"{self.name} in {self.path}"

    def read(self) -> bytes:
        # The local header has 30 bytes. It ends with the lengths of the two fields that follow it.
        name_length, extra_length = struct.unpack("<2H", _read_at(self.path, self.header_offset + 26, 4))
        content = _read_at(self.path, self.header_offset + 30 + name_length + extra_length, self.compressed_size)
        try:
            if self.deflated:
                content = zlib.decompressobj(-15).decompress(content, self.size + 1)
        except zlib.error as error:
            raise UnreadableImage(self.describe(), DAMAGED) from error
        if len(content) != self.size or zlib.crc32(content) != self.crc:
            raise UnreadableImage(self.describe(), DAMAGED)
        return content


SourceFile = DiskFile | ByteRange | ZipMember


class SourceImage(NamedTuple):
    """An image that has no key yet. `name` ends in an extension, and `label` is what the source itself says."""

    name: str
    location: SourceFile
    label: int | str | None = None
    extras: tuple[tuple[str, SourceFile], ...] = ()


class Spool:
    """A scratch file that gives random access to what a source offers only as a stream, such as a .tar.gz."""

    def __init__(self, scratch: Path) -> None:
        descriptor, self.path = tempfile.mkstemp(".spool", "source-", scratch.absolute())
        self._file = os.fdopen(descriptor, "wb")
        Path(self.path).chmod(scratch.stat().st_mode & 0o666)  # a cluster's workers may be other users

    def add(self, content: bytes, name: str, archive: str, shape: tuple[int, ...] | None = None) -> ByteRange:
        location = ByteRange(self.path, self._file.tell(), len(content), name, archive, shape)
        self._file.write(content)
        self._file.flush()  # labels are read back while the spool is still open
        return location

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def holds_pixels(location: object) -> bool:
    """Return whether a location is a row of an array, and not an image file."""
    return isinstance(location, ByteRange) and bool(location.shape)


def full_path(file: SourceFile) -> str:
    """Return a file's path, which continues into its archive if it is in one."""
    return file.path if isinstance(file, DiskFile) else f"{file.archive}/{file.name}"


def as_path(file: SourceFile, scratch: Path) -> Path:
    """Return a path on disk with the file's content. A member of an archive is copied into `scratch`."""
    if isinstance(file, DiskFile):
        return Path(file.path)
    copy = Path(tempfile.mkdtemp(dir=scratch), Path(file.name).name)
    copy.write_bytes(file.read())
    return copy


def read_json(file: SourceFile, expected_type: Any, what: str) -> Any:
    """Read a JSON file and check its type. `what` describes the file in the error."""
    content = file.read()
    try:
        return msgspec.convert(json.loads(content), expected_type, strict=False, str_keys=True)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{file.describe()} is not {what}: {error}.") from error


def check_size(name: str, size: int, container: str) -> None:
    if size > MAX_MEMBER_BYTES:
        raise BuildCError(f"{name} in {container} is {TOO_LARGE}.")


def _read_at(path: str, offset: int, size: int) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123
        file.seek(offset)
        content = file.read(size)
    if len(content) < size:
        raise BuildCError(f"{path} is cut short, or was changed during the build.")
    return content
