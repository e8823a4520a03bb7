"""Where a task's variants go. Every shard is hashed whatever the sink, so each yields the same manifest."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from build_c.files import naming
from build_c.manifests.manifest import Shard
from build_c.variants import Variant

Members = dict[str, bytes]
Handed = tuple[int, Variant, str, Members]  # block, variant, key and members

_PARCEL_BYTES = 4_000_000
_MOST_PARCELS_WAITING = 3


class Sink:
    """This one keeps nothing but the hashes. `folder` is the running task's own, and goes when the task ends."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def take_bytes(self, path: str, content: bytes) -> None:
        """The next stretch of the shard `path`."""

    def take_sample(self, variant: Variant, key: str, images: Members, carried: Members) -> None:
        """One sample in one variant, with its members apart."""

    def finish(self, shards: Sequence[Shard]) -> None:
        """The shards are whole, and as expected."""


class ShardFiles(Sink):
    """A shard gets its name under `root` only when it is whole.

    A file is open only while it is written to: a task writes some hundred shards, whatever the limit on open files.
    """

    def __init__(self, root: Path, folder: Path) -> None:
        super().__init__(folder)
        self._root = root

    def take_bytes(self, path: str, content: bytes) -> None:
        with naming(self._root / path), self._unfinished(path).open("ab") as file:
            file.write(content)

    def finish(self, shards: Sequence[Shard]) -> None:
        for shard in shards:
            (self._root / shard.path).parent.mkdir(parents=True, exist_ok=True)
            self._unfinished(shard.path).replace(self._root / shard.path)

    def _unfinished(self, path: str) -> Path:
        return self.folder / f"{path.replace('/', '.')}.part"


class Handover(Sink):
    """Passes the samples to a reader in the main process, and waits while that is behind.

    The queue is a few small files in the task's folder, which works alike in a pool and on a cluster.
    """

    def __init__(self, block: int, folder: Path) -> None:
        super().__init__(folder)
        self._block, self._parcel, self._size, self._sent = block, list[Handed](), 0, 0

    def take_sample(self, variant: Variant, key: str, images: Members, carried: Members) -> None:
        self._parcel.append((self._block, variant, key, members := images | carried))
        self._size += sum(map(len, members.values()))
        if self._size >= _PARCEL_BYTES:
            self._send(_MOST_PARCELS_WAITING)

    def finish(self, shards: Sequence[Shard]) -> None:
        self._send(0)

    def _send(self, most_waiting: int) -> None:
        with naming(unfinished := self.folder / "parcel.part"):
            unfinished.write_bytes(msgspec.msgpack.encode(self._parcel))
        unfinished.replace(self.folder / f"{self._sent:09}.parcel")
        self._parcel, self._size, self._sent = [], 0, self._sent + 1
        while (self.folder / f"{self._sent - 1 - most_waiting:09}.parcel").exists():
            time.sleep(0.02)


def handed_over(scratch: Path) -> Iterator[Handed]:
    """The samples of each running task's oldest parcel."""
    for folder in list(scratch.iterdir()):
        content = None
        with suppress(FileNotFoundError):  # its task has just ended
            if oldest := min(folder.glob("*.parcel"), default=None):
                content = oldest.read_bytes()
                oldest.unlink()
        if content:
            yield from msgspec.msgpack.decode(content, type=list[Handed])
