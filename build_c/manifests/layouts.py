"""Layouts: which files a block's samples become in one variant, and how they are read back.

To add one, subclass `Layout` and put it into `LAYOUTS`. No other module knows what is inside a shard.
"""

import hashlib
import itertools
import re
import struct
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import msgspec

from build_c.errors import BuildCError, UsageError, unknown_name
from build_c.manifests.manifest import COPY_LAYOUTS, DEFAULT_LAYOUT, Count, FilePath, Record, Sha256, default_shard_path
from build_c.variants import Step, Variant

MAX_MEMBER_BYTES = 1_000_000_000

Members = dict[str, bytes]  # a sample's files, by what follows `<key>.` in their names: `jpg`, `00.jpg`, `cls`, `json`


class StoredSample(NamedTuple):
    """A sample as it is stored.

    Attributes:
        key: Its name, such as `n01440764/ILSVRC2012_val_00000293`. It has no dot.
        members: Its files as bytes, by name: any number of images (`jpg`, `left.png`) and labels (`cls`, `json`).
    """

    key: str
    members: Members

    @property
    def label(self) -> int | None:
        return int(self.members["cls"]) if "cls" in self.members else None


class StoredFile(Record, frozen=True, array_like=True, omit_defaults=True):
    """A file of a dataset, by its path in the dataset's folder."""

    path: FilePath
    size: Count
    sha256: Sha256
    content: Sha256 | None = None  # its `content_digest`, if a library decides its bytes


