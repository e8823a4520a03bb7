"""Telling whether a build continues an earlier one, and naming what differs when it does not."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from build_c.builders.execution.maker import Maker
from build_c.errors import BuildCError, some_of
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest, Plugin, Settings, Shard
from build_c.manifests.shards import StoredSample, read_shard
from build_c.sources.containers.locations import UnreadableImage
from build_c.sources.listing import Sample
from build_c.variants import CLEAN


def grown_to(earlier: Settings, now: Settings) -> Settings:
    """The earlier settings, with what more corruptions may add to them."""
    plugins = earlier.plugins if plugins_gone(earlier, now) else now.plugins
    return replace(earlier, plugins=plugins, assets=now.assets, machine_dependent=now.machine_dependent)


def plugins_gone(earlier: Settings, now: Settings) -> list[Plugin]:
    """Those that were edited or left out since. A file may have been renamed."""
    given = [(plugin.sha256, plugin.corruptions) for plugin in now.plugins]
    return [plugin for plugin in earlier.plugins if (plugin.sha256, plugin.corruptions) not in given]


def is_rebuild(held: Dataset, target: Manifest) -> bool:
    """Whether a dataset is the target, but for shards that are not the same on every machine."""
    found, wanted = held.manifest, {shard.path: shard for shard in target.shards}
    shards = (
        each if found.settings.is_portable(each.variant) else wanted.get(each.path, each) for each in found.shards
    )
    return replace(found, shards=tuple(shards)).content_digest() == target.digest


def listing_change(root: Path, stored: Iterable[Shard], count: int, samples: Sequence[Sample]) -> str:
    """How `samples` differ from the `count` samples of an earlier run."""
    earlier = {sample.key: sample.label for sample in _clean_samples(root, stored)}
    now = {sample.key: sample.label for sample in samples}
    changes = [f"it has {len(now):,} images instead of {count:,}"] if len(now) != count else []
    for what, keys in (
        ("gone", [key for key in earlier if key not in now]),
        ("new", [key for key in now if key not in earlier] if len(earlier) == count else []),
        ("relabelled", [key for key, label in earlier.items() if now.get(key, label) != label]),
    ):
        if keys:
            changes.append(f"{what}: {some_of(keys, 3)}")
    return "; ".join(changes) or "its names, labels or annotations differ"


def pixel_change(root: Path, stored: Iterable[Shard], maker: Maker, samples: Sequence[Sample]) -> str:
    """Which images of one block differ from its stored clean shard, where that is at hand."""
    earlier = {sample.key: sample.members for sample in _clean_samples(root, stored)}
    changed = [
        sample.location.describe()
        for sample in samples
        if earlier and earlier.get(sample.key) != _clean_members(sample, maker)
    ]
    if changed:
        return f"the pixels of {some_of(changed, 3)} differ"
    return f"the pixels differ in at least one of {some_of([sample.key for sample in samples], 3)}"


def _clean_members(sample: Sample, maker: Maker) -> dict[str, bytes] | None:
    try:
        return next(maker.for_variants([CLEAN])(sample, maker.read(sample))).images | sample.carried()
    except UnreadableImage:
        return None


def _clean_samples(root: Path, stored: Iterable[Shard]) -> Iterable[StoredSample]:
    for shard in stored:
        if shard.variant == CLEAN:
            with suppress(BuildCError):  # a missing or damaged shard only makes the message vaguer
                yield from read_shard(root, shard)


def readable(samples: Iterable[Sample], maker: Maker) -> list[Sample]:
    found = []
    for sample in samples:
        with suppress(UnreadableImage):
            maker.read(sample)
            sample.carried()
            found.append(sample)
    return found
