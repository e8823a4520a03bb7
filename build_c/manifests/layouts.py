"""Layouts: which files a block's samples become in one variant, and how they are read back.

To add one, subclass `Layout` and put it into `LAYOUTS`. No other module knows what is inside a shard.
"""

import hashlib
import itertools
import re
import struct
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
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
        try:
            with tarfile.open(path, "r:", encoding="utf-8") as archive:
                entries = (_tar_entry(member, path) for member in archive)
                for key, group in itertools.groupby(entries, key=lambda entry: entry[0]):
                    # Packed, because an evaluation may hold millions of them.
                    yield key, msgspec.msgpack.encode([entry[1:] for entry in group])
        except tarfile.TarError as error:
            raise BuildCError(f"{path} is not a readable tar file: {error}.") from error

    def read(self, path: Path, location: bytes) -> Members:
        members = {}
        with path.open("rb", buffering=0) as file:
            for name, offset, size in msgspec.msgpack.decode(location):
                file.seek(offset)
                members[name] = file.read(size)
        return members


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

    def read(self, path: Path, location: bytes) -> Members:
        return {name.rpartition(".")[2]: content for name, content in super().read(path, location).items()}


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


_MEMBER_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")
_USTAR_HEADER = struct.Struct("124s 12s 12s 8s 356s")  # name, mode and owners; size; time; checksum; the rest


def is_safe_name(key: str, member: str) -> bool:
    """Return whether `<key>.<member>` stays inside a folder on every system. A shard may come from anyone."""
    return all(key.split("/")) and not set(key) & {".", "\\", ":"} and bool(_MEMBER_NAME.fullmatch(member))


def _tar_entry(member: tarfile.TarInfo, path: Path) -> tuple[str, str, int, int]:
    key, _, name = member.name.partition(".")
    if not (member.isfile() and is_safe_name(key, name)):
        raise BuildCError(f"{path} holds the unsafe member {member.name!r}.")
    if member.size > MAX_MEMBER_BYTES:
        raise BuildCError(f"{member.name!r} in {path} is over the limit of 1 GB for an archive member.")
    return key, name, member.offset_data, member.size


@lru_cache(maxsize=512)  # a sample's names are the same in every variant
def _tar_header(key: str, member: str) -> Callable[[int], bytes]:
    """Return a function that gives `tarfile`'s header for any size. `tarfile` is slower than some corruptions."""
    empty = tarfile.TarInfo(f"{key}.{member}").tobuf(tarfile.PAX_FORMAT, "utf-8")  # no time, owner or host
    long_name, own = empty[: -tarfile.BLOCKSIZE], empty[-tarfile.BLOCKSIZE :]
    start, _, time, _, rest = _USTAR_HEADER.unpack(own)
    sum_without_size = sum(start + time + b" " * 8 + rest)  # the checksum counts itself as spaces

    @lru_cache(maxsize=1)  # a label, and a PNG, have the same size in every variant
    def header(size: int) -> bytes:
        digits = b"%011o\0" % size
        checksum = b"%06o\0 " % (sum_without_size + sum(digits))
        return long_name + _USTAR_HEADER.pack(start, digits, time, checksum, rest)

    return header
