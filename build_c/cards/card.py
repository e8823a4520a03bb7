"""The text of a dataset's README.md."""

import re
from dataclasses import replace

from build_c.cards.about import own_citation
from build_c.cards.commands import build_commands, has_masks, needs_source, reproduce_command
from build_c.cards.contact_sheet import PREVIEW_NAME
from build_c.cards.front_matter import front_matter, split_name
from build_c.cards.provenance import introduction, strengths_table
from build_c.cards.snippets import usage
from build_c.console import format_size
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest
from build_c.markup import markdown_text

_MOST_SKIPPED_SHOWN = 100


def render_card(dataset: Dataset, *, repo: str | None = None, manifest_only: bool = False) -> str:
    """With `repo`, the examples name that repository. A `manifest_only` card points to no image."""
    manifest, about = dataset.manifest, dataset.manifest.about
    if dataset.is_manifest_only:
        dataset, manifest_only = replace(dataset, variants=manifest.variants), True
    sections = [f"# {markdown_text(about.title)}"]
    if about.authors:
        sections.append(f"By {markdown_text('; '.join(about.authors))}")
    sections += filter(None, map(markdown_text, re.split(r"\n\s*\n|\n(?=\s*[-*] )", about.description)))
    if manifest_only:
        holder = "repository" if repo else "folder"
        lead = f"This {holder} holds no images. Rebuild exactly its bytes from your own copy of the source:"
        sections += [lead, _fenced(reproduce_command(manifest, repo), "sh"), introduction(dataset)]
    else:
        picture = f"![The first sample in each variant]({PREVIEW_NAME})"
        sections += [introduction(dataset), picture, "## Use", usage(dataset, repo).strip()]
    citations = [own_citation(manifest, repo)] if about.authors else []
    sections += [
        "## Variants",
        _variants(dataset),
        *strengths_table(manifest),
        *_skipped(manifest),
        "## Rebuild",
        _rebuilding(dataset, repo),
        "## Terms",
        *([f"Licence: {markdown_text(about.license)}"] if about.license else []),
        markdown_text(about.terms),
        "## Citations",
        _fenced("\n\n".join([*citations, *about.citations]), "bibtex"),
    ]
    return front_matter(dataset, with_configs=not manifest_only) + "\n" + "\n\n".join(sections) + "\n"


def _variants(dataset: Dataset) -> str:
    rows = [
        f"| `{name}` | {', '.join(map(split_name, variants))} | {format_size(sum(map(dataset.size, variants)))} |"
        for name, variants in dataset.variants_by_corruption.items()
    ]
    total = format_size(sum(shard.size for shard in dataset.shards))
    layout = (
        f"In all, {len(dataset.shards):,} shards and {total}, under `data/<corruption>/<severity>/`. "
        "Every variant has the same keys in the same order, with the classes mixed."
    )
    return "\n".join(["| config | splits | size |", "|---|---|--:|", *rows, "", layout])


def _skipped(manifest: Manifest) -> list[str]:
    if not (skipped := manifest.source.skipped):
        return []
    lines = "\n".join(f"{skip.key}: {skip.reason}" for skip in skipped[:_MOST_SKIPPED_SHOWN])
    more = " The manifest lists them all." if len(skipped) > _MOST_SKIPPED_SHOWN else ""
    return [
        "## Skipped images",
        f"Unreadable, and left out of every variant: {len(skipped):,}.{more}",
        _fenced(lines, "text"),
    ]


def _rebuilding(dataset: Dataset, repo: str | None) -> str:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    parts = []
    if needs_source(manifest):
        parts.append(
            "Put your own copy of the images in place of `SOURCE`. Add `--labels F` if a table labels them"
            + (", and leave out `--masks` if the source holds its own." if has_masks(manifest) else ".")
        )
    if commands := build_commands(dataset):
        subset = "" if settings.subset is None else " `SUBSET_FILE` lists the keys in the manifest's `subset`."
        parts += f"This builds the shards again.{subset}", _fenced("\n".join(commands), "sh")
    parts += (
        "This rebuilds from the manifest, and checks every shard:",
        _fenced(reproduce_command(manifest, repo), "sh"),
    )
    return "\n\n".join([*parts, "`build-c verify .` or `sha256sum -c SHA256SUMS` checks a copy."])


def _fenced(content: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"
