"""Destinations: where a build's finished files go, and how a rerun learns what is there."""

import errno
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec

from build_c.cards import refresh_card
from build_c.checkpoint import Checkpoints
from build_c.console import format_size, log
from build_c.errors import BuildCError, UsageError, some_of
from build_c.files import remove_file, write_atomic
from build_c.manifests.dataset import UNFINISHED_MARKER, WORK_FOLDER, Dataset, lock_dataset, open_dataset
from build_c.manifests.layouts import Layout, find_layout
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, Record, Shard
from build_c.manifests.shards import ShardReader, find_damage
from build_c.manifests.verification import manifest_problems
from build_c.variants import Variant

if TYPE_CHECKING:
    from build_c.builders.plan import Plan


class Receiver(Protocol):
    """What a task gives its finished files to. Workers get it by pickle."""

    @property
    def root(self) -> Path: ...

    def put(self, file: Path, path: str) -> None:
        """Take a finished local file, as `path` in the dataset. The same path may come twice."""


@dataclass(frozen=True)
class Destination(ABC):
    """A place for a dataset. A build calls these methods in this order."""

    root: Path  # the local folder that it works in
    stores_shards = True
    needs_shared_folder = True  # a cluster's workers must see `root`
    holds_workers_back = False  # files wait under `root` for `collect`, so only a few tasks may be ahead of it

    @property
    def name(self) -> str:
        return str(self.root)

    @abstractmethod
    def opened(self) -> AbstractContextManager[Path]:
        """Lock the destination, and yield a local folder for temporary files."""

    @abstractmethod
    def dataset(self) -> Dataset | None:
        """Return the finished dataset that is there already, if any."""

    @abstractmethod
    def checkpoints(self) -> Checkpoints:
        """Return the checkpoints of an unfinished build."""

    def check(self, plan: "Plan") -> None:  # noqa: B027
        """Refuse a plan whose dataset must not go here."""

    @abstractmethod
    def whole_shards(self, shards: Sequence[Shard], layout: Layout) -> list[Shard]:
        """Return those of the known shards that need not be made again."""

    @abstractmethod
    def begin(self, paths: Collection[str], layout: Layout, size: int) -> None:
        """Prepare for these shards, of about `size` bytes together. Refuse if they will not fit."""

    @abstractmethod
    def receiver(self) -> Receiver:
        """Return what takes the tasks' files."""

    def collect(self, shards: Sequence[Shard]) -> None:  # noqa: B027
        """Go on with the shards of a task whose checkpoint has been saved."""

    @abstractmethod
    def publish(self, manifest: Manifest, variants: tuple[Variant, ...]) -> Dataset:
        """Write the card and, last, the manifest. Then forget the checkpoints."""


class _Unfinished(Record, frozen=True):
    """The marker of an unfinished build. It lists every shard that the build's runs may have written."""

    shards: dict[str, str]  # the name of each one's layout, by path


class Folder(Destination):
    """A local folder. A file gets its name there only when it is whole."""

    @contextmanager
    def opened(self) -> Iterator[Path]:
        with lock_dataset(self.root) as work:
            self._begun_shards()  # it refuses another kind of unfinished job
            try:
                yield work
            except BaseException as error:
                if not self.checkpoints().names():  # a run that finished nothing leaves nothing
                    with suppress(OSError, BuildCError):
                        self._end(self.dataset())
                elif not isinstance(error, Exception):
                    log.info("Stopped. Finished shards are kept; run the same command again to resume.")
                if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise BuildCError(
                        f"The disk or quota under {self.root} is full: {error.filename or 'a file'} could not be "
                        "written. Free some space, then run the same command again to resume."
                    ) from error
                raise

    def dataset(self) -> Dataset | None:
        if not (self.root / MANIFEST_NAME).exists():
            return None
        try:
            return open_dataset(self.root)
        except BuildCError as error:
            raise BuildCError(f"{error.message} Nothing was changed; restore it, or choose another --out.") from None

    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.root / WORK_FOLDER / "checkpoints")

    def whole_shards(self, shards: Sequence[Shard], layout: Layout) -> list[Shard]:
        damaged = find_damage([ShardReader(self.root, shard, layout) for shard in shards])
        if broken := [shard.path for shard in damaged if (self.root / shard.path).exists()]:
            log.info(f"Repairing {some_of(broken)}.")
        return [shard for shard in shards if shard not in damaged]

    def begin(self, paths: Collection[str], layout: Layout, size: int) -> None:
        free = shutil.disk_usage(self.root).free
        if size > free:
            raise BuildCError(
                f"This build needs about {format_size(size)}, but {self.root} has {format_size(free)} free; "
                "free some space, choose another --out, or ask for fewer images or variants."
            )
        marker = _Unfinished(self._begun_shards() | dict.fromkeys(paths, layout.name))
        write_atomic(self.root / UNFINISHED_MARKER, msgspec.json.encode(marker))

    def receiver(self) -> Receiver:
        return self

    def put(self, file: Path, path: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.replace(self.root / path)

    def publish(self, manifest: Manifest, variants: tuple[Variant, ...]) -> Dataset:
        dataset, earlier = Dataset(self.root, manifest, variants if self.stores_shards else ()), self.dataset()
        refresh_card(dataset, earlier)
        if dataset != earlier or manifest_problems(dataset):
            dataset.write_manifest()
        self._end(dataset)
        return dataset

    def _begun_shards(self) -> dict[str, str]:
        marker = self.root / UNFINISHED_MARKER
        if not marker.exists():
            return {}
        try:
            return msgspec.json.decode(marker.read_bytes(), type=_Unfinished).shards
        except msgspec.DecodeError:
            raise UsageError(
                f"{self.root} holds an unfinished pull, or an unfinished build of another version; "
                "finish that, or choose another --out."
            ) from None

    def _end(self, dataset: Dataset | None) -> None:
        """Remove what the build wrote but the dataset does not hold, and last the marker."""
        kept = {shard.path for shard in dataset.shards} if dataset else set()
        begun = self._begun_shards()
        if unused := [path for path in begun if path not in kept and (self.root / path).is_file()]:
            log.info(f"Removing the unfinished {some_of(unused, 3)}.")
        for path in unused:
            others = find_layout(begun[path]).other_files(self.root / path)
            for each in (*(file.path for file in others), path):
                remove_file(self.root, each)
        for temporary in self.root.glob(".*.part"):
            temporary.unlink()
        self.checkpoints().clear()
        (self.root / UNFINISHED_MARKER).unlink(missing_ok=True)


class HashOnly(Folder):
    """A local folder that gets the card and the manifest. The shards are hashed, but not stored."""

    stores_shards = False

    @contextmanager
    def opened(self) -> Iterator[Path]:
        with super().opened() as work:
            if (self.root / "data").exists():
                raise UsageError(
                    f"{self.root} holds shards; choose another --out, or publish its manifest with "
                    "`build-c push --manifest-only`."
                )
            yield work

    def whole_shards(self, shards: Sequence[Shard], layout: Layout) -> list[Shard]:
        return list(shards)
