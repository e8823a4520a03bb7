"""The commands that build a dataset again, worked out from its manifest."""

import shlex

from build_c.corruptions.catalogue import SEVERITIES
from build_c.corruptions.variants import CLEAN, choose
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest

_RESOLUTIONS = {"inception": "299", "tiny": "64"}


def reproduce_command(manifest: Manifest, repo: str | None) -> str:
    return shlex.join(["build-c", "reproduce", repo or "manifest.json", *_source_options(manifest), "--out", "rebuilt"])


def build_commands(dataset: Dataset) -> list[str]:
    """One command, unless corruptions differ in their severities: then each adds to the same folder."""
    manifest, settings = dataset.manifest, dataset.manifest.settings
    words = ["build-c", settings.suite] if settings.recipe else ["build-c", "pack", "--as", settings.suite]
    if settings.suite == "imagenet" and settings.recipe in _RESOLUTIONS:
        words += "--resolution", _RESOLUTIONS[settings.recipe]
    if settings.suite == "folder" and settings.resize:
        words += "--recipe", settings.resize
    if settings.split:
        words += "--split", settings.split
    options = ["--seed", str(settings.seed), "--format", settings.format] if settings.recipe else []
    options += "--shard-size", str(settings.shard_size)
    if settings.limit:
        options += "--limit", str(settings.limit)
    if settings.subset is not None:
        options += "--subset", "SUBSET_FILE"
    if manifest.source.skipped:
        options.append("--skip-bad")
    options += [*_source_options(manifest), "--out", "rebuilt"]
    return [shlex.join([*words, *selection, *options]) for selection in _selections(dataset)]


def _source_options(manifest: Manifest) -> list[str]:
    if manifest.settings.suite == "demo":
        return []
    annotations = ["--annotations", "ANNOTATIONS_FILE"] if manifest.settings.suite == "coco" else []
    return ["--source", "SOURCE", *annotations]


def _selections(dataset: Dataset) -> list[list[str]]:
    recipe = dataset.manifest.settings.recipe
    if recipe is None:
        return [[]]
    names_by_severities: dict[tuple[int, ...], list[str]] = {}
    for name, variants in dataset.variants_by_corruption.items():
        if variants != [CLEAN]:
            names_by_severities.setdefault(tuple(variant.severity for variant in variants), []).append(name)
    for severities in (SEVERITIES, *names_by_severities):
        if dataset.variants == choose(recipe, None, severities):
            return [["--severities", _span(severities)]]
    if dataset.variants == choose(recipe, None, None):
        return [[]]
    return [
        ["--corruptions", ",".join(names), "--severities", _span(severities)]
        for severities, names in names_by_severities.items()
    ] or [["--corruptions", "clean"]]


def _span(severities: tuple[int, ...]) -> str:
    return "1-5" if severities == SEVERITIES else ",".join(map(str, severities))
