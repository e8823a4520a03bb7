"""A dataset in a folder: its manifest, and which of the manifest's variants this copy holds."""

import hashlib
import itertools
import json
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import msgspec

from build_c.errors import BuildCError, UsageError, some_of, unknown_name
from build_c.files import SYSTEM_FILES, locked, write_atomic
from build_c.manifests.layouts import LAYOUTS, Layout, StoredFile, StoredSample
from build_c.manifests.manifest import DEFAULT_LAYOUT, MANIFEST_NAME, Manifest, Settings, Shard, read_manifest
from build_c.manifests.shards import ShardReader
from build_c.variants import CLEAN, Variant, by_corruption, stored_name

CHECKSUMS_NAME = "SHA256SUMS"
SELECTION_NAME = "selection.json"  # only in a partial copy
WORK_FOLDER = ".build-c"  # the files of a running or interrupted job
UNFINISHED_MARKER = f"{WORK_FOLDER}/job.json"


@dataclass(frozen=True)
class Dataset:
    """A dataset's folder. A partial copy has the whole manifest, and so the same digest, but fewer `variants`."""

    root: Path
    manifest: Manifest
    variants: tuple[Variant, ...]
    address: str = ""  # if it is in a repository or a bucket. `root` then holds at most some of its files

    @property
    def location(self) -> str:
        """Where it is, for messages."""
        return self.address or str(self.root)

    @property
    def layout(self) -> Layout:
        return layout_of(self.manifest.settings)

    @property
    def is_partial_copy(self) -> bool:
        return len(self.variants) < len(self.shards_by_variant)

    @property
    def is_manifest_only(self) -> bool:
        return not self.variants

    def require_shards(self) -> None:
        """Refuse a dataset whose samples cannot be read here, variant by variant."""
        if self.is_manifest_only:
            raise UsageError(
                f"{self.location} holds a manifest but no images; "
                f"rebuild them with `build-c reproduce {shlex.quote(self.location)} --source SOURCE --out DIR`."
            )
        self.manifest.settings.kind.require_variants()

    @cached_property
    def shards_by_variant(self) -> dict[Variant, list[Shard]]:
        grouped = defaultdict(list)
        for shard in self.manifest.shards:
            grouped[shard.variant].append(shard)
        return dict(grouped)

    @property
    def shards(self) -> list[Shard]:
        """The shards that this copy holds."""
        return [shard for variant in self.variants for shard in self.shards_by_variant[variant]]

    @property
    def variants_by_corruption(self) -> dict[str, list[Variant]]:
        return by_corruption(self.variants)

    def size(self, variant: Variant) -> int:
        return sum(shard.total_size for shard in self.shards_by_variant[variant])

    def files(self) -> Iterator[StoredFile]:
        """Yield the files of all shards that this copy holds. A shard comes after the files that it lists."""
        return shard_files(self.root, self.shards, self.layout)

    def reader(self, shard: Shard) -> ShardReader:
        return ShardReader(self.root, shard, self.layout)

    def samples(self, variant: Variant) -> Iterator[StoredSample]:
        """Yield a variant's samples in order. Each shard is verified before it is read."""
        for shard in self.shards_by_variant[variant]:
            yield from self.reader(shard)

    def first_sample(self, variant: Variant) -> StoredSample:
        """Return a variant's first sample quickly, without verifying its shard."""
        path = self.root / self.shards_by_variant[variant][0].path
        key, location = next(self.layout.index(path))
        return StoredSample(key, self.layout.read(path, location))

    def checksums(self, manifest_bytes: bytes) -> bytes:
        """Return the content of SHA256SUMS."""
        lines = [f"{shard.sha256}  {shard.path}\n" for shard in self.shards]
        lines.append(f"{hashlib.sha256(manifest_bytes).hexdigest()}  {MANIFEST_NAME}\n")
        return "".join(lines).encode()

    def selection(self) -> bytes:
        """Return the content of a partial copy's selection.json."""
        return json.dumps(list(map(str, self.variants))).encode()

    def write_manifest(self) -> None:
        """Write a source's empty folders, the selection, SHA256SUMS and, last, the manifest."""
        copy = self.manifest.source.copy
        for variant, folder in itertools.product(self.variants, copy.empty_folders if copy else ()):
            (self.root / f"data/{variant}/{folder}").mkdir(parents=True, exist_ok=True)
        if self.is_partial_copy:
            write_atomic(self.root / SELECTION_NAME, self.selection())
        else:
            (self.root / SELECTION_NAME).unlink(missing_ok=True)
        content = self.manifest.encode()
        write_atomic(self.root / CHECKSUMS_NAME, self.checksums(content))
        write_atomic(self.root / MANIFEST_NAME, content)


