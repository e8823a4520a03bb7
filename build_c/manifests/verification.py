"""Comparing a folder with its manifest, and one manifest with another."""

from collections import defaultdict
from dataclasses import dataclass
from os import PathLike

import msgspec

from build_c.errors import BuildCError, UsageError, some_of
from build_c.files import SYSTEM_FILES
from build_c.manifests.dataset import CHECKSUMS_NAME, UNFINISHED_MARKER, Dataset, open_dataset
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, Plugin, Settings, Shard
from build_c.manifests.shards import find_damage


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. It is true if the dataset is whole.

    Attributes:
        problems: One line for each problem, which names the file.
        digest: The manifest's digest, or None if the manifest cannot be read.
        shards: How many shards were checked.
    """

    problems: tuple[str, ...]
    digest: str | None = None
    shards: int = 0

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verify(dir: str | PathLike[str], against: Manifest | None = None) -> Verification:
    """Check every byte of a dataset. Any difference from the manifest `against` is a problem too."""
    try:
        dataset = open_dataset(dir, check_digest=False)
    except UsageError:
        raise
    except BuildCError as error:
        return Verification((str(error),))
    problems = manifest_problems(dataset)
    if (dataset.root / UNFINISHED_MARKER).exists():
        problems.append(f"{dataset.root} is unfinished; run the command that started it again to resume.")
    damaged = find_damage([dataset.reader(shard) for shard in dataset.shards])
    problems += [f"{shard.path}: {problem}" for shard, problem in damaged.items()]
    problems += [f"{path}: stray, not part of this dataset" for path in _stray_files(dataset)]
    if against:
        problems += [f"differs from the other: {cause}" for cause in differences(dataset.manifest, against)]
    return Verification(tuple(problems), dataset.manifest.digest, len(dataset.shards))


def manifest_problems(dataset: Dataset) -> list[str]:
    """Describe what is wrong with the manifest or SHA256SUMS."""
    if dataset.manifest.digest != dataset.manifest.content_digest():
        return [f"{MANIFEST_NAME}: edited, its content does not match its digest"]
    checksums = dataset.root / CHECKSUMS_NAME
    if not checksums.is_file():
        return [f"{CHECKSUMS_NAME}: missing"]
    expected = dataset.checksums((dataset.root / MANIFEST_NAME).read_bytes()).splitlines()
    found = checksums.read_bytes().splitlines()
    if found[:-1] != expected[:-1]:
        return [f"{CHECKSUMS_NAME}: changed, it does not list this dataset's shards"]
    if found != expected:
        return [f"{MANIFEST_NAME}: edited, it does not match {CHECKSUMS_NAME}"]
    return []


def _stray_files(dataset: Dataset) -> list[str]:
    """List the other files under `data/`, and those beside it, that a reader's glob could take for shards."""
    root, layout = dataset.root, dataset.layout
    if layout.has_other_files:  # a harness may write its caches among them
        return []
    known = {shard.path for shard in dataset.shards}
    paths = (*root.glob("data/**/*"), *root.glob(f"*.{layout.extension}"))
    found = {path.relative_to(root).as_posix() for path in paths if not path.is_dir() and path.name not in SYSTEM_FILES}
    return sorted(found - known - {MANIFEST_NAME})


def differences(first: Manifest, second: Manifest) -> list[str]:
    """Describe why two manifests differ: in settings, source, pixels or only encoding. The earliest cause counts."""
    found = [f"settings: {change}" for change in settings_differences(first.settings, second.settings)]
    if first.data_version != second.data_version:
        found.append(f"data_version {first.data_version} instead of {second.data_version}")
    if (first.source.listing, first.classes) != (second.source.listing, second.classes):
        return [*found, "source: the names, labels or annotations differ"]
    if first.settings.shard_size == second.settings.shard_size:
        if first.source.pixels != second.source.pixels:
            return [*found, "source: the preprocessed pixels differ"]
        found += _shard_differences(first, second)
    if only_one := set(first.variants) ^ set(second.variants):
        found.append(f"variants in only one of them: {some_of(sorted(map(str, only_one)))}")
    if not found and first.digest != second.digest:
        found.append("source: the skipped images or the annotation file's header differ")
    return found


def _shard_differences(first: Manifest, second: Manifest) -> list[str]:
    others = {shard.path: shard for shard in second.shards}
    variants_by_cause: dict[str, dict[str, None]] = defaultdict(dict)
    for shard in first.shards:
        if cause := shard_difference(others.get(shard.path, shard), shard):
            if not first.settings.is_portable(shard.variant):
                cause += ", as they may between machines"
            variants_by_cause[cause][str(shard.variant)] = None
    return [f"{some_of(list(variants))}: {cause}" for cause, variants in variants_by_cause.items()]


def shard_difference(expected: Shard, found: Shard) -> str | None:
    """Describe how two shards of the same source images differ, or return None if they are equal."""
    if expected.pixels != found.pixels:
        return "the pixels differ"
    return None if expected.identity == found.identity else "the pixels are the same, only their encoding differs"


def settings_differences(earlier: Settings, now: Settings) -> list[str]:
    """Describe each setting that differs, as in "seed 0 instead of 1"."""
    found = []
    for name, old in msgspec.structs.asdict(earlier).items():
        new = getattr(now, name)
        if old == new:
            continue
        if isinstance(old, dict) and old and new:
            old, new = _changed_entries(old, new), _changed_entries(new, old)
        what, before, after = name.replace("_", " "), _setting_text(old), _setting_text(new)
        found.append(f"a different {what} {before}" if before == after else f"{what} {before} instead of {after}")
    return found


def _changed_entries(own: dict[str, object], other: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in own.items() if other.get(key) != value}


def _setting_text(value: object) -> str:
    if isinstance(value, dict):
        return some_of([f"{key}={each}" for key, each in value.items()], 3) or "none"
    if isinstance(value, tuple) and all(isinstance(each, Plugin) for each in value):
        return some_of([f"{each.name} ({each.sha256[:12]})" for each in value]) or "none"
    if isinstance(value, tuple):
        return f"({len(value):,} names)"
    return "none" if value is None else str(value)
