"""Where each image of each variant lies. It is kept on disk, because ImageNet-C has 4.75 million."""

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
from build_c.sources.containers.locations import DAMAGED, File, Span, Stored, UnreadableImage, Zipped
from build_c.sources.listing import Location, Sample
from build_c.variants import CLEAN, Variant

_BATCH = 20_000
_SIGNATURE, _END = b"\xff\xd8", b"\xff\xd9"


@dataclass(frozen=True)
class Place:
    """One copy of a variant: a folder, or a folder within `archive`, whose bytes lie in the file `path`."""

    number: int
    folder: str
    archive: str | None = None
    path: str = ""

    def __str__(self) -> str:
        return f"{self.folder} in {self.archive}" if self.archive else self.folder


class IndexWriter:
    """`images` numbers each `<class>/<file name>` that any variant has."""

    def __init__(self, scratch: Path) -> None:
        self.path = str(Path(tempfile.mkdtemp(dir=scratch), "index").absolute())
        Path(self.path).parent.chmod(scratch.stat().st_mode & 0o777)  # a cluster's workers may be other users
        self.images: dict[str, int] = {}
        self._rows: list[tuple[int, ...]] = []
        self._database = sqlite3.connect(self.path)
        self._database.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            CREATE TABLE files (place, image, start, size, packed, deflated, crc, PRIMARY KEY (place, image))
            WITHOUT ROWID;
            CREATE TABLE images (key PRIMARY KEY, image, name) WITHOUT ROWID;"""
        )

    def add(self, place: Place, name: str, file: Stored) -> None:
        where = (0, 0, -1, 0, 0)
        if isinstance(file, Zipped):
            where = file.header, file.size, file.packed_size, file.deflated, file.crc
        elif isinstance(file, Span):
            where = file.offset, file.size, -1, 0, 0
        self._rows.append((place.number, self.images.setdefault(name, len(self.images)), *where))
        if len(self._rows) >= _BATCH:
            self._flush()

    def held_by(self, place: Place) -> set[int]:
        self._flush()
        return {row[0] for row in self._database.execute("SELECT image FROM files WHERE place = ?", (place.number,))}

    def finish(self, keys: dict[str, str]) -> None:
        """`keys` gives the key of each image that is kept."""
        rows = ((key, self.images[name], os.fsencode(name)) for name, key in keys.items())
        self._database.executemany("INSERT INTO images VALUES (?, ?, ?)", rows)
        self._database.commit()

    def close(self) -> None:
        self._database.close()

    def _flush(self) -> None:
        # As when a tar is unpacked, a later member replaces an earlier one of its name.
        self._database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", self._rows)
        self._rows = []


@dataclass(frozen=True)
class ReleasedImages:
    """Every image must have the width and height of `size`, if that is given."""

    index: str
    places: dict[Variant, Place]
    clean_is_source: bool = False
    size: tuple[int, int] | None = None

    @property
    def variants(self) -> tuple[Variant, ...]:
        return (CLEAN, *self.places) if self.clean_is_source else tuple(self.places)

    @property
    def archives(self) -> tuple[str, ...]:
        return tuple(sorted({place.archive for place in self.places.values() if place.archive}))

    def locate(self, variant: Variant, sample: Sample) -> Location:
        if variant == CLEAN and self.clean_is_source:
            return sample.location
        if variant not in self.places:
            raise BuildCError(f"The source lacks {variant}.")
        return next(self.locations(self.places[variant], [sample.key]))

    def locations(self, place: Place, keys: list[str]) -> Iterator[Stored]:
        database = _reader(self.index, os.getpid(), threading.get_ident())
        query = "SELECT name, start, size, packed, deflated, crc FROM images JOIN files USING (image) "
        for key in keys:
            with closing(database.execute(query + "WHERE key = ? AND place = ?", (key, place.number))) as found:
                name, start, size, packed, deflated, crc = found.fetchone()
            name = f"{place.folder}/{os.fsdecode(name)}"
            if place.archive is None:
                yield File(name)
            elif packed < 0:
                yield Span(place.path, start, size, name, place.archive)
            else:
                yield Zipped(place.path, start, packed, size, bool(deflated), crc, name)

    def checked_bytes(self, location: Location) -> bytes:
        """Decoding millions of files would take far longer than copying them, so only their two ends are checked."""
        content = location.read()
        if not content.startswith(_SIGNATURE):
            raise UnreadableImage(location.describe(), "not a JPEG file" if content else "empty file")
        if _END not in content[-64:]:
            raise UnreadableImage(location.describe(), DAMAGED)
        if self.size and (size := jpeg_size(content)) != self.size:
            other = f"{size[0]}×{size[1]} pixels instead of {self.size[0]}×{self.size[1]}" if size else DAMAGED
            raise UnreadableImage(location.describe(), other)
        return content


def jpeg_size(content: bytes) -> tuple[int, int] | None:
    """From the header alone; None if that is damaged."""
    try:
        return JpegImageFile(io.BytesIO(content)).size
    except (OSError, SyntaxError, ValueError):
        return None


@lru_cache(maxsize=4)
def _reader(path: str, process: int, thread: int) -> sqlite3.Connection:
    """A connection serves one thread of one process. `immutable` takes no lock, which suits a network file system."""
    return sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True, check_same_thread=False)
