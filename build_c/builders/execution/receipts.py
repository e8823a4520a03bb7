"""What unfinished work has on record: what it is building, and a receipt for every finished task."""

import shutil
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from build_c.errors import UsageError
from build_c.files import write_whole
from build_c.manifests.dataset import UNFINISHED_MARKER
from build_c.manifests.manifest import Frozen, Plugin, Settings, Shard, Skipped
from build_c.variants import Variant


class UnfinishedBuild(Frozen, frozen=True):
    """`reproduces` is the digest of the manifest being rebuilt, if any."""

    data_version: int
    settings: Settings
    variants: tuple[Variant, ...]
    samples: int
    listing: str
    classes: tuple[str, ...]
    reproduces: str | None


class Receipt(Frozen, frozen=True):
    """What a task read (`samples`, the digest of their `pixels`, the `skipped`) and what it made."""

    block: int
    samples: int
    pixels: str
    skipped: tuple[Skipped, ...]
    shards: tuple[Shard, ...]


@dataclass(frozen=True)
class ReceiptFolder:
    """It lies in `work`, a job's own folder."""

    work: Path

    @property
    def _marker(self) -> Path:
        return self.work / Path(UNFINISHED_MARKER).name

    @property
    def _folder(self) -> Path:
        return self.work / "receipts"

    def unfinished(self) -> UnfinishedBuild | None:
        if not self._marker.exists():
            return None
        try:
            return msgspec.json.decode(self._marker.read_bytes(), type=UnfinishedBuild)
        except msgspec.DecodeError:
            raise UsageError(
                f"{self.work.parent} holds an unfinished pull or another version's build; "
                "finish that, or choose another --out."
            ) from None

    def receipts(self) -> list[Receipt]:
        return [msgspec.json.decode(path.read_bytes(), type=Receipt) for path in self._folder.glob("*.json")]

    def is_empty(self) -> bool:
        return not any(self._folder.glob("*.json"))

    def begin(self, build: UnfinishedBuild) -> None:
        if not self._marker.exists():
            shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(exist_ok=True)
        write_whole(self._marker, msgspec.json.encode(build))

    def record(self, receipt: Receipt) -> None:
        write_whole(self._folder / f"{receipt.block}-{uuid.uuid4().hex}.json", msgspec.json.encode(receipt))

    def give_up(self) -> None:
        """After a failure, stop asking for the variants that are not whole, so that a rerun may leave one out."""
        if build := self.unfinished():
            shards = {shard for receipt in self.receipts() for shard in receipt.shards}
            made, blocks = Counter(shard.variant for shard in shards), build.samples / build.settings.shard_size
            whole = tuple(variant for variant in build.variants if made[variant] >= blocks)
            self.begin(replace(build, variants=whole))

    def forget(self, plugin: Plugin) -> set[Variant]:
        """Take a plugin and its shards off the record, and give the variants that they belonged to."""
        variants: set[Variant] = set()
        for path in list(self._folder.glob("*.json")):
            receipt = msgspec.json.decode(path.read_bytes(), type=Receipt)
            variants.update(shard.variant for shard in receipt.shards if plugin.makes(shard.variant))
            kept = tuple(shard for shard in receipt.shards if shard.variant not in variants)
            write_whole(path, msgspec.json.encode(replace(receipt, shards=kept)))
        if build := self.unfinished():
            others = tuple(other for other in build.settings.plugins if other != plugin)
            self.begin(replace(build, settings=replace(build.settings, plugins=others)))
        return variants

    def end(self) -> None:
        self._marker.unlink(missing_ok=True)
