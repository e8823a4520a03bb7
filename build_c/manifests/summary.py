"""A dataset in a few lines, for `info` and the end of a build."""

from typing import Any

from build_c.console import format_size
from build_c.errors import some_of
from build_c.manifests.dataset import Dataset


def summary(dataset: Dataset) -> dict[str, Any]:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    return {
        "title": manifest.about.title,
        "digest": manifest.digest,
        "format_version": manifest.format_version,
        "data_version": manifest.data_version,
        **{name: getattr(settings, name) for name in ("suite", "recipe", "split", "seed", "format")},
        "samples": manifest.source.samples,
        "classes": len(manifest.classes),
        "partial_source": manifest.source.partial,
        "partial_copy": dataset.is_partial_copy,
        "skipped": [skip.key for skip in manifest.source.skipped],
        "variants": {
            name: [variant.severity for variant in variants]
            for name, variants in dataset.variants_by_corruption.items()
        },
        "shards": len(dataset.shards),
        "bytes": sum(shard.size for shard in dataset.shards),
        "libraries": manifest.libraries,
    }


def headline(dataset: Dataset) -> str:
    facts = summary(dataset)
    copy = f" of {len(dataset.manifest.variants)}" if dataset.is_partial_copy else ""
    lines = [
        f"{facts['title']}: {facts['samples']:,} images × {len(dataset.variants)}{copy} variants, "
        f"{facts['shards']:,} shards, {format_size(facts['bytes'])}",
        f"digest    {facts['digest']}",
    ]
    if facts["partial_source"]:
        lines.append("source    partial: not the whole standard set")
    if facts["skipped"]:
        lines.append(f"skipped   {some_of(facts['skipped'])}")
    return "\n".join(lines)


def details(dataset: Dataset) -> str:
    facts = summary(dataset)
    names = ("suite", "recipe", "split", "seed", "format", "classes", "data_version")
    width = max(map(len, facts["variants"]))
    return "\n".join(
        [
            headline(dataset),
            "settings  " + ", ".join(f"{name} {facts[name]}" for name in names if facts[name] is not None),
            "built by  " + ", ".join(f"{name} {version}" for name, version in facts["libraries"].items()),
            *(f"  {name:{width}}  {' '.join(map(str, levels))}" for name, levels in facts["variants"].items()),
        ]
    )