def shard_files(root: Path, shards: Iterable[Shard], layout: Layout) -> Iterator[StoredFile]:
    for shard in shards:
        yield from layout.other_files(root / shard.path)
        yield StoredFile(shard.path, shard.size, shard.sha256)


def layout_of(settings: Settings) -> Layout:
    name = settings.layout or DEFAULT_LAYOUT
    if name not in LAYOUTS:
        raise BuildCError(f"This build-c does not know the dataset's layout {name!r}; upgrade it, or register that.")
    return LAYOUTS[name]


def find_variant(held: Iterable[Variant], corruption: str, severity: int | None) -> Variant:
    """Return the variant that a user named. The severity may be left out if there is only one."""
    name, grouped = stored_name(corruption), by_corruption(held)
    named = grouped.get(name)
    if not named and name == CLEAN.corruption:
        raise UsageError("This release has no clean images; pack it again with --clean and the original set.")
    if not named:
        raise unknown_name("corruption in this dataset,", corruption, grouped)
    if name == CLEAN.corruption or (severity is None and len(named) == 1):
        return named[0]
    for variant in named:
        if variant.severity == severity:
            return variant
    levels = some_of([str(variant.severity) for variant in named])
    raise UsageError(f"This dataset holds {name} at severity {levels}, not {severity!r}.")


def open_dataset(folder: str | PathLike[str], *, check_digest: bool = True) -> Dataset:
    """Read the manifest in a folder. No shard is touched."""
    root = Path(folder).expanduser()
    if root.name == MANIFEST_NAME and root.is_file():
        root = root.parent
    if not root.is_dir():
        raise UsageError(f"There is no folder {root}.")
    if not (root / MANIFEST_NAME).is_file():
        if (root / WORK_FOLDER).exists():
            raise BuildCError(f"{root} is unfinished; run the command that started it again to resume.")
        raise BuildCError(f"{root} has no {MANIFEST_NAME}, so it is not a whole build-c dataset.")
    manifest = read_manifest(root / MANIFEST_NAME, check_digest=check_digest)
    return Dataset(root, manifest, _held_variants(root / SELECTION_NAME, manifest))


def _held_variants(selection: Path, manifest: Manifest) -> tuple[Variant, ...]:
    if not selection.exists():
        return manifest.variants
    try:
        names = msgspec.json.decode(selection.read_bytes(), type=set[str])
    except msgspec.DecodeError as error:
        raise BuildCError(f"{selection} is damaged: {error}.") from error
    held = tuple(variant for variant in manifest.variants if str(variant) in names)
    if len(held) != len(names) or (held and CLEAN in manifest.variants and CLEAN not in held):
        raise BuildCError(f"{selection} does not belong to the manifest beside it.")
    return held


@contextmanager
def lock_dataset(root: Path) -> Iterator[Path]:
    """Lock a folder for writing, and yield its work folder. A folder that holds something else is refused.

    On leaving, the work folder is removed unless it has the marker of an unfinished job. Folders that were made
    here are removed if they are empty.
    """
    if root.exists() and not root.is_dir():
        raise UsageError(f"--out {root} is a file, not a folder.")
    names = {path.name for path in root.iterdir()} - SYSTEM_FILES if root.exists() else set()
    if names - {WORK_FOLDER} and MANIFEST_NAME not in names and not (root / UNFINISHED_MARKER).exists():
        raise UsageError(f"{root} already holds something else; choose an empty or new folder for --out.")
    new_folders = [folder for folder in (root, *root.parents) if not folder.exists()]
    work = root / WORK_FOLDER
    work.mkdir(parents=True, exist_ok=True)
    try:
        with locked(work / "lock", root):
            try:
                yield work
            finally:
                if not (root / UNFINISHED_MARKER).exists():
                    shutil.rmtree(work, ignore_errors=True)
    finally:
        with suppress(OSError):
            if work.exists():  # Windows and NFS could not remove it while the lock file was open
                work.rmdir()
            for folder in new_folders:
                folder.rmdir()
