"""What an unfinished build has recorded: its job, and a receipt for every finished task."""

import shutil
import uuid
from pathlib import Path

import msgspec

from build_c.corruptions.variants import Variant
from build_c.errors import UsageError
from build_c.files import write_whole
from build_c.manifests.dataset import UNFINISHED_MARKER, WORK_FOLDER
from build_c.manifests.manifest import MANIFEST_NAME, Frozen, Settings, Shard, Skipped


class Job(Frozen, frozen=True):
    """`reproduces` is the digest of the manifest being rebuilt, if any."""

    data_version: int
    settings: Settings
    variants: tuple[Variant, ...]
    samples: int
    listing: str
    classes: tuple[str, ...]
    reproduces: str | None


class Receipt(Frozen, frozen=True):
    """What a task read (`samples`, the digest of their `pixels`, the `skipped`) and what it wrote."""

    block: int
    samples: int
    pixels: str
    skipped: tuple[Skipped, ...]
    shards: tuple[Shard, ...]


class Journal:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._marker = root / UNFINISHED_MARKER
        self._receipts = root / WORK_FOLDER / "receipts"

    def job(self) -> Job | None:
        if not self._marker.exists():
            return None
        try:
            return msgspec.json.decode(self._marker.read_bytes(), type=Job)
        except msgspec.DecodeError:
            raise UsageError(
                f"{self._root} holds an unfinished pull or another version's build; "
                "finish that, or choose another --out."
            ) from None

    def receipts(self) -> list[Receipt]:
        return [msgspec.json.decode(path.read_bytes(), type=Receipt) for path in self._receipts.glob("*.json")]

    def begin(self, job: Job) -> None:
        if not self._marker.exists():
            shutil.rmtree(self._receipts, ignore_errors=True)
        self._receipts.mkdir(exist_ok=True)
        write_whole(self._marker, msgspec.json.encode(job))

    def record(self, receipt: Receipt) -> None:
        write_whole(self._receipts / f"{receipt.block}-{uuid.uuid4().hex}.json", msgspec.json.encode(receipt))

    def end(self) -> None:
        for leftover in self._root.glob(".*.part"):
            leftover.unlink()
        self._marker.unlink(missing_ok=True)

    def drop_if_fruitless(self) -> None:
        """A first build that finished nothing leaves nothing, so it cannot be in the way of another."""
        if self.job() and not any(self._receipts.glob("*.json")) and not (self._root / MANIFEST_NAME).exists():
            shutil.rmtree(self._root / "data", ignore_errors=True)
            self.end()
