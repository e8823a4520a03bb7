"""Where a task's variants go. Every shard is hashed whatever the sink, so each yields the same manifest."""

from collections.abc import Sequence
from pathlib import Path

from build_c.builders.execution.maker import Made
from build_c.files import naming
from build_c.manifests.manifest import Shard
from build_c.variants import Variant

Members = dict[str, bytes]


class Sink:
    """This one keeps nothing but the hashes. `folder` is the running task's own, and goes when the task ends."""

    wants_decoded = False

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def take_bytes(self, path: str, content: bytes) -> None:
        """The next stretch of the shard `path`."""

    def take_sample(self, variant: Variant, key: str, made: Made, carried: Members) -> None:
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
