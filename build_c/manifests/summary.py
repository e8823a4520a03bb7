"""Summaries of a dataset, for `info` and the end of a build."""

from typing import Any

import msgspec

from build_c.console import format_size
from build_c.errors import some_of
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import DEFAULT_LAYOUT, Source, StreamSettings
from build_c.variants import by_corruption


def summary(dataset: Dataset) -> dict[str, Any]:
    """Return what `info --json` prints."""
    manifest, settings = dataset.manifest, dataset.manifest.settings
    return {
        "title": manifest.about.title,
        "digest": manifest.digest,
        "format_version": manifest.format_version,
        "data_version": manifest.data_version,
        **{name: getattr(settings, name) for name in ("suite", "recipe", "split", "seed", "format")},
        "layout": settings.layout or DEFAULT_LAYOUT,
        "samples": manifest.source.images,
        **({"stream": _stream_facts(settings.stream, manifest.source)} if settings.stream else {}),
        "classes": len(manifest.classes),
        "partial_source": manifest.source.partial,
        "partial_copy": dataset.is_partial_copy,
        "manifest_only": dataset.is_manifest_only,
        "released": settings.released,
        "archives": msgspec.to_builtins(manifest.about.archives),
        "edition": manifest.source.edition or None,
        "altered_recipe": bool(settings.parameters),
        "plugins": {plugin.name: plugin.sha256 for plugin in settings.plugins},
        "extras": list(manifest.source.extras),
        "license": manifest.about.license or None,
        "authors": list(manifest.about.authors),
        "skipped": [skip.key for skip in manifest.source.skipped],
        "variants": {
            name: [variant.severity for variant in variants]
            for name, variants in by_corruption(dataset.variants or manifest.variants).items()
        },
        "shards": len(dataset.shards),
        "bytes": sum(shard.total_size for shard in dataset.shards),
        "libraries": manifest.libraries,
    }


def _stream_facts(stream: StreamSettings, source: Source) -> dict[str, Any]:
    return {**msgspec.structs.asdict(stream), "source_images": source.originals}


def headline(dataset: Dataset) -> str:
    """Return the few lines that end a build."""
    facts = summary(dataset)
    whole, settings = len(dataset.manifest.variants), dataset.manifest.settings
    copy = f" of {whole}" if dataset.is_partial_copy else ""
    other_files = sum(shard.other_files for shard in dataset.shards)
    files = f"{other_files:,} files" if other_files else f"{facts['shards']:,} shards"
    held = f"{len(dataset.variants)}{copy} variants, {files}, {format_size(facts['bytes'])}"
    held = f"{whole} variants, as a manifest with no shard" if dataset.is_manifest_only else held
    lines = [f"{facts['title']}: {facts['samples']:,} images × {held}", f"digest    {facts['digest']}"]
    if settings.stream:
        held = "as a manifest with no shard" if dataset.is_manifest_only else f"{files}, {format_size(facts['bytes'])}"
        lines[0] = f"{facts['title']}: {'the first ' if settings.limit else ''}{facts['samples']:,} images, {held}"
        lines.append(f"stream    {settings.stream}, from {dataset.manifest.source.originals:,} source images")
    if settings.parameters:
        lines.append("origin    a seeded build with altered parameters, not released files")
    elif settings.kind.origin:
        lines.append(f"origin    {settings.kind.origin}")
    for archive in dataset.manifest.about.archives:
        lines.append(
            f"archive   {archive.name} {'matches' if archive.matches else 'does not match'} its published hash"
        )
    if facts["edition"]:
        lines.append(f"version   {facts['edition']}")
    if facts["partial_source"]:
        lines.append("source    partial: not the whole standard set")
    if facts["skipped"]:
        lines.append(f"skipped   {some_of(facts['skipped'])}")
    return "\n".join(lines)


def details(dataset: Dataset) -> str:
    """Return what `info` prints."""
    facts = summary(dataset)
    names = ("suite", "recipe", "split", "seed", "format", "layout", "classes", "data_version")
    variants = {} if "stream" in facts else facts["variants"]
    width = max(map(len, facts["variants"]))
    return "\n".join(
        [
            headline(dataset),
            "settings  " + ", ".join(f"{name} {facts[name]}" for name in names if facts[name] is not None),
            *(f"plugin    {name} (SHA-256 {sha256})" for name, sha256 in facts["plugins"].items()),
            *([f"extras    {', '.join(facts['extras'])}"] if facts["extras"] else []),
            "built by  " + ", ".join(f"{name} {version}" for name, version in facts["libraries"].items()),
            *(f"  {name:{width}}  {' '.join(map(str, levels))}" for name, levels in variants.items()),
        ]
    )
