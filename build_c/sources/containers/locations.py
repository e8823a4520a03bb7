"""Where an image can lie, and how its bytes are fetched with one open and one seek."""

import os
import struct
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple, Self

from build_c.errors import BuildCError
from build_c.manifests.shards import MAX_MEMBER_BYTES

TOO_LARGE = f"over the limit of {MAX_MEMBER_BYTES // 10**9} GB for one file"
DAMAGED = "cut or damaged"


class UnreadableImage(BuildCError):
    """`reason` is a fixed phrase, the same on every machine, because a manifest records it."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}."


class File(NamedTuple):
    path: str

    def describe(self) -> str:
        return self.path

    def read(self) -> bytes:
        with open(self.path, "rb") as file:  # noqa: PTH123 (a Path costs as much as reading a small file)
            if os.fstat(file.fileno()).st_size > MAX_MEMBER_BYTES:
                raise UnreadableImage(self.path, TOO_LARGE)
            return file.read()


class Span(NamedTuple):
    """A stretch of a tar or a spool. With a `shape` it holds bare pixels instead of an image file."""

    path: str
    offset: int
    size: int
    name: str
    archive: str
    shape: tuple[int, ...] | None = None

    def describe(self) -> str:
        return f"{self.name} in {self.archive}"

    def read(self) -> bytes:
        return _read_at(self.path, self.offset, self.size)


class Zipped(NamedTuple):
    """A zip member, with all that its directory entry says, so that no worker reads the directory."""

    path: str
    header: int
    packed_size: int
    size: int
    deflated: bool
    crc: int
    name: str

    @property
    def archive(self) -> str:
        return self.path

    def describe(self) -> str:
        return f"{self.name} in {self.path}"

    def read(self) -> bytes:
        name_length, extra_length = struct.unpack("<2H", _read_at(self.path, self.header + 26, 4))
        content = _read_at(self.path, self.header + 30 + name_length + extra_length, self.packed_size)
        try:
            content = zlib.decompressobj(-15).decompress(content, self.size + 1) if self.deflated else content
        except zlib.error as error:
            raise UnreadableImage(self.describe(), DAMAGED) from error
        if len(content) != self.size or zlib.crc32(content) != self.crc:
            raise UnreadableImage(self.describe(), DAMAGED)
        return content


Stored = File | Span | Zipped


class Annotated(NamedTuple):
    """An image whose boxes or masks say how wide and high it is. Where that leaves EXIF open, `turn` decides."""

    image: Stored
    size: tuple[int, int] | None
    turn: bool | None = None

    @property
    def path(self) -> str:
        return self.image.path

    def describe(self) -> str:
        return self.image.describe()

    def read(self) -> bytes:
        return self.image.read()


def holds_pixels(location: object) -> bool:
    """Whether it is a row of an array, and no image file."""
    return isinstance(location, Span) and bool(location.shape)


class Found(NamedTuple):
    """An image before it has a key. `name` ends in an extension; `label` is what the source itself says."""

    name: str
    location: Stored
    label: int | str | None = None
    extras: tuple[tuple[str, Stored], ...] = ()


class Spool:
    """A scratch file that gives random access to what a source offers only as a stream."""

    def __init__(self, scratch: Path) -> None:
        descriptor, self.path = tempfile.mkstemp(".spool", "source-", scratch.absolute())
        self._file = os.fdopen(descriptor, "wb")
        Path(self.path).chmod(scratch.stat().st_mode & 0o666)  # a cluster's workers may be other users

    def add(self, content: bytes, name: str, archive: str, shape: tuple[int, ...] | None = None) -> Span:
        span = Span(self.path, self._file.tell(), len(content), name, archive, shape)
        self._file.write(content)
        self._file.flush()  # a label is read back while the spool is still open
        return span

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


def as_path(file: Stored, scratch: Path) -> Path:
    """For what reads only whole files."""
    if isinstance(file, File):
        return Path(file.path)
    copy = Path(tempfile.mkdtemp(dir=scratch), Path(file.name).name)
    copy.write_bytes(file.read())
    return copy


def _read_at(path: str, offset: int, size: int) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123
        file.seek(offset)
        content = file.read(size)
    if len(content) < size:
        raise BuildCError(f"{path} is cut short, or was changed during the build.")
    return content
