"""A dataset in a folder: its manifest, and which of the manifest's variants this copy holds."""

import hashlib
import json
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import msgspec

from build_c import checks
from build_c.errors import BuildCError, UsageError, some_of, unknown_name
from build_c.files import write_whole
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, Shard, read_manifest
from build_c.variants import CLEAN, Variant, by_corruption, stored_name

CHECKSUMS_NAME = "SHA256SUMS"
SELECTION_NAME = "selection.json"  # only in a partial copy
WORK_FOLDER = ".build-c"  # scratch space of a running or interrupted job
UNFINISHED_MARKER = f"{WORK_FOLDER}/job.json"


@dataclass(frozen=True)
class Dataset:
    """A partial copy keeps the whole manifest, and with it the digest, but has fewer `variants`, or none."""

    root: Path
    manifest: Manifest
    variants: tuple[Variant, ...]

    @property
    def is_partial_copy(self) -> bool:
        return len(self.variants) < len(self.shards_by_variant)

    @property
    def is_manifest_only(self) -> bool:
        return not self.variants

    def require_shards(self) -> None:
        if self.is_manifest_only:
            raise UsageError(
                f"{self.root} holds a manifest but no images; "
                f"rebuild them with `build-c reproduce {shlex.quote(str(self.root))} --source SOURCE --out DIR`."
            )

    @cached_property
    def shards_by_variant(self) -> dict[Variant, list[Shard]]:
        grouped = defaultdict(list)
        for shard in self.manifest.shards:
            grouped[shard.variant].append(shard)
        return dict(grouped)

    @property
    def shards(self) -> list[Shard]:
        """The shards this copy holds."""
        return [shard for variant in self.variants for shard in self.shards_by_variant[variant]]

    @property
    def variants_by_corruption(self) -> dict[str, list[Variant]]:
        return by_corruption(self.variants)

    def size(self, variant: Variant) -> int:
        return sum(shard.size for shard in self.shards_by_variant[variant])

    def checksums(self, manifest_bytes: bytes) -> bytes:
        """The text of SHA256SUMS."""
        lines = [f"{shard.sha256}  {shard.path}\n" for shard in self.shards]
        lines.append(f"{hashlib.sha256(manifest_bytes).hexdigest()}  {MANIFEST_NAME}\n")
        return "".join(lines).encode()

    def write_manifest(self) -> None:
        """Write the selection, SHA256SUMS and, last, the manifest."""
        if self.is_partial_copy:
            write_whole(self.root / SELECTION_NAME, json.dumps(list(map(str, self.variants))).encode())
        else:
            (self.root / SELECTION_NAME).unlink(missing_ok=True)
        content = self.manifest.encode()
        write_whole(self.root / CHECKSUMS_NAME, self.checksums(content))
        write_whole(self.root / MANIFEST_NAME, content)


def find_variant(held: Iterable[Variant], corruption: str, severity: int | None) -> Variant:
    """The variant a user means; the severity may be left out where there is only one."""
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
    root = Path(checks.path_text("The dataset", folder)).expanduser()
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
