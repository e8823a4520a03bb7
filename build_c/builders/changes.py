"""Telling whether a build continues an earlier one, and naming what differs when it does not."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from build_c.builders.encoding import ENCODERS
from build_c.builders.prepare import prepare
from build_c.builders.sources.images import UnreadableImage, original_bytes
from build_c.builders.sources.listing import Sample
from build_c.corruptions.render import Renderer
from build_c.corruptions.variants import CLEAN
from build_c.errors import BuildCError, some_of
from build_c.manifests.manifest import Settings, Shard
from build_c.manifests.shards import StoredSample, read_shard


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


def pixel_change(root: Path, stored: Iterable[Shard], settings: Settings, samples: Sequence[Sample]) -> str:
    """Which images of one block differ from its stored clean shard, where that is at hand."""
    earlier = {sample.key: sample.members[settings.extension] for sample in _clean_samples(root, stored)}
    changed = [
        sample.location.describe()
        for sample in samples
        if earlier and earlier.get(sample.key) != _clean_bytes(sample, settings)
    ]
    if changed:
        return f"the pixels of {some_of(changed, 3)} differ"
    return f"the pixels differ in at least one of {some_of([sample.key for sample in samples], 3)}"


def _clean_bytes(sample: Sample, settings: Settings) -> bytes | None:
    try:
        if settings.recipe is None:
            return original_bytes(sample.location)
        pixels = prepare(sample.location, settings)
    except UnreadableImage:
        return None
    return ENCODERS[settings.format](next(Renderer(settings.recipe, [CLEAN], 0).render(pixels, "")))


def _clean_samples(root: Path, stored: Iterable[Shard]) -> Iterable[StoredSample]:
    for shard in stored:
        if shard.variant == CLEAN:
            with suppress(BuildCError):  # a missing or damaged shard only makes the message vaguer
                yield from read_shard(root, shard)


def readable(samples: Iterable[Sample], settings: Settings) -> list[str]:
    found = []
    for sample in samples:
        with suppress(UnreadableImage):
            prepare(sample.location, settings)
            found.append(sample.location.describe())
    return found
