"""Why two builds differ: in their settings, their source, their pixels or only their encoding."""

from collections import defaultdict

import msgspec

from build_c.errors import some_of
from build_c.manifests.manifest import Manifest, Plugin, Settings, Shard


def settings_differences(earlier: Settings, now: Settings) -> list[str]:
    def shown(value: object) -> object:
        if isinstance(value, dict):
            return some_of([f"{key}={each}" for key, each in value.items()], 3) or "none"
        if isinstance(value, tuple) and all(isinstance(each, Plugin) for each in value):
            return some_of([f"{each.name} ({each.sha256[:12]})" for each in value]) or "none"
        return f"({len(value):,} names)" if isinstance(value, tuple) else "none" if value is None else value

    found = []
    for name, old in msgspec.structs.asdict(earlier).items():
        if old != (new := getattr(now, name)):
            if isinstance(old, dict) and old and new:  # only the entries that differ
                old, new = ({k: v for k, v in a.items() if b.get(k) != v} for a, b in ((old, new), (new, old)))
            what, before, after = name.replace("_", " "), shown(old), shown(new)
            found.append(f"a different {what} {before}" if before == after else f"{what} {before} instead of {after}")
    return found


def shard_difference(expected: Shard, found: Shard) -> str | None:
    """For two shards made from the same source."""
    if expected.pixels != found.pixels:
        return "the pixels differ"
    return None if expected == found else "the pixels are the same, only their encoding differs"


def differences(first: Manifest, second: Manifest) -> list[str]:
    """The earliest causes by which two manifests differ; none if they name the same content."""
    found = [f"settings: {change}" for change in settings_differences(first.settings, second.settings)]
    if first.data_version != second.data_version:
        found.append(f"data_version {first.data_version} instead of {second.data_version}")
    same_cut = first.settings.shard_size == second.settings.shard_size
    if (first.source.listing, first.classes) != (second.source.listing, second.classes):
        return [*found, "source: the names, labels or annotations differ"]
    if same_cut and first.source.pixels != second.source.pixels:
        return [*found, "source: the prepared pixels differ"]
    others = {shard.path: shard for shard in second.shards}
    variants_by_cause: dict[str, dict[str, None]] = defaultdict(dict)
    for shard in first.shards if same_cut else ():
        if cause := shard_difference(others.get(shard.path, shard), shard):
            if not first.settings.is_portable(shard.variant):
                cause += ", as they may between machines"
            variants_by_cause[cause][str(shard.variant)] = None
    found += [f"{some_of(list(variants))}: {cause}" for cause, variants in variants_by_cause.items()]
    if only_one := set(first.variants) ^ set(second.variants):
        found.append(f"variants in only one of them: {some_of(sorted(map(str, only_one)))}")
    if not found and first.digest != second.digest:
        found.append("source: the skipped images or the annotation file's header differ")
    return found