def files_digest(files: Iterable[StoredFile]) -> str:
    """Hash the paths and the content of a shard's other files."""
    lines = (f"{file.path}\0{file.content or ''}\0{'' if file.content else file.sha256}\0" for file in files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


class ShardOutput(Protocol):
    """What a layout writes one shard to. The bytes are hashed, and go to a folder or another destination.

    Attributes:
        variant: The shard's corruption and severity.
        block: The shard's number within its variant.
    """

    variant: Variant
    block: int

    def write(self, content: bytes) -> None:
        """Append bytes to the shard."""


class Layout(ABC):
    """A way to store samples. The same samples must give the same bytes on every machine.

    Attributes:
        name: What suites, manifests and `build(layout=…)` call it.
        extension: The file extension of its shards.
    """

    name: str
    extension: str
    has_other_files = False

    def shard_path(self, variant: Variant, block: int) -> str:
        """Return a shard's path in the dataset's folder. It must start with `data/`."""
        return default_shard_path(variant, block, self.extension)

    @abstractmethod
    def writer(self, output: ShardOutput) -> AbstractContextManager[Callable[[StoredSample], object]]:
        """Return a context manager that writes one shard. It yields a function that adds a sample."""

    @abstractmethod
    def index(self, path: Path) -> Iterator[tuple[str, Any]]:
        """Yield each sample's key and location, in order. A location is a small value, such as an offset."""

    @abstractmethod
    def read(self, path: Path, location: Any) -> Members:
        """Read the sample at a location that `index` gave."""

    def read_many(self, path: Path, locations: Sequence[Any]) -> list[Members]:
        """Read some neighbouring samples. A layout needs its own method only if that is faster."""
        return [self.read(path, location) for location in locations]

    def other_files(self, path: Path) -> list[StoredFile]:
        """Return the files that a shard lists. Only the layouts of `build-c corrupt` have any."""
        return []


class WebDataset(Layout):
    """Tar files in which a sample's members follow each other, as `<key>.jpg`, `<key>.cls` and so on."""

    name = DEFAULT_LAYOUT
    extension = "tar"

    @contextmanager
    def writer(self, output: ShardOutput) -> Iterator[Callable[[StoredSample], None]]:
        def add(sample: StoredSample) -> None:
            parts: list[bytes] = []
            for name, content in sample.members.items():
                size = len(content)
                parts += _tar_header(sample.key, name)(size), content, bytes(-size % tarfile.BLOCKSIZE)
            output.write(b"".join(parts))

        yield add
        output.write(bytes(2 * tarfile.BLOCKSIZE))

    def index(self, path: Path) -> Iterator[tuple[str, bytes]]:
        for key, entries in itertools.groupby(_tar_entries(path), key=itemgetter(0)):
            # Packed, because an evaluation may hold millions of them.
            yield key, msgspec.msgpack.encode([entry for _, entry in entries])

    def read(self, path: Path, location: bytes) -> Members:
        return self.read_many(path, [location])[0]

    def read_many(self, path: Path, locations: Sequence[bytes]) -> list[Members]:
        samples = [msgspec.msgpack.decode(location) for location in locations]
        (_, start, _), (_, last, last_size) = samples[0][0], samples[-1][-1]
        with path.open("rb") as file:
            file.seek(start)
            content = file.read(last + last_size - start)
        return [{name: content[at - start : at - start + size] for name, at, size in each} for each in samples]


class Serial(WebDataset):
    """A stream's tar files, as CCC's authors laid them out. A sample's name is its number in the shard."""

    name = "serial"
    STORED_NAMES: ClassVar = {"jpg": "input.jpg", "cls": "output.cls"}

    def shard_path(self, variant: Variant, block: int) -> str:
        return f"data/serial_{block:05}.tar"

    @contextmanager
    def writer(self, output: ShardOutput) -> Iterator[Callable[[StoredSample], None]]:
        numbers = itertools.count()
        with super().writer(output) as add:

            def add_renamed(sample: StoredSample) -> None:
                members = {self.STORED_NAMES.get(name, name): content for name, content in sample.members.items()}
                add(StoredSample(f"sample_{next(numbers)}", members))

            yield add_renamed

    def read_many(self, path: Path, locations: Sequence[bytes]) -> list[Members]:
        samples = super().read_many(path, locations)
        return [{name.rpartition(".")[2]: content for name, content in each.items()} for each in samples]


_SERIAL_INFO = re.compile(r"\+\+dir\+\+(.+?)\+\+name\+\+(.+)\.JPEG" + r"\+\+n.\+\+(\w+)\+\+s.\+\+([0-9]+\.[0-9]+)" * 2)


def serial_info(key: str, steps: Iterable[tuple[str, float]]) -> bytes:
    """Return the member `info` of a stream's sample: its source image, and its corruptions with their severities."""
    folder, _, name = key.partition("/")
    corruptions = (f"++n{number}++{each}++s{number}++{severity}" for number, (each, severity) in enumerate(steps, 1))
    return f"++dir++{folder}++name++{name}.JPEG{''.join(corruptions)}".encode()


def read_serial_info(sample: StoredSample) -> tuple[str, list[Step]]:
    """Undo `serial_info`."""
    found = _SERIAL_INFO.fullmatch(sample.members.get("info", b"").decode(errors="replace"))
    if not found:
        raise BuildCError(f"The member `info` of {sample.key!r} does not name a source image and two corruptions.")
    return f"{found[1]}/{found[2]}", [Step(found[3], float(found[4])), Step(found[5], float(found[6]))]


class Index(Record, frozen=True):
    """A shard of a copy."""

    preview: bytes  # a small JPEG of its first image, or nothing. It is outside the digest
    files: list[StoredFile]


class SourceLayout(Layout):
    """The source's own files, under `data/<corruption>/<severity>/`.

    A shard is an index of some of them. So the manifest stays small, however many files there are.
    """

    extension = "json"
    has_other_files = True

    def __init__(self, name: str) -> None:
        self.name = name

    def shard_path(self, variant: Variant, block: int) -> str:
        return f"index/{variant}/{block:05}.json"

    def writer(self, output: ShardOutput) -> AbstractContextManager[Callable[[StoredSample], object]]:
        raise UsageError(f"The layout {self.name} is a source's own, so only `build-c corrupt` writes it.")

    def index(self, path: Path) -> Iterator[tuple[str, None]]:
        """The only sample is the picture for the preview. A copy is read by its own harness."""
        yield "preview", None

    def read(self, path: Path, location: None) -> Members:
        preview = _read_index(path).preview
        return {"jpg": preview} if preview else {}

    def other_files(self, path: Path) -> list[StoredFile]:
        return _read_index(path).files


def _read_index(path: Path) -> Index:
    try:
        index = msgspec.json.decode(path.read_bytes(), type=Index)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BuildCError(f"{path} is damaged: {error}.") from error
    if outside := [file.path for file in index.files if not file.path.startswith("data/")]:
        raise BuildCError(f"{path} lists {outside[0]!r}, which is outside data/.")
    return index


LAYOUTS: dict[str, Layout] = {
    layout.name: layout for layout in [WebDataset(), Serial(), *map(SourceLayout, COPY_LAYOUTS)]
}
_BUILT_IN = frozenset(LAYOUTS)


def register_layout(layout: Layout) -> None:
    """Add a layout, so that this process can build, verify and read datasets with it.

    Args:
        layout: An instance of your subclass of `Layout`. Workers receive it by pickling.

    Example:
        >>> build_c.register_layout(Tsv())
        >>> folder = build_c.build("demo", layout="tsv")
    """
    if layout.name in _BUILT_IN or not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", layout.name):
        raise UsageError(f"A layout cannot be called {layout.name!r}. Use lower-case letters, digits, - and _.")
    LAYOUTS[layout.name] = layout


def find_layout(name: str) -> Layout:
    if name not in LAYOUTS:
        raise unknown_name("layout", name, LAYOUTS)
    return LAYOUTS[name]


_REMEMBERED_MEMBERS = 20_000  # of MNIST-C or CIFAR-C, whose headers are the same in every variant
_SAFE_KEY = re.compile(r"[^./\\:]+(/[^./\\:]+)*")
_MEMBER_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")
_USTAR_HEADER = struct.Struct("100s 24s 12s 12s 8s 356s")  # name; mode and owners; size; time; checksum; the rest
_, _OWNERS, _, _TIME, _, _REST = _USTAR_HEADER.unpack(tarfile.TarInfo().tobuf(tarfile.PAX_FORMAT))  # none of them
_SUM_OF_CONSTANTS = sum(_OWNERS + _TIME + b" " * 8 + _REST)  # the checksum counts itself as spaces


@lru_cache(maxsize=_REMEMBERED_MEMBERS)
def is_safe_name(key: str, member: str) -> bool:
    """Return whether `<key>.<member>` stays inside a folder on every system. A shard may come from anyone."""
    return bool(_SAFE_KEY.fullmatch(key) and _MEMBER_NAME.fullmatch(member))


def _tar_entries(path: Path) -> Iterator[tuple[str, tuple[str, int, int]]]:
    """Yield each member's key, with its name, offset and size. The slow `tarfile` takes over at an odd header."""
    offset, end = 0, path.stat().st_size
    with path.open("rb") as file:
        while plain := _read_plain_header(file.read(tarfile.BLOCKSIZE)):
            start, (key, name, size) = offset + tarfile.BLOCKSIZE, plain
            following = start + size + -size % tarfile.BLOCKSIZE
            if following >= end:
                break
            yield key, (name, start, size)
            offset = file.seek(following)
        file.seek(offset)
        try:
            with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
                yield from (_tar_entry(member, path) for member in archive)
        except tarfile.TarError as error:
            raise BuildCError(f"{path} is not a readable tar file: {error}.") from error


def _tar_entry(member: tarfile.TarInfo, path: Path) -> tuple[str, tuple[str, int, int]]:
    key, _, name = member.name.partition(".")
    if not (member.isfile() and is_safe_name(key, name)):
        raise BuildCError(f"{path} holds the unsafe member {member.name!r}.")
    if member.size > MAX_MEMBER_BYTES:
        raise BuildCError(f"{member.name!r} in {path} is over the limit of 1 GB for an archive member.")
    return key, (name, member.offset_data, member.size)


@lru_cache(maxsize=_REMEMBERED_MEMBERS)
def _read_plain_header(header: bytes) -> tuple[str, str, int] | None:
    """Return the key, name and size, if this is exactly the header that we write for an allowed member in ASCII."""
    if len(header) < tarfile.BLOCKSIZE or not header.isascii():
        return None
    full_name, digits = header[:100].partition(b"\0")[0], header[124:135]
    if digits.strip(b"01234567") or header != _pack_header(full_name, digits + b"\0"):
        return None
    (key, _, name), size = full_name.decode().partition("."), int(digits, 8)
    return (key, name, size) if is_safe_name(key, name) and size <= MAX_MEMBER_BYTES else None


def _pack_header(name: bytes, digits: bytes) -> bytes:
    checksum = b"%06o\0 " % sum(name + digits, _SUM_OF_CONSTANTS)
    return _USTAR_HEADER.pack(name, _OWNERS, digits, _TIME, checksum, _REST)


@lru_cache(maxsize=512)  # a sample's names are the same in every variant
def _tar_header(key: str, member: str) -> Callable[[int], bytes]:
    """Return a function that gives `tarfile`'s header for any size. `tarfile` is slower than some corruptions."""
    empty = tarfile.TarInfo(f"{key}.{member}").tobuf(tarfile.PAX_FORMAT, "utf-8")  # no time, owner or host
    long_name, name = empty[: -tarfile.BLOCKSIZE], empty[-tarfile.BLOCKSIZE :][:100].rstrip(b"\0")

    @lru_cache(maxsize=1)  # a label, and a PNG, have the same size in every variant
    def header(size: int) -> bytes:
        return long_name + _pack_header(name, b"%011o\0" % size)

    return header
