"""An index of where each image of each variant is. It is kept on disk, because ImageNet-C has 4.75 million."""

import io
import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from PIL.JpegImagePlugin import JpegImageFile

from build_c.errors import BuildCError
from build_c.sources.locations import DAMAGED, ByteRange, DiskFile, SourceFile, UnreadableImage, ZipMember
from build_c.sources.samples import Location, Sample
from build_c.variants import CLEAN, Variant

_ROWS_PER_INSERT = 20_000
_NOT_ZIPPED = -1  # in place of a compressed size
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


@dataclass(frozen=True)
class VariantFolder:
    """One copy of a variant: a folder on disk, or one in an `archive` whose bytes are in the file `path`."""

    number: int
    folder: str
    archive: str | None = None
    path: str = ""

    def __str__(self) -> str:
        return f"{self.folder} in {self.archive}" if self.archive else self.folder


class IndexWriter:
    """Writes the index. `images` numbers each `<class>/<file name>` that any variant has."""

    def __init__(self, scratch: Path) -> None:
        self.path = str(Path(tempfile.mkdtemp(dir=scratch), "index").absolute())
        Path(self.path).parent.chmod(scratch.stat().st_mode & 0o777)  # a cluster's workers may be other users
        self.images: dict[str, int] = {}
        self._rows: list[tuple[int, ...]] = []
        self._database = sqlite3.connect(self.path)
        self._database.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE files (folder, image, start, size, compressed, deflated, crc, PRIMARY KEY (folder, image))
            WITHOUT ROWID;
            CREATE TABLE images (key PRIMARY KEY, image, name) WITHOUT ROWID;"""
        )

    def add(self, folder: VariantFolder, name: str, file: SourceFile) -> None:
        where = (0, 0, _NOT_ZIPPED, 0, 0)
        if isinstance(file, ZipMember):
            where = file.header_offset, file.size, file.compressed_size, file.deflated, file.crc
        elif isinstance(file, ByteRange):
            where = file.offset, file.size, _NOT_ZIPPED, 0, 0
        self._rows.append((folder.number, self.images.setdefault(name, len(self.images)), *where))
        if len(self._rows) >= _ROWS_PER_INSERT:
            self._flush()

    def images_in(self, folder: VariantFolder) -> set[int]:
        self._flush()
        return {row[0] for row in self._database.execute("SELECT image FROM files WHERE folder = ?", (folder.number,))}

    def finish(self, keys: dict[str, str]) -> None:
        """Record the key of each image name that is kept."""
        rows = ((key, self.images[name], os.fsencode(name)) for name, key in keys.items())
        self._database.executemany("INSERT INTO images VALUES (?, ?, ?)", rows)
        self._database.commit()

    def close(self) -> None:
        self._database.close()

    def _flush(self) -> None:
        # As when a tar is unpacked, a later member replaces an earlier one of the same name.
        self._database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", self._rows)
        self._rows = []


@dataclass(frozen=True)
class ReleasedImages:
    """Finds files in the index (see `ReleasedFiles`). If `size` is given, every image must have that size."""

    index: str
    folders: dict[Variant, VariantFolder]
    clean_is_source: bool = False
    size: tuple[int, int] | None = None

    @property
    def variants(self) -> tuple[Variant, ...]:
        return (CLEAN, *self.folders) if self.clean_is_source else tuple(self.folders)

    @property
    def archives(self) -> tuple[str, ...]:
        return tuple(sorted({folder.archive for folder in self.folders.values() if folder.archive}))

    def locate(self, variant: Variant, sample: Sample) -> Location:
        if variant == CLEAN and self.clean_is_source:
            return sample.image
        if variant not in self.folders:
            raise BuildCError(f"The source lacks {variant}.")
        return next(self.locations(self.folders[variant], [sample.key]))

    def locations(self, folder: VariantFolder, keys: list[str]) -> Iterator[SourceFile]:
        database = _connection(self.index, os.getpid(), threading.get_ident())
        query = (
            "SELECT name, start, size, compressed, deflated, crc FROM images JOIN files USING (image) "
            "WHERE key = ? AND folder = ?"
        )
        for key in keys:
            with closing(database.execute(query, (key, folder.number))) as cursor:
                name, start, size, compressed, deflated, crc = cursor.fetchone()
            name = f"{folder.folder}/{os.fsdecode(name)}"
            if folder.archive is None:
                yield DiskFile(name)
            elif compressed == _NOT_ZIPPED:
                yield ByteRange(folder.path, start, size, name, folder.archive)
            else:
                yield ZipMember(folder.path, start, compressed, size, bool(deflated), crc, name)

    def checked_bytes(self, location: Location) -> bytes:
        """Check only the two ends of a file. Decoding millions would take far longer than copying them."""
        content = location.read()
        if not content.startswith(_JPEG_START):
            raise UnreadableImage(location.describe(), "not a JPEG file" if content else "empty file")
        if _JPEG_END not in content[-64:]:
            raise UnreadableImage(location.describe(), DAMAGED)
        if self.size and (size := jpeg_size(content)) != self.size:
            reason = f"{size[0]}×{size[1]} pixels instead of {self.size[0]}×{self.size[1]}" if size else DAMAGED
            raise UnreadableImage(location.describe(), reason)
        return content


def jpeg_size(content: bytes) -> tuple[int, int] | None:
    """Read the width and height from the header. Return None if that is damaged."""
    try:
        return JpegImageFile(io.BytesIO(content)).size
    except (OSError, SyntaxError, ValueError):
        return None


@lru_cache(maxsize=4)
def _connection(path: str, process: int, thread: int) -> sqlite3.Connection:
    """A connection serves one thread of one process. `immutable` takes no lock, which suits a network file system."""
    return sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True, check_same_thread=False)
