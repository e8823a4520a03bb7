"""The text of a dataset's README.md."""

import re

from build_c.cards.commands import build_commands, reproduce_command
from build_c.cards.contact_sheet import PREVIEW_NAME
from build_c.cards.front_matter import front_matter, split_name
from build_c.cards.snippets import usage
from build_c.console import format_size
from build_c.corruptions.catalogue import SEQUENCE_RECIPE
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest

_MOST_SKIPPED_SHOWN = 100


def render_card(dataset: Dataset, *, repo: str | None = None, manifest_only: bool = False) -> str:
    """With `repo`, the examples name that repository. A `manifest_only` card points to no image."""
    manifest = dataset.manifest
    title = f"# {_text(manifest.about.title)}"
    if manifest_only:
        lead = "This repository holds no images. Rebuild exactly its bytes from your own copy of the source:"
        sections = [title, lead, _fenced(reproduce_command(manifest, repo), "sh"), _introduction(dataset)]
    else:
        picture = f"![The first sample in each variant]({PREVIEW_NAME})"
        sections = [title, _introduction(dataset), picture, "## Use", usage(dataset, repo).strip()]
    sections += [
        "## Variants",
        _variants(dataset),
        *_skipped(manifest),
        "## Rebuild",
        _rebuilding(dataset, repo),
        "## Terms",
        _text(manifest.about.terms),
        "## Citations",
        _fenced("\n\n".join(manifest.about.citations), "bibtex"),
    ]
    return front_matter(dataset, with_configs=not manifest_only) + "\n" + "\n\n".join(sections) + "\n"


def _introduction(dataset: Dataset) -> str:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    count = f"{manifest.source.samples:,} images"
    stored = "JPEG at quality 85" if settings.format == "jpeg" else "lossless PNG"
    if settings.recipe is None:
        notes = [f"{count} of this test set, frozen with build-c. Their bytes are those of the source files."]
    else:
        notes = [
            f"{count} in {len(dataset.variants)} variants, built with build-c (recipe `{settings.recipe}`, "
            f"seed {settings.seed}) and stored as {stored}.",
            "**This is a seeded rebuild of the published recipe, not the original files.** The original release "
            "had no seed, so its random draws cannot be repeated: scores here are close to its scores, not equal.",
        ]
    if settings.recipe == SEQUENCE_RECIPE:
        notes.append(
            f"One sample is one sequence, its frames the members `<key>.00.{settings.extension}`, "
            f"`<key>.01.{settings.extension}` and so on. The original release is H.264 video, so scores on "
            "these frames are relatives of the published ones; `build-c export` writes the MP4 layout."
        )
    if manifest.source.partial:
        notes.append(
            f"**Partial:** these {count} are not the whole standard set, so scores are not comparable with it."
        )
    if dataset.is_partial_copy:
        notes.append(f"This copy holds {len(dataset.variants)} of the manifest's {len(manifest.variants)} variants.")
    if manifest.class_subset:
        notes.append(f"Only the {len(manifest.class_subset)} classes in the manifest's `class_subset` compete.")
    return "\n\n".join([*notes, f"Content digest: `{manifest.digest}`"])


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
    settings = dataset.manifest.settings
    placeholders = "" if settings.suite == "demo" else " Put your own copy of the images in place of `SOURCE`."
    if settings.subset is not None:
        placeholders += " `SUBSET_FILE` lists the keys in the manifest's `subset`."
    return "\n\n".join(
        [
            f"This builds the same shards on any machine.{placeholders}",
            _fenced("\n".join(build_commands(dataset)), "sh"),
            "This does so from the manifest, and proves every shard identical:",
            _fenced(reproduce_command(dataset.manifest, repo), "sh"),
            "`build-c verify .` or `sha256sum -c SHA256SUMS` checks a copy.",
        ]
    )


def _text(words: str) -> str:
    """A manifest may come from anyone: its words must not turn into links, pictures, HTML or headings."""
    return re.sub(
        r"([\\*\[\]<>#|&~]|`{3,}|(?<!\w)_|^[-+=])",
        lambda mark: "".join(f"\\{c}" for c in mark[0]),
        " ".join(words.split()),
    )


def _fenced(content: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", content))])
    return f"{fence}{language}\n{content}\n{fence}"
